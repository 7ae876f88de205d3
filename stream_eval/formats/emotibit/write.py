"""Any device's chunks as the raw lines that an EmotiBit would send, time syncs included."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

import numpy as np
import polars as pl

from stream_eval.events import Chunk, Floats
from stream_eval.formats.emotibit.lines import MS_WRAP, NUMBER_WRAP
from stream_eval.formats.emotibit.sync import HOST_TIME_FORMAT
from stream_eval.formats.emotibit.tags import TAGS, TEXT_TAGS, Tag, tags_of
from stream_eval.text import printable

BATCH_MS = 100
STATUS_BATCHES = 2  # the mode packet goes out every 200 ms
SYNC_BATCHES = 51  # a time request goes out every 5.1 s
TRIPS_MS = (8, 14, 6, 22, 10, 52, 8, 12)  # these round trips, a quiet network's, are used in turn
SECOND_ANSWER_MS = 100  # each request is sent again with the next batch
MAX_IDLE_BATCHES = 600  # after a minute with nothing to send, the device is taken to be away
GAP_PERIODS = 1.5  # samples further apart than this do not share a packet

_Packet = tuple[int, str, int, str]  # ms, tag, length, payload
_ORDER = {code: place for place, code in enumerate(TAGS, start=1)}  # notes and markers go first
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True)
class Batch:
    due: float
    """The device would send the batch at this time, on the chunks' clock."""
    lines: bytes


@dataclass(frozen=True, slots=True)
class Timekeeping:
    """How well the device's counter runs, and how its time requests fare."""

    counter_error: float = 0.0
    """A counter with an error of -0.03 runs 3% slow."""
    first_sync_s: float = 0.0
    """Requests go unanswered for this long after the first sample."""
    sync_every: int = 1
    """One request in so many is answered."""
    sync_delay_s: float = 0.0
    """This delay is added to each round trip, on the way to the host."""


class Encoder:
    """Push chunks, each stream in order, and drain the batches up to the time that all have reached.

    `zone` is the one that the time syncs are written in; None means UTC. The device has been on for
    `uptime_s` at the first sample pushed. Only a packet's last sample carries a time, so waveforms
    should be evenly sampled between their gaps. Signals that an EmotiBit has no tag for are left out:
    `tags_of` tells which.
    """

    def __init__(
        self, zone: tzinfo | None = None, uptime_s: float = 60.0, timekeeping: Timekeeping | None = None
    ) -> None:
        self._timekeeping = timekeeping or Timekeeping()
        self._ms_per_s = 1000 * (1 + self._timekeeping.counter_error)
        self._zone, self._uptime_s = zone or UTC, uptime_s
        self._boot = math.nan
        self._held: dict[Tag, tuple[Floats, Floats, float]] = {}  # ms, values, the longest wait in a packet
        self._queued: defaultdict[int, list[_Packet]] = defaultdict(list)  # by batch
        self._last_ms: dict[str, int] = {}
        self._next_batch: int | None = None
        self._sent = self._idle = self._number = 0
        self._second_answer: tuple[int, int] | None = None

    def push(self, chunk: Chunk) -> None:
        chunk = chunk[np.isfinite(chunk.t)]
        tags = tags_of(chunk.stream, chunk.v.shape[1]) if len(chunk.t) else []
        if tags and math.isnan(self._boot):
            self._boot = math.floor(chunk.t[0] - self._uptime_s)
        ms = (chunk.t - self._boot) * self._ms_per_s
        for tag, column in zip(tags, chunk.v.T, strict=False):
            if tag.code in TEXT_TAGS:
                for at_ms, text in zip(ms.tolist(), column, strict=True):
                    self._queue_text(tag, at_ms, printable(str(text)))
                continue
            known = np.isfinite(column)
            held_ms, held, _ = self._held.get(tag, (ms[:0], ms[:0], 0.0))
            wait_ms = GAP_PERIODS * 1000 / (chunk.stream.rate_hz or tag.rate_hz) if tag.rate_hz else -math.inf
            self._held[tag] = (np.append(held_ms, ms[known]), np.append(held, column[known]), wait_ms)

    def drain(self, until: float) -> list[Batch]:
        """Give the batches due by `until`. Samples pushed too late for their batch go with the next."""
        if math.isnan(self._boot):
            return []
        return list(self._batches((until - self._boot) * self._ms_per_s // BATCH_MS))

    def flush(self) -> list[Batch]:
        """Give the batches that hold all that is left."""
        self._pack(math.inf)
        return list(self._batches(max(*self._queued, self._next_batch or 0))) if self._queued else []

    def _queue(self, ms: int, code: str, length: int, payload: str, batch: int) -> None:
        ms = self._last_ms[code] = max(ms, self._last_ms.get(code, ms - 1) + 1)  # or it would be a repeat
        batch = batch if self._next_batch is None else max(batch, self._next_batch)
        self._queued[batch].append((ms, code, length, payload))

    def _queue_text(self, tag: Tag, at_ms: float, text: str) -> None:
        ms, batch, lsl_s = round(at_ms), math.ceil(at_ms / BATCH_MS), f"{at_ms / self._ms_per_s:.7f}"
        if tag.code == "UN":
            self._queue(ms, "UN", 2, f"{self._host_time(at_ms)},{text}", batch)
        else:
            self._queue(ms, "LM", 8, f"LR,{lsl_s},LM,{lsl_s},LC,{lsl_s},LD,{text},", batch)
            self._queue(ms, "TX", 4, f"TL,{self._host_time(at_ms)},LC,{lsl_s},", batch)

    def _pack(self, last_batch: float) -> None:
        for tag, (ms, values, wait_ms) in self._held.items():
            batch = np.ceil(np.maximum.accumulate(ms) / BATCH_MS)
            if not (count := int(batch.searchsorted(last_batch, side="right"))):
                continue
            texts = pl.Series(values[:count]).cast(pl.String).str.strip_suffix(".0").to_list()
            cuts = np.flatnonzero((np.diff(batch[:count]) > 0) | (np.diff(ms[:count]) > wait_ms)) + 1
            for start, stop in pairwise((0, *cuts.tolist(), count)):
                payload = ",".join(texts[start:stop])
                self._queue(round(ms[stop - 1]), tag.code, stop - start, payload, int(batch[stop - 1]))
            self._held[tag] = (ms[count:], values[count:], wait_ms)

    def _batches(self, last_batch: float) -> Iterator[Batch]:
        self._pack(last_batch)
        while True:
            if self._next_batch is None or self._idle >= MAX_IDLE_BATCHES:
                if not self._queued or min(self._queued) > last_batch:
                    return
                self._next_batch, self._sent, self._second_answer = min(self._queued), 0, None
            if (batch := self._next_batch) > last_batch:
                return
            packets = sorted(self._queued.pop(batch, []), key=lambda p: _ORDER.get(p[1], 0))
            self._idle = 0 if packets else self._idle + 1
            now_ms = batch * BATCH_MS
            lines = self._sync(now_ms) if self._sent % SYNC_BATCHES == 0 else []
            if self._sent % STATUS_BATCHES == 0:
                lines.append(self._line(now_ms, "EM", 4, "RS,RE,PS,MN"))
            lines += [self._line(*packet) for packet in packets]
            self._next_batch, self._sent = batch + 1, self._sent + 1
            if lines:
                yield Batch(self._boot + now_ms / self._ms_per_s, "".join(lines).encode())

    def _sync(self, now_ms: int) -> list[str]:
        exchange, timekeeping = self._sent // SYNC_BATCHES, self._timekeeping
        trip_ms = TRIPS_MS[exchange % len(TRIPS_MS)]
        answered_ms = now_ms - trip_ms + trip_ms // 2
        asked_ms = now_ms - trip_ms - round(timekeeping.sync_delay_s * 1000)
        # The answer to the last request's second copy has lain unread since.
        lines = self._answer(asked_ms, *self._second_answer) if self._second_answer else []
        request, self._second_answer = self._number, None
        lines.append(self._line(asked_ms, "RD", 2, "TL,TU"))
        too_soon = now_ms / self._ms_per_s - self._uptime_s < timekeeping.first_sync_s
        if (timekeeping.first_sync_s and too_soon) or exchange % timekeeping.sync_every:
            return lines
        self._second_answer = (request, now_ms - trip_ms + SECOND_ANSWER_MS)
        return lines + self._answer(now_ms, request, answered_ms)

    def _answer(self, ms: int, request: int, host_ms: int) -> list[str]:
        return [self._line(ms, "TL", 1, self._host_time(host_ms)), self._line(ms, "AK", 2, f"{request},RD")]

    def _line(self, ms: int, code: str, length: int, payload: str) -> str:
        number, self._number = self._number, (self._number + 1) % NUMBER_WRAP
        return f"{ms % MS_WRAP},{number},{length},{code},1,100,{payload}\n"

    def _host_time(self, ms: float) -> str:
        moment = _EPOCH + timedelta(seconds=self._boot, milliseconds=ms * (1000 / self._ms_per_s))
        return moment.astimezone(self._zone).strftime(HOST_TIME_FORMAT)
