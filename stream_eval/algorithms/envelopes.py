"""Slow summaries of fast signals: how much a device is being moved, and how strongly its light pulses."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from stream_eval.algorithms.grid import Grid, Piece
from stream_eval.align.motion import RATE_HZ
from stream_eval.events import Floats
from stream_eval.filters import band_pass, hann


@dataclass(frozen=True, slots=True)
class Measure:
    rate_hz: float
    apply: Callable[[Floats], Floats]
    """From (channels, n) to one series, shorter by `context` at each end."""
    context: int
    stride: int
    """Every so many of its values are kept."""


_STEP, _JOLT = np.array([1, 1, 1, 0, -1, -1, -1]) / 3, hann(9)
_PULSE, _STEADY = band_pass(0.7, 4, 25, 51), hann(125)


def _jolt(x: Floats) -> Floats:
    """The change over 40 ms, as a length: the same whichever way a sensor is turned, and free of gravity."""
    change = sum(np.convolve(axis, _STEP, "valid") ** 2 for axis in x)
    return np.convolve(np.sqrt(change), _JOLT, "valid")


def _perfusion(x: Floats) -> Floats:
    """The pulsing part of the light over its steady part."""
    edge = len(_PULSE) // 2
    pulsing = np.sqrt(np.convolve(np.convolve(x[0], _PULSE, "valid") ** 2, _STEADY, "valid"))
    steady = np.convolve(x[0, edge:-edge], _STEADY, "valid")
    return pulsing / np.where((steady > 0) & (pulsing > 1e-9 * steady), steady, np.nan)


MOTION = Measure(4 * RATE_HZ, _jolt, len(_STEP) // 2 + len(_JOLT) // 2, 4)
PERFUSION = Measure(25, _perfusion, len(_PULSE) // 2 + len(_STEADY) // 2, 25)


def spo2_from_ratio(red: Floats, infrared: Floats) -> Floats:
    """The textbook line through the ratio of ratios. No sensor has been calibrated to it."""
    return np.clip(110 - 25 * red / infrared, 0, 100)


class Envelope:
    def __init__(self, measure: Measure) -> None:
        self._measure = measure
        self._grid = Grid(measure.rate_hz, measure.context)
        self.lookahead_s = measure.context / measure.rate_hz + 0.1
        self.frontier = -math.inf

    def push(self, t: Floats, v: Floats) -> tuple[Floats, Floats]:
        return self._run(self._grid.push(t, v))

    def flush(self) -> tuple[Floats, Floats]:
        return self._run(self._grid.flush())

    def _run(self, pieces: Iterable[Piece]) -> tuple[Floats, Floats]:
        measure, times, values = self._measure, [np.empty(0)], [np.empty(0)]
        for piece in pieces:
            y, skip = measure.apply(piece.x), -piece.first % measure.stride
            times.append(
                np.arange(piece.first + skip, piece.first + len(y), measure.stride) / measure.rate_hz
            )
            values.append(y[skip :: measure.stride])
            self.frontier = (piece.first + len(y) - 1) / measure.rate_hz
        return np.concatenate(times), np.concatenate(values)
