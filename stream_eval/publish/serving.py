"""Playing a dataset out as live streams. A new way is a subclass of `Serving`, and a line here."""

import asyncio
import contextlib
import math
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pkgutil import resolve_name

from stream_eval.datasets.dataset import Dataset
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Chunk
from stream_eval.formats.emotibit.tags import Tag, tags_of
from stream_eval.formats.messages.shapes import slug
from stream_eval.network import liblsl, mqtt
from stream_eval.network.address import Address, parse
from stream_eval.sources.replay import merged

TRANSPORTS = {
    "lsl": "stream_eval.publish.lsl:OverLsl",
    "mqtt": "stream_eval.publish.messages:OverMqtt",
    "mqtts": "stream_eval.publish.messages:OverMqtt",
    "udp": "stream_eval.publish.messages:OverUdp",
}
NEAR_S = 60.0  # A stream that starts further from the device's start is on another clock.
SLICE_S = 0.1  # An EmotiBit sends this much data at a time.
MIN_PAUSE_S = 0.05  # At high speeds the slices grow, so that this much wall time lies between them.
SUBSCRIBE_S = 5.0  # Receivers that are already looking get several rounds of their search.


class Serving(ABC):
    """A dataset on its way out over one transport."""

    def __init__(self, dataset: Dataset, speed: float) -> None:
        """Reads the dataset through once: an outlet that opens late would lose its first samples."""
        self.dataset, self._speed = dataset, speed
        self.firsts: dict[str, Chunk] = {}
        """Each stream that will be sent has its first sample here."""
        for event in (event for feed in dataset.feeds for event in feed()):
            if isinstance(event, Chunk) and len(event.t) and event.stream.name not in self.firsts:
                self.firsts[event.stream.name] = Chunk(event.stream, event.t[:1].copy(), event.v[:1].copy())
        devices = [first.stream.device for first in self.firsts.values()]
        if dataset.device not in devices:
            raise InputError(
                f"The dataset has no samples of {dataset.device}, so there is nothing to publish."
            )
        self.names: dict[str, str] = {}
        """The devices go by these names on the network. The one under test comes first."""
        for device in dict.fromkeys([dataset.device, *devices]):
            name = "recorded-operator" if device == OPERATOR else slug(device)  # A live run has its own.
            self.names[device] = f"{name}-{len(self.names)}" if name in self.names.values() else name
        self.addresses: dict[str, str] = {}
        """Once the transport is open, each of those names has here the address that receives it."""
        self.heard: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        """This returns once receivers that are already looking have connected, where that can be known."""

    @abstractmethod
    def opened(self, address: Address) -> contextlib.AbstractAsyncContextManager[None]:
        """Sets `addresses`, and keeps open what `send` needs."""

    @abstractmethod
    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        """The chunks are on Unix time, and the device under test has reached `now`."""

    @abstractmethod
    async def finish(self) -> None:
        """Sends what is held back."""

    def tags(self, first: Chunk) -> list[Tag]:
        """Gives each channel's tag if the stream may go out as an EmotiBit's, which has no description."""
        stream, width = first.stream, first.v.shape[1]
        plain = stream.clock == "unix" and stream.stamps == "sample" and not stream.algorithm
        named = stream.device == self.dataset.device and "emotibit" in slug(stream.device)
        tags = (
            tags_of(stream, width) if named and plain and (stream.signal != "hr" or stream.per_beat) else []
        )
        return tags if len(tags) == width else []

    async def play(self) -> int:
        """Sends each slice when due, and counts the samples. One constant shifts all stamps to now."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.heard(), SUBSCRIBE_S)
        own = min(each.t[0] for each in self.firsts.values() if each.stream.device == self.dataset.device)
        start = min(float(each.t[0]) for each in self.firsts.values() if each.t[0] > own - NEAR_S)
        started, shift_s, samples = time.monotonic(), time.time() - start, 0
        device_start = -math.inf  # It is on the shifted clock, as far as the device's samples have shown.
        slices = merged(self.dataset, max(SLICE_S, MIN_PAUSE_S * self._speed), as_stamped=True)
        async with contextlib.aclosing(slices):
            async for elapsed_s, events in slices:
                chunks = [replace(e, t=e.t + shift_s) for e in events if isinstance(e, Chunk) and len(e.t)]
                await asyncio.sleep(started + elapsed_s / self._speed - time.monotonic())
                for each in chunks:
                    if each.stream.device == self.dataset.device:
                        device_start = max(device_start, float(each.t[-1]) - elapsed_s)
                await self.send(chunks, device_start + elapsed_s)
                samples += sum(len(each.t) for each in chunks)
        await self.finish()
        return samples


@contextlib.asynccontextmanager
async def serve(dataset: Dataset, address: str, speed: float, allow_network: bool) -> AsyncIterator[Serving]:
    parsed = parse(address, TRANSPORTS)
    if parsed.scheme == "lsl":
        liblsl.require_consent(allow_network)
    serving = await asyncio.to_thread(resolve_name(TRANSPORTS[parsed.scheme]), dataset, speed)
    async with serving.opened(parsed):
        yield serving


@contextlib.asynccontextmanager
async def serve_on_loopback(dataset: Dataset, kind: str, speed: float) -> AsyncIterator[Serving]:
    """Starts all that `lsl`, `mqtt` or `udp` needs. LSL outlets cannot be hidden, so simulate the data."""
    async with contextlib.AsyncExitStack() as stack:
        if kind == "lsl":
            liblsl.use_loopback(private=True)
            address = "lsl://simulated"
        elif kind == "mqtt":
            subscribed = await stack.enter_async_context(mqtt.embedded_broker(port := mqtt.free_port()))
            address = f"mqtt://127.0.0.1:{port}/simulated"
        else:
            address = f"udp://127.0.0.1:{free_udp_ports(len(dataset.references) + 2)}"
        serving = await stack.enter_async_context(serve(dataset, address, speed, allow_network=True))
        if kind == "mqtt":
            serving.heard = lambda: subscribed(len(serving.addresses))
        yield serving


def free_udp_ports(count: int) -> int:
    """Finds the first of so many free ports in a row."""
    while True:
        with contextlib.ExitStack() as stack:
            first, *others = (
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)
            )
            first.bind(("127.0.0.1", 0))
            port: int = first.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError):
                for number, other in enumerate(others, 1):
                    other.bind(("127.0.0.1", port + number))
                return port
