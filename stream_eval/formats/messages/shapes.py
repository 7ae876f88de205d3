"""The shapes of a message: ours, Sensor Logger's, a statement record, mapped JSON and a bare value.

Ours are written here too. They carry a stream's `Description`, as the LSL outlets that we publish do.
"""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from stream_eval.events import Chunk, Stream
from stream_eval.formats.limits import MAX_CHANNELS
from stream_eval.signals import PROCEDURE, SIGNALS, TEXT_SIGNALS, signal_named
from stream_eval.units import SECONDS

ADDRESS_SIGNALS = tuple(name for name in SIGNALS if name != PROCEDURE)  # only the operator marks a procedure
MAX_NAME_CHARS = 80
MAX_RATE_HZ = 1e6
VALUES_PER_MESSAGE = 300  # a message then stays under 9,216 bytes, the largest datagram that macOS sends
LSL_ELEMENT = "stream_eval"  # this element of an outlet's `desc` holds a `Description` as JSON

Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARS)]
TIME_UNITS_S = {unit: SECONDS[unit] for unit in ("s", "ms", "us", "ns")}
MAX_UNIX_S = 1e11  # this is the year 5138, or 1973 in the next finer unit, so a Unix time shows its unit
MIN_UNIX_S = 1e8  # this is 1973; a smaller time counts from something else
SENSOR_LOGGER = {
    "accelerometer": ("acc", "m/s^2"),
    "totalacceleration": ("acc", "m/s^2"),  # with gravity, and all that some Android phones give
    "gyroscope": ("gyro", "rad/s"),
    "magnetometer": ("mag", "uT"),
    "heart rate": ("hr", "bpm"),
    "annotation": ("notes", ""),
}
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN', re.DOTALL)
_PLAIN_NUMBERS = frozenset({float, int})


class Description(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A description has the fields of `Stream` that travel. The receiver names the device."""

    signal: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARS)]
    part: Name = ""
    channels: Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_CHANNELS)] = ()
    unit: Name = ""
    rate_hz: Annotated[float, msgspec.Meta(ge=0, le=MAX_RATE_HZ)] = 0.0
    stamps: Literal["sample", "arrival"] = "sample"
    clock: Literal["unix", "own", "shared"] = "unix"
    per_beat: bool = False
    annotated: bool = False
    algorithm: Name = ""

    def stream(self, device: str, origin: str = "") -> Stream:
        fields = {name: getattr(self, name) for name in Description.__struct_fields__}
        return replace(Stream(device, origin=origin, **fields), signal=slug(self.signal))


class Outlet(msgspec.Struct, frozen=True):
    """What a published LSL stream says of itself."""

    device: Name
    under_test: bool
    stream: Description


def describe(stream: Stream) -> Description:
    fields = {name: getattr(stream, name) for name in Description.__struct_fields__}
    cut: dict[str, Any] = {
        key: text[:MAX_NAME_CHARS] for key, text in fields.items() if isinstance(text, str)
    }
    cut["channels"] = tuple(name[:MAX_NAME_CHARS] for name in stream.channels)
    return Description(**fields | cut)


def slug(name: str) -> str:
    """Turn another program's name for something into the name of a signal, part or device."""
    return re.sub(r"[^\w-]+", "_", name.lower())[:MAX_NAME_CHARS].strip("_-") or "unnamed"


class Writer:
    """Turns chunks into JSON messages. Each describes its stream, since a receiver may join at any time."""

    def __init__(self) -> None:
        self._sent: dict[str, int] = {}

    def messages(self, block: Chunk) -> Iterator[bytes]:
        head = msgspec.to_builtins(describe(block.stream))
        width = block.v.shape[1]
        rows = 1 if block.v.dtype == object else max(1, VALUES_PER_MESSAGE // (width + 1))
        for first in range(0, len(block.t), rows):
            piece = block[first : first + rows]
            seq = self._sent[block.stream.name] = self._sent.get(block.stream.name, -1) + 1
            values = piece.v[:, 0] if width == 1 else piece.v
            yield msgspec.json.encode(head | {"seq": seq, "t": piece.t.tolist(), "v": values.tolist()})


@dataclass(frozen=True, slots=True)
class Field:
    signal: str
    paths: tuple[str, ...]
    """Each channel has one dotted path."""
    rate_hz: float = 0.0
    unit: str = ""


@dataclass(frozen=True, slots=True)
class MessageLayout:
    """What the user says of messages that do not explain themselves."""

    fields: tuple[Field, ...] = ()
    time: str = ""
    """This is the path of the time stamp. Without one, messages are stamped on arrival."""
    time_unit: str = ""
    signal: str = ""
    """Each whole message is one value of this signal."""


class MessagePiece(NamedTuple):
    """One message's samples of one stream, as lists: numpy starts once per batch."""

    stream: Stream
    t: list[float]
    values: list[Any]
    """The values are listed row after row."""
    seq: int | None = None
    sender: str = ""

    @property
    def width(self) -> int:
        return len(self.values) // len(self.t) if self.t else 0


@dataclass(slots=True)
class Shapes:
    """Raises ValueError or msgspec's errors, with the cause, for a message that cannot be read."""

    device: str
    layout: MessageLayout
    _last_t: dict[str, float] = field(default_factory=dict)
    _sensor_of: dict[str, str] = field(default_factory=dict)
    """This maps each signal to the Sensor Logger sensor that was the first to give it."""

    def read(self, payload: bytes, arrival: float) -> tuple[list[MessagePiece], bool]:
        """Give a message's samples, and whether an equal message could only be a repeat."""
        if signal := self.layout.signal:
            text = payload.decode().strip()
            stream = Stream(self.device, signal, unit=signal_named(signal).unit, stamps="arrival")
            return [MessagePiece(stream, [arrival], _values(signal, [text]))], False
        if not payload.lstrip().startswith(b"{"):
            raise ValueError("neither EmotiBit packets nor a JSON object. For bare values add ?signal=NAME")
        if b"NaN" in payload:  # no JSON, but how Python and Arduino senders write a missing sample
            payload = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", payload)
        document = msgspec.json.decode(payload)
        if self.layout.fields:
            return self._mapped(document, arrival)
        if "signal" in document:
            return [self._ours(document, arrival)], "t" in document
        if "payload" in document and "messageId" in document:
            return self._sensor_logger(msgspec.convert(document, _Push, strict=False)), True
        if "conclusions" in document:
            return [MessagePiece(Stream(self.device, "statements"), [arrival], [payload.decode()])], False
        raise ValueError(
            "unknown JSON. Say where the values are, as in ?ppg_green=sensors.ppg&time=timestamp. "
            f"Its keys: {', '.join(document)}"
        )

    def _ours(self, document: dict[str, Any], arrival: float) -> MessagePiece:
        timed = "t" in document
        t = _numbers(_listed(document["t"])) if timed else [arrival]
        said = {"stamps": "sample" if timed else "arrival"}
        if t and t[0] < MIN_UNIX_S:
            said["clock"] = "own"
        said |= {key: document[key] for key in document if key in Description.__struct_fields__}
        stream = _described(self.device, msgspec.json.encode(said))
        if "v" not in document and stream.signal != "beats":
            raise ValueError("it has no values. Give them under the key v.")
        rows = _listed(document.get("v", [1.0] * len(t)))
        if len(rows) != len(t) and isinstance(document.get("t"), list):
            raise ValueError(f"it has {len(t)} times and {len(rows)} values.")
        t = _seconds(t, "")
        if len(rows) != len(t):
            t = self._ending_at(t[0], len(rows), stream)
        seq = msgspec.convert(document.get("seq"), int | None, strict=False)
        return MessagePiece(stream, t, _values(stream.signal, _flat(rows)), seq)

    def _sensor_logger(self, push: "_Push") -> list[MessagePiece]:
        pieces: dict[str, MessagePiece] = {}
        for entry in push.payload:
            signal, unit = SENSOR_LOGGER.get(entry.name) or (slug(entry.name), "")
            if entry.name in SENSOR_LOGGER and self._sensor_of.setdefault(signal, entry.name) != entry.name:
                signal = slug(entry.name)
            wanted = (str,) if signal in TEXT_SIGNALS else _PLAIN_NUMBERS
            values = entry.values if isinstance(entry.values, dict) else {}
            channels = sorted(key for key, value in values.items() if type(value) in wanted)
            if not channels:
                continue
            if signal not in pieces:
                stream = Stream(self.device, signal, channels=tuple(channels[:MAX_CHANNELS]), unit=unit)
                # A sensor that reports seldom is absent from most messages, and has lost nothing.
                seq = push.messageId if channels == ["x", "y", "z"] else None
                pieces[signal] = MessagePiece(stream, [], [], seq, push.deviceId)
            piece = pieces[signal]
            piece.t.extend(_seconds([entry.time], "ns"))
            piece.values.extend(_values(signal, [values.get(key) for key in piece.stream.channels]))
        return list(pieces.values())

    def _mapped(self, document: dict[str, Any], arrival: float) -> tuple[list[MessagePiece], bool]:
        layout, pieces = self.layout, []
        stamps = _listed(_find(document, layout.time)) if layout.time else []
        if stamps == [None]:
            raise ValueError(f"it has no time at {layout.time}.")
        t = _seconds(_numbers(stamps), layout.time_unit)
        if t == [0.0] and not layout.time_unit:  # what a board sends when it failed to get the time
            t = []
        clock: Any = "own" if t and t[0] < MIN_UNIX_S else "unix"
        if clock == "own" and not layout.time_unit:
            raise ValueError(f"{t[0]:g} is no Unix time. Add time_unit=s, ms, us or ns to the address.")
        for each in layout.fields:
            found = [_find(document, path) for path in each.paths]
            if None in found:
                continue
            rows = list(zip(*map(_listed, found), strict=True)) if len(found) > 1 else _listed(found[0])
            exact = len(t) == len(rows) and isinstance(found[0], list) == (len(stamps) > 1)
            stamped: Any = "sample" if exact else "arrival"
            stream = Stream(
                self.device, each.signal, unit=each.unit, rate_hz=each.rate_hz, stamps=stamped, clock=clock
            )
            times = t if len(t) == len(rows) else self._ending_at(t[-1] if t else arrival, len(rows), stream)
            pieces.append(MessagePiece(stream, times, _values(each.signal, _flat(rows))))
        if not pieces:
            raise ValueError(f"it has none of the mapped fields. Its keys: {', '.join(document)}")
        return pieces, bool(t)

    def _ending_at(self, end: float, count: int, stream: Stream) -> list[float]:
        """Time an array that has one stamp by counting back from it, but never into the array before."""
        room_s = max(0.0, end - self._last_t.get(stream.name, -math.inf))
        pace_s = min(1 / stream.rate_hz, room_s / max(1, count)) if stream.rate_hz else 0.0
        if stream.rate_hz:
            self._last_t[stream.name] = end
        return [end - pace_s * back for back in range(count - 1, -1, -1)]


class _Entry(msgspec.Struct):
    name: str
    time: float
    values: Any = None


class _Push(msgspec.Struct):
    messageId: int
    payload: list[_Entry]
    deviceId: str = ""


@functools.lru_cache(maxsize=1024)
def _described(device: str, description: bytes) -> Stream:
    return msgspec.json.decode(description, type=Description).stream(device)


def _find(document: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        elif isinstance(document, Mapping):
            document = document.get(key)
        else:
            return None
    return document


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _flat(rows: list[Any]) -> list[Any]:
    if not rows or not isinstance(rows[0], list | tuple):
        return rows
    table = msgspec.convert(rows, list[list[Any]])
    if len(set(map(len, table))) > 1 or not 0 < len(table[0]) <= MAX_CHANNELS:
        raise ValueError(f"every row needs the same number of channels, from 1 to {MAX_CHANNELS}.")
    return [value for row in table for value in row]


def _numbers(values: list[Any]) -> list[float]:
    """Numbers may be sent as strings, and null is a missing one."""
    numbers: list[Any] = msgspec.convert(values, list[float | None], strict=False)
    return [math.nan if each is None else each for each in numbers] if None in numbers else numbers


def _values(signal: str, values: list[Any]) -> list[Any]:
    if signal not in TEXT_SIGNALS:
        return _numbers(values)
    return [v if isinstance(v, str) else "" if v is None else msgspec.json.encode(v).decode() for v in values]


def _seconds(t: list[float], unit: str) -> list[float]:
    if not t:
        return t
    scale = TIME_UNITS_S.get(unit) or next((s for s in TIME_UNITS_S.values() if t[0] * s < MAX_UNIX_S), 1.0)
    seconds = t if scale == 1 else [each * scale for each in t]
    if not math.isfinite(sum(seconds)) or max(seconds) > MAX_UNIX_S or min(seconds) < -MAX_UNIX_S:
        raise ValueError("a time is missing or out of range.")
    return seconds
