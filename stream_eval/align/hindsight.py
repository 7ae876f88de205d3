"""The best model of the clock over a whole run, from all the evidence at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from stream_eval.align import wide
from stream_eval.align.aligner import FRESH_S, PULSE_CREEP_S, Findings, skin_uncertainty_s, uncertainty_s
from stream_eval.align.clock import PULSE_WALK_S, Clock, Lock, Measurement
from stream_eval.align.correlation import SKIN, Finding, find_peak
from stream_eval.align.evidence import Evidence, Hearts
from stream_eval.align.holes import possible_jumps
from stream_eval.align.intervals import SAME_LAG_S
from stream_eval.align.locks import follow, search_everywhere
from stream_eval.align.model import Segment, points, time_zone_in
from stream_eval.align.motion import HALF_STRIDE_S, Match
from stream_eval.align.witnesses import MotionTracker, Weighed, unrivalled, weigh
from stream_eval.results import Alignment, Interval, Tap

POINT_S = 30.0  # The model has about one point in this time, since a clock changes little in it.
SKIN_APART_S = 2.0  # Two sites may respond this far apart on one clock.


@dataclass(frozen=True, slots=True)
class Hindsight:
    alignment: Alignment
    segments: tuple[Segment, ...]
    """Time around a jump of the clock is in no segment."""
    hearts: Hearts | None = None
    """The beats whose lag is in the model. That they fit shows that both devices felt one heart."""
    shaky: bool = False
    held_s: float = 0.0
    """The longest time through which the heart's lag was held without a fit."""
    challenged_s: float = 0.0
    """Another lag fitted better for this long at the end, though too weakly for a lock."""
    outvoted_s: float = 0.0
    """Movement that was set aside disagreed with the heart by this much."""


def hindsight(evidence: Evidence, found: Findings, span: Interval, max_lag_s: float) -> Hindsight | None:
    """`found` is what was measured as the run went, and `span` is the device's time."""
    hearts = found.hearts or evidence.hearts()
    locks, fresh = search_everywhere(evidence, hearts, found, span) if hearts else ([], [])
    searches_motion = evidence.device.motion and not locks and not found.matches
    if searches_motion and (centres := wide.motion_lags(evidence.device.motion, evidence.reference.motion)):
        fresh.append(follow(evidence, span, centres, max_lag_s))
    by_time = {match.t: match for each in (found, *fresh) for match in each.matches}
    matches = [by_time[t] for t in sorted(by_time)]
    if not (hearts and locks):
        return _by_motion(unrivalled(matches), span) or _by_skin(evidence, span)
    edges = [span[0], *(measured.t for lock in locks for measured in (lock[0], lock[-1])), span[1]]
    return replace(
        _by_heart(hearts, locks, matches, span),
        shaky=any(each.shaky for each in (found, *fresh)),
        held_s=float(np.diff(edges)[::2].max()),
        challenged_s=span[1] - found.challenged_t if edges[-2] <= found.challenged_t < span[1] else 0.0,
    )


def _joined(hearts: Hearts, locks: Sequence[Lock]) -> tuple[Clock, list[float], float]:
    """Gives one clock through all the locks, the times at which it jumped, and its largest slide.

    A detector can move to another part of each pulse, and rebuilt times can slip by a beat or two. So a
    small change of lag is a jump of the clock only if a hole of that size shows it. Holes in rebuilt
    times are themselves only estimates, and show nothing.
    """
    clock, jumps, slide_s = Clock(PULSE_WALK_S), [], 0.0
    for first, *others in locks:
        if miss_s := clock.miss_s(first, SAME_LAG_S / 2):
            last = clock.measurements[-1]
            holes = possible_jumps(hearts, (last.t, first.t), (last.lag_s, first.lag_s))
            shown = not hearts.rebuilt and any(abs(each.size_s - miss_s) < SAME_LAG_S for each in holes)
            if shown or abs(miss_s) > hearts.slide_s:
                jumps.append(first.t)
            else:
                slide_s = max(slide_s, abs(miss_s))
        for measured in (first._replace(anew=bool(miss_s)), *others):
            clock.add(measured)
    return clock, jumps, slide_s


def _by_heart(hearts: Hearts, locks: Sequence[Lock], matches: Sequence[Match], span: Interval) -> Hindsight:
    clock, jumps, slide_s = _joined(hearts, locks)
    weighed = weigh(clock, matches)
    believed = weighed.believed
    # Movement carries the model through the time before the first lock, and after the last.
    beyond = [m for m in believed if not locks[0][0].t <= m.t <= locks[-1][-1].t]
    if moved := [Measurement(m.t, m.lag_s - weighed.delay_s(m.t), m.sd_s) for m in beyond]:
        clock = Clock(PULSE_WALK_S, sorted([*clock.measurements, *moved]))
    found = _model(clock, jumps, span, weighed)
    drift_ppm = found.alignment.drift_ppm
    if drift_ppm is None and not slide_s and all(map(_is_straight, found.segments)):
        drift_ppm = clock.drift_ppm(PULSE_CREEP_S)
    alignment = structs.replace(
        found.alignment,
        basis="motion" if believed else hearts.basis,
        drift_ppm=drift_ppm,
        uncertainty_s=(found.alignment.uncertainty_s or 0.0) + slide_s,
        includes_beat_delay=not believed,
        beat_delay_s=float(np.mean(weighed.delays_s)) if believed else None,
    )
    return Hindsight(alignment, found.segments, hearts, outvoted_s=weighed.outvoted_s)


def _by_motion(matches: list[Match], span: Interval) -> Hindsight | None:
    clock = MotionTracker(matches).clock
    jumps = [measured.t for measured in clock.measurements if measured.anew]
    return _model(clock, jumps, span, Weighed(matches, 0.0)) if matches else None


def _model(clock: Clock, jumps: Sequence[float], span: Interval, weighed: Weighed) -> Hindsight:
    """Gives a clock's segments, and what the believed movements say of it."""
    clock.smooth()
    first, believed = clock.at(span[0], 0), weighed.believed
    inner = [each for each in clock.estimates if span[0] < each.at_s < span[1]]
    t, lag_s = np.array([each[:2] for each in (first, *inner, clock.at(span[1]))]).T
    offset_s, segments = lag_s + np.interp(t, weighed.t, weighed.delays_s), []
    for part in np.split(np.arange(len(t)), t.searchsorted(jumps)):
        kept = np.union1d(part[np.unique(t[part] // POINT_S, return_index=True)[1]], part[-1:])
        segments += [Segment(t[kept], offset_s[kept])] if len(kept) else []
    taps: list[Tap] = []
    for match in believed:
        taps += [
            Tap(at, at + match.lag_s) for at in match.taps if not taps or at > taps[-1].t + HALF_STRIDE_S
        ]
    alignment = Alignment(
        state="locked" if span[1] - clock.measurements[-1].t <= FRESH_S else "holding",
        basis="motion",
        offset_s=offset_s.item(0),
        drift_ppm=MotionTracker(believed).clock.drift_ppm(),
        uncertainty_s=uncertainty_s(first.sd_s, swayed=bool(believed) and not taps),
        zone_s=time_zone_in(offset_s.item(0)),
        taps=taps,
        model=points(segments),
    )
    return Hindsight(alignment, tuple(segments))


def _is_straight(segment: Segment) -> bool:
    """Drift is a straight line. The pulse's delay, which changes with the heart rate, is not."""
    line_s = np.interp(segment.t, segment.t[[0, -1]], segment.offset_s[[0, -1]])
    return bool(np.abs(segment.offset_s - line_s).max() < PULSE_CREEP_S / 3)


def _by_skin(evidence: Evidence, span: Interval) -> Hindsight | None:
    skins = evidence.skins()
    if skins is None or not all(len(skin.series.t) for skin in skins):
        return None
    known = skins[1].series.t
    edges = np.linspace(*span, math.ceil((span[1] - span[0]) / SKIN.window_s) + 1).tolist()
    peaks: list[Finding] = []
    for start, end in pairwise(edges):
        # Every lag that leaves most of this window with a reference is tried, until one has locked.
        slack_s = (end - start) / 2
        low, high = sorted((known.item(0) - start - slack_s, known.item(-1) - end + slack_s))
        if peaks:
            low, high = peaks[-1].lag_s - SKIN_APART_S, peaks[-1].lag_s + SKIN_APART_S
        peak = find_peak(*skins, (start, end), [(low, high)], SKIN, caution=wide.caution(high - low))
        if peak and peak.decided:
            peaks.append(peak)
    if not peaks:
        return None
    t = [span[0], *(sum(peak.span) / 2 for peak in peaks), span[1]]
    segment = Segment(np.array(t), np.array([peak.lag_s for peak in (peaks[0], *peaks, peaks[-1])]))
    alignment = Alignment(
        state="locked",
        basis="eda",
        offset_s=peaks[0].lag_s,
        uncertainty_s=skin_uncertainty_s(peaks[0], span[0]),
        zone_s=time_zone_in(peaks[0].lag_s),
        model=points([segment]),
    )
    return Hindsight(alignment, (segment,))
