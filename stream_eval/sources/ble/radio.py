"""This computer's Bluetooth, or the emulator's virtual link: scanning, and why it fails."""

import asyncio
import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stream_eval.errors import import_extra
from stream_eval.network.address import Address
from stream_eval.sources.ble.standard import HEART_RATE_SERVICE, OXIMETER_SERVICE
from stream_eval.sources.link import LinkDown

if TYPE_CHECKING:
    from bleak.backends.device import BLEDevice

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


@dataclass(frozen=True, slots=True)
class Advertiser:
    device: "BLEDevice"
    name: str
    services: tuple[str, ...]


class Radio:
    def __init__(self, address: Address) -> None:
        self._bleak = import_extra("bleak", "ble")
        self.virtual_port = address.port_option("virtual")
        self._virtual: Any = None
        if self.virtual_port:
            import_extra("bumble", "demo")
            self._virtual = importlib.import_module("stream_eval.sources.ble.virtual")
        self.errors: tuple[type[Exception], ...] = (self._bleak.exc.BleakError, OSError, EOFError)
        """`TimeoutError` is an `OSError`, and BlueZ's bus ends with an `EOFError`."""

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
            for service in (HEART_RATE_SERVICE, OXIMETER_SERVICE):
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
    """Why a connection or a request failed. The error's own text may hold the device's address."""
    if any(word in str(error).lower() for word in PAIRING_WORDS):
        return LinkDown("pairing", PAIRING)
    return LinkDown("ble-refused", REFUSED)
