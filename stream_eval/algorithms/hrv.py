"""Cleans beat intervals for HRV, from their own list alone, by the rule of Lipponen and Tarvainen (2019).

An artefact shows as a swing out and straight back, or as an interval far from the local median. What counts
as a swing is learnt from the neighbouring intervals, so the wide and smooth swings of deep breathing stay.
The rule is changed in two ways. It looks only a short time ahead, so that it can run live. And its thresholds
have a floor for very steady hearts, and a ceiling for lists in which artefacts are the rule.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms.rhythm import MAX_INTERVAL_S, Intervals
from stream_eval.algorithms.stage import NO_SAMPLES, Stage, joined
from stream_eval.events import Floats
from stream_eval.scorers.hrv import CLEAN, FOLLOWS, MS
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.filters import quantiles, windows
from stream_eval.streams.series import Samples

# These five numbers are the paper's.
MEDIAN_INTERVALS, THRESHOLD_INTERVALS = 11, 91
QUARTILE_DEVIATIONS = 5.2
ECTOPIC_SLOPE, ECTOPIC_OFFSET = 0.13, 0.17
FAR = 3.0  # thresholds from the median

MEDIAN_AHEAD_S, THRESHOLD_AHEAD_S = 5.0, 10.0
THRESHOLD_SHARES = (0.15, 0.35)  # the floor and the ceiling, as shares of the local median
BLOCK_S = 5.0  # intervals are judged together when time crosses this grid, which costs less than one by one


class CleanIntervals(Stage):
    """Gives every interval, with the columns that `scorers.hrv` names."""

    lookahead_s = MEDIAN_AHEAD_S + THRESHOLD_AHEAD_S + BLOCK_S

    def __init__(self) -> None:
        self._intervals = Intervals()
        self._kept = NO_SAMPLES  # the intervals that were given out lately, and those still to come

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        beats, (t, v) = inputs["beats"], self._kept
        if len(beats.t):
            intervals_s, clear, follows = self._intervals.push(beats)
            rows = np.empty((len(beats.t), 3))
            rows[:, MS] = 1e3 * np.where(intervals_s < MAX_INTERVAL_S, intervals_s, np.nan)
            possible = (intervals_s >= BEAT_INTERVAL_S[0]) & (intervals_s <= BEAT_INTERVAL_S[1])
            rows[:, CLEAN] = (clear > 0) & possible
            rows[:, FOLLOWS] = follows
            self._kept = t, v = joined([self._kept, Samples(beats.t, rows)])
        judged = until - MEDIAN_AHEAD_S - THRESHOLD_AHEAD_S
        ready = until if until == math.inf else judged // BLOCK_S * BLOCK_S
        first, last = t.searchsorted([self.frontier, ready], "right").tolist()
        self.frontier = max(self.frontier, ready)
        if last <= first:
            return {}
        rows = v[first:last].copy()
        rows[artefacts(t, v[:, MS], v[:, FOLLOWS] > 0, np.arange(first, last)), CLEAN] = 0
        start = max(0, last - THRESHOLD_INTERVALS - MEDIAN_INTERVALS)
        self._kept = Samples(t[start:], v[start:])
        return {"intervals": Samples(t[first:last], rows)}


def artefacts(
    t: Floats, ms: Floats, follows: NDArray[np.bool_], wanted: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Tells which of the `wanted` intervals are ectopic, long or short."""

    def around(x: Floats, index: NDArray[np.intp], size: int, ahead_s: float) -> Floats:
        stops = np.minimum(t.searchsorted(t[index] + ahead_s, "right"), index + size // 2 + 1)
        return windows(x, stops, size)

    medians = quantiles(around(ms, np.arange(len(t)), MEDIAN_INTERVALS, MEDIAN_AHEAD_S), 0.5)[0]
    changes = np.where(follows, np.diff(ms, prepend=np.nan), np.nan)
    # An interval can be too long by any amount, but too short only by its own length.
    deviations = (ms - medians) * np.where(ms < medians, 2, 1)

    def threshold(x: Floats) -> Floats:
        low, high = quantiles(around(np.abs(x), wanted, THRESHOLD_INTERVALS, THRESHOLD_AHEAD_S), 0.25, 0.75)
        floor, ceiling = (share * medians[wanted] for share in THRESHOLD_SHARES)
        return np.asarray(np.clip(QUARTILE_DEVIATIONS * (high - low) / 2, floor, ceiling))

    before, own, after, later = windows(changes, wanted + 3, 4).T / threshold(changes)

    def ectopic(first: Floats, middle: Floats, last: Floats) -> NDArray[np.bool_]:
        """An early or late beat makes three changes in a row, with the middle one against the other two."""
        way, size = np.sign(middle), np.abs(middle)
        return (size > 1) & (np.maximum(way * first, way * last) < -ECTOPIC_SLOPE * size - ECTOPIC_OFFSET)

    comes_back = (np.abs(own) > 1) & (np.fmin(np.sign(own) * after, np.sign(own) * later) < -1)
    far = np.abs(deviations[wanted]) > FAR * threshold(deviations)
    # Both intervals of an ectopic beat go: the one that it ends, and the one that it begins.
    return np.asarray(ectopic(before, own, after) | ectopic(own, after, later) | comes_back | far)
