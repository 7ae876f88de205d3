"""A finished clock model: offsets at points of device time, straight between them and constant beyond."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from stream_eval.events import Floats

ZONE_S = 1800.0
MAX_ZONES_S = 26 * 3600.0  # Zones run from UTC-12 to UTC+14.
OFF_ZONE_S = 300.0  # Clocks that are further than this from a zone are simply wrong.

Points: TypeAlias = Sequence[tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of device time with no jump of the clock in it."""

    t: Floats
    offset_s: Floats

    def to_reference(self, t: Floats) -> Floats:
        return t + np.interp(t, self.t, self.offset_s)


def constant(start: float, end: float, offset_s: float) -> Segment:
    return Segment(np.array([start, end]), np.array([offset_s, offset_s]))


def points(segments: Sequence[Segment]) -> list[tuple[float, float]]:
    return [point for s in segments for point in zip(s.t.tolist(), s.offset_s.tolist(), strict=True)]


def on_device_clock(t: Floats, model: Points) -> Floats:
    """The model gives the offset at a device time. A reference's time needs its inverse."""
    if not len(model):
        return t
    device_t, offset_s = np.array(model).T
    return t - np.interp(t, np.maximum.accumulate(device_t + offset_s), offset_s)


def nearest_zone(offset_s: float) -> float:
    return round(offset_s / ZONE_S) * ZONE_S


def time_zone_in(offset_s: float) -> float:
    """Gives the part of an offset that a time zone explains."""
    zone_s = nearest_zone(offset_s)
    return zone_s if abs(zone_s) <= MAX_ZONES_S and abs(offset_s - zone_s) < OFF_ZONE_S else 0.0
