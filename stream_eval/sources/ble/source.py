"""`ble://`: a heart-rate strap or an oximeter, and a Polar H10's ECG and accelerometer."""

import asyncio
import contextlib
import struct
import time
from collections.abc import AsyncIterator, Callable
from datetime import tzinfo
from typing import Any, Protocol
from urllib.parse import quote, unquote

from stream_eval.errors import InputError
from stream_eval.events import Event
from stream_eval.formats.messages.reader import Trouble
from stream_eval.network.address import Address
from stream_eval.sources.ble import polar, standard
from stream_eval.sources.ble.radio import Advertiser, Radio, explain
from stream_eval.sources.link import Link, LinkDown, Sighting, is_stopping

REPLY_S = 5.0
GOODBYE_S = 1.0  # for each of two stop commands; the engine waits 3 s for a source
SWITCH = ("on", "off")
LIST_THEM = "`stream-eval streams --search ble` lists those in reach."
NOT_SEEN = f"it is not advertising. Wear it, and close any app or watch that is connected to it. {LIST_THEM}"
REFUSALS = {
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


class MeasurementReader(Protocol):
    def read(self, data: bytes, arrival: float) -> list[Event]: ...

    def interrupt(self) -> None:
        """The connection is a new one."""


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
        self._unix_minus_monotonic = time.time() - time.monotonic()  # the computer's clock may step

    def flush(self) -> list[Event]:
        if self._streaming:
            text = (
                f"{self.device} could not be told to stop. Unclip it from its strap, or its battery drains."
            )
            self.tell("still-streaming", text)
        return self.take() + self._trouble.notices(final=True)

    async def session(self) -> None:
        found, lost = await self._find(), asyncio.Event()
        try:
            async with self._radio.client(found.device, lost.set, self._pair) as client:
                await self._subscribe_standard(client)
                self._chosen = found
                self.connected("over Bluetooth")
                async with self._polar_streams(client):
                    if not is_stopping():
                        await lost.wait()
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
        reader = self._readers.setdefault(uuid, new)  # one that has read before can count what was lost
        reader.interrupt()
        await client.start_notify(uuid, self._receiver(reader))

    def _receiver(self, reader: MeasurementReader) -> Callable[[Any, bytearray], None]:
        def receive(_: Any, data: bytearray) -> None:
            try:
                self.post(reader.read(bytes(data), self._unix_minus_monotonic + time.monotonic()))
            except (struct.error, ValueError):
                self._trouble.add("malformed", "Malformed measurements skipped", "They fit no known layout.")
                self.post(self._trouble.notices())

        return receive

    @contextlib.asynccontextmanager
    async def _polar_streams(self, client: Any) -> AsyncIterator[None]:
        """If they cannot be started, the heart rate and its intervals are still worth having."""
        try:
            if self._use_ecg and _has(client, polar.CONTROL):
                try:
                    await self._start_polar(client)
                except self._radio.errors as error:
                    self.tell("no-ecg", f"{self.device} sends no ECG: {explain(error)}")
            yield
        finally:
            for measurement in list(self._streaming):
                with contextlib.suppress(*self._radio.errors):
                    await self._request(client, measurement.stop(), GOODBYE_S)
                    self._streaming.discard(measurement)

    async def _start_polar(self, client: Any) -> None:
        if not polar.offers_ecg(await client.read_gatt_char(polar.CONTROL)):
            return
        await client.start_notify(polar.CONTROL, lambda _, data: self._replies.put_nowait(bytes(data)))
        await self._subscribe(client, polar.DATA, polar.Frames(self.device))
        for measurement in polar.MEASUREMENTS.values():
            self._streaming.add(measurement)  # before it is asked for, since the run may end meanwhile
            status = await self._request(client, measurement.start(), REPLY_S)
            if status == polar.ALREADY_SO:  # left running by a lost connection, perhaps at another rate
                await self._request(client, measurement.stop(), REPLY_S)
                status = await self._request(client, measurement.start(), REPLY_S)
            if status != polar.SUCCESS:
                self._streaming.discard(measurement)
                cause = REFUSALS.get(status, f"Polar's error {status}; unclip it for a minute")
                self.tell(
                    f"no-{measurement.signal}", f"{self.device} sends no {measurement.signal}: {cause}."
                )

    async def _request(self, client: Any, command: bytes, timeout_s: float) -> int:
        """The status in the sensor's reply."""
        if not client.is_connected:
            raise ConnectionError
        async with asyncio.timeout(timeout_s):
            await client.write_gatt_char(polar.CONTROL, command, response=True)
            while (status := polar.status_of(await self._replies.get(), command)) is None:
                pass
        return status


def _has(client: Any, uuid: str) -> bool:
    return client.services.get_characteristic(uuid) is not None


async def search(address: Address) -> list[Sighting]:
    """The straps, oximeters and BrainFlow headsets that advertise."""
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
        if boards := next(
            (its for starts, its in BOARDS_BY_NAME.items() if each.name.startswith(starts)), []
        ):
            sightings += [Sighting(b, each.name, f"brainflow://{b}?name={quote(each.name)}") for b in boards]
        elif standard.OXIMETER_SERVICE in each.services:
            sightings.append(Sighting("oximeter", each.name, f"ble://{location}{options}"))
        elif standard.HEART_RATE_SERVICE in each.services:
            name = "h10" if "H10" in each.name else "strap"
            sightings.append(Sighting(name, each.name, f"ble://{location}{options}"))
    return sightings


open_address = BleSource
