"""The model of a clock: measured lags go in, and an offset, a drift and their uncertainty come out."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from stream_eval.align import kalman
from stream_eval.align.kalman import Estimate

DRIFT_SD = 300e-6  # Crystals stay within 100 ppm. This leaves room to learn a software clock's 1,500.
MAX_DRIFT = 2000e-6  # A lag that moves faster than this is not between two clocks.
KNOWN_DRIFT_SD = 20e-6  # A drift that is known less well is stated only if it is clearly not zero.
DRIFT_WALK = 0.3e-6  # Temperature changes the drift by this much per root second.
PULSE_WALK_S = 0.4e-3  # Posture and blood pressure change the pulse's travel by this much per root second.
UNKNOWN_S = 10.0  # Before its first measurement, nothing is known of a lag.


class Measurement(NamedTuple):
    t: float
    lag_s: float
    sd_s: float
    anew: bool = False
    """The lag has left the model, so earlier measurements speak only of the drift."""


Lock = Sequence[Measurement]
"""A lock is the measurements of one lag, in order of time."""


class Clock:
    def __init__(self, walk_s: float, measurements: Iterable[Measurement] = ()) -> None:
        """`walk_s` is how far the lag wanders per root second, beyond its drift."""
        self._walk_s = walk_s
        self.measurements: list[Measurement] = []
        self.estimates: list[Estimate] = []
        """Each estimate is what was known just after the measurement in the same place."""
        for measured in measurements:
            self.add(measured)

    def at(self, t: float, index: int = -1) -> Estimate:
        return self.estimates[index].carried_to(t, self._walk_s, DRIFT_WALK)

    def add(self, measured: Measurement) -> None:
        expected = self._expected(measured, len(self.estimates) - 1)
        self.estimates.append(expected.given(measured.lag_s, measured.sd_s**2))
        self.measurements.append(measured)

    def forget_after(self, t: float) -> None:
        while self.measurements and self.measurements[-1].t > t:
            del self.measurements[-1], self.estimates[-1]

    def miss_s(self, measured: Measurement, slack_s: float) -> float:
        """Gives how far a measurement is from the model, or 0 if noise and `slack_s` explain it."""
        if not self.estimates:
            return 0.0
        expected = self.at(measured.t)
        miss_s = measured.lag_s - expected.offset_s
        return miss_s if abs(miss_s) > slack_s + 3 * math.hypot(expected.sd_s, measured.sd_s) else 0.0

    def smooth(self) -> None:
        """Revises every estimate with hindsight. Nothing may be added afterwards."""
        expected = (self._expected(measured, k - 1) for k, measured in enumerate(self.measurements))
        self.estimates = kalman.smoothed(list(zip(expected, self.estimates, strict=True)), self.estimates[-1])

    def _expected(self, measured: Measurement, index: int) -> Estimate:
        if index < 0:
            return Estimate(measured.t, measured.lag_s, 0.0, UNKNOWN_S**2, 0.0, DRIFT_SD**2)
        expected = self.at(measured.t, index)
        if measured.anew:
            return expected._replace(offset_s=measured.lag_s, oo=expected.oo + UNKNOWN_S**2)
        return expected

    def drift_ppm(self, least_s: float = 0.0) -> float | None:
        """Gives the drift if the data shows it, and it has moved the lag by more than `least_s`."""
        if not self.estimates:
            return None
        first, last = self.estimates[0], self.estimates[-1]
        known = last.dd < max(KNOWN_DRIFT_SD, min(DRIFT_SD, abs(last.drift)) / 2) ** 2
        return last.drift * 1e6 if known and abs(last.drift) * (last.at_s - first.at_s) >= least_s else None


def split(lock: Lock, apart: Callable[[Measurement, Measurement], bool]) -> list[Lock]:
    """Cuts between each two measurements that are `apart`."""
    starts = (k for k in range(1, len(lock)) if apart(lock[k - 1], lock[k]))
    return [lock[a:b] for a, b in pairwise([0, *starts, len(lock)]) if b > a]
