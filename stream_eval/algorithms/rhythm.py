"""Beats from a list, heart rate from beats, and the judgement of a reference's beats."""

import math
from collections import deque
from collections.abc import Mapping
from statistics import median_high

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms.beats import CLEAR, STATED, TRUST, as_beats
from stream_eval.algorithms.stage import NO_SAMPLES, Stage, joined
from stream_eval.events import Floats
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.series import Samples, nearest

USUAL_BEATS = 13
SPLIT = 1.35  # two intervals that add up to fewer usual ones than this are one, cut by a false beat
JOINED, ECG_JOINED = 2.4, 2.7  # and two that add up to more are three, with a beat missed
IN_RHYTHM = 0.08  # of the usual interval
SPOILED, ECG_SPOILED = 3, 6  # bad intervals among those last beats, beyond which none is trusted
SKIPPED = 1.6  # stamps this many stated intervals apart have a beat missing between them
MAX_INTERVAL_S = 5.0  # a longer wait for a beat is silence
DENSE_SHARE = 0.8  # of the time, which a list of intervals must cover to stand for the heart rate


class ListedBeats(Stage):
    """Gives `beats` from beat times, from intervals, or from a rate that has a row for each beat."""

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        self.frontier = until
        signal, (t, v) = next(iter(inputs.items()), ("beats", NO_SAMPLES))
        return {"beats": as_beats(t, CLEAR, v / 1e3 if signal == "ibi" else math.nan)}


MAX_SHIFT_S = 2.5  # A list that is sent once a second is never later than this.
MAX_SLIP = 0.7  # Its arrivals scatter over this share of an interval, and a missing one moves them by more.
MATCH_S, MIN_MATCHED = 12.0, 8  # So much of the ECG is matched with the list, and must have so many beats.
MAX_ERROR_S = 0.01  # Two measurements of one interval agree more closely than this.
MARGIN = 2.0  # Any other shift must fit this many times worse.


class FilledBeats(Stage):
    """Gives an ECG's beats, completed from the same device's list of intervals where the ECG has a hole.

    A strap sends intervals at once, but may take half a minute to start its ECG, and again after a dropout.
    The list is timed only by its arrival. So once the ECG is back, both show the same heartbeats for a while,
    and those tie the list to the ECG's clock. From there its intervals are summed backwards. If the beats
    match in no one clear way, the hole stays.
    """

    def __init__(self) -> None:
        self._last_t, self._listed, self._waiting = -math.inf, NO_SAMPLES, NO_SAMPLES

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        (t, v), listed = joined([self._waiting, inputs["beats"]]), joined([self._listed, inputs["listed"]])
        before, due, fills = np.concatenate([[self._last_t], t]), len(t), []
        for k in np.flatnonzero(np.diff(before) > MAX_INTERVAL_S):
            if not ((listed.t > before[k]) & (listed.t < t[k] - MAX_SHIFT_S)).any():
                continue
            if until < t[k] + MATCH_S + 2 * MAX_SHIFT_S:
                due = int(k)
                break
            rows = (listed.t > before[k]) & (listed.t < t[k] + MATCH_S + 2 * MAX_SHIFT_S)
            moved = _moved(Samples(listed.t[rows], listed.v[rows]), t[k : t.searchsorted(t[k] + MATCH_S)])
            inside = (moved > before[k] + BEAT_INTERVAL_S[0]) & (moved < t[k] - BEAT_INTERVAL_S[0])
            fills.append(Samples(moved[inside], listed.v[rows][inside]))
        self._last_t, self._waiting = float(before[due]), Samples(t[due:], v[due:])
        self._listed = Samples(listed.t[listed.t > self._last_t], listed.v[listed.t > self._last_t])
        self.frontier = max(self._last_t, self._listed.t.min(initial=until) - 2 * MAX_SHIFT_S)
        t, v = joined([Samples(t[:due], v[:due]), *fills])
        return {"beats": Samples(np.sort(t), v[t.argsort()])}


def _moved(listed: Samples, beats: Floats) -> Floats:
    """Gives the listed beats' times on the clock of these later beats, and NaN where they are in doubt."""
    summed, middle = listed.v[:, STATED].cumsum(), beats[len(beats) // 2]
    fits = []
    for row in np.flatnonzero(np.abs(listed.t - middle) < MAX_SHIFT_S):
        shifts_s = beats - summed[nearest(summed, beats - middle + summed[row])]
        fits.append((np.median(np.abs(np.diff(shifts_s))), np.median(shifts_s), row))
    fits.sort()
    if len(beats) < MIN_MATCHED or len(fits) < 2 or fits[0][0] >= min(MAX_ERROR_S, fits[1][0] / MARGIN):
        return np.full(len(summed), np.nan)
    _, shift_s, row = fits[0]
    # Where the sum of the intervals parts from their arrivals, some are missing, so earlier times are lost.
    slips_s = (summed - listed.t)[: row + 1]
    parted = np.abs(slips_s - slips_s[-1]) > MAX_SLIP * np.median(listed.v[:, STATED])
    return np.where(np.arange(len(summed)) > np.flatnonzero(parted).max(initial=-1), summed + shift_s, np.nan)


class Intervals:
    """Gives the interval that each beat ends."""

    def __init__(self) -> None:
        self._t, self._clear = -math.inf, 1.0

    def push(self, beats: Samples) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Gives its length, the trust of its worse beat, and whether it begins at the beat before."""
        t, clear = beats.t, beats.v[:, TRUST]
        elapsed_s = t - np.concatenate([[self._t], t[:-1]])
        intervals_s = np.where(np.isnan(beats.v[:, STATED]), elapsed_s, beats.v[:, STATED])
        both_clear = np.minimum(clear, np.concatenate([[self._clear], clear[:-1]]))
        self._t, self._clear = float(t[-1]), float(clear[-1])
        follows = (intervals_s > 0) & (elapsed_s < np.minimum(SKIPPED * intervals_s, MAX_INTERVAL_S))
        return intervals_s, both_clear, follows


class BeatRate(Stage):
    """Counts beats over time: the rate of each interval is stamped at its start, and so holds over itself.

    Held over the next interval instead, it would give the fast rates of an irregular heart too much time.
    """

    def __init__(self) -> None:
        self._intervals = Intervals()
        self._open: list[float] = []  # the latest beat, while its interval has not ended

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        t, lengths_s, _ = self._spans(inputs["beats"], until)
        return {"hr": Samples(t, 60 / np.where(np.isfinite(lengths_s), lengths_s, np.nan))}

    def _spans(self, beats: Samples, until: float) -> tuple[Floats, Floats, Floats]:
        """Gives the interval that each beat begins, once the next beat has come or is too late to count.

        Each has its start, its length, which is infinite for a silence, and how clear it is.
        """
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


class JudgedRate(BeatRate):
    """Gives a reference's rates as `BeatRate` does, but NaN where its own beats show that it is wrong.

    A false beat splits an interval, and a missed one joins two. A premature beat does neither, since the
    pause after it makes up for it. So each interval is judged together with the shorter of its neighbours.
    """

    def __init__(self, from_ecg: bool = False) -> None:
        super().__init__()
        # An ECG shows which beats are clear. Any other source has only its rhythm, so it is judged harder.
        self._from_ecg = from_ecg
        self._joined, self._spoiled = (ECG_JOINED, ECG_SPOILED) if from_ecg else (JOINED, SPOILED)
        self._waiting: list[tuple[float, float, float]] = []
        self._recent: deque[float] = deque(maxlen=USUAL_BEATS)
        self._pairs: deque[float] = deque(maxlen=USUAL_BEATS)
        self._faults: deque[bool] = deque(maxlen=USUAL_BEATS)
        self._before_s = math.inf

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        columns = (each.tolist() for each in self._spans(inputs["beats"], until))
        spans = [*self._waiting, *zip(*columns, strict=True)]
        # The last interval waits for the one after it, unless it is a silence.
        count = len(spans) - bool(spans and spans[-1][1] < math.inf)
        following_s = [*(length_s for _, length_s, _ in spans[1:]), math.inf]
        rates = [self._rate(spans[k][1], spans[k][2], following_s[k]) for k in range(count)]
        self._waiting = spans[count:]
        self.frontier = math.nextafter(spans[-1][0], -math.inf) if self._waiting else self.frontier
        return {"hr": Samples(np.array([t for t, _, _ in spans[:count]]), np.array(rates))}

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


class FullerRate(Stage):
    """Gives the rate from a reference's list of intervals or, if that is sparse, the rate that it reports."""

    def __init__(self) -> None:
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


def plausible_share(beats: Samples) -> float:
    """Gives the share of the intervals between these beats that a reference would be trusted for."""
    rates = JudgedRate().push({"beats": beats}, math.inf)["hr"].v[:-1]
    return float(np.isfinite(rates).mean()) if len(rates) else 0.0
