"""An EmotiBit's side of its Wi-Fi protocol."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from stream_eval.formats.emotibit.tags import TEXT_TAGS, tags_of
from stream_eval.network.emotibit import NOBODY, PORT, Endpoint, Packet, PacketWriter, datagrams, packets
from stream_eval.publish.emulators.wearer import Wearer

BATCH_S = 0.1
SYNC_EVERY_S = 5.107
DROP_HOST_S = 10.0  # The device drops a host that has not pinged for this long.
DIAL_S = 3.0  # The firmware does nothing else for this long, if its TCP connection gets no answer.
DATAGRAM_BYTES = 512
UPTIME_S = 60.0


class EmotiBit:
    def __init__(self, wearer: Wearer, device_id: str = "MD-V5-0000000") -> None:
        self.device_id = device_id
        self.in_range = True
        """While the device is out of range, nothing gets through either way."""
        self.has_card = True
        self.is_firewalled = False
        """A firewall on the host drops the device's TCP connections."""
        self.power, self.recording = "MN", ""
        """`recording` is the name of the file on its card."""
        self.notes: list[str] = []
        self._wearer, self._writer = wearer, PacketWriter(UPTIME_S)
        self._tags = [
            (tags[0].code, each)
            for each in wearer.emotibit
            if (tags := tags_of(each.stream)) and tags[0].code not in TEXT_TAGS
        ]
        self.host: Endpoint | None = None
        """The device sends its data to this endpoint."""
        self._session: asyncio.Task[None] | None = None
        self._pinged_at = 0.0
        self._unread: asyncio.Queue[tuple[Packet, Endpoint]] = asyncio.Queue()
        self._synced_at: float | None = None
        self._queued: list[bytes] = []

    @contextlib.asynccontextmanager
    async def serving(self, port: int = PORT, host: str = "127.0.0.1") -> AsyncIterator[str]:
        """Runs the device, and gives its address."""
        async with contextlib.AsyncExitStack() as stack:
            self._hello = await stack.enter_async_context(datagrams(self._on_hello, local_addr=(host, port)))
            # A real device sends from its host's port number, which on one machine is taken.
            self._data = await stack.enter_async_context(datagrams(self._on_data, local_addr=(host, 0)))
            stack.callback(self._drop_host)
            stack.callback(asyncio.create_task(self._read_in_turn()).cancel)
            port = self._hello.get_extra_info("sockname")[1]
            yield f"emotibit://{host}" if port == PORT else f"emotibit://{host}:{port}"

    def _on_hello(self, data: bytes, sender: Endpoint) -> None:
        if self.in_range and (read := packets(data)):
            self._unread.put_nowait((read[0], sender))

    async def _read_in_turn(self) -> None:
        while True:
            await self._answer(*await self._unread.get())

    async def _answer(self, packet: Packet, sender: Endpoint) -> None:
        data_port = self.host[1] if self.host else NOBODY
        is_host = self.host is not None and (sender[0], packet.value("DP")) == (self.host[0], str(data_port))
        if packet.tag == "HE":
            self._hello.sendto(
                self._writer.line("HH", "DP", data_port, "DI", self.device_id, count=0), sender
            )
        elif packet.tag == "EC" and self.is_firewalled:
            await asyncio.sleep(DIAL_S)
        elif packet.tag == "EC" and not self._session:
            self._session = asyncio.create_task(self._attend(packet, sender))
        elif self.host and (packet.tag == "EC" or (packet.tag == "PN" and is_host)):
            self._pong(sender)

    def _pong(self, to: Endpoint) -> None:
        assert self.host
        self._pinged_at = self._wearer.now()
        self._hello.sendto(self._writer.line("PO", "DP", self.host[1]), to)

    def _on_data(self, data: bytes, _: Endpoint) -> None:
        if self.in_range:
            self._queued += [self._writer.line(each.tag, *each.payload) for each in packets(data)[:1]]

    def _drop_host(self) -> None:
        if self._session:
            self._session.cancel()

    async def _attend(self, invitation: Packet, sender: Endpoint) -> None:
        try:
            with contextlib.suppress(OSError, ValueError, OverflowError):
                data_port = int(invitation.value("DP"))
                reader, writer = await asyncio.open_connection(sender[0], int(invitation.value("CP")))
                self.host = (sender[0], data_port)
                self._pong(sender)
                sending = asyncio.create_task(self._send_batches())
                try:
                    while (line := await reader.readline()) and self._obey(packets(line)):
                        pass
                finally:
                    sending.cancel()
                    writer.close()
        finally:
            self.host = self._session = None

    def _obey(self, commands: list[Packet]) -> bool:
        """Returns false once the host has said goodbye."""
        if not self.in_range:
            return True
        for command in commands:
            match command.tag, command.payload:
                case "ED", _:
                    return False
                case "RB", [name, *_] if self.has_card:
                    self.recording = f"{name}.csv"
                case "RE", _:
                    self.recording = ""
                case "MN" | "ML" | "MM", _:
                    self.power = command.tag
                case "UN", [_, *words]:
                    self.notes.append(",".join(words))
            self._queued.append(self._writer.line(command.tag, *command.payload))
        return True

    async def _send_batches(self) -> None:
        sent_until = self._wearer.now()
        # The firmware's timer starts at its first connection.
        self._synced_at = self._synced_at or sent_until
        while self._wearer.now() - self._pinged_at < DROP_HOST_S:
            await asyncio.sleep(BATCH_S)
            recording = ("RB", self.recording) if self.recording else ("RE",)
            lines = [*self._queued, self._writer.line("EM", "RS", *recording, "PS", self.power, count=4)]
            self._queued = []
            while sent_until + BATCH_S <= self._wearer.now():
                if self.power == "MN":
                    lines += self._samples(sent_until, sent_until + BATCH_S)
                sent_until += BATCH_S
            self._send(lines)
            if self._wearer.now() - self._synced_at >= SYNC_EVERY_S:
                self._synced_at = self._wearer.now()
                self._queued.append(self._writer.line("RD", "TL", "TU"))  # It goes out again with the batch.
                self._send(self._queued[-1:])
        self._drop_host()

    def _samples(self, start: float, end: float) -> list[bytes]:
        lines = []
        for tag, whole in self._tags:
            part = whole[slice(*whole.t.searchsorted([start, end]))]
            if len(part.t):
                values = (f"{value:.10g}" for value in part.v[:, 0])
                lines.append(self._writer.line(tag, *values, ago_s=self._wearer.now() - part.t[-1]))
        return lines

    def _send(self, lines: list[bytes]) -> None:
        pieces = [b""]
        for line in lines:
            if pieces[-1] and len(pieces[-1]) + len(line) > DATAGRAM_BYTES:
                pieces.append(b"")
            pieces[-1] += line
        if self.in_range:
            for piece in pieces:
                self._data.sendto(piece, self.host)
