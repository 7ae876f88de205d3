"""What the MQTT and UDP sources share: the field mapping of an address, and a bounded queue."""

import time
from collections.abc import Sequence
from datetime import datetime, tzinfo

from stream_eval.events import Event
from stream_eval.formats.messages.reader import MAX_MESSAGE_BYTES, Message, MessageReader
from stream_eval.formats.messages.shapes import TIME_UNITS_S, Field, MessageLayout
from stream_eval.formats.messages.writer import ADDRESS_SIGNALS, slug
from stream_eval.network.address import Address
from stream_eval.signals import signal_named
from stream_eval.sources.link import Link

MAX_QUEUED_BYTES = 64 << 20
MESSAGE_OVERHEAD_BYTES = 256  # Python keeps this beside a payload, so empty ones count too.
OTHER = "other."  # A signal of the user's own starts so, and a misspelt option is still caught.


def mapped_signals(address: Address, options: Sequence[str]) -> dict[str, str]:
    """The options that name a signal, by signal. Any other key must be among `options`."""
    own = [key for key in address.query if key.startswith(OTHER) and key not in options]
    address.only([*options, *ADDRESS_SIGNALS, *own, f"{OTHER}NAME"])
    return {_signal(key): value for key, value in address.query.items() if key not in options}


def _signal(key: str) -> str:
    return slug(key.removeprefix(OTHER))


def _is_detail(key: str, address: Address) -> bool:
    """Whether the key describes another, as `ecg.rate` does `ecg`."""
    field, _, detail = key.rpartition(".")
    return detail in ("rate", "unit") and field in address.query


def read_layout(address: Address, options: Sequence[str] = ()) -> MessageLayout:
    details = [key for key in address.query if _is_detail(key, address)]
    signals = mapped_signals(address, [*options, "signal", "time", "time_unit", *details])
    keys = {_signal(key): key for key in address.query}
    fields = tuple(
        Field(
            signal,
            tuple(paths.split(",")),
            address.positive(f"{keys[signal]}.rate"),
            address.query.get(f"{keys[signal]}.unit", signal_named(signal).unit),
        )
        for signal, paths in signals.items()
    )
    if fields and "signal" in address.query:
        raise address.error("signal= takes each message whole, so it cannot go with mapped fields.")
    if not fields and address.query.keys() & {"time", "time_unit"}:
        raise address.error("time= and time_unit= go with mapped fields, such as hr=PATH.")
    signal = address.query.get("signal", "")
    return MessageLayout(
        fields,
        address.query.get("time", ""),
        address.choice("time_unit", TIME_UNITS_S),
        signal and slug(signal),
    )


class Inbox(Link):
    """A link whose messages wait, stamped on arrival, to be parsed in batches."""

    def __init__(self, device: str, zone: tzinfo | None, layout: MessageLayout) -> None:
        super().__init__(device)
        self._reader = MessageReader(device, zone or datetime.now().astimezone().tzinfo, layout)
        self.trouble, self.held = self._reader.trouble, self._reader.decoder.held
        self._messages: list[Message] = []
        self._bytes = 0

    def put(self, sender: str, payload: bytes) -> None:
        self.wake()
        if len(payload) > MAX_MESSAGE_BYTES:
            cause = f"One had {len(payload):,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}."
            self.trouble.add("oversized", "Oversized messages skipped", cause)
        elif self._bytes > MAX_QUEUED_BYTES:
            self.trouble.add(
                "queue-full", "Messages lost to a full queue", "They come faster than they can be read."
            )
        else:
            self._bytes += len(payload) + MESSAGE_OVERHEAD_BYTES
            self._messages.append(Message(time.time(), sender, payload))

    def decode(self) -> list[Event]:
        messages, self._messages, self._bytes = self._messages, [], 0
        self.log.add("came messages", len(messages))
        return self._reader.feed(messages)

    def finish(self) -> list[Event]:
        return self._reader.flush()
