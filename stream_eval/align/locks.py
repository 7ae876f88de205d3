"""The heart's locks in hindsight: those of the run are tested, and the time between them is searched.

As the run goes, only lags near the expected one are tried. At the end, a coarse correlation proposes lags
from all at which the recordings could overlap, and an aligner goes over the stretch again around those.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_eval.align import wide
from stream_eval.align.aligner import Aligner, Findings
from stream_eval.align.clock import DRIFT_SD, MAX_DRIFT, PULSE_WALK_S, Clock, Lock, Measurement, split
from stream_eval.align.correlation import Finding
from stream_eval.align.evidence import Evidence, Hearts
from stream_eval.align.holes import MIN_JUMP_S, find_foretold, possible_jumps
from stream_eval.align.intervals import BLOCK_BEATS
from stream_eval.align.lags import LIKELY, NEIGHBOURS_S, PULSE_SD_S, around, find_heart_lag
from stream_eval.results import Interval

MIN_GAP_S = 20.0  # A shorter stretch without a fit could not carry a lock of its own.
WINDOW_S = 480.0  # This holds about as many beats as one search weighs, and is short enough for any drift.
MAX_WINDOWS = 6  # No more of one stretch are searched.
MAX_ROUNDS = 4  # Each round may find one more jump in a stretch.
PROVEN_SHARE = 0.8  # Locks that last for this share of the run need no further proof.
TICK_S = 10.0  # An aligner that goes over a stretch again advances by this much at a time.


class _Gap(NamedTuple):
    span: Interval
    before: Measurement | None
    after: Measurement | None


def follow(
    evidence: Evidence, span: Interval, centres: Sequence[float], max_lag_s: float, caution: float = 0.0
) -> Findings:
    """Goes over a stretch as a run would have, searching around these lags. Time with no data is skipped."""
    aligner = Aligner(max_lag_s, span[0], caution)
    times = [series.t for series in (evidence.device.beats, *evidence.device.motion[:1]) if series]
    t = span[0]
    while t < span[1]:
        following = (each.item(k) for each in times if (k := each.searchsorted(t)) < len(each))
        t = min(min(following, default=span[1]) + TICK_S, span[1])
        aligner.advance(t, evidence, centres)
    return aligner.findings()


def search_everywhere(
    evidence: Evidence, hearts: Hearts, found: Findings, span: Interval
) -> tuple[list[Lock], list[Findings]]:
    """Gives the locks that stand, in order of time, and the findings that were made anew."""
    pieces = _standing(hearts, found.beats)
    fresh: list[Findings] = []
    searched: set[Interval] = set()
    for _ in range(MAX_ROUNDS):
        for gap in list(_gaps(pieces, span)):
            if gap.span not in searched and (findings := _search(evidence, hearts, gap)):
                fresh.append(findings)
                pieces += _standing(hearts, findings.beats)
            searched.add(gap.span)
        pieces.sort(key=lambda piece: piece[0].t)
    by_beats_alone = pieces and not hearts.waveforms
    return [] if by_beats_alone and _only_in_step(hearts, pieces, span) else pieces, fresh


def _standing(hearts: Hearts, measurements: Lock) -> list[Lock]:
    """Gives the locks that are not refuted, cut into pieces wherever they did not fit for a while."""
    locks = [lock for lock in split(measurements, lambda _, b: b.anew) if not _refuted(hearts, lock)]
    return [piece for lock in locks for piece in split(lock, lambda a, b: b.t - a.t > MIN_GAP_S)]


def _gaps(pieces: Sequence[Lock], span: Interval) -> Iterator[_Gap]:
    for earlier, later in pairwise([(), *pieces, ()]):
        before, after = earlier[-1] if earlier else None, later[0] if later else None
        start, end = before.t if before else span[0], after.t if after else span[1]
        if end - start > MIN_GAP_S:
            yield _Gap((start, end), before, after)


def _best_of_all(
    hearts: Hearts, window: Interval, reference: Interval, known_s: Sequence[float]
) -> tuple[Finding | None, float]:
    """Gives the best lag of a window against this stretch of the reference, and the caution that it took."""
    lags_s = wide.heart_lags(hearts, window, reference)
    if not lags_s:
        return None, 0.0
    beats, others = hearts.device.between(*window).t, hearts.reference.between(*reference).t
    caution = wide.caution(float(beats[-1] - beats[0] + others[-1] - others[0]))
    # The window ends at the last beat that the reference has too, at the likeliest lag.
    end = max(min(beats.item(-1), others.item(-1) - lags_s[0]), beats.item(BLOCK_BEATS - 1))
    ranges = around([*lags_s, *known_s], NEIGHBOURS_S)
    return find_heart_lag(hearts, (window[0], end), ranges, caution=caution), caution


def _among_all(hearts: Hearts, lock: Lock, reach_s: float) -> tuple[bool, float]:
    """Compares a lock with far lags over its own time. Tells if it is the best, and by what strength."""
    window = lock[0].t - NEIGHBOURS_S, min(lock[-1].t, lock[0].t + WINDOW_S) + NEIGHBOURS_S
    lags_s = [lock[0].lag_s, *wide.heart_lags(hearts, window, (-math.inf, math.inf))]
    best = find_heart_lag(hearts, window, around(lags_s, reach_s))
    return (abs(best.lag_s - lags_s[0]) < NEIGHBOURS_S, best.strength) if best else (True, 0.0)


def _refuted(hearts: Hearts, lock: Lock) -> bool:
    """Tells whether a lock drifts as no clock can, or a lag that its search did not reach fits better."""
    if abs(Clock(PULSE_WALK_S, lock).estimates[-1].drift) > MAX_DRIFT:
        return True
    is_best, strength = _among_all(hearts, lock, NEIGHBOURS_S)
    return not is_best and strength >= LIKELY


def _only_in_step(hearts: Hearts, pieces: Sequence[Lock], span: Interval) -> bool:
    """Tells whether the locks may be chance, as when two hearts at one rate fall into step for a while.

    Lags that lasted for nearly all the run have proved themselves. Otherwise, one must be found again among
    all lags. A rhythm that repeats, as under a pacemaker, then has rivals.
    """
    every = [measured for piece in pieces for measured in piece]
    locks = split(every, lambda a, b: abs(b.lag_s - a.lag_s) > MIN_JUMP_S)
    start = max(span[0], hearts.reference.t.item(0) - every[0].lag_s)
    end = min(span[1], hearts.reference.t.item(-1) - every[-1].lag_s)
    if sum(lock[-1].t - lock[0].t for lock in locks) > PROVEN_SHARE * (end - start):
        return False
    compared = (_among_all(hearts, lock, wide.USUAL_S / 4) for lock in locks)
    return not any(is_best and strength >= 1 for is_best, strength in compared)


def _search(evidence: Evidence, hearts: Hearts, gap: _Gap) -> Findings | None:
    (start, end), before, after = gap
    if after and (earlier := _before_a_hole(hearts, gap.span, after.lag_s)):
        return Findings(hearts, earlier)
    beats = hearts.device.between(start, end).t
    if len(beats) < BLOCK_BEATS:
        return None
    # Even a short stretch is searched in halves too, since it may hold a jump that no one lag explains.
    count = min(MAX_WINDOWS, math.ceil((beats[-1] - beats[0]) / WINDOW_S))
    windows = [(t, min(t + WINDOW_S, end)) for t in np.quantile(beats, np.arange(count) / count).tolist()]
    if count == 1:
        windows += pairwise([start, float(np.median(beats)), end])
    # Neither side's time goes back, so the neighbouring locks bound the reference that can match.
    reference = start + before.lag_s if before else -math.inf, end + after.lag_s if after else math.inf
    known_s = [each.lag_s for each in (before, after) if each]
    for window in windows:
        best, caution = _best_of_all(hearts, window, reference, known_s)
        # Over minutes of running, neighbouring beats fit almost alike. A calmer moment may tell them apart.
        if best and (best.decided or (best.over_chance >= 1 and not known_s)):
            reach_s = NEIGHBOURS_S + DRIFT_SD * (end - start)
            findings = follow(evidence, gap.span, [best.lag_s], reach_s, caution)
            if findings.beats:
                return findings
    return None


def _before_a_hole(hearts: Hearts, span: Interval, lag_s: float) -> Lock:
    """Gives a lock for the start of `span`, if a hole in it was a jump to `lag_s`."""
    for jump in possible_jumps(hearts, span, (lag_s, lag_s)):
        # That time was worked out as if `lag_s` had held before the hole.
        found = find_foretold(
            hearts, (span[0], min(span[1], jump.t + jump.size_s)), lag_s - jump.size_s, lag_s
        )
        if found and found.decided:
            return [Measurement(t, found.lag_s, 2 * PULSE_SD_S) for t in found.span]
    return ()
