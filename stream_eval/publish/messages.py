"""Publishing over MQTT and UDP: the device under test as raw EmotiBit lines, all else as our JSON."""

import asyncio
import contextlib
import math
import socket
import sys
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from urllib.parse import quote

import aiomqtt

from stream_eval.datasets.dataset import Dataset
from stream_eval.events import Chunk
from stream_eval.formats.emotibit.write import Batch, Encoder
from stream_eval.formats.messages.shapes import Writer
from stream_eval.network import LAST_RETRY_S, retry_delays_s
from stream_eval.network.address import LAST_PORT, UDP_PORT, Address
from stream_eval.network.mqtt import OPTIONS, Broker
from stream_eval.publish.serving import Serving

BROKER_AWAY_S = 300.0  # This is far longer than a restart, and a script must not wait for ever.
RESUBSCRIBE_S = LAST_RETRY_S + 0.5  # A broker keeps nothing for receivers that are not back yet.
BATCHES_PER_MESSAGE = 50  # Five seconds of packets are far below the size that a receiver refuses.


class _OverMessages(Serving):
    def __init__(self, dataset: Dataset, speed: float) -> None:
        super().__init__(dataset, speed)
        self._raw = {name for name, first in self.firsts.items() if self.tags(first)}
        self._encoder = Encoder(datetime.now().astimezone().tzinfo)
        self._writers = {device: Writer() for device in self.names}

    @abstractmethod
    async def _deliver(self, name: str, payloads: list[bytes]) -> None:
        """Sends messages for the device of that name."""

    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        payloads: dict[str, list[bytes]] = defaultdict(list)
        for each in chunks:
            if each.stream.name in self._raw:
                self._encoder.push(each)
            else:
                payloads[each.stream.device] += self._writers[each.stream.device].messages(each)
        if math.isfinite(now):
            await self._send_raw(self._encoder.drain(now))
        for device, messages in payloads.items():
            await self._deliver(self.names[device], messages)

    async def finish(self) -> None:
        await self._send_raw(self._encoder.flush())

    async def _send_raw(self, batches: list[Batch]) -> None:
        for first in range(0, len(batches), BATCHES_PER_MESSAGE):
            lines = b"".join(batch.lines for batch in batches[first : first + BATCHES_PER_MESSAGE])
            await self._deliver(self.names[self.dataset.device], self._messages_of(lines))

    def _messages_of(self, lines: bytes) -> list[bytes]:
        return [lines]


class OverUdp(_OverMessages):
    """Packets name no device, so each device gets a port: the one given, and those after it."""

    @contextlib.asynccontextmanager
    async def opened(self, address: Address) -> AsyncIterator[None]:
        address.only(())
        host, first = address.endpoint(UDP_PORT)
        ports = self._ports = {name: port for port, name in enumerate(self.names.values(), first)}
        if max(ports.values()) > LAST_PORT:
            raise address.error(
                f"{len(ports)} devices need as many ports from this one up. Give a lower one."
            )
        family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._host = (await asyncio.get_running_loop().getaddrinfo(host, first, family=family))[0][4][0]
        except socket.gaierror as error:
            raise address.error(f"no host of that name ({error.strerror}).") from error
        self.addresses = {name: f"udp://{shown}:{port}" for name, port in ports.items()}
        with socket.socket(family, socket.SOCK_DGRAM) as self._socket:
            yield

    def _messages_of(self, lines: bytes) -> list[bytes]:
        return lines.splitlines()  # The Oscilloscope sends each packet by itself.

    async def _deliver(self, name: str, payloads: list[bytes]) -> None:
        for payload in payloads:
            self._socket.sendto(payload, (self._host, self._ports[name]))


class OverMqtt(_OverMessages):
    """Each device gets a topic under the one given. While the broker is away, the data waits."""

    @contextlib.asynccontextmanager
    async def opened(self, address: Address) -> AsyncIterator[None]:
        address.only(OPTIONS)
        broker = self._broker = Broker(address, wildcards=False)
        _, mark, options = address.text.partition("?")
        base = f"{address.scheme}://{address.location.rstrip('/')}"
        self.addresses = {name: f"{base}/{quote(name)}{mark}{options}" for name in self.names.values()}
        try:
            async with contextlib.AsyncExitStack() as self._connection:
                self._client = await self._connection.enter_async_context(broker.client())
                yield
        except aiomqtt.MqttError as error:
            raise address.error(
                f"cannot publish through the MQTT broker ({broker.explain(error)})."
            ) from error

    async def _deliver(self, name: str, payloads: list[bytes]) -> None:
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
                self._client = await self._connection.enter_async_context(self._broker.client())
                break
            except aiomqtt.MqttError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(delay_s)
        await asyncio.sleep(RESUBSCRIBE_S)
