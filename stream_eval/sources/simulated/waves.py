"""Building blocks for signals."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats.emotibit.lines import spans


def bump(t: Any, at: float, width: float) -> Any:
    return np.exp(-0.5 * ((t - at) / width) ** 2)


def ramp(t: Any, at: float, width: float) -> Any:
    """Rises from 0 to 1, most steeply at `at`, and is nine tenths done within `width` either side."""
    return 0.5 + 0.5 * np.tanh(1.5 * (t - at) / width)


def place(
    t: Floats,
    events: Floats,
    shape: Callable[[Floats], Floats],
    span: tuple[float, float],
    gain: Any = 1.0,
    stretch: Any = 1.0,
) -> Floats:
    """Sums one `shape` at each event. It is zero outside `span`, and `stretch` widens both."""
    first = t.searchsorted(events + span[0] * stretch)
    counts = t.searchsorted(events + span[1] * stretch) - first
    rows = spans(first, counts)
    gains, stretches = (np.broadcast_to(each, events.shape).repeat(counts) for each in (gain, stretch))
    heights = shape((t[rows] - events.repeat(counts)) / stretches) * gains
    return np.bincount(rows, heights, len(t)).astype(np.float64)


def one_pole(values: Floats, samples: float) -> Floats:
    """Applies a low-pass filter with a time constant of so many samples, which starts at the first value."""
    kept = float(np.exp(-1 / samples))
    return np.array(list(accumulate(values.tolist(), lambda last, new: kept * last + (1 - kept) * new)))


def wander(rng: np.random.Generator, t: Floats, scale_s: float) -> Floats:
    """Gives smooth noise of about unit spread, which takes some `scale_s` to change."""
    place, part = np.divmod((t - t[0]) / scale_s, 1)
    knots, index = rng.normal(size=int(place[-1]) + 2), place.astype(int)
    blend: Floats = knots[index] + (knots[index + 1] - knots[index]) * part * part * (3 - 2 * part)
    return blend


def sample_times(rng: np.random.Generator, duration_s: float, rate_hz: float) -> Floats:
    return np.arange(rng.random() / rate_hz, duration_s, 1 / rate_hz, dtype=np.float64)
