"""Finds the lag of the device's heart, follows it, and holds it through a poor signal.

While the lag fits, following it costs one small measurement at a time. Beats that do not fit say nothing
about a clock, so the lag is held, and the time since is searched until it shows the same lag or another.

A search picks the best of many lags, so chance can fool it. A new lock is therefore on trial until the
beats that came after it pick the same lag. If instead they stop fitting, it is withdrawn.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stream_eval.align.clock import PULSE_WALK_S, Clock, Lock, Measurement
from stream_eval.align.correlation import Finding
from stream_eval.align.evidence import Hearts
from stream_eval.align.holes import MAX_HOLES, Jump, find_foretold, possible_jumps
from stream_eval.align.intervals import SAME_LAG_S
from stream_eval.align.lags import (
    GROUP_BEATS,
    LIKELY,
    NEIGHBOURS_S,
    PULSE_SD_S,
    around,
    find_heart_lag,
    measure_beats,
    measure_pulse,
    pair_beats,
)
from stream_eval.results import Interval

RECENT_S = 60.0  # This much is searched by itself too, since a jump may lie further back.
SEARCH_GROWTH = 1 / 12  # A search is repeated when its data has grown by this share, or by RECENT_S.
SETTLED_S = 9.0  # A settled lag is measured only when this much is new.
PULSE_CHECK_S = 15.0  # This much pulse makes one measurement, where the beats give none.
FIT_BEATS = 40  # The share of measurements that fit is averaged over about this many beats.
MIN_FIT = 0.4  # When a smaller share fits, those that do may be chance.
STEADY_FIT = 0.85  # Rebuilt beat times must fit this often to be matched one by one.


class _Trial(NamedTuple):
    """These are the times at which a new lock's search began, its evidence began, and it was made."""

    searched_t: float
    start: float
    locked_t: float


class HeartTracker:
    def __init__(self, hearts: Hearts, since: float = -math.inf, caution: float = 0.0) -> None:
        """Only the device's beats after `since` are used."""
        self.hearts, self._caution = hearts, caution
        self.clock = Clock(PULSE_WALK_S)
        self.challenged = False
        """Another lag fits better, though not yet well enough for a lock."""
        self.at_edge = False
        self.slip_s = 0.0
        """The furthest that rebuilt beat times have slipped."""
        self._since: float | None = since  # A search starts here. There is none while the lock is settled.
        self._trial: _Trial | None = None
        self._searched = self._followed = self._pulse_checked = self._holes_seen = -math.inf
        self._jumps: list[Jump] = []
        self._scatter_s = 0.0
        self._fit = 1.0
        self._groups = self._fitted = 0

    @property
    def found(self) -> bool:
        return bool(self.clock.measurements)

    @property
    def settled(self) -> bool:
        return self._since is None

    @property
    def fitted_t(self) -> float:
        """Gives the latest time at which the lag fitted."""
        return self.clock.measurements[-1].t if self.found else -math.inf

    @property
    def shaky(self) -> bool:
        """Tells whether beat times were rebuilt, and too poorly to be matched one by one."""
        return self.hearts.rebuilt and self._fitted < STEADY_FIT * self._groups

    def standing(self) -> Lock:
        """Gives the measurements, without those of a last lock that is still unproven."""
        end = self._trial.start if self._trial and self._is_unproven(self._trial) else math.inf
        return [measured for measured in self.clock.measurements if measured.t <= end]

    def furthest_s(self, t: float, lag_s: float) -> float:
        """Gives the greatest lag that a jump may have led to, or infinity while that cannot be known."""
        reference = self.hearts.reference
        if reference.frontier < math.inf and not (len(reference.t) and reference.t[-1] > t + lag_s):
            return math.inf  # The reference is in a hole, whose size shows only at its end.
        return lag_s + max((jump.size_s for jump in [*self._jumps, *self._new_jumps(t, lag_s)]), default=0.0)

    def advance(self, t: float, ranges: Sequence[Interval], limit: float) -> None:
        """Uses what the device had given by `t`, and the reference up to `limit`."""
        end = t - self.hearts.lookahead_s
        if self.found and not (self.settled and end - self._followed < SETTLED_S):
            self._follow(end, limit)
        if self._since is not None:
            start = max(self._since, self.hearts.device.t.item(0) if len(self.hearts.device.t) else end)
            if t - self._searched >= min(SEARCH_GROWTH * (end - start), RECENT_S):
                self._searched = t
                self._search((start, end), ranges, limit)

    def _new_jumps(self, end: float, lag_s: float) -> list[Jump]:
        if self.hearts.rebuilt or not self.found:
            return []
        jumps = possible_jumps(self.hearts, (self._holes_seen, end), (lag_s, lag_s))
        return [jump for jump in jumps if all(jump.size_s != known.size_s for known in self._jumps)]

    def _follow(self, end: float, limit: float) -> None:
        expected = self.clock.at(end)
        lag_s = expected.offset_s
        if jumps := self._new_jumps(end, lag_s):
            self._jumps, self._since = [*self._jumps, *jumps][-MAX_HOLES:], jumps[0].t
        self._holes_seen, end = end, min(end, limit - lag_s - 2 * SAME_LAG_S)
        start = self._followed
        beats, lags_s = pair_beats(self.hearts, (start, end), lag_s, limit)
        if len(beats) < GROUP_BEATS:
            if self._since is None and end - start > PULSE_CHECK_S:
                self._since = start
            return
        self._followed, measured = beats.item(-1), measure_beats(beats, lags_s, lag_s, self._scatter_s)
        self._groups, self._fitted = self._groups + 1, self._fitted + bool(measured)
        # After a long enough silence, the nearest beat may be the wrong one.
        if (measured is None or expected.sd_s > SAME_LAG_S) and self._since is None:
            self._since = start
        if measured is None and end - max(self.fitted_t, self._pulse_checked) >= PULSE_CHECK_S:
            self._pulse_checked = end
            measured = measure_pulse(self.hearts, (end - PULSE_CHECK_S, end), lag_s, limit)
            self._fit = 1.0 if measured else self._fit
        self._fit += (bool(measured) - self._fit) * min(0.5, len(beats) / FIT_BEATS)
        if measured and self._fit >= MIN_FIT and not self.challenged and expected.sd_s <= SAME_LAG_S:
            self.clock.add(measured)
        if self._trial and self._fit < MIN_FIT and self._is_unproven(self._trial):
            self.clock.forget_after(self._trial.start)
            self._since, self._trial, self._jumps, self.challenged = self._trial.locked_t, None, [], False

    def _is_unproven(self, trial: _Trial) -> bool:
        """Tells whether a lock on trial has fitted for under half of the time in which it could have."""
        return self.fitted_t - trial.start < (self._followed - trial.searched_t) / 2

    def _search(self, span: Interval, ranges: Sequence[Interval], limit: float) -> None:
        start, end = span
        spans = [span, (end - RECENT_S, end)] if end - start > 2 * RECENT_S else [span]
        findings = []
        for jump in self._jumps:
            lag_s = self.clock.at(jump.t).offset_s
            findings.append(find_foretold(self.hearts, (jump.t, end), lag_s + jump.size_s, lag_s, limit))
            ranges = [*ranges, *around([lag_s + jump.size_s], NEIGHBOURS_S)]
        findings += (find_heart_lag(self.hearts, each, ranges, limit, self._caution) for each in spans)
        best = max(filter(None, findings), key=lambda each: each.strength, default=None)
        self.at_edge = bool(best and best.at_edge and best.strength >= 1)
        if best is None or best.strength < LIKELY:
            self.challenged = False
            return
        expected = self.clock.at(best.span[1]) if self.found else None
        if expected and max(abs(best.lag_s - expected.offset_s), expected.sd_s) < SAME_LAG_S:
            self._since, self._trial, self._jumps, self.challenged = None, None, [], False
            self._scatter_s, self._fit = best.sd_s, 1.0
        elif best.decided:
            self._lock(best, span, limit)
        elif expected:
            self.challenged = abs(best.lag_s - expected.offset_s) > self.hearts.slide_s + 3 * expected.sd_s

    def _lock(self, finding: Finding, span: Interval, limit: float) -> None:
        end = span[1]
        self._scatter_s = finding.sd_s
        first, *others = self._history(finding, limit)
        # A lock that is replaced on trial is dropped, unless it was the first and went on fitting.
        trial = self._trial
        dropped = trial and (self._is_unproven(trial) or self.clock.measurements[0].t < trial.start)
        self.clock.forget_after(trial.start if trial and dropped else finding.span[0])
        miss_s = self.clock.miss_s(first, SAME_LAG_S / 2)
        if self.hearts.rebuilt and abs(miss_s) < self.hearts.slide_s:
            self.slip_s = max(self.slip_s, abs(miss_s))
        for measured in (first._replace(anew=True), *others):
            self.clock.add(measured)
        self._since, self._jumps, self.challenged = end, [], False
        self._trial = _Trial(span[0], finding.span[0], end)
        self._followed, self._holes_seen, self._fit = finding.span[1], end + NEIGHBOURS_S, 1.0

    def _history(self, finding: Finding, limit: float) -> list[Measurement]:
        """Measures the time that bears a finding out. This goes backwards, from where its lag is known."""
        start, end = finding.span
        found, lag_s = [], finding.lag_s
        edges = self.hearts.device.between(start, end).t[:: -2 * GROUP_BEATS].tolist()
        for later, earlier in zip(edges, [*edges[1:], start], strict=False):
            paired = pair_beats(self.hearts, (earlier, later), lag_s, limit)
            if measured := measure_beats(*paired, lag_s, self._scatter_s):
                found.append(measured)
                lag_s += (measured.lag_s - lag_s) / 2
        if 2 * len(found) > len(edges):
            return found[::-1]
        return [Measurement(t, finding.lag_s, 2 * PULSE_SD_S) for t in (start + 1, end - 1)]
