"""Curves in little room, for `timeline.js` to read. A day of ECG has to fit in a page."""

from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats

BLOCK_SAMPLES = 256  # two seconds of ECG: an artefact costs only its own block any resolution
LEVELS = 255  # one byte for a sample, which is finer than the height of a panel in pixels
GAP_PERIODS = 1.5  # a longer wait between two samples than this many usual ones is a gap
PASS_SAMPLES = 1 << 20  # a long waveform is on disk, and is read this much at a time


def array(values: Any, dtype: str = "<f8") -> str:
    return b64encode(np.asarray(values, dtype).tobytes()).decode()


def points(t: Floats, v: NDArray[np.floating], origin: float) -> dict[str, str]:
    """Packs a slow curve exactly as it is."""
    return {"t": array(t - origin), "v": array(v, "<f4")}


def blocks(t: Floats, v: NDArray[np.floating], origin: float) -> dict[str, str]:
    """Packs a waveform as blocks of even samples, each scaled between its own least and greatest value.

    Its two extremes are also all that is drawn of a block from afar.
    """
    passes = [
        _blocks(t[start : start + PASS_SAMPLES] - origin, v[start : start + PASS_SAMPLES])
        for start in range(0, len(t), PASS_SAMPLES)
    ]
    types = {"start": "<f8", "end": "<f8", "low": "<f4", "high": "<f4", "count": "<u2", "levels": "u1"}
    return {
        name: array(np.concatenate([each[name] for each in passes]), kind) for name, kind in types.items()
    }


def _blocks(t: Floats, v: NDArray[np.floating]) -> dict[str, NDArray[Any]]:
    usual_s = np.median(np.diff(t)) if len(t) > 1 else 0.0
    known = np.isfinite(v)
    t, v = t[known], v[known]
    after_gap = np.abs(np.diff(t, prepend=-np.inf)) > GAP_PERIODS * usual_s
    first = np.flatnonzero(after_gap | (np.arange(len(t)) % BLOCK_SAMPLES == 0))
    count = np.diff(first, append=len(t))
    low, high = np.minimum.reduceat(v, first), np.maximum.reduceat(v, first)
    reach = np.where(high > low, high - low, 1)
    levels = np.rint((v - np.repeat(low, count)) / np.repeat(reach, count) * LEVELS).astype(np.uint8)
    return {
        "start": t[first],
        "end": t[first + count - 1],
        "low": low,
        "high": high,
        "count": count,
        "levels": levels,
    }
