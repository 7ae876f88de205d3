"""Holds a stream's latest blocks of rows back, so that rows out of place can be sorted in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats.base import in_pieces
from stream_eval.formats.limits import MAX_SORTED_VALUES
from stream_eval.streams.series import Samples
from stream_eval.streams.timing.leaps import MIN_JUMP_S, rises
from stream_eval.streams.timing.rows import Order, in_order

WINDOW_BLOCKS = 4  # how far a row may be from its place in a file that starts in order


class Sorter:
    def __init__(self, stream: Stream, order: Order, file_name: str) -> None:
        self._stream, self._order, self._file_name = stream, order, file_name
        self._held: list[Samples] = []
        self._last = -np.inf
        self.jumps_back_s: list[float] = []
        """How far the times that were left in the file's order went back, each time that they did."""

    def push(self, t: Floats, v: NDArray[Any]) -> None:
        self._held.append(Samples(t, v))
        if sum(t.size + v.size for t, v in self._held) > MAX_SORTED_VALUES:
            raise InputError(
                f"{self._file_name} is not in time order, and over {MAX_SORTED_VALUES:,} values, which is "
                "the limit for sorting. Sort it by time, oldest first."
            )

    def release(self, final: bool = False) -> Iterator[Chunk]:
        """Gives the oldest block once the window is full, and at the end all that is left."""
        if not (self._held if final else self._order == "ascending" and len(self._held) > WINDOW_BLOCKS):
            return iter(())
        times = np.concatenate([each.t for each in self._held])
        # Stamps of arrival overlap all the time, and sorting has nothing to offer them.
        if not rises(times) and (
            self._stream.stamps != "arrival"
            or np.diff(times).min() <= -MIN_JUMP_S
            or self._order != "ascending"
        ):
            t, v = in_order(self._stream, times, np.concatenate([each.v for each in self._held]), self._order)
            cuts = np.cumsum([len(each.t) for each in self._held[:-1]], dtype=int)
            self._held = list(map(Samples, np.split(t, cuts), np.split(v, cuts)))
        due, self._held = (self._held, []) if final else (self._held[:1], self._held[1:])
        for t, _ in due:
            backs_s = -np.diff(t, prepend=self._last)
            self.jumps_back_s += backs_s[backs_s >= MIN_JUMP_S].tolist()
            self._last = t[-1] if len(t) else self._last
        return (piece for each in due for piece in in_pieces(Chunk(self._stream, *each)))
