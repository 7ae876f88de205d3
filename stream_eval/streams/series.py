"""Series that are kept as a run goes, each on its own clock."""

import math
from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats

Spill: TypeAlias = Callable[[], IO[bytes]]
"""Opens a scratch file. The caller supplies it, so that the core itself opens nothing."""

SPILL_BYTES = 1 << 18  # a column beyond this size moves to disk, and grows there by as much at a time


class Samples(NamedTuple):
    t: Floats
    v: NDArray[Any]
    """Shape (n,), or (n, channels) for a signal that has several, such as `acc`."""


class Hole(NamedTuple):
    """Time that is missing from a stream whose samples should have followed each other."""

    end: float
    size_s: float
    """The size is negative where samples overlap."""


def nearest(times: Floats, queries: Floats) -> NDArray[np.intp]:
    """Gives, for each query, the index of the closest of the sorted `times`."""
    return ((times[1:] + times[:-1]) / 2).searchsorted(queries)


def median(values: Floats) -> float:
    """Gives the median, ten times as quickly as numpy does for the few values of one epoch."""
    ordered = sorted(values.tolist())
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


class _Column:
    def __init__(self, spill: Spill | None) -> None:
        self._buffer: NDArray[Any] = np.empty(0)
        self._spill = spill
        self._file: IO[bytes] | None = None
        self.rows = self._buffer[:0]

    def extend(self, rows: NDArray[Any]) -> None:
        if not len(self.rows):  # the first rows set the shape and the type
            self._buffer = np.empty((1, *rows.shape[1:]), rows.dtype)
            self.rows = self._buffer[:0]
        size = len(self.rows) + len(rows)
        if size > len(self._buffer):
            self._grow(size)
        self._buffer[len(self.rows) : size] = rows
        self.rows = self._buffer[:size]

    def _grow(self, size: int) -> None:
        row_bytes, shape, dtype = self._buffer[:1].nbytes, self._buffer.shape[1:], self._buffer.dtype
        if self._spill and dtype.kind != "O" and size * row_bytes > SPILL_BYTES:
            capacity = size + SPILL_BYTES // row_bytes
            try:
                if self._file is None:
                    self._file = self._spill()
                    self._file.write(self.rows.tobytes())
                # Real zeros: on a full disk, a hole in a mapped file would kill the process.
                self._file.write(bytes(capacity * row_bytes - self._file.seek(0, 2)))
                self._file.flush()
                self._buffer = np.asarray(np.memmap(self._file, dtype, "r+", shape=(capacity, *shape)))
                return
            except OSError:
                self._spill = None
        self._buffer = np.empty((2 * size, *shape), dtype)
        self._buffer[: len(self.rows)] = self.rows


class Series:
    """Times in order, each with a value. Nothing more will be added at or before `frontier`."""

    def __init__(self, spill: Spill | None = None) -> None:
        self._t, self._v = _Column(spill), _Column(spill)
        self.t: Floats = self._t.rows
        self.v: NDArray[Any] = self._v.rows
        self.forgotten = 0
        """This many earlier entries have been let go."""
        self.frontier = -math.inf
        self.lookahead_s = 0.0
        """The data behind a value may reach this far past the value's own time."""
        self.holes: Sequence[Hole] = ()
        """These are the holes in the stream that the series comes from."""
        self.rebuilt = False
        """This is true if the times were rebuilt from intervals, and so may slip whenever one is lost."""

    def extend(self, t: Floats, v: NDArray[Any]) -> None:
        if len(t):
            self._t.extend(t)
            self._v.extend(v)
            self.t, self.v = self._t.rows, self._v.rows

    def between(self, start: float, end: float, before: int = 0) -> Samples:
        """Gives what lies after `start`, up to and including `end`, with `before` earlier entries."""
        rows = slice(
            max(0, int(self.t.searchsorted(start, "right")) - before), self.t.searchsorted(end, "right")
        )
        return Samples(self.t[rows], self.v[rows])


class RecentSeries(Series):
    """A fast waveform, of which only the end is kept."""

    def extend(self, t: Floats, v: NDArray[Any]) -> None:
        if len(t):
            self.t, self.v = np.concatenate([self.t, t]), np.concatenate([self.v, v]) if len(self.v) else v

    def forget(self, before: float) -> None:
        count = int(self.t.searchsorted(before))
        self.t, self.v, self.forgotten = self.t[count:], self.v[count:], self.forgotten + count
