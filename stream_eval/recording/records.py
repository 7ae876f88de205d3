"""How events and settings are stored in the journal.

The stored layout is derived from the classes in `events`, so each field is written down once. A stream
and the header are maps by field name, and any other event is an array of its kind and its fields. Whatever
is stored must open in every later release: a new field goes last and has a default, and no name, order or
default ever changes. tests/recording/test_layout.py pins them, and docs/reference/recording.md gives them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, Union, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from stream_eval import events as ev
from stream_eval.results import RunInfo

MAX_CHANNELS = 65_535  # an empty chunk costs nothing to store, however wide it claims to be
TEXT = "text"
ITEM_BYTES = {"|b1": 1, "|i1": 1, "|u1": 1} | {f"<{kind}{size}": size for kind in "fiu" for size in (2, 4, 8)}
Count: TypeAlias = Annotated[int, Meta(ge=0)]


class _Record(Struct, frozen=True, array_like=True, gc=False):
    """An event as it is stored. Its `stream`, if it has one, is an index into the streams of its frame."""


class Chunk(_Record, frozen=True, tag="chunk"):
    stream: Count
    dtype: str
    channels: Count
    t: bytes
    v: bytes | list[str]
    raw_t: bytes | None

    def __post_init__(self) -> None:
        rows, odd = divmod(len(self.t), 8)
        sizes = ITEM_BYTES if isinstance(self.v, bytes) else {TEXT: 1}
        size = sizes.get(self.dtype)
        if size is None or self.channels > MAX_CHANNELS:
            raise ValueError(f"{self.channels} channels of type {self.dtype} cannot be stored")
        if odd or len(self.v) != rows * self.channels * size:
            raise ValueError("times and values differ in number")
        if self.raw_t is not None and len(self.raw_t) != len(self.t):
            raise ValueError("times and raw stamps differ in number")


def _record_type(kind: type[ev.Event]) -> type[Struct]:
    """Makes the record that stores an event of this kind, with the event's own fields."""
    layout = {
        field.name: (field.name, Count if field.name == "stream" else field.type, field.default)
        for field in fields(kind)
    }
    # The format has a notice's fields in another order than its class has.
    first = [layout.pop(name)[:2] for name in ("device", "level", "text") if kind is ev.Notice]
    rest: list[Any] = [field[:2] if field[2] is MISSING else field for field in layout.values()]
    return msgspec.defstruct(kind.__name__, first + rest, bases=(_Record,), tag=kind.__name__.lower())


RECORD_TYPES = {kind: _record_type(kind) for kind in get_args(ev.Event) if kind is not ev.Chunk}
_EVENT_TYPES = {record: kind for kind, record in RECORD_TYPES.items()}
Packets: Any = RECORD_TYPES[ev.Packets]
if TYPE_CHECKING:
    Record: TypeAlias = Any
else:
    Record = Union[Chunk, *RECORD_TYPES.values()]


class Frame(Struct, frozen=True, omit_defaults=True):
    """Consecutive events. A frame declares its own streams, so losing one frame costs no other."""

    streams: list[ev.Stream] = []
    records: list[Record] = []
    closed: Literal["", "whole", "incomplete"] = ""
    """Only the last frame of a journal that was closed has this set."""

    def __post_init__(self) -> None:
        if any(getattr(record, "stream", -1) >= len(self.streams) for record in self.records):
            raise ValueError("a record names a stream that its frame does not declare")

    def events(self) -> Iterator[ev.Event]:
        for record in self.records:
            if isinstance(record, Chunk):
                yield chunk_of(record, self.streams[record.stream])
                continue
            values = msgspec.structs.asdict(record)
            if "stream" in values:
                values["stream"] = self.streams[record.stream]
            yield _EVENT_TYPES[type(record)](**values)

    def devices(self) -> list[str]:
        """Lists the devices that have a stream or packets in this frame."""
        with_packets = [record.device for record in self.records if isinstance(record, Packets)]
        return [stream.device for stream in self.streams] + with_packets


def _plain(value: Any) -> Any:
    """Gives the value with nothing in it that MessagePack lacks."""
    if isinstance(value, str):
        # Undecodable bytes from a terminal or a file name reach Python as lone surrogates, which UTF-8 lacks.
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _stored_values(instance: Any) -> dict[str, Any]:
    """Gives the fields by name. A value that could not be read back raises, as it would cost its frame."""
    plain = {name: _plain(getattr(instance, name)) for name in instance.__slots__}
    checked = msgspec.convert(plain, type(instance), strict=False)
    return {name: getattr(checked, name) for name in plain}


def header(settings: ev.Settings, info: RunInfo) -> dict[str, Any]:
    return _stored_values(settings) | _stored_values(info)


def read_header(stored: dict[str, Any] | None) -> tuple[ev.Settings, RunInfo] | None:
    # Every field has a default, so without this test any other frame would pass for a header.
    if stored and "run_id" in stored:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(stored, ev.Settings), msgspec.convert(stored, RunInfo)
    return None


@lru_cache(maxsize=4096)
def declaration(stream: ev.Stream) -> msgspec.Raw:
    """Encodes the stream. Defaults are left out, since every frame repeats it."""
    values = _stored_values(stream)
    given = {each.name: values[each.name] for each in fields(stream) if values[each.name] != each.default}
    return msgspec.Raw(msgspec.msgpack.encode(given))


def record_of(event: ev.Event, index: Callable[[ev.Stream], int]) -> Record:
    """Gives the record that stores an event. `index` gives each stream its place in the frame."""
    if isinstance(event, ev.Chunk):
        return _chunk_record(event, index(event.stream))
    kind = RECORD_TYPES[type(event)]
    values = [getattr(event, name) for name in kind.__struct_fields__]
    values = [index(value) if isinstance(value, ev.Stream) else _plain(value) for value in values]
    return msgspec.convert([kind.__struct_config__.tag, *values], kind, strict=False)


def _chunk_record(chunk: ev.Chunk, stream: int) -> Chunk:
    values: bytes | list[str]
    if chunk.v.dtype.kind in "OU":
        dtype, values = TEXT, [_plain(str(value)) for value in chunk.v.flat]
    else:
        dtype = chunk.v.dtype.str.replace(">", "<")
        values = np.asarray(chunk.v, dtype).tobytes()
    raw_t = None if chunk.raw_t is None else np.asarray(chunk.raw_t, "<f8").tobytes()
    return Chunk(stream, dtype, chunk.v.shape[1], np.asarray(chunk.t, "<f8").tobytes(), values, raw_t)


def chunk_of(record: Chunk, stream: ev.Stream) -> ev.Chunk:
    t = np.frombuffer(record.t, "<f8")
    v: Any = (
        np.frombuffer(record.v, record.dtype) if isinstance(record.v, bytes) else np.array(record.v, object)
    )
    raw_t = None if record.raw_t is None else np.frombuffer(record.raw_t, "<f8")
    return ev.Chunk(stream, t, v.reshape(len(t), record.channels), raw_t)
