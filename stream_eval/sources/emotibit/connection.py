"""One connection to an EmotiBit: its three sockets, the keep-alive and the time syncs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime, tzinfo

from stream_eval.formats.emotibit.sync import HOST_TIME_FORMAT
from stream_eval.network.datagrams import Endpoint, datagrams
from stream_eval.network.emotibit import Packet, PacketWriter, packets
from stream_eval.sources.link import LinkDown
from stream_eval.sources.link_log import LinkLog

# Behind a firewall, each invitation blocks the device for 3 s. Were they sent faster, they would pile up.
INVITE_EVERY_S = 3.5
INVITATIONS = 2  # Wi-Fi may lose one.
GIVE_UP_S = 10.0  # Without a ping for this long, the device drops its host too.

HELD = (
    "another computer or program holds this EmotiBit. Disconnect it there, as in the EmotiBit Oscilloscope."
)
FIREWALL = "Let Python accept incoming TCP and UDP in this computer's firewall."


class Connection:
    """`receive` is given each datagram of data, from the chosen device alone."""

    def __init__(
        self, device: Endpoint, zone: tzinfo | None, receive: Callable[[bytes], None], log: LinkLog
    ) -> None:
        self._device, self._zone, self._receive, self._log = device, zone, receive, log
        self._writer = PacketWriter()
        self._control: asyncio.StreamWriter | None = None
        self._closed = False
        self._answer = asyncio.Event()  # The device has connected, or has said that another host holds it.
        self.heard_at = time.monotonic()
        self._answered: Packet | None = None
        self.data_port = ""
        self.status: Packet | None = None
        """The latest `EM` packet says whether the device records, and its power mode."""

    @property
    def is_alive(self) -> bool:
        return not self._closed and time.monotonic() - self.heard_at < GIVE_UP_S

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            self._hello = await stack.enter_async_context(datagrams(self._on_pong, remote_addr=self._device))
            # We listen only on the interface that leads to the device. With the Oscilloscope's fixed ports,
            # the device's answer to another host would look like ours, so the system picks them.
            here = self._hello.get_extra_info("sockname")[0]
            self._data = await stack.enter_async_context(datagrams(self._on_data, local_addr=(here, 0)))
            self.data_port = str(self._data.get_extra_info("sockname")[1])
            server = await asyncio.start_server(self._on_control, here, 0)
            stack.callback(server.close)
            stack.callback(self._leave)
            await self._invite(server.sockets[0].getsockname()[1])
            yield

    def ping(self) -> None:
        self._hello.sendto(self._line("PN", "DP", self.data_port))

    def command(self, tag: str, *payload: str) -> None:
        if self._control and not self._control.is_closing():
            self._control.write(self._line(tag, *payload))

    def _line(self, tag: str, *payload: object) -> bytes:
        self._log.add(f"sent {tag}")
        return self._writer.line(tag, *payload)

    async def _invite(self, control_port: int) -> None:
        for _ in range(INVITATIONS):
            self._hello.sendto(self._line("EC", "CP", control_port, "DP", self.data_port))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(INVITE_EVERY_S):
                    await self._answer.wait()
                if not self._control:
                    raise LinkDown("emotibit-held", HELD)
                self.heard_at = time.monotonic()
                return
        raise LinkDown("firewall", f"the EmotiBit answered, but cannot connect back. {FIREWALL}")

    def _leave(self) -> None:
        self.command("ED")
        if self._control:
            self._control.close()

    def _on_pong(self, data: bytes, _: Endpoint) -> None:
        for packet in packets(data):
            if packet.tag == "PO" and packet.value("DP") == self.data_port:
                self._log.add("came PO")
                self.heard_at = time.monotonic()
            elif packet.tag == "PO":
                self._answer.set()

    async def _on_control(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if writer.get_extra_info("peername")[0] != self._device[0] or self._control:
                return
            self._control = writer
            self._log.add("came the control connection")
            self._answer.set()
            try:
                while await reader.read(1024):  # The device sends nothing here, so this awaits the close.
                    pass
            finally:
                self._closed = True

    def _on_data(self, data: bytes, sender: Endpoint) -> None:
        if sender[0] != self._device[0]:
            return
        self.heard_at = time.monotonic()
        if data.count(b"\n") == 1 and self._answer_sync(packets(data), sender):
            return  # The request comes again with the next batch, as it stands on the device's card.
        self._log.add("came data")
        for status in (each for each in packets(data) if each.tag == "EM") if b",EM," in data else ():
            self.status = status
            self._log.add(f"came EM {status.value('RS')[:2]} {status.value('PS')[:2]}")
        self._receive(data if data.endswith(b"\n") else data + b"\n")

    def _answer_sync(self, alone: list[Packet], sender: Endpoint) -> bool:
        """A request that the device is waiting on comes by itself. Its copy must not be answered."""
        if not alone or alone[0].tag != "RD" or alone[0] == self._answered:
            return False
        self._answered = alone[0]
        self._log.add("came RD")
        # Two datagrams, because the firmware reads one packet from each.
        self._data.sendto(self._line("TL", host_time(self._zone)), sender)
        self._data.sendto(self._line("AK", alone[0].number, "RD"), sender)
        return True


def host_time(zone: tzinfo | None) -> str:
    return datetime.now(zone).strftime(HOST_TIME_FORMAT)
