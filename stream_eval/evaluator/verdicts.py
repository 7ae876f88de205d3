"""When a score may be relied on. There are two numbers, and two kinds of doubt.

The reference must be good for 70% of the run, and the device must answer for 90% of that time. A doubt
about the clock or the reference withholds both a pass and a fail. A doubt about the device takes away only
the pass, so that a device never gains from being bad or silent. A step is judged as a run is.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_eval.evaluator.table import DIGITS, Columns, Table
from stream_eval.results import AgreementScore, LabelScore, Score
from stream_eval.scorers.fscore import ratio
from stream_eval.signals import Signal

MIN_REFERENCE_SHARE = 0.7
MIN_REFERENCE_S = 60.0
MIN_AVAILABILITY = 0.9  # a device cannot pass by answering only when it is sure
STUCK_S = 60.0  # one value for this long, while the reference moves, is no answer
SAME_VALUE = 1e-7  # rounding moves a constant's mean by no more than this share from epoch to epoch
MIN_TRIALS = 20
MIN_CLASS_SHARE = 0.5  # this much of a class must be answered, or silence could hide a hard class
BRIEF_CLASS_S = 10.0  # a class that is labelled for less may fall between two answers
CTA_MAPE = 10.0

UNFINISHED = "the procedure was stopped before its end"
SKIPPED = "a step was skipped"
INTERRUPTED = "the replay was stopped early"
NEVER_ALIGNED = "the clocks were never aligned"
PARTLY_JUMPED = "a clock jumped in only some streams"
LATE_JUMP = "a clock may have jumped near the end"
JUMPED_UNDER_OFFSET = "a clock jumped under the offset that was assumed"
CONTRADICTED = "the data contradicts the offset that was assumed"
ANOTHER_HEART = "the two devices' beats fit nowhere, as if they came from two hearts"
SILENT = f"usable answers covered under {MIN_AVAILABILITY:.0%} of the time"
STUCK = f"one value stood while the reference moved, so {SILENT}"
TOO_SHORT = "the time is too short for the windows that it is scored in"
UNDER_A_MINUTE = f"there was under {MIN_REFERENCE_S:.0f} s of good reference"
NO_CLOCK = f"the clock was known for under {MIN_REFERENCE_SHARE:.0%} of the time"
NO_REFERENCE = f"the reference was good for under {MIN_REFERENCE_SHARE:.0%} of the time"


class Doubts(NamedTuple):
    withheld: str | None = None
    no_pass: str | None = None

    def besides(self, other: "Doubts") -> "Doubts":
        return Doubts(self.withheld or other.withheld, self.no_pass or other.no_pass)


class Seconds(NamedTuple):
    """The sums of some rows of a table. Those of several runs may be added up."""

    run: float = 0.0
    reference: float = 0.0
    answered: float = 0.0
    scored: float = 0.0
    without_clock: float = 0.0
    too_short: float = 0.0
    """The time in steps that hold no window, and in an algorithm's first window."""
    stuck: float = 0.0

    @property
    def coverage(self) -> float | None:
        return ratio(min(self.scored, self.run), self.run)

    @property
    def availability(self) -> float | None:
        return ratio(self.answered, self.reference)


def seconds_of(rows: Columns) -> Seconds:
    if not rows:
        return Seconds()
    lengths_s, cause = rows["end"] - rows["t"], rows["cause"]
    sums = (lengths_s.round(DIGITS), rows["reference_s"], rows["answered_s"], rows["scored_s"])
    lost = (lengths_s[cause == "clock"], lengths_s[(cause == "short") | (cause == "early")])
    stuck_s = rows["reference_s"][cause == "stuck"]
    return Seconds(*(round(float(column.sum()), DIGITS) for column in (*sums, *lost, stuck_s)))


def shortfalls(quantity: str, seconds: Seconds, least_s: float = MIN_REFERENCE_S) -> Doubts:
    """Applies the two numbers. A pool gives a `least_s` of 0, since its minute may come from many runs."""
    withheld = None
    # What is labelled is the experimenter's choice, so labels have `label_doubts` in place of this rule.
    if quantity != "labels" and seconds.reference < MIN_REFERENCE_SHARE * seconds.run:
        missing_s = {NO_CLOCK: seconds.without_clock, TOO_SHORT: seconds.too_short}
        missing_s[NO_REFERENCE] = seconds.run - seconds.reference - sum(missing_s.values())
        withheld = max(missing_s, key=missing_s.__getitem__)
    elif quantity != "labels" and seconds.reference < least_s:
        withheld = UNDER_A_MINUTE
    if seconds.answered >= MIN_AVAILABILITY * seconds.reference:
        return Doubts(withheld)
    return Doubts(withheld, STUCK if 2 * seconds.stuck > seconds.reference - seconds.answered else SILENT)


def label_doubts(score: LabelScore, table: Table) -> Doubts:
    if score.trials is not None:
        if score.trials < MIN_TRIALS:
            return Doubts(withheld=f"there were fewer than {MIN_TRIALS} trials")
    elif table.total("reference_s") < MIN_REFERENCE_S:
        return Doubts(withheld=UNDER_A_MINUTE)
    else:
        names, which = np.unique(table.matches["reference_value"], return_inverse=True)
        labelled_s = np.bincount(which, table.matches["seconds"])
        answered_s = np.bincount(which, table.matches["seconds"] * (table.matches["device_value"] != ""))
        hidden = names[(labelled_s >= BRIEF_CLASS_S) & (answered_s < MIN_CLASS_SHARE * labelled_s)]
        if len(hidden):
            return Doubts(no_pass=f"there was no answer for most of the class {hidden[0]}")
    return Doubts(withheld="only one true class was scored" if score.chance == 1 else None)


def with_stuck(table: Table, signal: Signal, pace_s: float | None) -> Table:
    """Marks where the device gave one value for a minute, while the reference moved beyond the tolerance.

    Those rows stay in the score, and are no answer. A single reading of a slow device is not stuck.
    """
    rows = table.rows
    if signal.tolerance is None or not rows:
        return table
    scored = np.flatnonzero(rows["cause"] == "")
    device, reference = rows["device"][scored], rows["reference"][scored]
    changes = np.flatnonzero(np.abs(np.diff(device)) > SAME_VALUE * np.abs(device[1:])) + 1
    bounds = np.concatenate([[0], changes, [len(scored)]])
    elapsed_s = np.concatenate([[0], np.cumsum((rows["end"] - rows["t"])[scored])])
    long = np.diff(elapsed_s[bounds]).round(DIGITS) >= max(STUCK_S, 2 * (pace_s or 0.0))
    answered_s, cause = rows["answered_s"].copy(), rows["cause"].copy()
    for first, last in np.array(list(pairwise(bounds)))[long].tolist():
        moved = reference[first:last]
        if np.ptp(moved) > max(signal.tolerance, signal.tolerance_share * abs(moved.mean())):
            answered_s[scored[first:last]], cause[scored[first:last]] = 0.0, "stuck"
    return Table(rows | {"answered_s": answered_s, "cause": cause}, table.matches)


def excuse(rows: Columns, first_sample: float) -> str:
    """Gives the `--from` and `--to` within which the device answered enough, if there are any."""
    answered = np.flatnonzero(rows["answered_s"] > 0)
    if not len(answered):
        return ""
    inside = slice(answered[0], answered[-1] + 1)
    if rows["answered_s"][inside].sum() < MIN_AVAILABILITY * rows["reference_s"][inside].sum():
        return ""
    options = []
    if rows["reference_s"][: inside.start].any():
        options.append(f"--from {max(0, math.ceil(rows['t'][inside.start] - first_sample))}")
    if rows["reference_s"][inside.stop :].any():
        options.append(f"--to {math.floor(rows['end'][answered[-1]] - first_sample)}")
    return " ".join(options)


def judged(score: Score, quantity: str, rows: Columns, doubts: Doubts) -> Score:
    """Adds the seconds of these rows to their score, with the doubts that it inherits and its own."""
    seconds = seconds_of(rows)
    withheld, no_pass = doubts.besides(shortfalls(quantity, seconds))
    score = replace(
        score,
        duration_s=seconds.scored,
        coverage=seconds.coverage,
        availability=seconds.availability,
        withheld=withheld,
        no_pass=no_pass,
    )
    if quantity != "hr" or withheld or not isinstance(score, AgreementScore) or score.mape is None:
        return score
    if no_pass and score.mape <= CTA_MAPE:
        return replace(score, verdict=f"not passed, as {no_pass}")
    side = "within" if score.mape <= CTA_MAPE else "outside"
    return replace(score, verdict=f"{side} the {CTA_MAPE:.0f}% MAPE used by CTA-2065, on this recording")
