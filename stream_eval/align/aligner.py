"""Aligns one device with one reference as the run goes, from the evidence so far.

The heart and movement are each followed by themselves. The heart's lag is the clock's offset less the delay
of the device's beats, and movement, where it is believed, tells the two apart. Two skins are the last resort.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stream_eval.align.clock import Lock
from stream_eval.align.correlation import SKIN, Finding, find_peak
from stream_eval.align.evidence import Evidence, Hearts
from stream_eval.align.heart import HeartTracker
from stream_eval.align.lags import around
from stream_eval.align.motion import HALF_STRIDE_S, Match, find_motion
from stream_eval.align.witnesses import MotionTracker, Weighed, weigh
from stream_eval.results import Z_95, Basis, Interval, State, TrackEntry
from stream_eval.streams.series import Series

FRESH_S = 25.0  # With no newer evidence than this, the clock is being held.
SENSOR_SD_S = 0.004  # No amount of evidence removes the delays of the sensors' own filters.
SWAY_SD_S = 0.05  # Two parts of a body do not move at the same instant, as two devices tapped together do.
SKIN_SD_S = 0.25  # Two sites do not sweat at the same instant.
PULSE_CREEP_S = 0.06  # A lag that has crept by less than this may be the pulse's doing, and not drift.
CRYSTAL_DRIFT = 100e-6
SKIN_BEHIND_S = 15.0  # The phasic part is known this long after its time, at the latest.
SKIN_GROWTH = 0.2  # Skins are correlated again when their data has grown by this share.
WEIGHED_MATCHES = 50  # As the run goes, only taps and this many of the latest movements are weighed.


class Findings(NamedTuple):
    """What an aligner measured, for hindsight to weigh."""

    hearts: Hearts | None = None
    beats: Lock = ()
    matches: Sequence[Match] = ()
    shaky: bool = False
    challenged_t: float = math.inf
    """From when another lag fitted better, if the run ended before that was settled."""


class Aligner:
    def __init__(self, max_lag_s: float, since: float = -math.inf, caution: float = 0.0) -> None:
        self._max_lag_s, self._since, self._caution = max_lag_s, since, caution
        self._heart: HeartTracker | None = None
        self._motion = MotionTracker()
        self._weighed: Weighed | None = None  # This is None until the heart has a lock.
        self._skin: Finding | None = None
        self._skin_due = -math.inf
        self._lag_s: float | None = None

    @property
    def at_edge(self) -> bool:
        return bool(self._heart and self._heart.at_edge)

    def delay_s(self, beats: Series, reference: Series) -> float | None:
        """Gives the delay of these beats on top of the offset, if they are the ones that are followed."""
        heart, weighed = self._heart, self._weighed
        if heart and weighed and heart.hearts.device is beats and heart.hearts.reference is reference:
            return weighed.delay_s(heart.fitted_t)
        return None

    def findings(self) -> Findings:
        heart, matches = self._heart, self._motion.matches
        if not (heart and heart.found):
            return Findings(matches=matches)
        challenged_t = heart.fitted_t if heart.challenged else math.inf
        return Findings(heart.hearts, heart.standing(), matches, heart.shaky, challenged_t)

    def horizon(self, t: float, centres: Sequence[float]) -> float:
        """Gives the last reference time that `advance` may use at `t`."""
        if self._lag_s is None:
            return t + max(centres) + self._max_lag_s + 1
        heart = self._heart
        furthest_s = heart.furthest_s(t, self._lag_s) if heart and heart.found else self._lag_s
        return t + max(furthest_s, self._lag_s) + self._max_lag_s + 1

    def advance(self, t: float, evidence: Evidence, centres: Sequence[float]) -> TrackEntry:
        """Until there is a lock, lags are searched around the `centres`."""
        ranges = around(centres if self._lag_s is None else [self._lag_s], self._max_lag_s)
        limit, moved = self.horizon(t, centres), self._follow_motion(t, evidence, ranges)
        heart = self._heart
        hearts = heart.hearts if heart and heart.found else evidence.hearts()
        if hearts and (heart is None or heart.hearts != hearts):
            self._heart = heart = HeartTracker(hearts, self._since, self._caution)
        if heart:
            heart.advance(t, ranges, limit)
        if not (heart and heart.found):
            self._weighed = None
        elif moved or self._weighed is None or not heart.settled:
            matches = self._motion.matches
            earlier_taps = [match for match in matches[:-WEIGHED_MATCHES] if match.taps]
            self._weighed = weigh(heart.clock, earlier_taps + matches[-WEIGHED_MATCHES:])
        return self._entry(t) or self._by_skin(t, evidence, ranges, limit)

    def _follow_motion(self, t: float, evidence: Evidence, ranges: Sequence[Interval]) -> bool:
        device, motion = evidence.device.motion, self._motion
        if not device:
            return False
        # A faint movement can refine a known offset. Beats follow it better, while there are any that fit.
        followed = self._heart is not None and t - self._heart.fitted_t < FRESH_S
        known = motion.clock.at(t) if motion.matches and not followed else None
        known_s = known.offset_s if known and known.sd_s < HALF_STRIDE_S else None
        match = find_motion(device, evidence.reference.motion, t - device[0].lookahead_s, ranges, known_s)
        if match and match.t > self._since:
            motion.take(match)
        return match is not None

    def _entry(self, t: float) -> TrackEntry | None:
        heart, motion, weighed = self._heart, self._motion, self._weighed
        believed = weighed.believed if weighed else motion.matches
        moved_t = believed[-1].t if believed and believed[-1] is motion.matches[-1] else -math.inf
        drift_ppm = motion.clock.drift_ppm() if moved_t > -math.inf else None
        basis: Basis = "motion"
        if heart and weighed and moved_t < heart.fitted_t + FRESH_S:
            estimate, fitted_t, slip_s = heart.clock.at(t), heart.fitted_t, heart.slip_s
            self._lag_s, offset_s = estimate.offset_s, estimate.offset_s + weighed.delay_s(t)
            if heart.challenged:
                return TrackEntry(t, "searching", None)
            basis = "motion" if believed else heart.hearts.basis
            drift_ppm = heart.clock.drift_ppm(PULSE_CREEP_S) if drift_ppm is None else drift_ppm
            swayed = bool(believed) and not any(match.taps for match in believed)
        elif believed:
            estimate, fitted_t, slip_s = motion.clock.at(t), moved_t, 0.0
            self._lag_s = offset_s = estimate.offset_s
            swayed = not believed[-1].taps
        else:
            self._lag_s = None
            return None
        state: State = "locked" if t - fitted_t <= FRESH_S else "holding"
        return TrackEntry(t, state, offset_s, uncertainty_s(estimate.sd_s, swayed) + slip_s, drift_ppm, basis)

    def _by_skin(self, t: float, evidence: Evidence, ranges: Sequence[Interval], limit: float) -> TrackEntry:
        skins, end = evidence.skins(), t - SKIN_BEHIND_S
        if skins and t >= self._skin_due and len(skins[0].series.between(-math.inf, end).t):
            self._skin_due = t + SKIN_GROWTH * (t - skins[0].series.t.item(0))
            limit -= SKIN_BEHIND_S
            peak = find_peak(*skins, (self._since, end), ranges, SKIN, limit=limit, caution=self._caution)
            self._skin = peak if peak and peak.decided else self._skin
        if self._skin is None:
            return TrackEntry(t, "searching", None)
        state: State = "locked" if t - self._skin.span[1] < 10 * FRESH_S else "holding"
        return TrackEntry(t, state, self._skin.lag_s, skin_uncertainty_s(self._skin, t), None, "eda")


def uncertainty_s(sd_s: float, swayed: bool) -> float:
    """Gives half the 95% interval. `swayed` says that the offset rests on movement other than taps."""
    return Z_95 * math.hypot(sd_s, SWAY_SD_S if swayed else SENSOR_SD_S)


def skin_uncertainty_s(peak: Finding, t: float) -> float:
    """A skin is too slow to show drift, so a crystal's worst is allowed for."""
    return Z_95 * math.hypot(peak.sd_s, SKIN_SD_S) + CRYSTAL_DRIFT * abs(t - sum(peak.span) / 2)
