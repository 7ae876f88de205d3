"""The times that the scores were based on, for every sample that a stream sent."""

from collections import deque
from dataclasses import replace

import numpy as np

from stream_eval.events import Chunk, Floats, Stream
from stream_eval.streams.intake import MAX_VALUE, Intake

MAX_WAITING_ROWS = 1 << 19  # far more than the intake ever holds back, so it has left out the older ones


class SampleTimes:
    """Gives chunks back in order, with their values as they came and their times as the intake made them.

    A sample that the intake leaves out keeps its stamp, moved only by the steps of the clock before it.
    """

    def __init__(self, stream: Stream) -> None:
        self._intake = Intake(stream)
        self._waiting: deque[Chunk] = deque()
        self._pushed = self._released = 0
        self._latest = -np.inf

    def push(self, chunk: Chunk) -> list[Chunk]:
        if self._intake.text or chunk.v.dtype == object or not chunk.v.shape[1]:
            return [*self.flush(), chunk]
        # The intake reads only the first channel. Row numbers beside it tell which rows it kept.
        v = np.empty((len(chunk.t), 2))
        v[:, 0], v[:, 1] = chunk.v[:, 0], np.arange(self._pushed, self._pushed + len(v))
        v[~(np.abs(v[:, 0]) < MAX_VALUE), 0] = 0  # a sample with no usable value still has a time
        self._pushed += len(v)
        self._waiting.append(chunk)
        timed = self._intake.push(Chunk(chunk.stream, chunk.t, v))
        answered = int(timed.v[:, -1].max()) + 1 if len(timed.t) else 0
        return self._release(timed, max(answered, self._pushed - MAX_WAITING_ROWS))

    def flush(self) -> list[Chunk]:
        return self._release(self._intake.flush(), self._pushed) if self._waiting else []

    def _release(self, timed: Chunk, end: int) -> list[Chunk]:
        """The waiting rows before the one numbered `end`."""
        timed = timed[np.argsort(timed.v[:, -1], kind="stable")]  # the intake sorts packets that overtook
        ready, rows = [], timed.v[:, -1].astype(int)
        while self._released < end:
            chunk, count = self._waiting.popleft(), end - self._released
            if len(chunk.t) > count:
                self._waiting.appendleft(chunk[count:])
                chunk = chunk[:count]
            first, last = rows.searchsorted([self._released, self._released + len(chunk.t)])
            t = self._times(chunk.t, rows[first:last] - self._released, timed.t[first:last])
            ready.append(replace(chunk, t=t))
            self._released += len(t)
        return ready

    def _times(self, stamps: Floats, kept: np.ndarray, kept_t: Floats) -> Floats:
        before, self._latest = self._latest, kept_t[-1] if len(kept) else self._latest
        if len(kept) == len(stamps):
            return kept_t
        previous_t = np.append(before, kept_t)[kept.searchsorted(np.arange(len(stamps)))]
        shifts = self._intake.shifts
        totals_s = np.array([0.0, *(shift.total_s for shift in shifts)])
        t: Floats = stamps + totals_s[np.searchsorted([shift.t for shift in shifts], previous_t)]
        t[kept] = kept_t
        return t
