"""A bleak backend whose radio is a bumble controller on loopback, as `stream-eval emulate` offers.

It has BlueZ's habits: it allows one scan at a time, reports a first attempt to connect as a disconnection,
and keeps a connection that its client has not closed.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator
from typing import Any

from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData, BaseBleakScanner
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakDBusError, BleakError
from bleak.uuids import normalize_uuid_str
from bumble.core import AdvertisingData, BaseBumbleError
from bumble.device import Device, Peer
from bumble.hci import Address
from bumble.transport import open_transport

from stream_eval.sources.link import is_stopping

MTU = 232  # An H10 agrees to this, and a frame of its ECG fills it.
TIMEOUT_S = 5.0

_scanning: set[int] = set()
_connected: dict[str, "Client"] = {}


@contextlib.contextmanager
def _as_bleak_errors() -> Iterator[None]:
    try:
        yield
    except BaseBumbleError as error:
        raise BleakError(str(error)) from error
    except asyncio.CancelledError:
        if is_stopping():
            raise
        raise BleakError("Disconnected") from None  # bumble cancels what a lost connection awaited.


@contextlib.asynccontextmanager
async def _central(port: int) -> AsyncIterator[tuple[Any, "asyncio.Future[None]"]]:
    """Gives a Bluetooth host of its own, and a future that ends if the emulator does."""
    async with await open_transport(f"tcp-client:127.0.0.1:{port}") as transport:
        address = Address(b"%b\xf0" % secrets.token_bytes(5))  # The top bits mark a static address.
        device = Device.with_hci("stream-eval", address, transport.source, transport.sink)
        with _as_bleak_errors():
            await asyncio.wait_for(device.power_on(), TIMEOUT_S)
        yield device, transport.source.terminated


def _uuid(uuid: Any) -> str:
    return normalize_uuid_str(uuid.to_hex_str("-"))


class Adapter:
    @classmethod
    async def get(cls, **_: Any) -> "Adapter":
        return cls()

    async def get_connected_devices(self, uuids: frozenset[str]) -> list[BLEDevice]:
        return [each.device for each in _connected.values() if uuids & {s.uuid for s in each.services or ()}]


class Scanner(BaseBleakScanner):
    def __init__(self, callback: Any, service_uuids: Any, _mode: Any, *, port: int, **_: Any) -> None:
        super().__init__(callback, service_uuids)
        self._port, self._stack = port, contextlib.AsyncExitStack()

    async def start(self) -> None:
        if self._port in _scanning:
            raise BleakDBusError("org.bluez.Error.InProgress", ["Operation already in progress"])
        async with contextlib.AsyncExitStack() as stack:
            _scanning.add(self._port)
            stack.callback(_scanning.remove, self._port)
            device, _ = await stack.enter_async_context(_central(self._port))
            device.on("advertisement", self._heard)
            with _as_bleak_errors():
                await device.start_scanning(active=False)
            self._stack = stack.pop_all()

    async def stop(self) -> None:
        await self._stack.aclose()

    def _heard(self, advertisement: Any) -> None:
        name = advertisement.data.get(AdvertisingData.COMPLETE_LOCAL_NAME)
        uuids = advertisement.data.get(AdvertisingData.COMPLETE_LIST_OF_16_BIT_SERVICE_CLASS_UUIDS) or []
        data = AdvertisementData(name, {}, {}, list(map(_uuid, uuids)), None, advertisement.rssi, ())
        address = advertisement.address.to_string(False)
        self.call_detection_callbacks(self.create_or_update_device(address, address, name, None, data), data)


class Client(BaseBleakClient):
    def __init__(self, device: Any, *, port: int, **options: Any) -> None:
        super().__init__(device, **options)
        self.device, self._port, self._stack = device, port, contextlib.AsyncExitStack()
        self._peer: Any = None

    @property
    def mtu_size(self) -> int:
        return MTU

    @property
    def is_connected(self) -> bool:
        return self._peer is not None

    async def connect(self, pair: bool, **_: Any) -> None:
        if other := _connected.get(self.address):
            self._peer, self._stack, self.services = other._peer, other._stack.pop_all(), other.services
        else:
            self._lost(None)
            await self._dial(pair)
        _connected[self.address] = self
        self._peer.connection.on("disconnection", self._lost)

    async def _dial(self, pair: bool) -> None:
        async with contextlib.AsyncExitStack() as stack:
            device, ended = await stack.enter_async_context(_central(self._port))
            with _as_bleak_errors():
                async with asyncio.timeout(TIMEOUT_S):
                    connection = await device.connect(Address(self.address))
                    if pair:
                        await connection.pair()
                    peer = Peer(connection)
                    await peer.request_mtu(MTU)
                    self.services = await _discover(peer)
            ended.add_done_callback(self._lost)
            self._peer, self._stack = peer, stack.pop_all()

    async def disconnect(self) -> None:
        _connected.pop(self.address, None)
        async with self._stack:
            if self._peer:
                with _as_bleak_errors():
                    await self._peer.connection.disconnect()

    def _lost(self, _: Any) -> None:
        self._peer = None
        _connected.pop(self.address, None)
        if self._disconnected_callback:
            self._disconnected_callback()

    async def read_gatt_char(self, characteristic: BleakGATTCharacteristic, **_: Any) -> bytearray:
        with _as_bleak_errors():
            return bytearray(await characteristic.obj.read_value())

    async def write_gatt_char(
        self, characteristic: BleakGATTCharacteristic, data: Any, response: bool
    ) -> None:
        with _as_bleak_errors():
            await characteristic.obj.write_value(bytes(data), with_response=response)

    async def start_notify(self, characteristic: BleakGATTCharacteristic, callback: Any, **_: Any) -> None:
        with _as_bleak_errors():
            await characteristic.obj.subscribe(lambda value: callback(bytearray(value)))

    async def _unused(self, *_: Any, **__: Any) -> Any:
        raise BleakError("The virtual link does not offer this.")

    pair = unpair = read_gatt_descriptor = write_gatt_descriptor = stop_notify = _unused


async def _discover(peer: Any) -> BleakGATTServiceCollection:
    services = BleakGATTServiceCollection()
    for found in await peer.discover_services():
        service = BleakGATTService(found, found.handle, _uuid(found.uuid))
        services.add_service(service)
        for each in await found.discover_characteristics():
            services.add_characteristic(
                BleakGATTCharacteristic(each, each.handle, _uuid(each.uuid), [], lambda: MTU - 3, service)
            )
    return services
