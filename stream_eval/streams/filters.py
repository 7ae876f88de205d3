"""The few signal-processing pieces that detectors and correlation share, in numpy alone."""

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats


def hann(width: int) -> Floats:
    """Gives a smoothing kernel with an odd number of taps, which therefore delays nothing."""
    kernel = np.hanning(width // 2 * 2 + 3)[1:-1]
    return np.asarray(kernel / kernel.sum(), dtype=np.float64)


def band_pass(low_hz: float, high_hz: float, rate_hz: float, width: int) -> Floats:
    """Gives a windowed-sinc kernel that passes no constant."""
    n, window = np.arange(width // 2 * 2 + 1) - width // 2, hann(width)
    upper, lower = (np.sinc(2 * hz / rate_hz * n) * window for hz in (high_hz, low_hz))
    return np.asarray(upper / upper.sum() - lower / lower.sum(), dtype=np.float64)


def peaks(x: Floats, reach: int) -> tuple[NDArray[np.intp], Floats]:
    """Finds the maxima within `reach` samples, away from the ends, and their shifts between samples."""
    inner = x[reach:-reach]
    at = np.flatnonzero((inner > x[reach - 1 : -reach - 1]) & (inner >= x[reach + 1 : len(x) - reach + 1]))
    for step in (-reach // 2, reach // 2, -reach, reach):  # cheap tests first, which most fail
        at = at[inner[at] >= x[at + reach + step]]
    if len(at):  # every second stretch between these edges is the reach of one candidate
        edges = np.column_stack((at, at + 2 * reach)).ravel()
        at = at[inner[at] >= np.maximum.reduceat(x, edges)[::2]]
    before, top, after = x[at + reach - 1], x[at + reach], x[at + reach + 1]
    return at, 0.5 * (before - after) / ((before - top) + (after - top))


def smooth(x: Floats, kernel: Floats) -> Floats:
    """Filters without changing the length, taking the signal to be zero outside."""
    return np.asarray(np.convolve(x, kernel)[len(kernel) // 2 : len(kernel) // 2 + len(x)], dtype=np.float64)


def correlate(long: Floats, short: Floats) -> Floats:
    """Gives the dot product of `short` with each stretch of `long` that holds it whole."""
    size = 1 << (len(long) - 1).bit_length()
    product = np.fft.rfft(long, size) * np.fft.rfft(short, size).conj()
    return np.asarray(np.fft.irfft(product, size)[: len(long) - len(short) + 1], dtype=np.float64)


def windows(x: Floats, stops: NDArray[np.intp], size: int) -> Floats:
    """Gives a row of the `size` values before each stop, with NaN in the place of those that `x` lacks."""
    index = stops[:, None] + np.arange(-size, 0)
    return np.where((index >= 0) & (index < len(x)), x.take(index, mode="clip") if len(x) else 0.0, np.nan)


def quantiles(rows: Floats, *shares: float) -> list[Floats]:
    """Gives the higher quantiles of each row. It passes over NaN, as numpy does far more slowly."""
    ordered, last = np.sort(rows, axis=1), np.isfinite(rows).sum(axis=1) - 1
    return [ordered[np.arange(len(rows)), np.ceil(share * last).astype(int)] for share in shares]
