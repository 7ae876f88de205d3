"""Datagrams: the Oscilloscope's UDP output, one raw packet in each, or JSON messages."""

import asyncio
import contextlib
import socket
from datetime import tzinfo

from stream_eval.events import Event
from stream_eval.network.address import UDP_PORT, Address
from stream_eval.sources.inbox import Inbox, read_layout
from stream_eval.sources.link import BATCH_S

MAX_DATAGRAM_BYTES = 65_535
BUFFER_BYTES = 4 << 20  # It holds what comes between two polls. The system may grant less.
MAX_BATCH = 10_000  # A flood of datagrams must not keep the event loop.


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


open_address = UdpSource
