"""Streaming filters over a signal resampled to a fixed grid of event time.

Each output depends on a finite stretch of the signal and on nothing else, so it does not matter how the
signal was cut into pieces, and a whole minute costs hardly more calls than a second.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_eval.events import Floats

MAX_GAP_S = 0.5  # a shorter hole is bridged by a straight line; a longer one ends the segment


@dataclass(frozen=True, slots=True)
class Piece:
    x: Floats
    """Shape (channels, n), with `pad` samples of context at both ends."""
    first: int
    """The grid index of the first sample after the context."""
    closes: bool
    """Whether the segment ends here."""


class Grid:
    def __init__(self, rate_hz: float, pad: int) -> None:
        self.rate_hz, self.pad = rate_hz, pad
        self._t: Floats = np.empty(0)  # the last sample, while a segment is open
        self._v: Floats = np.empty((0, 0))
        self._x: Floats | None = None
        self._next = 0  # grid index of the next point to interpolate

    def push(self, t: Floats, v: Floats) -> Iterator[Piece]:
        if not len(t):
            return
        if len(self._t):
            t, v = np.concatenate([self._t, t]), np.concatenate([self._v, v])
        cuts = [0, *(np.flatnonzero(np.diff(t) > MAX_GAP_S) + 1).tolist(), len(t)]
        for start, end in pairwise(cuts):
            if start:
                yield from self.flush()
            yield from self._extend(t[start:end], v[start:end])

    def flush(self) -> Iterator[Piece]:
        """Close the segment, holding its last value as context."""
        if self._x is not None:
            yield from self._emit(
                np.pad(self._x, ((0, 0), (0, self.pad)), "edge"), self._next + self.pad, True
            )
        self._t, self._x = np.empty(0), None

    def _extend(self, t: Floats, v: Floats) -> Iterator[Piece]:
        if self._x is None:
            self._next = math.floor(t[0] * self.rate_hz) + 1
            self._x = np.repeat(v[:1].T, self.pad, axis=1)
        end = max(self._next, math.floor(t[-1] * self.rate_hz))
        at = np.arange(self._next, end, dtype=np.float64) / self.rate_hz
        at = at[: at.searchsorted(t[-1])]
        self._next += len(at)
        keep = max(0, int(t.searchsorted(self._next / self.rate_hz)) - 1)
        self._t, self._v = t[keep:], v[keep:]
        fresh = np.array([np.interp(at, t, channel) for channel in v.T])
        yield from self._emit(np.concatenate([self._x, fresh], axis=1), self._next, False)

    def _emit(self, x: Floats, end: int, closes: bool) -> Iterator[Piece]:
        self._x = x[:, -2 * self.pad :]
        if x.shape[1] > 2 * self.pad:
            yield Piece(x, end - x.shape[1] + self.pad, closes)
