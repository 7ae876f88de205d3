"""Stages that filter a waveform on a fixed grid: its motion, its pulse, SpO2, and a trace to draw."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from stream_eval.algorithms.stage import ROUNDING, Grid, Stage, joined
from stream_eval.align.correlation import PULSE
from stream_eval.align.motion import RATE_HZ
from stream_eval.events import Floats
from stream_eval.streams.filters import band_pass, hann
from stream_eval.streams.series import Samples

GRID_MARGIN_S = 0.1  # a grid point is interpolated from the sample after it


@dataclass(frozen=True, slots=True)
class Measure:
    """A filter from the `source` signal to the `output` signal, on a grid of `rate_hz`."""

    source: str
    output: str
    rate_hz: float
    apply: Callable[[Floats], Floats]
    """This takes (channels, n), and gives every `stride`-th value that has its `context` on both sides."""
    context: int
    stride: int = 1
    repeats_s: float = 0.0
    """A reading repeated for less than this is one reading."""


_CHANGE = np.convolve(hann(17), [1, 0, -1])
_MOTION_STRIDE, _PERFUSION_HZ = 4, 25
_CHANGE_PARTS = [_CHANGE[::-1][k::_MOTION_STRIDE] for k in range(_MOTION_STRIDE)]
_PULSING, _STEADY = band_pass(0.7, 4, _PERFUSION_HZ, 51), hann(125)
_SLOPE = np.convolve(band_pass(0.7, 7, PULSE.rate_hz, 2 * PULSE.rate_hz), [-0.5, 0, 0.5])
_SLOPE_SCALE = hann(3 * PULSE.rate_hz - 2)


def _change(x: Floats) -> Floats:
    """Gives the change along each axis, below about 8 Hz. Gravity drops out."""
    # Filtering the interleaved parts one by one computes only the values that are kept.
    stride, count = _MOTION_STRIDE, x.shape[1] - len(_CHANGE) + 1
    parts = [
        (slice(k, k + count + (len(taps) - 1) * stride, stride), taps) for k, taps in enumerate(_CHANGE_PARTS)
    ]
    return np.array([sum(np.correlate(axis[part], taps) for part, taps in parts) for axis in x]).T


def _perfusion(x: Floats) -> Floats:
    """Gives the pulsing part of the light over its steady part, once a second."""
    edge = len(_PULSING) // 2
    pulsing = np.sqrt(np.convolve(np.convolve(x[0], _PULSING, "valid") ** 2, _STEADY, "valid"))
    steady = np.abs(np.convolve(x[0, edge:-edge], _STEADY, "valid"))
    measurable = (steady > 0) & (pulsing > ROUNDING * steady)
    return np.asarray(pulsing / np.where(measurable, steady, np.nan))[::_PERFUSION_HZ]


def _scaled_fall(x: Floats) -> Floats:
    """Gives how fast the light falls, over its own recent RMS, so that no jolt outweighs the pulses."""
    fall, edge = np.convolve(x[0], _SLOPE, "valid"), len(_SLOPE_SCALE) // 2
    rms = np.sqrt(np.convolve(fall * fall, _SLOPE_SCALE, "valid"))
    context = edge + len(_SLOPE) // 2
    moving = rms > ROUNDING * np.abs(x[0, context:-context])
    return np.asarray(fall[edge:-edge] / np.where(moving, rms, np.inf))


MOTION = Measure(
    source="acc",
    output="motion",
    rate_hz=_MOTION_STRIDE * RATE_HZ,
    apply=_change,
    context=len(_CHANGE) // 2,
    stride=_MOTION_STRIDE,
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
    output, context = light.replace("ppg", "perfusion"), len(_PULSING) // 2 + len(_STEADY) // 2
    return Measure(light, output, _PERFUSION_HZ, _perfusion, context, stride=_PERFUSION_HZ)


def trace(signal: str, rate_hz: float) -> Measure:
    return Measure(signal, "trace", rate_hz, lambda x: x[0, 1:-1], context=1)


class Filtered(Stage):
    """The stage that applies a `Measure`."""

    def __init__(self, measure: Measure) -> None:
        self._measure = measure
        self._grid = Grid(measure.rate_hz, measure.context)
        self.lookahead_s = measure.context / measure.rate_hz + GRID_MARGIN_S
        self._changed_t = -math.inf
        self._last: Floats | None = None

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        measure, parts = self._measure, []
        t, v = inputs[measure.source]
        v = v[:, None] if v.ndim == 1 else v
        if measure.repeats_s and len(t):
            t, v = self._without_repeats(t, v)
        for piece in self._grid.push(t, v, ends=until == math.inf):
            skip, end = -piece.first % measure.stride, piece.first + piece.x.shape[1] - 2 * measure.context
            t = np.arange(piece.first + skip, end, measure.stride) / measure.rate_hz
            if len(t):
                parts.append(Samples(t, measure.apply(piece.x[:, skip:]).astype(np.float32)))
            self.frontier = (end - 1) / measure.rate_hz
        return {measure.output: joined(parts)} if parts else {}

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
        return (t, v) if len(kept) == len(t) else (t[kept], v.take(kept, axis=0))


class RatioSpo2(Stage):
    """Gives SpO2 by the textbook line through the ratio of ratios, to which no sensor was calibrated."""

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        red, infrared, self.frontier = inputs["perfusion_red"], inputs["perfusion_ir"], until
        t, in_red, in_infrared = np.intersect1d(red.t, infrared.t, assume_unique=True, return_indices=True)
        return {"spo2": Samples(t, np.clip(110 - 25 * red.v[in_red] / infrared.v[in_infrared], 0, 100))}
