"""A stage derives signals from signals as they come, and gives the same however they were cut up.

Most stages resample their input to a fixed `Grid` of event time. Each output then depends on a finite stretch
of the signal and on nothing else, and a whole minute costs hardly more calls than a second.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_eval.events import Floats
from stream_eval.streams.series import Samples

MAX_GAP_S = 0.5  # a shorter hole is bridged by a straight line; a longer one ends the segment
ROUNDING = 1e-9  # filtering a flat line leaves no more than this share of its level
NO_SAMPLES = Samples(np.empty(0), np.empty(0))


class Stage:
    lookahead_s = 0.0
    """The data behind an output may reach this far past the output's own time."""
    frontier = -math.inf
    """No more output will come at or before this time."""

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        """Takes what is new of each input, which may be nothing. All of them are complete up to `until`."""
        raise NotImplementedError

    def flush(self) -> Mapping[str, Samples]:
        """Gives what is left once the inputs have ended."""
        return self.push(defaultdict(lambda: NO_SAMPLES), math.inf)


def joined(parts: Sequence[Samples]) -> Samples:
    parts = [part for part in parts if len(part.t)]
    if len(parts) < 2:
        return parts[0] if parts else NO_SAMPLES
    return Samples(np.concatenate([part.t for part in parts]), np.concatenate([part.v for part in parts]))


def since(samples: Samples, start: float, before: int = 0) -> Samples:
    """Gives the samples from `start` on, with `before` earlier ones."""
    first = max(0, int(samples.t.searchsorted(start)) - before)
    return Samples(samples.t[first:], samples.v[first:])


@dataclass(frozen=True, slots=True)
class Piece:
    """A stretch of one segment, which is a run of samples with no gap."""

    x: Floats
    """Each channel has `pad` samples of context at both ends, and `history` more at the start."""
    first: int
    """The grid index of the first sample after the context."""
    closes: bool
    """This is true if the segment ends with this piece."""
    measured: slice
    """The columns of `x` that lie inside the segment. The others repeat its first or last value."""


class Grid:
    """Resamples a signal as it arrives, and gives it in pieces that overlap by their context."""

    def __init__(self, rate_hz: float, pad: int, history: int = 0) -> None:
        self.rate_hz, self.pad, self._before = rate_hz, pad, pad + history
        self._t: Floats = np.empty(0)  # the last sample, while a segment is open
        self._v: Floats = np.empty((0, 0))
        self._x: Floats | None = None
        self._next = 0  # grid index of the next point to interpolate
        self._opened = 0  # grid index of the segment's first point

    @property
    def given_until(self) -> float:
        """Gives the time of the last grid point whose context is whole, or inf if no segment is open."""
        return math.inf if self._x is None else (self._next - self.pad - 1) / self.rate_hz

    def push(self, t: Floats, v: Floats, ends: bool = False) -> Iterator[Piece]:
        """`ends` says that the segment ends with these samples."""
        if len(t):
            if len(self._t):
                t, v = np.concatenate([self._t, t]), np.concatenate([self._v, v])
            cuts = [0, *(np.flatnonzero(np.diff(t) > MAX_GAP_S) + 1).tolist(), len(t)]
            for start, end in pairwise(cuts):
                if start:
                    yield from self._close()
                yield from self._extend(t[start:end], v[start:end])
        if ends:
            yield from self._close()

    def reach(self, until: float) -> Iterator[Piece]:
        """No sample will come up to `until`. This closes the segment if that already makes a gap."""
        if len(self._t) and until - self._t[-1] > MAX_GAP_S:
            yield from self._close()

    def _close(self) -> Iterator[Piece]:
        """Closes the segment, holding its last value as context."""
        if self._x is not None:
            padded = np.pad(self._x, ((0, 0), (0, self.pad)), "edge")
            yield from self._emit(padded, self._next + self.pad, True)
        self._t, self._x = np.empty(0), None

    def _extend(self, t: Floats, v: Floats) -> Iterator[Piece]:
        if self._x is None:
            self._opened = self._next = math.floor(t[0] * self.rate_hz) + 1
            self._x = np.repeat(v[:1].T, self._before, axis=1)
        end = max(self._next, math.floor(t[-1] * self.rate_hz))
        at = np.arange(self._next, end, dtype=np.float64) / self.rate_hz
        at = at[: at.searchsorted(t[-1])]
        self._next += len(at)
        keep = max(0, int(t.searchsorted(self._next / self.rate_hz)) - 1)
        self._t, self._v = t[keep:], v[keep:]
        fresh = np.array([np.interp(at, t, channel) for channel in v.T])
        yield from self._emit(np.concatenate([self._x, fresh], axis=1), self._next, False)

    def _emit(self, x: Floats, end: int, closes: bool) -> Iterator[Piece]:
        context, start = self._before + self.pad, end - x.shape[1]
        self._x = x[:, -context:]
        if x.shape[1] > context:
            measured = slice(max(0, self._opened - start), self._next - start)
            yield Piece(x, start + self._before, closes, measured)


class AveragingStage(Stage):
    """A stage whose signal may be sampled much faster than its grid, and would alias on it.

    The samples around each grid point are first replaced by their mean, at their mean time.
    """

    def __init__(self, rate_hz: float, pad: int, history: int = 0) -> None:
        self._grid = Grid(rate_hz, pad, history)
        self._cell = NO_SAMPLES  # the samples around the latest grid point, which may yet get more
        self.lookahead_s = (pad + 4) / rate_hz  # interpolation waits for the means after a grid point

    def _pieces(self, t: Floats, v: Floats, until: float) -> list[Piece]:
        """Every grid point up to the new frontier has then been given in a piece, or lies in a gap."""
        grid = self._grid
        if not np.isfinite(v).all():
            t, v = t[np.isfinite(v)], v[np.isfinite(v)]
        t, v = np.concatenate([self._cell.t, t]), np.concatenate([self._cell.v, v])
        cells = np.rint(t * grid.rate_hz)
        whole = int(cells.searchsorted(np.rint(until * grid.rate_hz)))
        self._cell = Samples(t[whole:], v[whole:])
        averaged_until = min(until, float(t[whole])) if whole < len(t) else until
        pieces = [*grid.push(*_means(cells[:whole], t[:whole], v[:whole])), *grid.reach(averaged_until)]
        self.frontier = max(self.frontier, min(grid.given_until, averaged_until))
        return pieces


def _means(cells: Floats, t: Floats, v: Floats) -> tuple[Floats, Floats]:
    changes = cells[1:] != cells[:-1]
    if changes.all():
        return t, v[:, None]
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(t)]])
    starts, counts = edges[:-1], edges[1:] - edges[:-1]
    since_s = t - t[starts].repeat(counts)  # sums of whole Unix times would lose their fractions
    mean_t = t[starts] + np.add.reduceat(since_s, starts) / counts
    return mean_t, (np.add.reduceat(v, starts) / counts)[:, None]
