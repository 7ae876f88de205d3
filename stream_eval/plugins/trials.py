"""Cuts and filters one EEG trial, in the same way in training and in live use.

Each trial is filtered by itself. Filtering a whole recording first would smear test trials into
training ones, and would use a future that a live classifier does not have.
"""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Floats

FILTER_ORDER = 4  # takes mains hum down by 40 dB in a band that ends at 20 Hz
MIN_LEAD_IN_S = 0.5  # the filter settles on the data before the trial, for one slowest cycle or this long
SAMPLES_PER_CYCLE = 4  # of the band's top frequency, which leaves the filter room to prevent aliasing
MAX_TIMING_ERROR_S = 0.05  # a stamp further than this from an even rate means that samples are missing
STAMP_ROUNDING_S = 1e-4  # keeps a sample at the very edge of a trial on one side of it in every copy
MIN_SAMPLES = 4
MAX_WINDOW_S, MAX_BAND_HZ = 60.0, 1000.0  # far beyond any BCI trial; they bound the memory of one


@dataclass(frozen=True, slots=True)
class Recipe:
    window_s: tuple[float, float]
    """Start and end of a trial, from its marker."""
    band_hz: tuple[float, float]

    def __post_init__(self) -> None:
        (start, end), (low, high) = self.window_s, self.band_hz
        if not -MAX_WINDOW_S <= start < end <= MAX_WINDOW_S:
            raise InputError(
                f"--window needs a start before its end, within {MAX_WINDOW_S:g} s of the marker."
            )
        if not 1 / MAX_WINDOW_S <= low < high <= MAX_BAND_HZ:
            raise InputError(
                f"--band needs a low and a high edge, from {1 / MAX_WINDOW_S:.2g} to {MAX_BAND_HZ:g} Hz."
            )
        if len(self.grid_s) < MIN_SAMPLES:
            raise InputError("--window is shorter than one cycle of the top of --band. Widen one of them.")

    @property
    def reach_s(self) -> tuple[float, float]:
        """All the time that a trial is computed from, the filter's lead-in included."""
        return self.window_s[0] - max(MIN_LEAD_IN_S, 1 / self.band_hz[0]), self.window_s[1]

    @property
    def grid_s(self) -> Floats:
        """The times of a trial's samples, from its marker."""
        (start, end), rate_hz = self.window_s, SAMPLES_PER_CYCLE * self.band_hz[1]
        return start + np.arange(round((end - start) * rate_hz), dtype=np.float64) / rate_hz


def cut(t: Floats, v: Floats, onset: float, recipe: Recipe) -> NDArray[np.float32] | None:
    """The trial as (channels, times), from `v` of (samples, channels). None if any of its data is missing."""
    from scipy.signal import sosfilt

    start, end = recipe.reach_s
    rows = _rows(t, onset, recipe)
    stamps, samples = t[rows] - onset, v[rows]
    if len(stamps) < MIN_SAMPLES or not np.isfinite(samples).all():
        return None
    index = np.arange(len(stamps)) - (len(stamps) - 1) / 2
    period_s = float(index @ stamps / (index @ index))
    even = stamps.mean() + index * period_s
    if max(np.abs(stamps - even).max(), even[0] - start, end - even[-1] - period_s) > MAX_TIMING_ERROR_S:
        return None
    filtered = sosfilt(_filter(recipe.band_hz, round(1 / period_s)), samples - samples[0], axis=0)
    grid = recipe.grid_s
    return np.array([np.interp(grid, even, channel) for channel in filtered.T], dtype=np.float32)


def fingerprint(samples: NDArray[Any]) -> int:
    return int.from_bytes(hashlib.blake2b(samples.tobytes(), digest_size=7).digest())


def fingerprint_at(t: Floats, v: Floats, onset: float, recipe: Recipe) -> int:
    """Two copies of a trial have one fingerprint, whatever their clocks."""
    return fingerprint(v[_rows(t, onset, recipe)])


def _rows(t: Floats, onset: float, recipe: Recipe) -> slice:
    return slice(*np.searchsorted(t, onset - STAMP_ROUNDING_S + np.array(recipe.reach_s)))


@functools.cache
def _filter(band_hz: tuple[float, float], rate_hz: int) -> Floats:
    from scipy.signal import butter

    if band_hz[1] >= rate_hz / 2:
        raise InputError(
            f"EEG at {rate_hz} Hz holds nothing above {rate_hz / 2:g} Hz. Lower the top of --band."
        )
    return np.asarray(butter(FILTER_ORDER, band_hz, "bandpass", fs=rate_hz, output="sos"))
