"""Heart-rate variability of a stretch of intervals, as the Task Force of 1996 defines its measures.

Across a gap or a dropped interval nothing is interpolated: a successive difference counts only between
two neighbours that are both clean.
"""

import numpy as np

from stream_eval.events import Floats
from stream_eval.streams.series import Samples

MS, CLEAN, FOLLOWS = range(3)
"""The columns of a list of intervals: its length, NaN after a silence; whether cleaning kept it; and whether
it directly follows the row before."""

MIN_COVERED_SHARE = 0.5  # the clean intervals must add up to this much of a window
MIN_DIFFERENCES = 5
NN50_MS = 50.0
BANDS_HZ = {"lf": (0.04, 0.15), "hf": (0.15, 0.4)}
MIN_BAND_S = {"lf": 120.0, "hf": 60.0}  # the Task Force's shortest recordings
MIN_SPECTRUM_SHARE = 0.8  # holes leak power between the bands
SEGMENT_S = 300.0


def time_domain(intervals: Floats, window_s: float, cleaned: bool = True) -> dict[str, float]:
    """Gives `rmssd` and `sdnn` in ms and `pnn50` in percent, unless the intervals cover too little."""
    ms = intervals[:, MS]
    kept = intervals[:, CLEAN] > 0 if cleaned else np.isfinite(ms)
    differences = (ms[1:] - ms[:-1])[kept[1:] & kept[:-1] & (intervals[1:, FOLLOWS] > 0)]
    ms = ms[kept]
    if len(differences) < MIN_DIFFERENCES or ms.sum() < 1e3 * MIN_COVERED_SHARE * window_s:
        return {}
    spread = ms - ms.sum() / len(ms)
    return {
        "rmssd": float(differences @ differences / len(differences)) ** 0.5,
        "sdnn": float(spread @ spread / (len(ms) - 1)) ** 0.5,
        "pnn50": 100 * int(np.count_nonzero(np.abs(differences) > NN50_MS)) / len(differences),
    }


def band_powers(intervals: Samples, window_s: float) -> dict[str, float]:
    """Gives `lf` and `hf` in ms², by Welch's method on the beats' own times, which needs no resampling."""
    clean = intervals.v[:, CLEAN] > 0
    t, ms = intervals.t[clean], intervals.v[clean, MS]
    bands = {name: band for name, band in BANDS_HZ.items() if window_s >= MIN_BAND_S[name]}
    if not bands or ms.sum() < 1e3 * MIN_SPECTRUM_SHARE * window_s:
        return {}
    t = t - t[0]
    length_s = min(SEGMENT_S, float(t[-1]))
    starts = np.linspace(0, t[-1] - length_s, int(np.ceil(2 * t[-1] / length_s)) - 1)
    step_hz = 0.5 / length_s
    hz = np.arange(BANDS_HZ["lf"][0] + step_hz / 2, BANDS_HZ["hf"][1], step_hz)
    segments = [slice(*t.searchsorted([start, start + length_s])) for start in starts]
    density = np.mean([_density(t[s], ms[s], hz) for s in segments if len(t[s]) > MIN_DIFFERENCES], axis=0)
    return {
        name: float(density[(hz >= low) & (hz < high)].sum() * step_hz) for name, (low, high) in bands.items()
    }


def _density(t: Floats, ms: Floats, hz: Floats) -> Floats:
    """Gives the one-sided density in ms² per Hz. Each beat stands for the time of its own interval."""
    taper, seconds = np.sin(np.pi * (t - t[0]) / (t[-1] - t[0])) ** 2, ms / 1e3
    weights = taper * seconds
    centred = ms - weights @ ms / weights.sum()
    amplitude = np.exp(-2j * np.pi * np.outer(hz, t)) @ (centred * weights)
    return np.asarray(2 * np.abs(amplitude) ** 2 / (taper @ weights))
