"""Puts a stream's samples in time order, in bounded memory."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats.base import Skips, in_pieces
from stream_eval.formats.limits import MAX_SORTED_VALUES

WINDOW_BLOCKS = 4  # how far a row may be from its place in a file that starts in order
SHUFFLED_SHARE = 0.3  # of steps going back: a shuffle has half, the jitter of arrival stamps far less
BURST_SHARE = 0.1  # of steps that are next to nothing, for stamps to count as arrival times
SPIKE_S = 60.0  # no packet is this late

Order: TypeAlias = Literal["ascending", "descending", "shuffled"]


def order_of(t: Floats) -> Order:
    steps = np.diff(t)
    back = np.count_nonzero(steps < 0) / max(1, int(np.count_nonzero(steps)))
    return "ascending" if back < SHUFFLED_SHARE else "descending" if back > 1 - SHUFFLED_SHARE else "shuffled"


def in_order(t: Floats, v: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
    """Sorted, and without the rows that repeat another exactly."""
    if np.all(t[1:] > t[:-1]):
        return t, v
    order = np.argsort(t, kind="stable")
    t, v = t[order], v[order]
    tied = np.flatnonzero((np.diff(t, prepend=np.nan) == 0) | (np.diff(t, append=np.nan) == 0))
    values = np.unique(v[tied, 0], return_inverse=True)[1] if v.dtype == object else np.nan_to_num(v[tied])
    keep = np.ones(len(t), bool)
    keep[tied] = False
    keep[tied[np.unique(np.column_stack((t[tied], values)), axis=0, return_index=True)[1]]] = True
    return t[keep], v[keep]


def in_bursts(t: Floats) -> bool:
    """Whether a waveform's sorted stamps are those of its packets rather than its samples."""
    steps = np.diff(t)
    if len(steps) < 2:
        return False
    usual = steps[steps <= max(1.0, np.median(steps))].mean()  # leaving out dropouts
    return bool(np.mean(steps <= usual / 4) > BURST_SHARE)


class Sorter:
    """Arrival stamps keep the file's order and their duplicates, since samples are retimed by count."""

    def __init__(self, stream: Stream, order: Order, file_name: str, skips: Skips) -> None:
        self._stream, self._order, self._file_name, self._skips = stream, order, file_name, skips
        self._held: list[tuple[Floats, NDArray[Any]]] = []
        self._last = -np.inf

    def push(self, t: Floats, v: NDArray[Any]) -> None:
        if len(t):
            self._held.append((t, v))
        if sum(t.size + v.size for t, v in self._held) > MAX_SORTED_VALUES:
            raise InputError(
                f"{self._file_name} is not in time order, and over {MAX_SORTED_VALUES:,} values, which is "
                "the limit for sorting. Sort it by time, oldest first."
            )

    def release(self, until: float) -> Iterator[Chunk]:
        """What comes before `until`. Nothing earlier is expected from now on."""
        if self._stream.stamps == "arrival" and self._order == "ascending":
            while self._held and (self._held[0][0][0] < until or len(self._held) > WINDOW_BLOCKS):
                yield from self._chunks(*self._without_spikes(*self._held.pop(0)))
        elif self._held:
            t, v = self._sorted()
            cut = len(t) if until == np.inf else int(np.searchsorted(t, until))
            self._held = [(t[cut:], v[cut:])] if cut < len(t) else []
            yield from self._chunks(t[:cut], v[:cut])

    def _sorted(self) -> tuple[Floats, NDArray[Any]]:
        t, v = (np.concatenate(parts) for parts in zip(*self._held, strict=True))
        if self._order == "descending":
            t, v = t[::-1], v[::-1]
            if self._stream.stamps == "arrival":
                return self._without_spikes(t, v)
        t, v = in_order(t, v)
        if late := int(np.searchsorted(t, self._last)):
            self._skips.add("row(s) far out of time order", late, "keep them with --read sort=all")
        return t[late:], v[late:]

    def _without_spikes(self, t: Floats, v: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
        steps = np.diff(t)
        if len(t) < 3 or np.abs(steps).max() < SPIKE_S:
            return t, v
        # At either end a stamp has one neighbour, and far from it is enough.
        before, after = np.append(-steps[0], steps), np.append(steps, -steps[-1])
        spike = (np.minimum(np.abs(before), np.abs(after)) >= SPIKE_S) & (before * after < 0)
        if spike.any():
            self._skips.add("row(s) with a wild time", int(spike.sum()), f"first {t[spike][0]:.3f}")
        return t[~spike], v[~spike]

    def _chunks(self, t: Floats, v: NDArray[Any]) -> Iterator[Chunk]:
        self._last = t[-1] if len(t) else self._last
        return in_pieces(Chunk(self._stream, t, v))
