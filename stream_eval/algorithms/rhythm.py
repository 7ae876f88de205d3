"""Beats in one form whatever they came from, heart rate from beats, and the judgement of a reference's.

Each beat has two values: whether it stood clear of the noise, and the interval in seconds that its source
stated for it, or NaN. A list's stamps may be too coarse to show its intervals.
"""

import math
from collections import deque
from collections.abc import Mapping
from statistics import median_high

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms.beats import BeatDetector, Shape
from stream_eval.events import Floats
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.series import Samples

CLEAR, STATED = 0, 1
USUAL_BEATS = 13
SPLIT = 1.35  # two intervals that add up to fewer usual ones than this are one, cut by a false beat
JOINED, ECG_JOINED = 2.4, 2.7  # and two that add up to more are three, with a beat missed
IN_RHYTHM = 0.08  # of the usual interval
SPOILED, ECG_SPOILED = 3, 6  # bad intervals among those last beats, beyond which none is trusted
SKIPPED = 1.6  # stamps this many stated intervals apart have a beat missing between them
MAX_INTERVAL_S = 5.0  # a longer wait for a beat is silence
DENSE_SHARE = 0.8  # of the time, which a list of intervals must cover to stand for the heart rate


def _beats(t: Floats, clear: Floats | float, stated_s: Floats | float) -> dict[str, Samples]:
    v = np.empty((len(t), 2))
    v[:, CLEAR], v[:, STATED] = clear, stated_s
    return {"beats": Samples(t, v)}


class DetectedBeats:
    def __init__(self, shape: Shape, signal: str) -> None:
        self._detector, self._signal = BeatDetector(shape), signal
        self.lookahead_s = self._detector.lookahead_s

    @property
    def frontier(self) -> float:
        return self._detector.frontier

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        t, v = inputs[self._signal]
        return _beats(*self._detector.push(t, v[:, None]), math.nan)

    def flush(self) -> Mapping[str, Samples]:
        return _beats(*self._detector.flush(), math.nan)


class ListedBeats:
    """From beat times, from intervals, or from a rate that has a row for each beat."""

    lookahead_s = 0.0
    frontier = -math.inf

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        ((signal, (t, v)),) = inputs.items()
        self.frontier = until
        return _beats(t, 1.0, v / 1e3 if signal == "ibi" else math.nan)

    def flush(self) -> Mapping[str, Samples]:
        return {}


class Intervals:
    """Gives the interval that each beat ends."""

    def __init__(self) -> None:
        self._t, self._clear = -math.inf, 1.0

    def push(self, beats: Samples) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Gives its length, the `CLEAR` of its worse beat, and whether it begins at the beat before."""
        t, clear = beats.t, beats.v[:, CLEAR]
        elapsed_s = t - np.concatenate([[self._t], t[:-1]])
        intervals_s = np.where(np.isnan(beats.v[:, STATED]), elapsed_s, beats.v[:, STATED])
        both_clear = np.minimum(clear, np.concatenate([[self._clear], clear[:-1]]))
        self._t, self._clear = float(t[-1]), float(clear[-1])
        follows = (intervals_s > 0) & (elapsed_s < np.minimum(SKIPPED * intervals_s, MAX_INTERVAL_S))
        return intervals_s, both_clear, follows


class _Spans:
    """Gives the interval that each beat begins, once the next beat has come or is too late to count."""

    def __init__(self) -> None:
        self._intervals = Intervals()
        self._open: list[float] = []  # the latest beat, while its interval has not ended
        self.frontier = -math.inf

    def push(self, beats: Samples, until: float) -> tuple[Floats, Floats, Floats]:
        """Gives their starts, their lengths, which are infinite for a silence, and how clear they are."""
        starts, lengths_s, clear = np.concatenate([self._open, beats.t]), np.empty(0), np.empty(0)
        if len(beats.t):
            intervals_s, both_clear, follows = self._intervals.push(beats)
            ended = slice(1 - len(self._open), None)
            lengths_s, clear = np.where(follows, intervals_s, np.inf)[ended], both_clear[ended]
        if len(starts) and until - starts[-1] >= MAX_INTERVAL_S:
            lengths_s, clear = np.append(lengths_s, np.inf), np.append(clear, 0.0)
        self._open = starts[len(lengths_s) :].tolist()
        self.frontier = math.nextafter(self._open[0], -math.inf) if self._open else until
        return starts[: len(lengths_s)], lengths_s, clear


class BeatRate:
    """Counts beats over time: the rate of each interval is stamped at its start, and so holds over itself.

    Held over the next interval instead, it would give the fast rates of an irregular heart too much time.
    """

    lookahead_s = 0.0

    def __init__(self) -> None:
        self._spans = _Spans()

    @property
    def frontier(self) -> float:
        return self._spans.frontier

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        t, lengths_s, _ = self._spans.push(inputs["beats"], until)
        return {"hr": Samples(t, 60 / np.where(np.isfinite(lengths_s), lengths_s, np.nan))}

    def flush(self) -> Mapping[str, Samples]:
        return self.push(_beats(np.empty(0), 0, 0), math.inf)


class JudgedRate:
    """Gives a reference's rates as `BeatRate` does, but NaN where its own beats show that it is wrong.

    A false beat splits an interval, and a missed one joins two. A premature beat does neither, since the
    pause after it makes up for it. So each interval is judged together with the shorter of its neighbours.
    """

    lookahead_s = 0.0

    def __init__(self, from_ecg: bool = False) -> None:
        self.frontier = -math.inf
        # An ECG shows which beats are clear. Any other source has only its rhythm, so it is judged harder.
        self._from_ecg = from_ecg
        self._joined, self._spoiled = (ECG_JOINED, ECG_SPOILED) if from_ecg else (JOINED, SPOILED)
        self._spans = _Spans()
        self._waiting: list[tuple[float, float, float]] = []
        self._recent: deque[float] = deque(maxlen=USUAL_BEATS)
        self._pairs: deque[float] = deque(maxlen=USUAL_BEATS)
        self._faults: deque[bool] = deque(maxlen=USUAL_BEATS)
        self._before_s = math.inf

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        columns = (each.tolist() for each in self._spans.push(inputs["beats"], until))
        spans = [*self._waiting, *zip(*columns, strict=True)]
        # The last interval waits for the one after it, unless it is a silence.
        count = len(spans) - bool(spans and spans[-1][1] < math.inf)
        following_s = [*(length_s for _, length_s, _ in spans[1:]), math.inf]
        rates = [self._rate(spans[k][1], spans[k][2], following_s[k]) for k in range(count)]
        self._waiting = spans[count:]
        self.frontier = math.nextafter(spans[-1][0], -math.inf) if self._waiting else self._spans.frontier
        return {"hr": Samples(np.array([t for t, _, _ in spans[:count]]), np.array(rates))}

    def flush(self) -> Mapping[str, Samples]:
        return self.push(_beats(np.empty(0), 0, 0), math.inf)

    def _rate(self, interval_s: float, clear: float, after_s: float) -> float:
        before_s, self._before_s = self._before_s, interval_s
        good = BEAT_INTERVAL_S[0] <= interval_s <= BEAT_INTERVAL_S[1]
        good = good and (clear > 0 or (clear == 0 and self._keeps_rhythm(before_s, interval_s, after_s)))
        if good:
            self._recent.append(interval_s)
            self._pairs.append((interval_s + before_s) / 2 if before_s <= BEAT_INTERVAL_S[1] else interval_s)
            # Where beats are early and late by turns, the median is either, and the mean of two is right.
            usual_s = min(max(median_high(self._recent), min(self._pairs)), max(self._pairs))
            pair = (interval_s + min(before_s, after_s)) / usual_s
            # A beat that an ECG shows clearly is a beat, even between two that keep the rhythm.
            good = pair < self._joined and (pair > SPLIT or (clear > 0 and self._from_ecg))
        self._faults.append(not good)
        return 60 / interval_s if good and self._faults.count(True) <= self._spoiled else math.nan

    def _keeps_rhythm(self, *intervals_s: float) -> bool:
        """Muscle noise hides a runner's beats without moving them, and noise alone keeps no time."""
        usual_s = median_high(self._recent) if self._recent else math.inf
        return all(abs(each / usual_s - 1) < IN_RHYTHM for each in intervals_s)


class FullerRate:
    """The rate from a reference's list of intervals, unless that list is sparse: then the rate it reports."""

    lookahead_s = 0.0

    def __init__(self) -> None:
        self.frontier = -math.inf
        self._start, self._covered_s = math.inf, 0.0

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        listed, reported, self.frontier = inputs["beat_rate"], inputs["hr"], until
        t, v = np.concatenate([listed.t, reported.t]), np.concatenate([listed.v, reported.v])
        if not len(t):
            return {}
        order = np.argsort(t, kind="stable")
        t, v, from_list = t[order], v[order], order < len(listed.t)
        self._start = min(self._start, float(t[0]))
        covered_s = np.cumsum([self._covered_s, *np.where(from_list, np.nan_to_num(60 / v), 0)])[1:]
        self._covered_s = float(covered_s[-1])
        # The allowance is for the first beats, which have no interval yet.
        dense = covered_s + 2 * BEAT_INTERVAL_S[1] >= DENSE_SHARE * (t - self._start)
        return {"hr": Samples(t[dense == from_list], v[dense == from_list])}

    def flush(self) -> Mapping[str, Samples]:
        return {}


def plausible_share(beats: Samples) -> float:
    """Gives the share of the intervals between these beats that a reference would be trusted for."""
    judge = JudgedRate()
    rates = np.concatenate([judge.push({"beats": beats}, math.inf)["hr"].v, judge.flush()["hr"].v])[:-1]
    return float(np.isfinite(rates).mean()) if len(rates) else 0.0
