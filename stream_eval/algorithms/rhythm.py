"""Heart rate from beats, and the judgement of a reference from its own beats alone."""

import math
from collections import deque
from statistics import median_high

import numpy as np

from stream_eval.events import Floats

PLAUSIBLE_S = (0.24, 2.5)  # 250 to 24 bpm
USUAL_BEATS = 9
SHORT, LONG = 0.58, 1.7  # of the usual interval: premature beats and their pauses stay inside
SPLIT = 1.25  # two intervals that add up to less than this are one, cut by a false beat
SPOILED = 4  # bad intervals among the last nine, beyond which none is trusted
MAX_DEVICE_INTERVAL_S = 5.0  # a device that was silent for longer reports no rate for that time


class Rhythm:
    """Turns beats into rates, each stamped at the beat that ends its interval. An unusable rate is NaN.

    A judged rate comes out one beat late, since the interval after it is part of the judgement.
    """

    def __init__(self, judged: bool) -> None:
        self._judged = judged
        self._t, self._clear = -math.inf, True
        self._waiting: tuple[float, float, bool] | None = None
        self._recent: deque[float] = deque(maxlen=USUAL_BEATS)
        self._faults: deque[bool] = deque(maxlen=USUAL_BEATS)
        self._before_s = math.inf

    def frontier(self, beats_frontier: float) -> float:
        waiting = self._waiting
        return (
            math.nextafter(waiting[0], -math.inf) if waiting and beats_frontier < math.inf else beats_frontier
        )

    def push(self, t: Floats, clear: Floats, stated_s: Floats | None = None) -> tuple[Floats, Floats]:
        """`stated_s` are the intervals that a device listed; its stamps may be too coarse to show them."""
        if not len(t):
            return t, t
        elapsed = np.diff(t, prepend=self._t)
        intervals = elapsed if stated_s is None else stated_s
        sound = (clear > 0) & (np.concatenate([[self._clear], clear[:-1]]) > 0) & (elapsed < 1.6 * intervals)
        self._t, self._clear = float(t[-1]), bool(clear[-1])
        if not self._judged:
            return t, 60 / np.where((intervals > 0) & (intervals < MAX_DEVICE_INTERVAL_S), intervals, np.nan)
        rates = []
        for beat in zip(t.tolist(), intervals.tolist(), sound.tolist(), strict=True):
            if self._waiting:
                rates.append(self._judge(*self._waiting, after_s=beat[1]))
            self._waiting = beat
        times, values = np.array(rates).reshape(-1, 2).T
        return times, values

    def flush(self) -> tuple[Floats, Floats]:
        rates = [self._judge(*self._waiting, after_s=math.inf)] if self._waiting else []
        self._waiting = None
        times, values = np.array(rates).reshape(-1, 2).T
        return times, values

    def _judge(self, t: float, interval_s: float, sound: bool, after_s: float) -> tuple[float, float]:
        good = sound and PLAUSIBLE_S[0] <= interval_s <= PLAUSIBLE_S[1]
        if good:
            self._recent.append(interval_s)
            usual_s = median_high(self._recent)
            whole = interval_s + min(self._before_s, after_s) > SPLIT * usual_s
            good = whole and SHORT * usual_s < interval_s < LONG * usual_s
        self._before_s = interval_s
        self._faults.append(not good)
        return t, 60 / interval_s if good and sum(self._faults) <= SPOILED else math.nan
