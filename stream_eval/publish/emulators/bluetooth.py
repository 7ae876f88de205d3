"""A Polar H10 on bumble's virtual link, which other programs join through a port on loopback."""

import asyncio
import contextlib
import struct
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from bumble import gatt
from bumble.controller import Controller
from bumble.core import AdvertisingData
from bumble.device import Device
from bumble.hci import Address
from bumble.link import LocalLink
from bumble.profiles.device_information_service import DeviceInformationService
from bumble.profiles.heart_rate_service import HeartRateService
from bumble.transport.common import AsyncPipeSink, PacketParser

from stream_eval.publish.emulators.wearer import Wearer
from stream_eval.sources.ble import polar
from stream_eval.sources.link import is_stopping

TICK_S = 0.05
ADVERTISE_EVERY_MS = 100
RATE_EVERY_S = 1.0
SLOW_START_S = 27.0  # Real H10s often send only the heart rate for 25 to 30 s after a connection.
UNSET_CLOCK_S = 599_616_000  # An H10 that was never told the time starts in 2019.
TRUE_RATE = 1.001  # Real H10s were measured at 130.05 and 130.17 Hz.
FRAME_SAMPLES = {polar.ECG.code: 73, polar.ACC.code: 36}  # This many samples fit a packet.
FEATURES = bytes([0x0F, 1 << polar.ECG.code | 1 << polar.ACC.code])
NOT_SUPPORTED = 3


class Peripheral:
    """A device that advertises while it is in range and nobody is connected to it."""

    def __init__(self, link: Any, name: str, address: str, services: list[Any]) -> None:
        controller = Controller(name, link=link)
        self.device = Device.with_hci(name, Address(address), controller, AsyncPipeSink(controller))
        self.device.add_services(services)
        fields = [
            (AdvertisingData.COMPLETE_LOCAL_NAME, name.encode()),
            (AdvertisingData.COMPLETE_LIST_OF_16_BIT_SERVICE_CLASS_UUIDS, bytes(services[0].uuid)),
        ]
        self.device.advertising_data = bytes(AdvertisingData(fields))
        self.in_range = True

    async def run(self) -> None:
        await self.device.power_on()
        while not is_stopping():
            if not self.in_range:
                await self.device.stop_advertising()
                for connection in list(self.device.connections.values()):
                    await connection.disconnect()
            elif self.device.connections:
                await self.send()
            elif not self.device.is_advertising:
                await self.device.start_advertising(
                    advertising_interval_min=ADVERTISE_EVERY_MS, advertising_interval_max=ADVERTISE_EVERY_MS
                )
            await asyncio.sleep(TICK_S)

    async def send(self) -> None:
        """Notifies what is due."""


class H10(Peripheral):
    def __init__(
        self, link: Any, wearer: Wearer, name: str = "Polar H10 emulated", address: str = "F0:00:00:00:00:10"
    ) -> None:
        self._wearer = wearer
        self._measurement: Any = HeartRateService.HeartRateMeasurement(0)
        self._heart = HeartRateService(lambda _: self._measurement)
        can = gatt.Characteristic.Properties
        self.control = gatt.Characteristic(
            polar.CONTROL,
            can.READ | can.WRITE | can.INDICATE,
            gatt.Characteristic.READABLE | gatt.Characteristic.WRITEABLE,
            gatt.CharacteristicValue(read=lambda _: FEATURES, write=self._obey),
        )
        self._data = gatt.Characteristic(polar.DATA, can.NOTIFY, gatt.Characteristic.READABLE, b"")
        about = DeviceInformationService(serial_number="C0FFEE10", firmware_revision="5.0.0")
        services = [self._heart, gatt.Service(polar.SERVICE, [self.control, self._data]), about]
        super().__init__(link, name, address, services)
        self.streams: dict[int, tuple[float, float]] = {}
        """Each stream has its rate and next sample time. As on the sensor, streams outlast a connection."""
        self._replies: list[bytes] = []
        self._rate_sent_at = self._ready_at = 0.0
        self.device.on("connection", self._start_slowly)

    def _start_slowly(self, _: Any) -> None:
        self._ready_at, self._replies = self._wearer.now() + SLOW_START_S, []

    def _obey(self, _: Any, command: bytes) -> None:
        operation, code = command[:2]
        settings = {key: value for key, _, value in struct.iter_unpack("<BBH", command[2:])}
        status = polar.SUCCESS
        if code not in FRAME_SAMPLES or operation not in (polar.START, polar.STOP):
            status = NOT_SUPPORTED
        elif (operation == polar.START) == (code in self.streams):
            status = polar.ALREADY_SO
        elif operation == polar.START:
            self.streams[code] = (settings[polar.RATE] * TRUE_RATE, max(self._wearer.now(), self._ready_at))
        else:
            del self.streams[code]
        self._replies.append(bytes([polar.REPLY, operation, code, status, 0]))

    async def send(self) -> None:
        now = self._wearer.now()
        if now - self._rate_sent_at >= RATE_EVERY_S:
            await self._send_rate(now)
        while self._replies and now >= self._ready_at:
            await self.device.indicate_subscribers(self.control, self._replies.pop(0))
        for code, (rate_hz, first) in list(self.streams.items()):
            t = first + np.arange(FRAME_SAMPLES[code]) / rate_hz
            if t[-1] <= now and code in self.streams:
                self.streams[code] = (rate_hz, t[-1] + 1 / rate_hz)
                if t[0] >= self._ready_at:  # The sensor keeps nothing for a host that was away.
                    await self.device.notify_subscribers(self._data, self._frame(code, t))

    async def _send_rate(self, now: float) -> None:
        beats = self._wearer.beats
        first, end = beats.searchsorted([max(self._rate_sent_at, now - 2 * RATE_EVERY_S), now])
        self._rate_sent_at = now
        if end >= 2:
            self._measurement = HeartRateService.HeartRateMeasurement(
                round(60 / np.diff(beats[max(0, end - 4) : end]).mean()),
                sensor_contact_detected=True,
                rr_intervals=np.diff(beats[max(0, first - 1) : end]).tolist(),
            )
            await self.device.notify_subscribers(self._heart.heart_rate_measurement_characteristic)

    def _frame(self, code: int, t: Any) -> bytes:
        kind = polar.MEASUREMENTS[code]
        values = self._wearer.ecg_uv(t) if kind is polar.ECG else 1000 * self._wearer.acc_g(t)
        samples = (round(value).to_bytes(kind.value_bytes, "little", signed=True) for value in values.flat)
        header = polar.HEADER.pack(code, UNSET_CLOCK_S * 10**9 + round(t[-1] * 1e9), kind.frame_format)
        return header + b"".join(samples)


class VirtualLink:
    """Each program that connects to its port gets a Bluetooth controller of its own."""

    def __init__(self) -> None:
        self.link = LocalLink()
        self.peripherals: list[Peripheral] = []

    @contextlib.asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[int]:
        """Runs the link and its peripherals, and gives the port."""
        server = await asyncio.start_server(self._attend, "127.0.0.1", port)
        running = [asyncio.create_task(each.run()) for each in self.peripherals]
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        class ToHost:
            def on_packet(self, packet: bytes) -> None:
                if not writer.is_closing():
                    writer.write(packet)

        controller = Controller("central", host_sink=ToHost(), link=self.link)
        parser = PacketParser(controller)
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            try:
                while data := await reader.read(4096):
                    parser.feed_data(data)
            finally:
                # A program that was killed has not said goodbye, and a virtual link never times out.
                for each in self.peripherals:
                    for connection in list(each.device.connections.values()):
                        if connection.peer_address == controller.random_address:
                            await connection.disconnect()
                self.link.remove_controller(controller)
