"""Proposes where to search, by a coarse correlation over every lag at which two recordings could overlap."""

import math
from collections.abc import Sequence

import numpy as np

from stream_eval.align.correlation import PULSE
from stream_eval.align.evidence import Hearts
from stream_eval.align.intervals import BLOCK_BEATS
from stream_eval.align.motion import RATE_HZ, motion, texture
from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.filters import correlate, hann, smooth
from stream_eval.streams.series import Series

RHYTHM_HZ = 2
MAX_SPAN_S = 48 * 3600.0  # No more of a rhythm is correlated, which bounds memory.
MAX_WAVEFORM_S = 12 * 3600.0  # No more of a pulse or of motion is correlated.
CANDIDATES = 3
APART_S = 5.0
USUAL_S = 60.0  # The thresholds of a lock were set for a range of lags this wide.
MIN_MOTION_Z = 4.0  # A lag of motion must stand this many standard deviations above the others.
_SLOW = hann(20 * RHYTHM_HZ)


def heart_lags(hearts: Hearts, span: Interval, reference_span: Interval) -> list[float]:
    """Gives the likeliest lags between these stretches, best first. They are only proposals."""
    device, reference = hearts.device.between(*span).t, hearts.reference.between(*reference_span).t
    if min(len(device), len(reference)) < BLOCK_BEATS:
        return []
    lags = _best(_rhythm(device), _rhythm(reference), float(reference[0] - device[0]), RHYTHM_HZ)
    if hearts.waveforms:
        grids = [_grid(beats[0], beats[-1], PULSE.rate_hz) for beats in (device, reference)]
        x, y = (w.on_grid(*grid, PULSE.rate_hz)[0] for w, grid in zip(hearts.waveforms, grids, strict=True))
        lags[:0] = _best(x, y, (grids[1][0] - grids[0][0]) / PULSE.rate_hz, PULSE.rate_hz)
    return lags


def motion_lags(device: Sequence[Series], reference: Sequence[Series]) -> list[float]:
    signals, firsts = [], []
    for parts in (device, reference):
        ends = [float(t) for part in parts if len(part.t) for t in part.t[[0, -1]]]
        if not ends:
            return []
        first, count = _grid(min(ends), max(ends), RATE_HZ)
        firsts.append(first)
        signals.append(texture(motion(parts, first, count)))
    return _best(signals[0], signals[1], (firsts[1] - firsts[0]) / RATE_HZ, RATE_HZ, MIN_MOTION_Z)


def caution(lags_s: float) -> float:
    """The more lags are tried, the better the best of the wrong ones fits: by the log of their number."""
    return math.log(max(1.0, lags_s / USUAL_S))


def _grid(start: float, end: float, rate_hz: float) -> tuple[int, int]:
    return round(start * rate_hz), round(min(end - start, MAX_WAVEFORM_S) * rate_hz) + 1


def _rhythm(beats: Floats) -> Floats:
    """Gives the quick changes of the interval, which no two hearts share, and 0 where beats are missing."""
    grid = np.arange(beats[0], min(beats[-1], beats[0] + MAX_SPAN_S), 1 / RHYTHM_HZ)
    intervals = np.diff(beats)
    sound = (intervals > BEAT_INTERVAL_S[0]) & (intervals < BEAT_INTERVAL_S[1])
    if not sound.any():
        return np.zeros(len(grid))
    level = np.interp(grid, beats[1:][sound], np.log(intervals[sound]))
    level -= np.median(level)
    quick = (level - smooth(level, _SLOW)) * sound[beats.searchsorted(grid, "right") - 1]
    return np.asarray(np.tanh(quick / (2 * np.median(np.abs(quick[quick != 0]).tolist() or [0]) + 1e-6)))


def _best(
    device: Floats, reference: Floats, start_lag_s: float, rate_hz: float, min_z: float = 0.0
) -> list[float]:
    curve = correlate(np.pad(reference, len(device) - 1), device)
    shift = np.arange(len(curve)) - (len(device) - 1)
    curve /= np.sqrt(np.minimum(len(reference), shift + len(device)) - np.maximum(shift, 0))
    bar, apart = min_z * curve.std(), round(APART_S * rate_hz)
    found: list[float] = []
    while len(found) < CANDIDATES and curve[best := int(curve.argmax())] > bar:
        found.append(start_lag_s + int(shift[best]) / rate_hz)
        curve[max(0, best - apart) : best + apart] = 0
    return found
