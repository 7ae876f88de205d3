"""Playing a dataset out as live streams. A new way is a module with `open_transport`, and a line here."""

import asyncio
import contextlib
import importlib
import math
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from stream_eval.datasets.dataset import Dataset
from stream_eval.errors import InputError
from stream_eval.events import Chunk
from stream_eval.network import liblsl, mqtt
from stream_eval.network.address import parse
from stream_eval.publish.transport import Programme, Transport
from stream_eval.sources.replay import merged

TRANSPORTS = {"lsl": "lsl", "mqtt": "messages", "mqtts": "messages", "udp": "messages"}
SLICE_S = 0.1  # An EmotiBit sends this much data at a time.
MIN_PAUSE_S = 0.05  # At high speeds the slices grow, so that this much wall time lies between them.
SUBSCRIBE_S = 5.0  # Receivers that are already looking get several rounds of their search.


class Serving:
    """`addresses` receive its devices, the one under test first."""

    def __init__(self, dataset: Dataset, programme: Programme, transport: Transport, speed: float) -> None:
        self._dataset, self._programme, self._transport, self._speed = dataset, programme, transport, speed
        self.addresses = transport.addresses
        self.heard: Callable[[], Awaitable[None]] = transport.heard

    async def play(self) -> int:
        """Sends each slice when due, and counts the samples. One constant shifts all stamps to now."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.heard(), SUBSCRIBE_S)
        started, shift_s, samples = time.monotonic(), time.time() - self._programme.start, 0
        device_start = -math.inf  # It is on the shifted clock, as far as the device's samples have shown.
        slices = merged(self._dataset, max(SLICE_S, MIN_PAUSE_S * self._speed), as_stamped=True)
        async with contextlib.aclosing(slices):
            async for elapsed_s, events in slices:
                chunks = [replace(e, t=e.t + shift_s) for e in events if isinstance(e, Chunk) and len(e.t)]
                await asyncio.sleep(started + elapsed_s / self._speed - time.monotonic())
                for each in chunks:
                    if each.stream.device == self._dataset.device:
                        device_start = max(device_start, float(each.t[-1]) - elapsed_s)
                await self._transport.send(chunks, device_start + elapsed_s)
                samples += sum(len(each.t) for each in chunks)
        await self._transport.finish()
        return samples


@contextlib.asynccontextmanager
async def serve(dataset: Dataset, address: str, speed: float, allow_network: bool) -> AsyncIterator[Serving]:
    parsed = parse(address, TRANSPORTS)
    programme = await asyncio.to_thread(_programme, dataset)
    module = importlib.import_module(f"stream_eval.publish.{TRANSPORTS[parsed.scheme]}")
    async with module.open_transport(parsed, programme, allow_network) as transport:
        yield Serving(dataset, programme, transport, speed)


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
    """The first of so many free ports in a row."""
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


def _programme(dataset: Dataset) -> Programme:
    """Reads the dataset through once: an outlet that opens late would lose its first samples."""
    firsts: dict[str, Chunk] = {}
    for feed in dataset.feeds:
        for event in feed():
            if isinstance(event, Chunk) and len(event.t) and event.stream.name not in firsts:
                firsts[event.stream.name] = Chunk(event.stream, event.t[:1].copy(), event.v[:1].copy())
    if not any(first.stream.device == dataset.device for first in firsts.values()):
        raise InputError(f"The dataset has no samples of {dataset.device}, so there is nothing to publish.")
    return Programme(dataset.device, tuple(firsts.values()))
