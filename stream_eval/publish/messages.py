"""Publishing over MQTT and UDP: the device under test as raw EmotiBit lines, all else as our JSON."""

import asyncio
import contextlib
import math
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from urllib.parse import quote

import aiomqtt

from stream_eval.events import Chunk
from stream_eval.formats.emotibit.tags import tags_of
from stream_eval.formats.emotibit.write import Batch, Encoder
from stream_eval.formats.messages.shapes import Writer
from stream_eval.network import LAST_RETRY_S, retry_delays_s
from stream_eval.network.address import LAST_PORT, UDP_PORT, Address
from stream_eval.network.mqtt import OPTIONS, Broker
from stream_eval.publish.transport import Programme

BROKER_AWAY_S = 300.0  # This is far longer than a restart, and a script must not wait for ever.
RESUBSCRIBE_S = LAST_RETRY_S + 0.5  # A broker keeps nothing for receivers that are not back yet.
BATCHES_PER_MESSAGE = 50  # Five seconds of packets are far below the size that a receiver refuses.

Send = Callable[[str, list[bytes]], Awaitable[None]]
"""Sends payloads for the device of that name."""


class MessageTransport:
    def __init__(self, programme: Programme, addresses: Mapping[str, str], send: Send, lines: bool) -> None:
        self.addresses = addresses
        self._send, self._one_line_each = send, lines
        self._names, self._device = programme.names, programme.device
        self._raw = {
            first.stream.name
            for first in programme.firsts
            if programme.is_emotibit(first.stream)
            and len(tags_of(first.stream, first.v.shape[1])) == first.v.shape[1]
        }
        self._encoder = Encoder(datetime.now().astimezone().tzinfo)
        self._writers = {device: Writer() for device in self._names}

    async def heard(self) -> None:
        """Receivers are connected already, or cannot be waited for."""

    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        payloads: dict[str, list[bytes]] = {}
        for each in chunks:
            if each.stream.name in self._raw:
                self._encoder.push(each)
            else:
                device = each.stream.device
                payloads.setdefault(device, []).extend(self._writers[device].messages(each))
        if math.isfinite(now):
            await self._send_raw(self._encoder.drain(now))
        for device, messages in payloads.items():
            await self._send(self._names[device], messages)

    async def finish(self) -> None:
        await self._send_raw(self._encoder.flush())

    async def _send_raw(self, batches: list[Batch]) -> None:
        for first in range(0, len(batches), BATCHES_PER_MESSAGE):
            lines = b"".join(batch.lines for batch in batches[first : first + BATCHES_PER_MESSAGE])
            await self._send(
                self._names[self._device], lines.splitlines() if self._one_line_each else [lines]
            )


def open_transport(
    address: Address, programme: Programme, _: bool
) -> AbstractAsyncContextManager[MessageTransport]:
    return (_over_udp if address.scheme == "udp" else _over_mqtt)(address, programme)


@contextlib.asynccontextmanager
async def _over_udp(address: Address, programme: Programme) -> AsyncIterator[MessageTransport]:
    """Packets name no device, so each device gets a port: the one given, and those after it."""
    address.only(())
    host, first = address.endpoint(UDP_PORT)
    ports = {name: port for port, name in enumerate(programme.names.values(), first)}
    if max(ports.values()) > LAST_PORT:
        raise address.error(f"{len(ports)} devices need as many ports from this one up. Give a lower one.")
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        target = (await asyncio.get_running_loop().getaddrinfo(host, first, family=family))[0][4][0]
        with socket.socket(family, socket.SOCK_DGRAM) as sender:

            async def send(name: str, payloads: list[bytes]) -> None:
                for payload in payloads:
                    sender.sendto(payload, (target, ports[name]))

            addresses = {name: f"udp://{shown}:{port}" for name, port in ports.items()}
            yield MessageTransport(programme, addresses, send, lines=True)
    except socket.gaierror as error:
        raise address.error(f"no host of that name ({error.strerror}).") from error


@contextlib.asynccontextmanager
async def _over_mqtt(address: Address, programme: Programme) -> AsyncIterator[MessageTransport]:
    """Each device gets a topic under the one given."""
    address.only(OPTIONS)
    broker = Broker(address, wildcards=False)
    _, mark, options = address.text.partition("?")
    base = f"{address.scheme}://{address.location.rstrip('/')}"
    addresses = {name: f"{base}/{quote(name)}{mark}{options}" for name in programme.names.values()}
    try:
        async with contextlib.AsyncExitStack() as connection:
            publisher = _Publisher(broker, connection)
            await publisher.connect()
            yield MessageTransport(programme, addresses, publisher.send, lines=False)
    except aiomqtt.MqttError as error:
        raise address.error(f"cannot publish through the MQTT broker ({broker.explain(error)}).") from error


class _Publisher:
    """While the broker is away the data waits, and afterwards it catches up."""

    def __init__(self, broker: Broker, connection: contextlib.AsyncExitStack) -> None:
        self._broker, self._connection = broker, connection

    async def connect(self) -> None:
        self._client = await self._connection.enter_async_context(self._broker.client())

    async def send(self, name: str, payloads: list[bytes]) -> None:
        topic = f"{self._broker.topic.rstrip('/')}/{name}"
        while payloads:
            sending = (self._client.publish(topic, payload, qos=1) for payload in payloads)
            outcomes = await asyncio.gather(*sending, return_exceptions=True)
            if fault := next((e for e in outcomes if e and not isinstance(e, aiomqtt.MqttError)), None):
                raise fault
            if payloads := [payload for payload, error in zip(payloads, outcomes, strict=True) if error]:
                print("Lost the MQTT broker. Waiting for its return.", file=sys.stderr)
                await self._reconnect()

    async def _reconnect(self) -> None:
        with contextlib.suppress(aiomqtt.MqttError):
            await self._connection.aclose()
        deadline = time.monotonic() + BROKER_AWAY_S
        for delay_s in retry_delays_s():
            try:
                await self.connect()
                break
            except aiomqtt.MqttError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(delay_s)
        await asyncio.sleep(RESUBSCRIBE_S)
