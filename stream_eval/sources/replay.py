"""A dataset as a source: its files read side by side in time order, flat out or paced.

Each feed is read ahead on a thread, and its chunks are handed on in slices of time. A sample is due when it
was stamped, counted from its device's origin. That origin takes out whole time zones and unrelated clocks,
so the devices advance together whatever their stamps say. A recording's journal needs none of this: it is
given in the very order in which it arrived.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from stream_eval.align.model import nearest_zone
from stream_eval.datasets.dataset import Dataset, Feed
from stream_eval.events import Chunk, End, Event, Floats, Gap, Notice, Packets, Progress, Stream, Tick, chunk

FLAT_OUT_SLICE_S = 600.0
PACED_SLICE_S = 0.1  # a paced replay hands events on this often, in wall time
AHEAD = 16  # this many events are read ahead for each feed
IDLE_S = 60.0  # a longer time with no data at all is skipped
JOURNAL_BATCH = 2000  # this many events, or values in one chunk, are worth handing on by themselves

T = TypeVar("T")
Slice: TypeAlias = tuple[float, list[Event]]
"""A slice has the seconds of data gone by, and the events that fell due since the slice before."""


class _Prefetch(Generic[T]):
    """Reads on a thread from now on, so that inflating and parsing overlap with importing and scoring."""

    def __init__(self, read: Callable[[], Iterator[T]]) -> None:
        def items() -> Generator[T, None, None]:
            yield from read()

        self._items, self._thread = items(), ThreadPoolExecutor(1, "reader")
        self._ahead = deque(self._thread.submit(next, self._items, None) for _ in range(AHEAD))

    async def next(self) -> T | None:
        self._ahead.append(self._thread.submit(next, self._items, None))
        item = self._ahead.popleft()
        return item.result() if item.done() else await asyncio.wrap_future(item)

    async def items(self) -> AsyncGenerator[T, None]:
        with contextlib.closing(self):
            while (item := await self.next()) is not None:
                yield item

    def close(self) -> None:
        """Waits for the read that is under way, since cutting a library off can abort the interpreter."""
        self._thread.shutdown(cancel_futures=True)
        self._items.close()


class _Schedule:
    """Says when samples are due. References come `lead_s` earlier than the device under test."""

    def __init__(self, device: str, lead_s: float) -> None:
        self._device, self._lead_s = device, lead_s
        self._first = 0.0  # this is the first stamp of any device
        self.origins: dict[str, float] = {}

    def due(self, fresh: Chunk) -> Floats:
        t, stream = fresh.t, fresh.stream
        if not ((t[1:] >= t[:-1]).all() and math.isfinite(t[0] + t[-1])):
            # Order is restored from the end, so that one wild stamp cannot hold back all that follows it.
            t = np.nan_to_num(np.fmin.accumulate(t[::-1])[::-1], nan=0.0, posinf=0.0, neginf=0.0)
        if stream.device not in self.origins:
            origin = float(t[0])
            if not self.origins:
                self._first = origin
            if stream.clock != "own":
                origin = self._first + (nearest_zone(origin - self._first) if stream.clock == "unix" else 0)
            self.origins[stream.device] = origin + (0 if stream.device == self._device else self._lead_s)
        return np.asarray(t - self.origins[stream.device])


class _Cursor:
    """One feed's chunks that are read but not yet due, each with the times at which its samples are due."""

    def __init__(self, reader: _Prefetch[Event], schedule: _Schedule) -> None:
        self._reader, self._schedule = reader, schedule
        self.pending: dict[Stream, deque[tuple[Chunk, Floats]]] = {}
        self._read_out = False

    async def fill(self, until: float) -> list[Event]:
        """Reads until a block starts after `until`. Gives the announcements, and what carries no samples."""
        out: list[Event] = []
        while not self._read_out and not any(
            len(q) > 1 and q[-1][1][0] > until for q in self.pending.values()
        ):
            event = await self._reader.next()
            self._read_out = event is None
            if isinstance(event, Chunk):
                if event.stream not in self.pending:
                    self.pending[event.stream] = deque()
                    out.append(chunk(event.stream))
                if len(event.t):
                    self.pending[event.stream].append((event, self._schedule.due(event)))
            elif isinstance(event, Gap | Notice | Packets):
                out.append(event)
        return out

    def take(self, until: float) -> list[Event]:
        """Gives the samples that are due by `until`, and says how far each stream has come."""
        out: list[Event] = []
        for stream, waiting in list(self.pending.items()):
            while waiting and waiting[0][1][0] <= until:
                whole, due = waiting.popleft()
                cut = int(due.searchsorted(until, "right"))
                out.append(whole[:cut])
                if cut < len(due):
                    waiting.appendleft((whole[cut:], due[cut:]))
            if waiting:
                reached = until + self._schedule.origins[stream.device]
                out.append(Progress(stream, min(reached, float(waiting[0][0].t[0]) - 1e-6)))
            elif self._read_out:
                out.append(End(stream))
                del self.pending[stream]
        return out


async def merged(
    dataset: Dataset,
    slice_s: float,
    as_stamped: bool = False,
    lead_s: float = 0.0,
    started: Sequence[_Prefetch[Event]] = (),
) -> AsyncGenerator[Slice, None]:
    """Gives every event, in slices of time. `started` are the feeds, if they are being read already.

    Time starts with the device under test, or `as_stamped` with whichever device starts first.
    """
    readers, schedule = started or list(map(_Prefetch, dataset.feeds)), _Schedule(dataset.device, lead_s)
    cursors = [_Cursor(reader, schedule) for reader in readers]
    try:
        events = [event for cursor in cursors for event in await cursor.fill(-math.inf)]
        until, elapsed_s = -math.inf, 0.0
        while heads := [(s.device, q[0][1][0]) for c in cursors for s, q in c.pending.items() if q]:
            if until == -math.inf and not as_stamped:
                heads = [head for head in heads if head[0] == dataset.device] or heads
            soonest = float(min(at for _, at in heads))
            until, elapsed_s = (soonest if soonest > until + IDLE_S else until) + slice_s, elapsed_s + slice_s
            for cursor in cursors:
                events += await cursor.fill(until)
            yield elapsed_s, events + [event for cursor in cursors for event in cursor.take(until)]
            events = []
        yield elapsed_s, events + [event for cursor in cursors for event in cursor.take(until)]
    finally:
        for reader in readers:
            reader.close()


def _journal_slices(feed: Feed, by_tick: bool) -> Iterator[Slice]:
    began, elapsed_s = math.nan, 0.0
    batch: list[Event] = []
    for event in feed():
        batch.append(event)
        if isinstance(event, Tick):
            began = event.wall if math.isnan(began) else began
            elapsed_s = event.wall - began
        large = isinstance(event, Chunk) and event.v.size > JOURNAL_BATCH
        if large or len(batch) >= JOURNAL_BATCH or (by_tick and isinstance(event, Tick)):
            yield elapsed_s, batch
            batch = []
    yield elapsed_s, batch


class Replay:
    """`speed` 1 is real time, and None is flat out. `report` is told the seconds and the share done."""

    def __init__(
        self,
        dataset: Dataset,
        speed: float | None = None,
        lead_s: float = 0.0,
        report: Callable[[float, float | None], None] = lambda *_: None,
    ) -> None:
        self._dataset, self._speed, self._report = dataset, speed, report
        if dataset.recorded:
            self._slices = _Prefetch(partial(_journal_slices, dataset.feeds[0], bool(speed))).items()
        else:
            slice_s = PACED_SLICE_S * speed if speed else FLAT_OUT_SLICE_S
            self._slices = merged(dataset, slice_s, False, lead_s, list(map(_Prefetch, dataset.feeds)))

    async def events(self) -> AsyncGenerator[Sequence[Event], None]:
        speed, time = self._speed, asyncio.get_running_loop().time
        async with contextlib.aclosing(self._slices):
            yield list(self._dataset.notices)
            began = time()
            async for elapsed_s, events in self._slices:
                if speed:
                    await asyncio.sleep(began + elapsed_s / speed - time())
                # Reading runs ahead of a paced replay, so the share read would mislead.
                self._report(elapsed_s, None if speed else self._dataset.progress())
                yield events
