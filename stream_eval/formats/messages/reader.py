"""The one reader of what arrives over MQTT and UDP, which turns messages into events."""

import codecs
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import NamedTuple

import msgspec
import numpy as np

from stream_eval.events import Chunk, Event, Gap, Notice, Packets, Stream
from stream_eval.formats.base import Repeats
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.emotibit.lines import looks_raw
from stream_eval.formats.messages.shapes import MessageLayout, MessagePiece, Shapes
from stream_eval.signals import TEXT_SIGNALS

MAX_MESSAGE_BYTES = 1 << 20  # a message this large holds minutes of ECG
MAX_STREAMS = 256  # a source has this limit, so that a sender that invents names cannot fill the memory
RAW_HEAD_BYTES = 256  # raw packets are recognised from the first few of a message
MAX_CAUSE_CHARS = 300
REMEMBERED = 4096  # so many messages are remembered; a sender repeats only those that were in flight
REORDER = 8  # a message that so many have overtaken is taken for lost
MAX_JUMP = 1_000_000  # a sender whose number jumps further ahead has a new counter


class Message(NamedTuple):
    arrival: float
    """The time of arrival is in Unix seconds."""
    sender: str
    """The sender is the topic, or the host of a datagram. It is private, and goes into no event."""
    payload: bytes


class Trouble:
    """Counts what is skipped. A notice comes the 1st, 10th, 100th... time, and in total at the end."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._counts: Counter[tuple[str, str]] = Counter()
        self._said: dict[tuple[str, str], int] = {}
        self._notices: list[Event] = []

    def add(self, code: str, what: str, cause: str = "") -> None:
        count = self._counts[code, what] = self._counts[code, what] + 1
        if count >= 10 * self._said.get((code, what), 0):
            self._say(code, what, f"{count:,} so far. {cause[:MAX_CAUSE_CHARS]}".rstrip())

    def notices(self, final: bool = False) -> list[Event]:
        for kind, count in self._counts.items():
            if final and count > self._said[kind]:
                self._say(*kind, f"{count:,} in all.")
        notices, self._notices = self._notices, []
        return notices

    def _say(self, code: str, what: str, text: str) -> None:
        self._said[code, what] = self._counts[code, what]
        self._notices.append(Notice(f"{what}: {text}", "warning", self._device, code))


class MessageReader:
    """Each batch gives one chunk per stream, however many messages it held."""

    def __init__(self, device: str, zone: tzinfo | None, layout: MessageLayout) -> None:
        self.trouble = Trouble(device)
        self._device = device
        self.decoder = Decoder(device, zone)
        self._shapes = Shapes(device, layout)
        self._plain = bool(layout.signal)
        self._repeats = Repeats(REMEMBERED)
        self._incoming: dict[str, _Incoming] = {}
        self._raw_sender: str | None = None

    def feed(self, messages: Iterable[Message]) -> list[Event]:
        raw: list[bytes] = []
        for arrival, sender, payload in messages:
            payload = payload.removeprefix(codecs.BOM_UTF8)
            try:
                if self._is_raw(sender, payload):
                    raw += self._raw(sender, payload)
                else:
                    self._take(sender, payload, *self._shapes.read(payload, arrival))
            except (ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
                self.trouble.add("malformed", "Malformed messages skipped", f"The latest: {error}")
        events: list[Event] = []
        if lines := b"".join(raw):
            events += [Packets(self._device, lines), *self.decoder.feed(lines)]
        for incoming in self._incoming.values():
            if incoming.pieces:
                events += incoming.events()
        return events + self.trouble.notices()

    def flush(self) -> list[Event]:
        gaps = [gap for each in self._incoming.values() for gap in each.gaps(final=True)]
        return [*self.decoder.flush(), *gaps, *self.trouble.notices(final=True)]

    def _is_raw(self, sender: str, payload: bytes) -> bool:
        if self._plain or not payload[:1].isdigit():
            return False
        # Damaged lines of a known EmotiBit are the decoder's to count, and belong in the recording.
        return sender == self._raw_sender or looks_raw(payload[:RAW_HEAD_BYTES])

    def _raw(self, sender: str, payload: bytes) -> list[bytes]:
        if sender != self._raw_sender:
            tag = payload.split(b",", 4)[3:4]  # some relays give each tag a topic of its own
            sender = sender.removesuffix("/" + b"".join(tag).decode(errors="replace"))
            self._raw_sender = self._raw_sender or sender
        if not self._from_one_sender(self._raw_sender, sender):
            return []
        return [payload] if payload.endswith(b"\n") else [payload, b"\n"]

    def _take(self, sender: str, payload: bytes, pieces: list[MessagePiece], unique: bool) -> None:
        if unique and self._repeats.seen(payload):
            self.trouble.add("repeated", "Repeated messages dropped")
            return
        for piece in pieces:
            name = piece.stream.name
            who = f"{sender} ({piece.sender})" if piece.sender else sender
            if (incoming := self._incoming.get(name)) is None:
                if len(self._incoming) >= MAX_STREAMS:
                    raise ValueError(f"a source may have at most {MAX_STREAMS} streams.")
                incoming = self._incoming[name] = _Incoming(piece.stream, who, piece.width)
            if not self._from_one_sender(incoming.sender, who):
                return
            if piece.t and incoming.width not in (0, piece.width):
                raise ValueError(f"{name} had {incoming.width} channels, and now has {piece.width}.")
            incoming.width = incoming.width or piece.width
            if piece.seq is None or incoming.is_new(piece.seq, piece.t, timed=unique):
                incoming.pieces.append(piece)
            else:
                self.trouble.add("repeated", "Repeated messages dropped")

    def _from_one_sender(self, first: str | None, sender: str) -> bool:
        """Two people's samples must never be mixed into one stream."""
        if sender != first:
            self.trouble.add(
                "second-sender",
                "Messages of a second sender skipped",
                f"Two topics, hosts or phones send a signal of {self._device}, and the first is read. "
                "Give each device an address of its own.",
            )
        return sender == first


class _Incoming:
    """One stream: who sends it, what has come since the last batch, and what its counter shows to be lost."""

    def __init__(self, stream: Stream, sender: str, width: int) -> None:
        self.stream, self.sender, self.width = stream, sender, width
        self.pieces: list[MessagePiece] = []
        self._top: int | None = None
        self._top_t = -math.inf
        self._missing: set[int] = set()
        self._lost = self._messages = self._samples = 0
        self._untold = 0.0  # what rounding left over, or messages of 2.5 samples would each count as 3

    def events(self) -> list[Event]:
        """Join the pieces that have come into one chunk, which follows any gap."""
        pieces, self.pieces = self.pieces, []
        t = np.array([stamp for piece in pieces for stamp in piece.t])
        kind = object if self.stream.signal in TEXT_SIGNALS else np.float64
        values = np.array([value for piece in pieces for value in piece.values], dtype=kind)
        block = Chunk(self.stream, t, values.reshape(len(t), self.width or 1))
        return [*self.gaps(), block[np.argsort(block.t, kind="stable")]]  # messages can overtake each other

    def is_new(self, seq: int, t: Sequence[float], timed: bool) -> bool:
        """Note a message. Without times of its own, only its number can show that it is a repeat."""
        top = self._top
        if seq == top and not timed:
            return False
        self._messages += 1
        self._samples += len(t)
        if top is not None and seq <= top:
            if seq in self._missing or not t or t[0] <= self._top_t:  # overtaken, not restarted
                self._missing.discard(seq)
                return True
            self._give_up(math.inf)
        elif top is not None and seq - top < MAX_JUMP:
            first = max(top + 1, seq - REORDER)
            self._lost += first - top - 1
            self._missing.update(range(first, seq))
            self._give_up(seq - REORDER)
        self._top, self._top_t = seq, t[0] if t else self._top_t
        return True

    def gaps(self, final: bool = False) -> list[Gap]:
        """Count the samples lost since the last call, from the mean size of the stream's messages."""
        if final:
            self._give_up(math.inf)
        if not self._lost:
            return []
        samples = self._untold + self._lost * self._samples / self._messages
        self._lost, self._untold = 0, samples - round(samples)
        return [Gap(self.stream, round(samples))] if round(samples) else []

    def _give_up(self, before: float) -> None:
        gone = {seq for seq in self._missing if seq < before}
        self._missing -= gone
        self._lost += len(gone)
