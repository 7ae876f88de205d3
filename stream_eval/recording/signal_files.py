"""The CSV files of a release zip, written block by block from the journal's frames."""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import replace
from io import BytesIO
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_eval.align.model import Points, on_device_clock
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats.emotibit.tags import tags_of
from stream_eval.recording import records
from stream_eval.recording.archive import Member
from stream_eval.streams.intake import MAX_VALUE, Intake
from stream_eval.text import cell, file_name, numbered, printable

MAX_WAITING_ROWS = 1 << 19  # the intake holds back far fewer rows, so it has left out any older ones

if TYPE_CHECKING:
    import polars as pl

HELD_BYTES = 16 << 20  # live chunks are tiny, so many are joined before any array is made
RECORD_BYTES = 200  # Python spends this much on a held record besides its samples
TIME_COLUMNS = ("LocalTimestamp", "ReceivedTimestamp")
PACKET_COLUMNS = ("PacketNumber", "DataLength", "TypeTag", "ProtocolVersion", "DataReliability")


class SampleTimes:
    """Gives chunks back in order, with their values as they came and the times that were scored.

    A sample that the intake leaves out keeps its stamp, moved only by the jumps of the clock before it.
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
        """Gives the waiting rows before the one numbered `end`."""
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


class Names:
    """Hands out names that differ even on a file system that ignores case."""

    def __init__(self, *taken: str) -> None:
        self._taken = {name.casefold() for name in taken}

    def new(self, wanted: str) -> str:
        name = next(name for name in numbered(wanted) if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


class _Table:
    """One stream's CSV file. With no `model` the run was not scored, and times stay as given."""

    def __init__(self, member: Member, stream: Stream, width: int, tag: str, model: Points | None) -> None:
        self.held: list[records.Chunk] = []
        self._member, self._stream, self._tag, self._model = member, stream, tag, model or ()
        self._times = None if model is None else SampleTimes(stream)
        titles = stream.channels if len(stream.channels) == width > 1 else (stream.signal,) * width
        titles = tuple(f"{stream.signal}_{title}" if title in ("x", "y", "z") else title for title in titles)
        names = Names(*TIME_COLUMNS)
        self._titles = [tag] if tag else [names.new(_plain(title or stream.signal)) for title in titles]

    def write(self, stored: list[records.Chunk], last: bool) -> None:
        """Samples whose times are not settled yet wait for the next call, unless this is the last."""
        for chunk in self._timed(stored, last):
            text = BytesIO()  # polars would report a full disk without the system's error number
            self._rows(chunk).sink_csv(text, include_header=not self._member.size)
            self._member.append(text.getvalue())

    def _timed(self, stored: list[records.Chunk], last: bool) -> list[Chunk]:
        ready = []
        for dtype, group in groupby(stored, lambda record: record.dtype):
            chunks: list[Any] = list(group)
            values = [each.v for each in chunks]
            v = list(chain.from_iterable(values)) if dtype == records.TEXT else b"".join(values)
            t = b"".join([each.t for each in chunks])
            received = b"".join([each.raw_t or each.t for each in chunks])
            chunk = records.chunk_of(records.Chunk(0, dtype, len(self._titles), t, v, received), self._stream)
            ready += self._times.push(chunk) if self._times else [chunk]
        if last and self._times:
            ready += self._times.flush()
        return ready

    def _rows(self, chunk: Chunk) -> "pl.LazyFrame":
        import polars as pl

        t, v, received = chunk.t, chunk.v, chunk.t if chunk.raw_t is None else chunk.raw_t
        columns: dict[str, Any] = {"LocalTimestamp": on_device_clock(t, self._model).round(6)}
        if self._tag:
            columns["EmotiBitTimestamp"] = (received * 1000).round(3)
        else:
            columns["ReceivedTimestamp"] = received
        for title, values in zip(self._titles, v.T, strict=True):
            columns[title] = [_plain(text) for text in values] if v.dtype == object else values
        rows = pl.LazyFrame(columns)
        if not self._tag:
            return rows
        # What describes a packet is in EmotiBit.csv; a sample may never have been in one.
        packet = [pl.lit(self._tag if name == "TypeTag" else None).alias(name) for name in PACKET_COLUMNS]
        return rows.select("LocalTimestamp", "EmotiBitTimestamp", *packet, self._tag)


def _plain(text: str) -> str:
    return cell(printable(text))


def _tag_of(stream: Stream, width: int) -> str:
    """Gives the tag under which the DataParser would write this stream, if it comes from an EmotiBit."""
    tags = tags_of(stream, width)
    if width != 1 or not tags or stream.algorithm:
        return ""
    tag = tags[0]
    by_origin = stream.origin in {tag.code, tag.lsl_name} - {""} and stream.per_beat == (tag.code == "HR")
    return tag.code if by_origin or stream.device == "emotibit" else ""


class SignalFiles:
    """All the CSV files of a run. While the `pool` times and formats one block of each, the next is read.

    `models` has each reference's clock model, and is None if the run was not scored.
    """

    def __init__(self, scratch: Path, device: str, models: dict[str, Points] | None, pool: Executor) -> None:
        self.files: dict[Member, tuple[str, str]] = {}
        """This maps each file to its device and to what it holds: the name of a stream, or `packets`."""
        self._scratch, self._device, self._models, self._pool = scratch, device, models, pool
        self._writing: list[Future[None]] = []
        self._tables: dict[tuple[Stream, int], _Table] = {}
        self._packets: dict[str, tuple[Member, list[bytes]]] = {}
        self._names = Names()
        self._folders: dict[str, str] = {}
        self._held_bytes = 0

    def add(self, frame: records.Frame) -> None:
        tables: dict[tuple[int, int], _Table] = {}
        for record in frame.records:
            if isinstance(record, records.Chunk) and record.t:
                key = record.stream, record.channels
                if key not in tables:
                    tables[key] = self._table(frame.streams[record.stream], record.channels)
                tables[key].held.append(record)
                self._held_bytes += len(record.v) + 2 * len(record.t) + RECORD_BYTES
            elif isinstance(record, records.Packets):
                if record.device not in self._packets:
                    member = self._member(record.device, f"{self._folder(record.device)}/EmotiBit", "packets")
                    self._packets[record.device] = member, []
                self._packets[record.device][1].append(record.lines)
                self._held_bytes += len(record.lines) + RECORD_BYTES
        if self._held_bytes >= HELD_BYTES:
            self._write()

    def finish(self) -> None:
        self._write(last=True)
        self._wait()

    def _write(self, last: bool = False) -> None:
        self._wait()  # the blocks of a file must follow each other
        for table in self._tables.values():
            self._writing.append(self._pool.submit(table.write, table.held, last))
            table.held = []
        for member, lines in self._packets.values():
            self._writing.append(self._pool.submit(member.append, b"".join(lines)))
            lines.clear()
        self._held_bytes = 0

    def _wait(self) -> None:
        while self._writing:
            self._writing.pop(0).result()

    def _table(self, stream: Stream, width: int) -> _Table:
        if (stream, width) not in self._tables:
            tag = _tag_of(stream, width) if stream.device == self._device else ""
            title = "_".join(filter(None, (stream.algorithm or stream.device, stream.signal, stream.part)))
            folder = "algorithms" if stream.algorithm else self._folder(stream.device)
            name = f"{folder}/EmotiBit_{tag}" if tag else f"{folder}/{file_name(title)}"
            model = None if self._models is None else self._models.get(stream.device, ())
            member = self._member(stream.device, name, stream.name)
            self._tables[stream, width] = _Table(member, stream, width, tag, model)
        return self._tables[stream, width]

    def _folder(self, device: str) -> str:
        if device not in self._folders:
            self._folders[device] = self._names.new(file_name(device)) + "-data"
        return self._folders[device]

    def _member(self, device: str, name: str, holds: str) -> Member:
        member = Member(self._names.new(name) + ".csv", self._scratch / f"{len(self.files)}.csv")
        self.files[member] = device, holds
        return member
