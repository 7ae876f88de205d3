"""The packets with which a host and an EmotiBit find each other and stay connected, and their sockets."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

PORT = 3131  # Every EmotiBit listens for hosts here.
NOBODY = "-1"  # A device that no host holds gives this as its data port.
HEADER_FIELDS = 6
NUMBERS = 1 << 16

Endpoint: TypeAlias = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Packet:
    millis: str
    number: str
    tag: str
    payload: tuple[str, ...]

    def value(self, label: str) -> str:
        """Gives what follows the label in the payload, or the empty string."""
        return next((value for key, value in itertools.pairwise(self.payload) if key == label), "")


def packets(data: bytes) -> list[Packet]:
    """The header's count is not used: the firmware gets it wrong in `HH` and `EM`."""
    lines = (line.split(",") for line in data.decode(errors="replace").splitlines())
    return [
        Packet(fields[0], fields[1], fields[3], tuple(fields[HEADER_FIELDS:]))
        for fields in lines
        if len(fields) >= HEADER_FIELDS
    ]


class PacketWriter:
    """Numbers the packets of one sender, whose uptime is `uptime_s` now."""

    def __init__(self, uptime_s: float = 0.0) -> None:
        self._started = time.monotonic() - uptime_s
        self._numbers = itertools.count()

    def line(self, tag: str, *payload: object, ago_s: float = 0.0, count: int | None = None) -> bytes:
        millis = round(1000 * (time.monotonic() - ago_s - self._started))
        number, count = next(self._numbers) % NUMBERS, len(payload) if count is None else count
        return ",".join(map(str, (millis, number, count, tag, 1, 100, *payload))).encode() + b"\n"


@contextlib.asynccontextmanager
async def datagrams(
    receive: Callable[[bytes, Endpoint], None], **options: Any
) -> AsyncIterator[asyncio.DatagramTransport]:
    """Opens a UDP socket that hands each datagram to `receive`. `options` go to asyncio's endpoint."""

    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, sender: Endpoint) -> None:
            receive(data, sender)

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Receiver, **options)
    try:
        yield transport
    finally:
        transport.close()
