"""Stages that filter a waveform on a fixed grid: its motion, its pulse, SpO2, and a trace to draw."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from stream_eval.algorithms.grid import Grid, Piece
from stream_eval.align.correlation import PULSE
from stream_eval.align.motion import RATE_HZ
from stream_eval.events import Floats
from stream_eval.streams.filters import band_pass, hann
from stream_eval.streams.series import Samples

GRID_MARGIN_S = 0.1  # a grid point is interpolated from the sample after it


@dataclass(frozen=True, slots=True, kw_only=True)
class Measure:
    source: str
    output: str
    rate_hz: float
    apply: Callable[[Floats], Floats]
    """From (channels, n) to (n,) or (n, outputs), shorter by `context` at each end."""
    context: int
    stride: int = 1
    """Every so many of its values are kept."""
    repeats_s: float = 0.0
    """A reading repeated for less than this is one reading."""


_CHANGE = np.convolve(hann(17), [1, 0, -1])
_PULSING, _STEADY = band_pass(0.7, 4, 25, 51), hann(125)
_SLOPE = np.convolve(band_pass(0.7, 7, PULSE.rate_hz, 2 * PULSE.rate_hz), [-0.5, 0, 0.5])
_SLOPE_SCALE = hann(3 * PULSE.rate_hz - 2)


def _change(x: Floats) -> Floats:
    """Along each axis, below about 8 Hz. Gravity drops out."""
    return np.array([np.convolve(axis, _CHANGE, "valid") for axis in x]).T


def _perfusion(x: Floats) -> Floats:
    """The pulsing part of the light over its steady part."""
    edge = len(_PULSING) // 2
    pulsing = np.sqrt(np.convolve(np.convolve(x[0], _PULSING, "valid") ** 2, _STEADY, "valid"))
    steady = np.abs(np.convolve(x[0, edge:-edge], _STEADY, "valid"))
    return np.asarray(pulsing / np.where((steady > 0) & (pulsing > 1e-9 * steady), steady, np.nan))


def _scaled_fall(x: Floats) -> Floats:
    """How fast the light falls, over its own recent RMS, so that no jolt outweighs the pulses."""
    fall, edge = np.convolve(x[0], _SLOPE, "valid"), len(_SLOPE_SCALE) // 2
    rms = np.sqrt(np.convolve(fall * fall, _SLOPE_SCALE, "valid"))
    context = edge + len(_SLOPE) // 2
    moving = rms > 1e-9 * np.abs(x[0, context:-context])  # a flat line leaves only rounding errors
    return np.asarray(fall[edge:-edge] / np.where(moving, rms, np.inf))


MOTION = Measure(
    source="acc",
    output="motion",
    rate_hz=4 * RATE_HZ,
    apply=_change,
    context=len(_CHANGE) // 2,
    stride=4,
    repeats_s=0.1,  # OpenBCI boards repeat each reading for ten rows, which would delay every tap by 18 ms
)
PULSE_SLOPE = Measure(
    source="ppg",
    output="pulse",
    rate_hz=PULSE.rate_hz,
    apply=_scaled_fall,
    context=len(_SLOPE) // 2 + len(_SLOPE_SCALE) // 2,
)


def perfusion(light: str) -> Measure:
    context = len(_PULSING) // 2 + len(_STEADY) // 2
    return Measure(
        source=light,
        output=light.replace("ppg", "perfusion"),
        rate_hz=25,
        apply=_perfusion,
        context=context,
        stride=25,
    )


def trace(signal: str, rate_hz: float) -> Measure:
    return Measure(
        source=signal,
        output="trace",
        rate_hz=rate_hz,
        apply=lambda x: x[0, 1:-1],
        context=1,
    )


class Filtered:
    def __init__(self, measure: Measure) -> None:
        self._measure = measure
        self._grid = Grid(measure.rate_hz, measure.context)
        self.lookahead_s = measure.context / measure.rate_hz + GRID_MARGIN_S
        self.frontier = self._changed_t = -math.inf
        self._last: Floats | None = None

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        t, v = inputs[self._measure.source]
        if not len(t):
            return {}
        v = v.reshape(len(t), -1)
        if self._measure.repeats_s:
            t, v = self._without_repeats(t, v)
        return self._run(self._grid.push(t, v))

    def flush(self) -> Mapping[str, Samples]:
        return self._run(self._grid.flush())

    def _without_repeats(self, t: Floats, v: Floats) -> tuple[Floats, Floats]:
        before = np.concatenate([v[:1] + 1 if self._last is None else self._last, v[:-1]])
        changed = np.logical_or.reduce([a != b for a, b in zip(v.T, before.T, strict=True)])
        self._last = v[-1:].copy()
        if changed.all():
            self._changed_t = float(t[-1])
            return t, v
        since = np.maximum.accumulate(np.where(changed, t, self._changed_t))
        self._changed_t = float(since[-1])
        kept = np.flatnonzero(changed | (t - since > self._measure.repeats_s))
        return t[kept], v[kept]

    def _run(self, pieces: Iterable[Piece]) -> dict[str, Samples]:
        measure, times, values = self._measure, [], []
        for piece in pieces:
            y, skip = measure.apply(piece.x), -piece.first % measure.stride
            times.append(
                np.arange(piece.first + skip, piece.first + len(y), measure.stride) / measure.rate_hz
            )
            values.append(y[skip :: measure.stride].astype(np.float32))
            self.frontier = (piece.first + len(y) - 1) / measure.rate_hz
        return {measure.output: Samples(np.concatenate(times), np.concatenate(values))} if times else {}


class RatioSpo2:
    """The textbook line through the ratio of ratios. No sensor has been calibrated to it."""

    lookahead_s = 0.0
    frontier = -math.inf

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        red, infrared, self.frontier = inputs["perfusion_red"], inputs["perfusion_ir"], until
        t, in_red, in_infrared = np.intersect1d(red.t, infrared.t, assume_unique=True, return_indices=True)
        return {"spo2": Samples(t, np.clip(110 - 25 * red.v[in_red] / infrared.v[in_infrared], 0, 100))}

    def flush(self) -> Mapping[str, Samples]:
        return {}
