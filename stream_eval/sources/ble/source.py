"""`ble://`: a heart-rate strap or an oximeter, and a Polar H10's ECG and accelerometer."""

import asyncio
import contextlib
import functools
import importlib
import re
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any
from urllib.parse import quote, unquote

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, chunk
from stream_eval.formats.messages.reader import Trouble
from stream_eval.network.address import Address
from stream_eval.signals import signal_named
from stream_eval.sources.ble import polar, standard
from stream_eval.sources.link import Link, LinkDown, Sighting, is_stopping

SCAN_S = 4.0  # Straps advertise at least every second or two, and every rival must be seen.

NO_ADAPTER = (
    "this computer has no Bluetooth LE adapter, or its Bluetooth service is not running. Add or start it."
)
SWITCHED_OFF = "Bluetooth is switched off. Switch it on in this computer's settings."
DENIED = "this program may not use Bluetooth. Allow it for your terminal in the system's privacy settings."
PAIRING = (
    "it asks to be paired. Pair it in this computer's Bluetooth settings, or add pair=on to its address."
)
REFUSED = "the connection failed. Bring it closer, and close any app or watch that is connected to it."
# Each system words its refusal differently, and bleak passes the words on.
PAIRING_WORDS = ("authentication", "encryption", "not paired", "notpermitted", "notauthorized", "pairing")

REPLY_S = 45.0  # An H10 often takes 30 s to start a stream.
GOODBYE_S = 0.8  # Each of two stop commands gets this long: a closing Windows console allows 5 s in all.
MeasurementReader = standard.HeartRate | standard.Oximeter | polar.Frames
SWITCH = ("on", "off")
LIST_THEM = "`stream-eval streams --search ble` lists those in reach."
NOT_SEEN = f"it is not advertising. Wear it, and close any app or watch that is connected to it. {LIST_THEM}"
REFUSALS: dict[int | None, str] = {
    None: "it has not answered; unclip it for a minute",
    polar.SMALL_MTU: "this computer's Bluetooth allows only small packets; try another adapter",
    polar.CHARGING: "it is charging",
}
# Only BrainFlow can read these headsets. A Muse S and an Athena advertise alike, so both are offered.
BOARDS_BY_NAME = {
    ("Ganglion", "Simblee"): ["ganglion"],
    ("MuseAthena", "Muse Athena"): ["muse-s-athena"],
    ("MuseS",): ["muse-s", "muse-s-athena"],
    ("Muse",): ["muse-2"],
}


@dataclass(frozen=True, slots=True)
class Advertiser:
    device: Any
    name: str
    services: tuple[str, ...]


class Radio:
    """A radio is this computer's Bluetooth, or the emulator's virtual link."""

    def __init__(self, address: Address) -> None:
        self._bleak = import_extra("bleak", "ble")
        self.virtual_port = address.port_option("virtual")
        self._virtual: Any = None
        if self.virtual_port:
            import_extra("bumble", "demo")
            self._virtual = importlib.import_module("stream_eval.sources.ble.virtual")
        self.errors: tuple[type[Exception], ...] = (self._bleak.exc.BleakError, OSError, EOFError)
        """A link fails with these. A timeout is an `OSError`, and BlueZ's bus ends with an `EOFError`."""

    async def scan(self, enough: Callable[[Advertiser], bool] = lambda _: False) -> list[Advertiser]:
        """Collects the devices in reach, until one of them is `enough` or the time is up."""
        seen: dict[str, Advertiser] = {}
        done = asyncio.Event()

        def add(device: Any, name: str | None, services: Sequence[str]) -> None:
            seen[device.address] = Advertiser(device, name or device.name or "", tuple(services))
            if enough(seen[device.address]):
                done.set()

        # A device that this computer is connected to does not advertise, so the system is asked for those.
        with contextlib.suppress(*self.errors, NotImplementedError):
            adapter = await self._bleak.BleakAdapter.get(backend=self._virtual and self._virtual.Adapter)
            for service in (standard.HEART_RATE_SERVICE, standard.OXIMETER_SERVICE):
                for device in await adapter.get_connected_devices([service]):
                    add(device, None, [service])
        try:
            scanner = self._bleak.BleakScanner(
                lambda device, data: add(device, data.local_name, data.service_uuids),
                **self._backend("Scanner"),
            )
            async with _one_scan_at_a_time(asyncio.get_running_loop()), scanner:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(SCAN_S):
                        await done.wait()
        except self.errors as error:
            raise self._unavailable(error) from error
        return list(seen.values())

    def client(self, device: Any, lost: Callable[[], None], pair: bool) -> Any:
        return self._bleak.BleakClient(device, lambda _: lost(), pair=pair, **self._backend("Client"))

    def _backend(self, name: str) -> dict[str, Any]:
        return {"backend": getattr(self._virtual, name), "port": self.virtual_port} if self._virtual else {}

    def _unavailable(self, error: Any) -> LinkDown:
        if self.virtual_port:
            return LinkDown("no-emulator", "there is no virtual link. Start `stream-eval emulate`.")
        unavailable: type[Any] = self._bleak.exc.BleakBluetoothNotAvailableError
        reason = error.reason.name if isinstance(error, unavailable) else ""
        if reason == "POWERED_OFF":
            return LinkDown("bluetooth-off", SWITCHED_OFF)
        if reason.startswith("DENIED"):
            return LinkDown("bluetooth-denied", DENIED)
        return LinkDown("no-adapter", NO_ADAPTER)


@functools.lru_cache(maxsize=1)
def _one_scan_at_a_time(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """BlueZ refuses a second scan from one program, so the sources take turns."""
    return asyncio.Lock()


def explain(error: Exception) -> LinkDown:
    """Says why a connection or a request failed. The error's own text may hold the device's address."""
    if any(word in str(error).lower() for word in PAIRING_WORDS):
        return LinkDown("pairing", PAIRING)
    return LinkDown("ble-refused", REFUSED)


class BleSource(Link):
    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        super().__init__(device)
        address.only(("ecg", "pair", "virtual"))
        self._wanted = unquote(address.location).strip("/ ").casefold()
        if not self._wanted:
            raise address.error(f"give the device's name or address. {LIST_THEM}")
        self._use_ecg = address.choice("ecg", SWITCH) != "off"
        self._pair = address.choice("pair", SWITCH) == "on"
        self._radio = Radio(address)
        self.simulated = bool(self._radio.virtual_port)
        self._chosen: Advertiser | None = None
        self._readers: dict[str, MeasurementReader] = {}
        self._trouble = Trouble(device)
        self._replies: asyncio.Queue[bytes] = asyncio.Queue()
        self._streaming: set[polar.Measurement] = set()
        self._unix_minus_monotonic = time.time() - time.monotonic()  # The computer's clock may jump.

    def finish(self) -> list[Event]:
        if self._streaming:
            text = (
                f"{self.device} could not be told to stop. Unclip it from its strap, or its battery drains."
            )
            self.tell("still-streaming", text)
        return self._trouble.notices(final=True)

    async def session(self) -> None:
        found, lost = await self._find(), asyncio.Event()
        self.log.add("found it, and connecting")
        try:
            async with self._radio.client(found.device, lost.set, self._pair) as client:
                lost.clear()  # bleak reports each attempt that it had to repeat as a disconnection.
                await self._subscribe_standard(client)
                self._chosen = found
                self.connected("over Bluetooth")
                asking = asyncio.create_task(self._ask_for_more(client))
                try:
                    if not is_stopping():
                        await lost.wait()
                finally:
                    asking.cancel()
                    await self._stop_polar(client)
        except self._radio.errors as error:
            raise explain(error) from error

    async def _find(self) -> Advertiser:
        """A name must fit one device alone, and after a dropout only that device will do."""
        address = self._chosen.device.address.casefold() if self._chosen else self._wanted

        def has_address(each: Advertiser) -> bool:
            return bool(each.device.address.casefold() == address)

        seen = await self._radio.scan(has_address)
        fits = list(filter(has_address, seen))
        if not fits and not self._chosen:
            fits = [each for each in seen if each.name.casefold() == self._wanted]
            fits = fits or [each for each in seen if self._wanted in each.name.casefold()]
        if len(fits) > 1:
            raise LinkDown("ambiguous", f"{len(fits)} devices have that name. Give its address. {LIST_THEM}")
        if not fits:
            raise LinkDown("no-answer", NOT_SEEN)
        return fits[0]

    async def _subscribe_standard(self, client: Any) -> None:
        has_rate, has_oximeter = (_has(client, uuid) for uuid in (standard.HEART_RATE, standard.OXIMETER))
        if not (has_rate or has_oximeter):
            raise LinkDown(
                "no-service",
                "it offers neither the standard heart rate nor continuous oximetry. On a watch, switch on "
                "heart-rate broadcasting.",
            )
        if has_rate:
            await self._subscribe(client, standard.HEART_RATE, standard.HeartRate(self.device))
        if has_oximeter:
            oximeter = standard.Oximeter(self.device, "oximeter" if has_rate else "")
            await self._subscribe(client, standard.OXIMETER, oximeter)

    async def _subscribe(self, client: Any, uuid: str, new: MeasurementReader) -> None:
        reader = self._readers.setdefault(uuid, new)  # A reader that has read before can count what was lost.
        reader.interrupt()

        def receive(_: Any, data: bytearray) -> None:
            self.log.add(f"came {uuid[4:8]}")
            try:
                events = reader.read(bytes(data), self._unix_minus_monotonic + time.monotonic())
            except (struct.error, ValueError):
                self._trouble.add("malformed", "Malformed measurements skipped", "They fit no known layout.")
                events = self._trouble.notices()
            for signal in (event.stream.signal for event in events if isinstance(event, Chunk)):
                self.withdraw(f"{signal}-awaited", f"no-{signal}")
            self.post(events)

        await client.start_notify(uuid, receive)
        self.log.add(f"subscribed to {uuid[4:8]}")

    async def _ask_for_more(self, client: Any) -> None:
        """Whatever fails here, the heart rate and its intervals are still worth having."""
        with contextlib.suppress(*self._radio.errors):
            if _has(client, standard.FIRMWARE):
                revision = bytes(await client.read_gatt_char(standard.FIRMWARE))
                self.log.add(f"came firmware {re.sub(rb'[^0-9.]', b'', revision)[:12].decode()}")
        try:
            if self._use_ecg and _has(client, polar.CONTROL):
                await self._start_polar(client)
        except Exception as error:
            self.log.add_error("starting Polar's streams", error)
            if client.is_connected:
                self.tell("no-ecg", f"{self.device} sends no ECG: {explain(error)}", "warning", "ecg-awaited")

    async def _start_polar(self, client: Any) -> None:
        if not polar.offers_ecg(await client.read_gatt_char(polar.CONTROL)):
            return
        self._replies = asyncio.Queue()
        await client.start_notify(polar.CONTROL, lambda _, data: self._replies.put_nowait(bytes(data)))
        await self._subscribe(client, polar.DATA, polar.Frames(self.device))
        self.post([chunk(polar.ACC.stream(self.device))])  # A procedure's taps wait for what is announced.
        for each in polar.MEASUREMENTS.values():
            text = f"Waiting for {self.device}'s {signal_named(each.signal).title}."
            self.tell(f"{each.signal}-awaited", f"{text} An H10 can take 30 s to start it.", "info")
        for each in polar.MEASUREMENTS.values():
            self._streaming.add(each)  # The run may end before the reply comes.
            status = await self._request(client, each.start(), REPLY_S)
            if status == polar.ALREADY_SO:  # A lost connection left it running, perhaps at another rate.
                await self._request(client, each.stop(), REPLY_S)
                status = await self._request(client, each.start(), REPLY_S)
            if status != polar.SUCCESS:
                if status is not None:
                    self._streaming.discard(each)
                cause = REFUSALS.get(status, f"Polar's error {status}; unclip it for a minute")
                text = f"{self.device} sends no {signal_named(each.signal).title}: {cause}."
                self.tell(f"no-{each.signal}", text, "warning", f"{each.signal}-awaited")

    async def _stop_polar(self, client: Any) -> None:
        """A sensor that has taken the command has been told, even if it is too slow to reply."""
        self.withdraw(*(f"{each.signal}-awaited" for each in polar.MEASUREMENTS.values()))
        for each in list(self._streaming):
            with contextlib.suppress(*self._radio.errors):
                await self._request(client, each.stop(), GOODBYE_S)
                self._streaming.discard(each)

    async def _request(self, client: Any, command: bytes, timeout_s: float) -> int | None:
        """Gives the status in the reply, or None if the command was taken and no reply came in time."""
        if not client.is_connected:
            raise ConnectionError
        deadline, status = asyncio.get_running_loop().time() + timeout_s, None
        self.log.add(f"sent Polar command {command[:2].hex()}")
        async with asyncio.timeout_at(deadline):
            await client.write_gatt_char(polar.CONTROL, command, response=True)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while (status := polar.status_of(await self._replies.get(), command)) is None:
                    pass
        self.log.add(f"came status {status} for {command[:2].hex()}")
        return status


def _has(client: Any, uuid: str) -> bool:
    return client.services.get_characteristic(uuid) is not None


async def search(address: Address) -> list[Sighting]:
    """Lists the straps, oximeters and BrainFlow headsets that advertise."""
    address.only(("virtual",))
    radio = Radio(address)
    try:
        seen = await radio.scan()
    except LinkDown as error:
        raise InputError(f"Cannot search Bluetooth: {error}") from error
    options = f"?virtual={radio.virtual_port}" if radio.virtual_port else ""
    sightings = []
    for each in sorted(seen, key=lambda each: each.name):
        is_unique = each.name and [other.name for other in seen].count(each.name) == 1
        location = quote(each.name if is_unique else each.device.address, safe=":")
        boards = next((its for starts, its in BOARDS_BY_NAME.items() if each.name.startswith(starts)), [])
        if boards:
            sightings += [Sighting(b, each.name, f"brainflow://{b}?name={quote(each.name)}") for b in boards]
        elif standard.OXIMETER_SERVICE in each.services:
            sightings.append(Sighting("oximeter", each.name, f"ble://{location}{options}"))
        elif standard.HEART_RATE_SERVICE in each.services:
            name = "h10" if "H10" in each.name else "strap"
            sightings.append(Sighting(name, each.name, f"ble://{location}{options}"))
    return sightings
