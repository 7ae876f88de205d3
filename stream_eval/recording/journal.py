"""The journal: a run's events in arrival order, in a file that only grows.

The file is a row of frames. Each has a marker, a length and checksums, and declares the streams that it
uses, so a reader can skip a damaged frame and lose nothing else. A crash tears at most the last one.
"""

import struct
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Cost, Event, Notice, Packets, Settings, Stream
from stream_eval.formats.inflate import zlib
from stream_eval.recording import records
from stream_eval.results import RunInfo

VERSION = 2
READABLE_VERSIONS = (1, 2)
MAGIC = b"stream-eval journal\n"
MARKER = b"\xf5SEJ"
MAX_FRAME_BYTES = 16 << 20  # this bounds, stored or inflated, the memory that a hostile file can claim
MAX_RECORD_BYTES = 8 << 20  # larger events are stored in pieces
FULL_BYTES = 1 << 20  # a batch this large becomes a frame, which bounds what one damaged byte costs
MAX_FALSE_STARTS = 100_000  # no accident makes so many, and they are still quick to refuse
READ_BYTES = 1 << 20
INTERRUPTED = Notice(
    "The run was interrupted, and what had not reached the disk is missing: at most its last second, or, "
    "if the disk was full or failing, all that came after that began.",
    "warning",
    code="run-interrupted",
)

_PREAMBLE = struct.Struct(f"<{len(MAGIC)}sI")
_HEAD = struct.Struct("<4sII")  # a head has the marker, the payload's length and its CRC
_CRC = struct.Struct("<I")
_HEAD_BYTES = _HEAD.size + _CRC.size

T = TypeVar("T")
_encode = msgspec.msgpack.encode


def framed(document: object) -> bytes:
    payload = zlib.compress(_encode(document), 1)
    head = _HEAD.pack(MARKER, len(payload), zlib.crc32(payload))
    return head + _CRC.pack(zlib.crc32(head)) + payload


def opening(settings: Settings, info: RunInfo) -> bytes:
    return _PREAMBLE.pack(MAGIC, VERSION) + framed(records.header(settings, info))


def closing(whole: bool) -> bytes:
    return framed(records.Frame(closed="whole" if whole else "incomplete"))


def _halves(event: Event) -> tuple[Event, Event]:
    if isinstance(event, Chunk) and (half := len(event.t) // 2):
        return event[:half], event[half:]
    if isinstance(event, Packets) and (cut := event.lines.rfind(b"\n", 0, len(event.lines) // 2) + 1):
        return Packets(event.device, event.lines[:cut]), Packets(event.device, event.lines[cut:])
    raise ValueError(f"it is larger than {MAX_RECORD_BYTES >> 20} MiB")


@dataclass(slots=True)
class OpenFrame:
    """Encoded events on their way into one frame."""

    size: int = 0
    streams: dict[Stream, int] = field(default_factory=dict)
    declarations: list[msgspec.Raw] = field(default_factory=list)
    encoded: list[msgspec.Raw] = field(default_factory=list)

    def index(self, stream: Stream) -> int:
        if (index := self.streams.get(stream)) is None:
            if len(declared := records.declaration(stream)) > FULL_BYTES:
                raise ValueError("the description of its stream is too long")
            self.declarations.append(declared)
            self.size += len(declared)
            index = self.streams[stream] = len(self.streams)
        return index

    def frame(self) -> bytes:
        return framed({"streams": self.declarations, "records": self.encoded})


class Framer:
    """Gathers events into batches. That is cheap, as a batch is compressed only when asked for its frame."""

    def __init__(self) -> None:
        self._batches = [OpenFrame()]

    def add(self, event: Event) -> int:
        """Returns the bytes that the event takes. A large one goes in pieces, and a malformed one raises."""
        if self._batches[-1].size >= FULL_BYTES:
            self._batches.append(OpenFrame())
        batch = self._batches[-1]
        before, encoded = batch.size, _encode(records.record_of(event, batch.index))
        if len(encoded) > MAX_RECORD_BYTES:
            return batch.size - before + sum(map(self.add, _halves(event)))
        batch.encoded.append(msgspec.Raw(encoded))
        batch.size += len(encoded)
        return batch.size - before

    def take(self) -> list[OpenFrame]:
        batches, self._batches = self._batches, [OpenFrame()]
        return [batch for batch in batches if batch.size]


def frames_of(events: Iterable[Event]) -> list[bytes]:
    encoder = Framer()
    for event in events:
        encoder.add(event)
    return [batch.frame() for batch in encoder.take()]


class Reader:
    """Reads a journal once, from the start, and salvages every frame that is intact."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._buffer = bytearray()
        self._false_starts = 0
        self._skipped = 0  # non-zero bytes since the last good frame; a torn frame counts as its head
        self.position = 0
        self.damaged_bytes = 0  # a torn last frame is not damage
        self.whole = False
        """`whole` becomes true at the end, if the run was closed in good order and nothing is missing."""
        if not self._fill(_PREAMBLE.size) or not self._buffer.startswith(MAGIC):
            raise InputError(f"{name} is not a stream-eval journal, or its start is lost. Use another copy.")
        self._version = _PREAMBLE.unpack(self._take(_PREAMBLE.size))[1]
        check_version(self._version, name)
        header = records.read_header(_decode(self._next(), dict))
        if header is None:
            raise InputError(f"{name}: the header with the run's settings is damaged. Use another copy.")
        self._settings, self.info = header

    def read_settings(self) -> Settings:
        """Reads the run's settings. This may use the reader up, so open another for the events."""
        if self._version > 1:
            return self._settings
        # Format 1 ranked the algorithms by the first cost record of each.
        ranked = dict.fromkeys(event.algorithm for event in self.events() if isinstance(event, Cost))
        # Its `auto` took bare numbers in the notes for readings.
        notes = "readings" if self._settings.notes == "auto" else self._settings.notes
        return replace(self._settings, algorithms=tuple(ranked), notes=notes)

    def frames(self) -> Iterator[tuple[records.Frame, bytes]]:
        """Gives each frame, decoded and as stored. Whatever is missing is told in a frame with one notice."""
        closed, good_end = "", self.position
        while stored := self._next():
            frame = _decode(stored, records.Frame)
            if frame is None:
                self._skipped += len(stored)
                continue
            if (start := self.position - len(stored)) > good_end:
                yield self._damage(good_end, start)
            closed, good_end, self._skipped = frame.closed, self.position, 0
            if not closed:
                yield frame, stored
        if self._skipped > _HEAD_BYTES:  # a crash leaves one torn frame and zeros, and nothing worse
            yield self._damage(good_end, self.position)
        if not closed:
            yield _notice(INTERRUPTED)
        self.whole = closed == "whole" and not self.damaged_bytes

    def events(self) -> Iterator[Event]:
        for frame, _ in self.frames():
            yield from frame.events()

    def _damage(self, start: int, end: int) -> tuple[records.Frame, bytes]:
        self.damaged_bytes += end - start
        text = f"The journal is damaged from byte {start} to byte {end}. The events stored there are lost."
        return _notice(Notice(text, "error", code="journal-damaged"))

    def _next(self) -> bytes:
        """Gives the next frame whose checksums hold, or no bytes at the end of the file."""
        while self._fill(_HEAD_BYTES):
            marker, length, crc = _HEAD.unpack_from(self._buffer)
            (head_crc,) = _CRC.unpack_from(self._buffer, _HEAD.size)
            sound = marker == MARKER and zlib.crc32(self._buffer[: _HEAD.size]) == head_crc
            if sound and length <= MAX_FRAME_BYTES:
                self._fill(_HEAD_BYTES + length)
                stored = self._take(_HEAD_BYTES + length)
                if len(stored) == _HEAD_BYTES + length and zlib.crc32(stored[_HEAD_BYTES:]) == crc:
                    return stored
                self._skipped += _HEAD_BYTES
            else:
                found = self._buffer.find(MARKER, 1)
                skipped = self._take(found if found > 0 else len(self._buffer) - len(MARKER) + 1)
                self._skipped += len(skipped) - skipped.count(0)
            self._false_starts += 1
            if self._false_starts > MAX_FALSE_STARTS:
                raise InputError(
                    f"{self._name} is damaged in over {MAX_FALSE_STARTS} places. Use another copy."
                )
        self._take(len(self._buffer))
        return b""

    def _fill(self, size: int) -> bool:
        while len(self._buffer) < size and (more := self._file.read(READ_BYTES)):
            self._buffer += more
        return len(self._buffer) >= size

    def _take(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.position += len(taken)
        return taken


def settings_in(path: Path) -> Settings:
    with path.open("rb") as file:
        return Reader(file, str(path)).read_settings()


def without(frame: records.Frame, stored: bytes, devices: Container[str]) -> bytes:
    """Gives the frame with nothing of these devices in it, not even their streams' names."""
    kept = [index for index, stream in enumerate(frame.streams) if stream.device not in devices]
    renumbered = {old: new for new, old in enumerate(kept)}
    chosen = []
    for record in frame.records:
        if hasattr(record, "stream"):
            if record.stream in renumbered:
                chosen.append(msgspec.structs.replace(record, stream=renumbered[record.stream]))
        elif getattr(record, "device", None) not in devices:
            chosen.append(record)
    if len(chosen) == len(frame.records) and len(kept) == len(frame.streams):
        return stored
    streams = [records.declaration(frame.streams[index]) for index in kept]
    return framed({"streams": streams, "records": chosen}) if chosen else b""


def check_version(version: int, name: str) -> None:
    if version not in READABLE_VERSIONS:
        raise InputError(
            f"{name} is in recording format {version}, and this stream-eval reads up to format {VERSION}."
            " Open it with a newer release."
        )


def events_in(stored: bytes) -> Iterator[Event]:
    """Gives the events of one frame back."""
    frame = _decode(stored, records.Frame)
    return frame.events() if frame else iter(())


def _decode(stored: bytes, kind: type[T]) -> T | None:
    try:
        inflated = zlib.decompressobj().decompress(stored[_HEAD_BYTES:], MAX_FRAME_BYTES)
        return msgspec.msgpack.decode(inflated, type=kind)
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _notice(notice: Notice) -> tuple[records.Frame, bytes]:
    frame = records.Frame(records=[records.record_of(notice, lambda _: 0)])
    return frame, framed(frame)
