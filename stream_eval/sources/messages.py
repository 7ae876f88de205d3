"""`mqtt://` and `udp://`: messages of raw EmotiBit packets or JSON, and the address's mapping of fields."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Sequence
from datetime import datetime, tzinfo

import aiomqtt

from stream_eval.events import Event
from stream_eval.formats.messages.reader import MAX_MESSAGE_BYTES, Message, MessageReader
from stream_eval.formats.messages.shapes import ADDRESS_SIGNALS, TIME_UNITS_S, Field, MessageLayout, slug
from stream_eval.network.address import UDP_PORT, Address
from stream_eval.network.mqtt import OPTIONS, Broker
from stream_eval.signals import signal_named
from stream_eval.sources.link import BATCH_S, Link, LinkDown, is_stopping

MAX_QUEUED_BYTES = 64 << 20
MESSAGE_OVERHEAD_BYTES = 256  # Python keeps this beside a payload, so empty ones count too.
OTHER = "other."  # A signal of the user's own starts so, and a misspelt option is still caught.

MAX_DATAGRAM_BYTES = 65_535
BUFFER_BYTES = 4 << 20  # It holds what comes between two polls. The system may grant less.
MAX_BATCH = 10_000  # A flood of datagrams must not keep the event loop.

REFUSED = 0x80  # A broker's answer to a subscription is a refusal from this code up.


def signal_keys(address: Address, options: Sequence[str]) -> dict[str, str]:
    """Gives the keys that name a signal, by signal. Any other key must be among `options`."""
    own = [key for key in address.query if key.startswith(OTHER) and key not in options]
    address.only([*options, *ADDRESS_SIGNALS, *own, f"{OTHER}NAME"])
    return {slug(key.removeprefix(OTHER)): key for key in address.query if key not in options}


def read_layout(address: Address, options: Sequence[str] = ()) -> MessageLayout:
    # A key such as `ecg.rate` describes another, and names no signal.
    details = [f"{key}.{detail}" for key in address.query for detail in ("rate", "unit")]
    known = [*options, "signal", "time", "time_unit", *(key for key in address.query if key in details)]
    fields = tuple(
        Field(
            signal,
            tuple(address.query[key].split(",")),
            address.positive(f"{key}.rate"),
            address.query.get(f"{key}.unit", signal_named(signal).unit),
        )
        for signal, key in signal_keys(address, known).items()
    )
    if fields and "signal" in address.query:
        raise address.error("signal= takes each message whole, so it cannot go with mapped fields.")
    if not fields and address.query.keys() & {"time", "time_unit"}:
        raise address.error("time= and time_unit= go with mapped fields, such as hr=PATH.")
    signal = address.query.get("signal", "")
    time_unit = address.choice("time_unit", TIME_UNITS_S)
    return MessageLayout(fields, address.query.get("time", ""), time_unit, signal and slug(signal))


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


class UdpSource(Inbox):
    """The port is taken at once, so that nothing sent from then on is missed."""

    gather_s = 0.0

    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        super().__init__(device, zone, read_layout(address))
        host, port = address.endpoint(UDP_PORT)
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise address.error(
                f"cannot listen there ({error.strerror}). The host must be this machine, and each device "
                "needs a port that nothing else uses."
            ) from error
        self._socket.setblocking(False)
        with contextlib.suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)

    async def session(self) -> None:
        # It polls, because asyncio's own reader takes one datagram per turn of the loop and falls behind.
        while True:
            await asyncio.sleep(BATCH_S)
            self._drain()

    def finish(self) -> list[Event]:
        with self._socket:
            self._drain()
        return self.decode() + super().finish()

    def _drain(self) -> None:
        with contextlib.suppress(OSError):  # Nothing more has come.
            for _ in range(MAX_BATCH):
                payload, sender = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
                self.put(sender[0], payload)


class MqttSource(Inbox):
    """A subscription to a topic, which outlives its broker's restarts."""

    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        self._broker = Broker(address, wildcards=True)
        super().__init__(device, zone, read_layout(address, OPTIONS))

    async def session(self) -> None:
        try:
            async with self._broker.client(self._receive) as client:
                self.log.add("sent subscription")
                (answer,) = await client.subscribe(self._broker.topic, qos=1)
                if getattr(answer, "value", answer) >= REFUSED:
                    raise LinkDown(
                        "topic-refused", "its MQTT broker refused the topic. Check the user's rights."
                    )
                self.connected("on its MQTT broker")
                if not is_stopping():
                    await anext(client.messages)  # No message comes this way: it waits for the link to drop.
        except aiomqtt.MqttError as error:
            cause = self._broker.explain(error)
            raise LinkDown("no-broker", f"no connection to its MQTT broker ({cause}).") from error

    def _receive(self, message: aiomqtt.Message) -> None:
        if message.retain:
            self.wake()
            cause = "They are from before this connection."
            self.trouble.add("retained", "Retained messages skipped", cause)
        else:
            self.put(message.topic.value, message.payload)
