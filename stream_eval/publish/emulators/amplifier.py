"""A laboratory amplifier that sends our JSON over UDP: a reference that needs no extra."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator

from stream_eval.events import Chunk
from stream_eval.formats.messages.shapes import Writer
from stream_eval.publish.emulators.wearer import Wearer
from stream_eval.publish.serving import free_udp_ports

BATCH_S = 0.1


class Amplifier:
    def __init__(self, wearer: Wearer) -> None:
        self.in_range = True
        self._wearer = wearer

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Gives the address that receives it."""
        port = free_udp_ports(1)
        sending = asyncio.create_task(self._send(port))
        try:
            yield f"udp://127.0.0.1:{port}"
        finally:
            sending.cancel()

    async def _send(self, port: int) -> None:
        writer, end = Writer(), self._wearer.now()
        unix_start = time.time() - end
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            while True:
                await asyncio.sleep(BATCH_S)
                start, end = end, self._wearer.now()
                for whole in self._wearer.reference.values():
                    part = whole[slice(*whole.t.searchsorted([start, end]))]
                    for message in writer.messages(Chunk(part.stream, part.t + unix_start, part.v)):
                        if self.in_range:
                            sender.sendto(message, ("127.0.0.1", port))
