"""The running scores of one pairing. Each row is cut once, with the clock as it was known when it was due.

A row is the same whenever it is cut. So where nobody is watching, rows that are due wait until the clock
moves, and are then cut together.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from stream_eval.align.aligner import Aligner
from stream_eval.align.model import constant
from stream_eval.evaluator import delays, methods
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.run import Limits, Stretch
from stream_eval.evaluator.schedule import behind_s
from stream_eval.evaluator.table import Table, Timing, joined
from stream_eval.evaluator.verdicts import NEVER_ALIGNED, Doubts
from stream_eval.results import AgreementScore, Convention, Score, TrackEntry
from stream_eval.scorers.base import Windowed
from stream_eval.scorers.fscore import ratio
from stream_eval.streams.series import Series

Mode: TypeAlias = Literal["given", "clock", "beats"]
"""The timestamps are taken as given, or the clock is corrected, or the beats are lined up as well."""
Figures: TypeAlias = dict[str, float | None]

RECENT_S = 60.0
SAME_LAG_S = 0.01  # a lag is kept until it is out by more, which no score can feel
CATCH_UP_S = 120.0  # a new table goes back this far, over which drift is still negligible
DELAY_WINDOW_S = 120.0
DELAY_EVERY_S = 300.0  # once a delay is settled, it is measured again this often
DELAY_PATIENCE_BEATS = 40  # after this many, the likeliest delay serves although it is not settled
UNSETTLED_S = 2.0  # the latest beats may not have their partners yet


class Terms(NamedTuple):
    """What the rows that are due will be cut with."""

    limits: Limits
    offset_s: float | None
    """It is None while the clock is lost."""
    delay_s: float

    def is_like(self, other: "Terms") -> bool:
        if self.limits != other.limits or (self.offset_s is None) != (other.offset_s is None):
            return False
        moved_s = abs((self.offset_s or 0.0) - (other.offset_s or 0.0)) + abs(self.delay_s - other.delay_s)
        return moved_s <= SAME_LAG_S


class LiveTable:
    """Its epochs lie on whole multiples of their length, since the steps to come are not known."""

    def __init__(
        self, comparison: Comparison[Series], mode: Mode, terms: Terms, start: float, t: float
    ) -> None:
        self.comparison, self.mode, self.terms = comparison, mode, terms
        self._method = method = methods.METHODS[comparison.method]
        self.table = Table({}, {})
        self.scorer = Windowed(
            lambda: method.scorer(comparison.signal, Table({}, {})), math.ceil(RECENT_S / comparison.epoch_s)
        )
        series = (*comparison.device.values(), *comparison.reference.values())
        self._trails_s = method.trails_s + max(map(behind_s, series))
        self._recorded = start, math.inf
        cursor = max(start, t - max(CATCH_UP_S, comparison.epoch_s))
        if comparison.method == "trials":  # a trial comes before its answer, which may be the first data
            cursor -= method.trails_s
        self._cursor = self._due = max(cursor, terms.limits.start)
        self._figures: tuple[Figures, Figures] | None = None

    @property
    def convention(self) -> Convention:
        return "beats" if self.mode == "beats" else "clock"

    def advance(self, t: float, terms: Terms, last: bool) -> None:
        if not terms.is_like(self.terms):
            self.close()
            self.terms = terms
        epoch_s = self.comparison.epoch_s
        self._due = min(terms.limits.end, t if last else (t - self._trails_s) // epoch_s * epoch_s)

    def close(self) -> None:
        """Cuts the rows that are due, and feeds them to the scorer."""
        (limits, offset_s, delay_s), epoch_s = self.terms, self.comparison.epoch_s
        timing = None if offset_s is None else Timing(lambda t: t + offset_s, delay_s, self._recorded, False)
        for start, end in limits.unpaused(self._cursor, self._due):
            grid = np.arange(start // epoch_s + 1, math.ceil(end / epoch_s)) * epoch_s
            edges = np.concatenate([[start], grid[(grid > start) & (grid < end)], [end]])
            part = methods.cut(self.comparison, edges, timing)
            self.scorer.add(self._method.scorer(self.comparison.signal, part))
            # A day has too many beats to keep, and the scorer has what it needs of them.
            self.table = joined([self.table, Table(part.rows, {}) if self.comparison.matches_beats else part])
            self._figures = None
        self._cursor = max(self._cursor, self._due)

    def figures(self) -> tuple[Figures, Figures]:
        """Gives the running figures of all so far, and those of the last minute."""
        if self._figures is None:
            table, total = self.table, self.scorer.total.running()
            if total:
                run_s = float((table.rows["end"] - table.rows["t"]).sum())
                total["coverage"] = ratio(min(table.total("scored_s"), run_s), run_s)
            if total and self.comparison.method == "skin" and (phasic := self._method.figures(table)):
                total |= phasic | {"phasic_lag_s": self.terms.delay_s}
            self._figures = total, self.scorer.recent().running()
        return self._figures

    def score(self, doubts: Doubts) -> Score | None:
        if self.mode == "given":
            doubts = Doubts(withheld=NEVER_ALIGNED)
        score = methods.score(self.comparison, self.table, doubts, self.scorer.total)
        return replace(score, convention=self.convention) if isinstance(score, AgreementScore) else score


@dataclass(slots=True)
class _Delay:
    value_s: float | None = None
    settled: bool = False
    due: float = -math.inf


class LiveScores:
    def __init__(self) -> None:
        self.tables: dict[tuple[str, str], LiveTable] = {}
        self.comparisons: Sequence[Comparison[Series]] = ()
        self._delays: dict[Series, _Delay] = {}

    def replan(self, comparisons: Sequence[Comparison[Series]]) -> None:
        self.comparisons = comparisons
        self.tables = {key: each for key, each in self.tables.items() if each.comparison in comparisons}

    def advance(
        self, terms: Terms, start: float, clock: TrackEntry, aligner: Aligner, aligned: bool, last: bool
    ) -> None:
        """Makes the rows from `start` up to the clock's time due."""
        beat_delays: dict[Series, float | None] = {}
        for comparison in self.comparisons:
            mode: Mode = "clock" if aligned else "given"
            delay_s = None
            if comparison.has("eda_phasic"):
                delay_s = self._skin_delay(comparison, clock.t, terms.offset_s)
            elif comparison.has("beats") and comparison.needs_no_delay(clock.state, clock.basis):
                delay_s, mode = 0.0, "beats"
            elif comparison.has("beats") and clock.basis:
                if (beats := comparison.device["beats"]) not in beat_delays:
                    tracked_s = aligner.delay_s(beats, comparison.reference["beats"])
                    beat_delays[beats] = (
                        self._beat_delay(comparison, clock) if tracked_s is None else tracked_s
                    )
                delay_s = beat_delays[beats]
                mode = mode if delay_s is None else "beats"
            offset_s = None if comparison.matches_beats and delay_s is None else terms.offset_s
            own, table = Terms(terms.limits, offset_s, delay_s or 0.0), self.tables.get(comparison.key)
            # Scores in two modes, or from before a procedure began, are never pooled: a new table starts.
            goes_on = table and (table.mode, table.terms.limits.start) == (mode, terms.limits.start)
            if offset_s is not None and not goes_on:
                table = self.tables[comparison.key] = LiveTable(comparison, mode, own, start, clock.t)
            if table:
                table.advance(clock.t, own, last)

    def close(self) -> None:
        for table in self.tables.values():
            table.close()

    def _beat_delay(self, comparison: Comparison[Series], clock: TrackEntry) -> float | None:
        beats, t = comparison.device["beats"], clock.t
        delay = self._delays.setdefault(beats, _Delay())
        if t >= delay.due:
            recent = beats.between(t - DELAY_WINDOW_S, t - UNSETTLED_S).t
            found = delays.delay_of_beats(
                comparison, recent + (clock.offset_s or 0.0), t + (clock.offset_s or 0.0)
            )
            patient = len(recent) >= DELAY_PATIENCE_BEATS and not delay.settled and clock.basis != "eda"
            if found and (found[1] >= 1 or patient):
                delay.value_s, delay.settled = found[0], found[1] >= 1
            if delay.settled:
                delay.due = t + DELAY_EVERY_S
            elif delay.value_s is not None or len(recent) >= DELAY_PATIENCE_BEATS:
                delay.due = t + DELAY_WINDOW_S / 4
        return delay.value_s

    def _skin_delay(self, comparison: Comparison[Series], t: float, offset_s: float | None) -> float | None:
        phasic = comparison.device["eda_phasic"]
        delay = self._delays.setdefault(phasic, _Delay())
        if t >= delay.due and offset_s is not None:
            end = t - behind_s(phasic) - UNSETTLED_S
            start = end - 2 * DELAY_EVERY_S
            found_s = delays.delay_of_skin(
                comparison, [Stretch(start, end, "", constant(start, end, offset_s))]
            )
            delay.value_s = delay.value_s if found_s is None else found_s
            delay.due = t + (DELAY_WINDOW_S / 4 if delay.value_s is None else DELAY_EVERY_S)
        return delay.value_s
