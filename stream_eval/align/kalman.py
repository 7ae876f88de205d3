"""A Kalman filter and smoother for the offset between two clocks, and its drift.

With only two unknowns, plain floats are many times quicker than arrays.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


class Estimate(NamedTuple):
    """The offset and drift at one time. `oo` and `dd` are their variances, and `od` their covariance."""

    at_s: float
    offset_s: float
    drift: float
    oo: float
    od: float
    dd: float

    @property
    def sd_s(self) -> float:
        return math.sqrt(max(0.0, self.oo))

    def offset_at(self, at_s: float) -> float:
        return self.offset_s + self.drift * (at_s - self.at_s)

    def carried_to(self, at_s: float, offset_walk_s: float, drift_walk: float) -> "Estimate":
        """Carries it to an earlier or later time, while each unknown wanders by this much per root second."""
        dt = at_s - self.at_s
        wander = drift_walk**2 * abs(dt)
        oo = self.oo + 2 * dt * self.od + dt * dt * (self.dd + wander / 3) + offset_walk_s**2 * abs(dt)
        od = self.od + dt * (self.dd + wander / 2)
        return Estimate(at_s, self.offset_at(at_s), self.drift, oo, od, self.dd + wander)

    def given(self, offset_s: float, variance: float) -> "Estimate":
        """Takes in one measurement of the offset."""
        at_s, expected_s, drift, oo, od, dd = self
        total = oo + variance
        pull, kept = (offset_s - expected_s) / total, variance / total
        return Estimate(
            at_s, expected_s + oo * pull, drift + od * pull, oo * kept, od * kept, dd - od * od / total
        )


def smoothed(updates: Sequence[tuple[Estimate, Estimate]], last: Estimate) -> list[Estimate]:
    """Revises each estimate in the light of the later ones (Rauch, Tung and Striebel).

    `updates` holds the estimates just before and just after each measurement, and `last` the final one.
    """
    found = [last]
    for (_, then), (expected, _) in reversed(list(pairwise(updates))):
        found.append(_revised(then, expected, found[-1]))
    return found[::-1]


def _revised(then: Estimate, expected: Estimate, found: Estimate) -> Estimate:
    determinant = expected.oo * expected.dd - expected.od**2
    if determinant <= 0:  # Rounding can do this after weeks with no measurement.
        return then

    def carried_back(offset: float, drift: float) -> tuple[float, float]:
        by_offset = (expected.dd * offset - expected.od * drift) / determinant
        by_drift = (expected.oo * drift - expected.od * offset) / determinant
        by_drift += (expected.at_s - then.at_s) * by_offset
        return then.oo * by_offset + then.od * by_drift, then.od * by_offset + then.dd * by_drift

    _, offset_s, drift, oo, od, dd = (a - b for a, b in zip(found, expected, strict=True))
    offset_row, drift_row = zip(carried_back(oo, od), carried_back(od, dd), strict=True)
    changes = 0.0, *carried_back(offset_s, drift), *carried_back(*offset_row), carried_back(*drift_row)[1]
    return Estimate(*(a + b for a, b in zip(then, changes, strict=True)))
