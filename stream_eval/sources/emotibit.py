"""`emotibit://`: receive a device's packets, keep a copy on its card, and leave it as it was found.

The host greets devices over UDP (`HE`) and invites the chosen one (`EC`). That device then opens a TCP
connection for commands, and sends its data over UDP for as long as the host keeps pinging it (`PN`).
"""

import asyncio
import contextlib
import ipaddress
import re
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

import ifaddr

from stream_eval.events import Chunk, Event, Packets
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.emotibit.sync import HOST_TIME_FORMAT
from stream_eval.network.address import Address
from stream_eval.network.emotibit import NOBODY, PORT, Endpoint, Packet, PacketWriter, datagrams, packets
from stream_eval.sources.link import Link, LinkDown, LinkLog, Sighting
from stream_eval.text import printable

DEVICE_ID = re.compile(r"[A-Z]{2}-V\d+-\d+", re.IGNORECASE)
ASK_EVERY_S = 0.25
ASK_FOR_S = 2.0  # Wi-Fi drops many broadcasts, so each device gets several chances.

# Behind a firewall, each invitation blocks the device for 3 s. Were they sent faster, they would pile up.
INVITE_EVERY_S = 3.5
INVITATIONS = 2  # Wi-Fi may lose an invitation.
GIVE_UP_S = 10.0  # Without a ping for this long, the device drops its host too.

HELD = (
    "another computer or program holds this EmotiBit. Disconnect it there, as in the EmotiBit Oscilloscope."
)
FIREWALL = "Let Python accept incoming TCP and UDP in this computer's firewall."

TICK_S = 0.05
PING_EVERY_S = 0.5
FIRST_STATUS_S = 4.0  # In low power the device reports once a second.
CARD_S = 5.0  # The device gets this long to open the files on its card.
GOODBYE_S = 1.5  # It gets this long to close them, since a closing Windows console allows 5 s in all.
MAX_NOTE_BYTES = 200  # The firmware's packets hold 255 bytes.
MAX_WAITING_NOTES = 100
RECORDING, STOPPED, STREAMING = "RB", "RE", "MN"  # Each is both a command and the state that it leads to.

NO_ANSWER = (
    "no EmotiBit answers. Check that it is on and on this computer's network; guest and campus networks "
    "often keep their clients apart. `stream-eval streams --search emotibit` lists those in reach."
)


@dataclass(frozen=True, slots=True)
class Hello:
    endpoint: Endpoint
    device_id: str
    """The id is empty with firmware before 1.8.0."""
    data_port: str
    """The port is `NOBODY` unless a host holds the device."""


def everywhere() -> list[Endpoint]:
    """Gives the broadcast address of each of this computer's networks, and loopback for the emulator."""
    hosts = {"127.0.0.1"}
    for each in (each for adapter in ifaddr.get_adapters() for each in adapter.ips if each.is_IPv4):
        network = ipaddress.IPv4Network(f"{each.ip}/{each.network_prefix}", strict=False)
        if not network.is_loopback and network.num_addresses > 2:
            hosts.add(str(network.broadcast_address))
    return [(host, PORT) for host in sorted(hosts)]


async def ask(
    targets: Sequence[Endpoint], enough: Callable[[Hello], bool] = lambda _: False, broadcast: bool = False
) -> list[Hello]:
    """Collects the devices that answer, until one of them is `enough` or the time is up."""
    answers: dict[Endpoint, Hello] = {}
    done, writer = asyncio.Event(), PacketWriter()

    def receive(data: bytes, sender: Endpoint) -> None:
        for packet in packets(data):
            if packet.tag == "HH" and (broadcast or sender in targets):
                answers[sender] = Hello(sender, packet.value("DI"), packet.value("DP"))
                if enough(answers[sender]):
                    done.set()

    async with datagrams(receive, family=socket.AF_INET, allow_broadcast=broadcast) as transport:
        for _ in range(round(ASK_FOR_S / ASK_EVERY_S)):
            for target in targets:
                transport.sendto(writer.line("HE"), target)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ASK_EVERY_S):
                    await done.wait()
                break
    return list(answers.values())


class Connection:
    """A connection has three sockets, pings, and answers time syncs. `receive` gets its device's data."""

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


class EmotiBitSource(Link):
    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        super().__init__(device)
        address.only(("card",))
        location = address.location.rstrip("/")
        if not location:
            raise address.error(
                "give the EmotiBit's IP address or id. `stream-eval streams --search emotibit` lists them."
            )
        self._device_id = location.upper() if DEVICE_ID.fullmatch(location) else ""
        self._endpoint = None if self._device_id else _resolved(address)
        self.simulated = bool(self._endpoint and ipaddress.ip_address(self._endpoint[0]).is_loopback)
        self._use_card = address.choice("card", ("on", "off")) != "off"
        self._zone = zone or datetime.now().astimezone().tzinfo
        self._decoder = Decoder(device, self._zone)
        self.held = self._decoder.held
        self._received: list[bytes] = []
        self._notes: deque[tuple[str, str]] = deque(maxlen=MAX_WAITING_NOTES)
        self._our_port = self._power_as_found = ""
        self._recording_is_ours = False

    def note(self, text: str) -> None:
        short = printable(text).encode()[:MAX_NOTE_BYTES].decode(errors="ignore")
        self._notes.append((host_time(self._zone), short))

    def decode(self) -> list[Event]:
        lines, self._received = b"".join(self._received), []
        return [Packets(self.device, lines), *_without_notes(self._decoder.feed(lines))] if lines else []

    def finish(self) -> list[Event]:
        if self._recording_is_ours:
            text = f"{self.device} may still be recording on its SD card. Stop it before removing the card."
            self.tell("card-still-recording", text)
        return _without_notes(self._decoder.flush())

    async def session(self) -> None:
        try:
            hello = await self._find()
            connection = Connection(hello.endpoint, self._zone, self._receive, self.log)
            async with connection.opened():
                self._our_port = connection.data_port
                try:
                    await self._attend(connection)
                except asyncio.CancelledError:
                    await self._restore(connection)
                    raise
        except OSError as error:
            raise LinkDown(
                "no-network", "its network cannot be reached. Join it on this computer."
            ) from error

    async def _find(self) -> Hello:
        """After the first answer only that device will do, even if another is given its IP address."""

        def is_chosen(hello: Hello) -> bool:
            return self._device_id in ("", hello.device_id.upper())

        targets = [self._endpoint] if self._endpoint else everywhere()
        self.log.add("sent HE")
        answers = await ask(targets, is_chosen, broadcast=self._endpoint is None)
        hello = next(filter(is_chosen, answers), None)
        if hello is None and answers and self._endpoint:
            raise LinkDown("other-device", "another EmotiBit now has its IP address. Give its id instead.")
        if hello is None and self.why_down.code == "firewall":
            # A device that is still trying to get through hears no greeting, so that advice stands.
            raise LinkDown("firewall", str(self.why_down))
        if hello is None:
            raise LinkDown("no-answer", NO_ANSWER)
        self.log.add(f"came HH, hardware {hello.device_id.partition('-V')[2].partition('-')[0][:2] or '?'}")
        if hello.data_port == self._our_port:
            raise LinkDown("emotibit-busy", "it has not noticed yet that the last connection is over.")
        if hello.data_port != NOBODY:
            raise LinkDown("emotibit-held", HELD)
        self._device_id = hello.device_id.upper()
        return hello

    def _receive(self, data: bytes) -> None:
        self._received.append(data)
        self.wake()

    async def _attend(self, connection: Connection) -> None:
        opened_at, pinged_at, prepared_at = time.monotonic(), 0.0, None
        while connection.is_alive:
            now = time.monotonic()
            if now - pinged_at >= PING_EVERY_S:
                pinged_at = now
                connection.ping()
            if connection.status is None:
                if now - opened_at > FIRST_STATUS_S:
                    raise LinkDown("firewall", f"the EmotiBit is connected, but no data arrives. {FIREWALL}")
            elif prepared_at is None:
                prepared_at = now
                self._prepare(connection, connection.status.value("PS"), connection.status.value("RS"))
            elif connection.status.value("RS") == RECORDING:
                text = f"{self.device} is recording on its SD card too."
                self.tell("card-recording", text, "info", "card-not-recording")
            elif self._use_card and now - prepared_at > CARD_S:
                text = (
                    f"{self.device} is not recording on its SD card: there is no second copy. Check the card."
                )
                self.tell("card-not-recording", text, "warning", "card-recording")
            while self._notes and prepared_at is not None:
                connection.command("UN", *self._notes.popleft())
            await asyncio.sleep(TICK_S)
        self.silent_since = connection.heard_at

    def _prepare(self, connection: Connection, power: str, recording: str) -> None:
        self.connected("over Wi-Fi")
        self._power_as_found = self._power_as_found or power
        connection.command(STREAMING)
        if self._use_card and recording != RECORDING:
            self._recording_is_ours = True
            connection.command(RECORDING, host_time(self._zone))

    async def _restore(self, connection: Connection) -> None:
        """Every command goes out before any wait. A recording that somebody else began is left running."""
        while self._notes:
            connection.command("UN", *self._notes.popleft())
        if self._recording_is_ours:
            connection.status = None
            connection.command(STOPPED, host_time(self._zone))
        if self._power_as_found in ("ML", "MM"):
            connection.command(self._power_as_found)
        deadline = time.monotonic() + GOODBYE_S
        while self._recording_is_ours and time.monotonic() < deadline:
            await asyncio.sleep(TICK_S)
            self._recording_is_ours = not (connection.status and connection.status.value("RS") == STOPPED)


def _without_notes(events: list[Event]) -> list[Event]:
    """The device echoes our notes, which the run has already: a typed reading must not count twice."""
    return [event for event in events if not (isinstance(event, Chunk) and event.stream.signal == "notes")]


def _resolved(address: Address) -> Endpoint:
    host, port = address.endpoint(PORT)
    try:
        return socket.gethostbyname(host), port
    except OSError as error:
        raise address.error("give an IPv4 address, or an id such as MD-V5-0000410.") from error


async def search(address: Address) -> list[Sighting]:
    """Lists the EmotiBits that answer at the address's host, or with none on all this computer's networks."""
    address.only(())
    answers = await (ask([_resolved(address)]) if address.location else ask(everywhere(), broadcast=True))
    sightings = []
    for hello in answers:
        host, port = hello.endpoint
        where = host if port == PORT else f"{host}:{port}"
        problem = "" if hello.data_port == NOBODY else "Another computer or program holds it."
        sightings.append(Sighting("emotibit", f"EmotiBit {hello.device_id}", f"emotibit://{where}", problem))
    return sightings
