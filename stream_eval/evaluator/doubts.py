"""What the user must be told of a pairing as a whole, and what forbids a verdict on it."""

import math
from collections.abc import Sequence

import numpy as np

from stream_eval.align.aligner import Aligner, Segment
from stream_eval.align.heart import DELAYS_S
from stream_eval.evaluator.pairing import Pairing
from stream_eval.results import Alignment, Interval
from stream_eval.scorers.beats import TOLERANCE_S, match

UNMATCHED_S, UNMATCHED_SHARE = 60.0, 0.2  # this much reference beyond the device's data is worth a warning
MISFIT_BEATS = 20  # so many that do not fit the lag are worth one too,
MISFIT_S = 90.0  # and this long a time forbids a verdict
MIN_FIT = 0.6  # by chance, about 0.4 of beats have a partner within the tolerance


def could_overlap(pairing: Pairing, ours: Interval, theirs: Interval, overlap: Interval) -> bool:
    device, reference = pairing.device.name, pairing.reference.name
    if overlap[1] > overlap[0]:
        return True
    if math.inf in (ours[0], theirs[0]):
        silent = device if ours[0] == math.inf else reference
        pairing.say(
            f"{silent} gave no usable samples, so {device} cannot be scored against {reference}.", "error"
        )
        return False
    if not pairing.fixed and "own" in (pairing.device.clock(), pairing.reference.clock()):
        pairing.say(
            f"The clocks of {device} and {reference} have no common origin, and nothing aligned them. If "
            f"both started at the same moment, give --offset {reference}={theirs[0] - ours[0]:.3f}.",
            "error",
        )
        return False
    searched = "" if pairing.fixed else ", and no searched lag or time zone aligned them"
    pairing.say(
        f"{device} and {reference} do not overlap in time{searched}: {reference} starts "
        f"{theirs[0] - ours[0]:+,.0f} s from {device}, which lasts {ours[1] - ours[0]:,.0f} s. Check that "
        "both come from one run, or give --timezone, --offset or a larger --max-lag.",
        "error",
    )
    return False


def comment(pairing: Pairing, alignment: Alignment, aligner: Aligner, overlap: Interval) -> None:
    name = pairing.reference.name
    if alignment.state != "off" and alignment.offset_s is None:
        taken = "matched by arrival" if pairing.given_s else "taken as given"
        pairing.say(
            f"Never locked on to {name}, so timestamps are {taken}. {pairing.advice(afterwards=True)}",
            "warning",
        )
    if alignment.zone_s:
        pairing.say(
            f"The clock of {name} is {alignment.zone_s / 3600:+g} h away: a time zone, which was removed."
        )
    for t, size_s in alignment.clock_steps:
        pairing.say(
            f"The clocks stepped by {size_s:+.2f} s, {t - overlap[0]:.0f} s in; "
            "the time around it is not scored.",
            "warning",
        )
    if aligner.conflict_s:
        pairing.say(
            f"Motion and beats disagree about the clock of {name} by {aligner.conflict_s:.2f} s, which is "
            "added to the uncertainty. One stream may be stamped late.",
            "warning",
        )


def absence(pairing: Pairing, overlap: Interval, theirs: Interval) -> str | None:
    """`theirs` is the reference's span on the device's clock."""
    name, length_s = pairing.reference.name, overlap[1] - overlap[0]
    before_s, after_s = overlap[0] - theirs[0], theirs[1] - overlap[1]
    worth_s = max(UNMATCHED_S, UNMATCHED_SHARE * length_s)
    for seconds, when in ((before_s, "before"), (after_s, "after")):
        if worth_s < seconds < math.inf:
            pairing.say(
                f"{name} has {seconds:.0f} s {when} the device's data, which are not scored.", "warning"
            )
    return "the device stopped under halfway through" if max(worth_s, length_s) < after_s < math.inf else None


def contradiction(pairing: Pairing, vouched_s: float, found: Alignment | None) -> str | None:
    """`found` is what the evidence says of a clock that the user vouched for."""
    if found is None or found.offset_s is None:
        return None
    early_s, late_s = DELAYS_S if found.includes_beat_delay else (-TOLERANCE_S, TOLERANCE_S)
    margin_s = found.uncertainty_s or 0.0
    if early_s - margin_s <= vouched_s - found.offset_s <= late_s + margin_s:
        return None
    pairing.say(
        f"The offset of {pairing.reference.name} was given as {vouched_s:+.2f} s, but the data shows "
        f"{found.offset_s:+.2f} s. Give --offset NAME=S only for a reference that cannot be aligned.",
        "warning",
    )
    return "the data contradicts the offset that was given"


def misfit(pairing: Pairing, aligner: Aligner, segments: Sequence[Segment], overlap: Interval) -> str | None:
    """Beats at either end that the lag does not explain: a poor device, or an unfound clock step."""
    heart, doubt = aligner.heart, None
    if not (heart and heart.found) or heart.shaky:
        return None
    ends = (
        ("first", segments[0], overlap[0], heart.first_t),
        ("last", segments[-1], heart.fresh_t, overlap[1]),
    )
    for which, segment, start, end in ends:
        ours = segment.to_reference(heart.device.between(start, min(end, segment.t[-1]))[0]) - (
            aligner.delay_s or 0
        )
        theirs = heart.reference.between(ours[0] - 1, ours[-1] + 1)[0] if len(ours) else ours
        beats = min(len(ours), len(theirs))
        if beats >= MISFIT_BEATS and np.count_nonzero(match(theirs, ours)[0]) < MIN_FIT * beats:
            pairing.say(
                f"In the {which} {end - start:.0f} s, which are scored, the beats do not fit those of "
                f"{pairing.reference.name}. A signal was poor, or a clock stepped (try a larger --max-lag).",
                "warning",
            )
            doubt = (
                f"the lock did not hold for the {which} {end - start:.0f} s"
                if end - start > MISFIT_S
                else doubt
            )
    return doubt
