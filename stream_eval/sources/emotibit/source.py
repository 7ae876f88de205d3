"""`emotibit://`: receive a device's packets, keep a copy on its card, and leave it as it was found."""

import asyncio
import ipaddress
import socket
import time
from collections import deque
from datetime import datetime, tzinfo

from stream_eval.events import Chunk, Event, Packets
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.network.address import Address
from stream_eval.network.datagrams import Endpoint
from stream_eval.network.emotibit import PORT
from stream_eval.sources.emotibit.connection import FIREWALL, HELD, Connection, host_time
from stream_eval.sources.emotibit.finding import DEVICE_ID, Hello, ask, everywhere
from stream_eval.sources.link import Link, LinkDown, Sighting
from stream_eval.text import printable

TICK_S = 0.05
PING_EVERY_S = 0.5
FIRST_STATUS_S = 4.0  # In low power the device reports once a second.
CARD_S = 5.0  # The device gets this long to open the files on its card.
GOODBYE_S = 1.5  # It gets this long to close them, since a closing Windows console allows 5 s in all.
MAX_NOTE_BYTES = 200  # The firmware's packets hold 255.
MAX_WAITING_NOTES = 100
RECORDING, STOPPED, STREAMING = "RB", "RE", "MN"  # Each is both a command and the state that it leads to.

NO_ANSWER = (
    "no EmotiBit answers. Check that it is on and on this computer's network; guest and campus networks "
    "often keep their clients apart. `stream-eval streams --search emotibit` lists those in reach."
)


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
        if hello.is_held:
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
    """With a host, only that one is asked. With none, every network of this computer is."""
    address.only(())
    answers = await (ask([_resolved(address)]) if address.location else ask(everywhere(), broadcast=True))
    sightings = []
    for hello in answers:
        host, port = hello.endpoint
        where = host if port == PORT else f"{host}:{port}"
        problem = "Another computer or program holds it." if hello.is_held else ""
        sightings.append(Sighting("emotibit", f"EmotiBit {hello.device_id}", f"emotibit://{where}", problem))
    return sightings


open_address = EmotiBitSource
