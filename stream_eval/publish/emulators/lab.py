"""A laboratory of emulated devices on one wearer, and the two references that are wired to its computer."""

import asyncio
import contextlib
import itertools
import os
import socket
import struct
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk
from stream_eval.formats.messages.shapes import Writer
from stream_eval.publish.emulators.emotibit import EmotiBit
from stream_eval.publish.emulators.wearer import Wearer
from stream_eval.publish.serving import free_udp_ports
from stream_eval.sources.simulated.cyton import ACC_EVERY, TRUE_HZ

BURST_S, BATCH_S = 0.04, 0.1  # The Cyton and the amplifier send this often.
MICROVOLTS_PER_COUNT = 4.5e6 / 24 / (2**23 - 1)
G_PER_COUNT = 0.002 / 16
RAILED = (2**23 - 1).to_bytes(3, "big")  # A channel with no electrode reads this.
REPLIES = {ord("v"): b"OpenBCI V3 8-16 channel, emulated\n$$$", ord("d"): b"updating channel settings$$$"}

DROPOUT_S = 12.0  # No link waits this long before it connects anew.


class Cyton:
    """An OpenBCI Cyton and its dongle, on a pseudo-terminal. The ECG is on its first channel."""

    def __init__(self, wearer: Wearer) -> None:
        self.in_range = True
        self.is_streaming = False
        self._wearer = wearer
        self._started, self._sent = 0.0, 0

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Runs the board, and gives its address."""
        import tty

        self._board, port = os.openpty()
        tty.setraw(port)
        os.set_blocking(self._board, False)
        loop = asyncio.get_running_loop()
        loop.add_reader(self._board, self._obey)
        sending = asyncio.create_task(self._send_frames())
        try:
            yield f"brainflow://cyton?port={os.ttyname(port)}&ecg=0"
        finally:
            sending.cancel()
            loop.remove_reader(self._board)
            os.close(self._board)
            os.close(port)

    def _obey(self) -> None:
        commands = os.read(self._board, 1024)
        if not self.in_range:
            return
        for command in commands:
            if command in b"bsv":
                self.is_streaming = command == ord("b")
                self._started, self._sent = self._wearer.now(), 0
            self._write(REPLIES.get(command, b""))

    async def _send_frames(self) -> None:
        while True:
            await asyncio.sleep(BURST_S)
            if self.is_streaming:
                numbers = np.arange(self._sent, int((self._wearer.now() - self._started) * TRUE_HZ))
                self._sent += len(numbers)
                t = self._started + numbers / TRUE_HZ
                ecg = np.round(self._wearer.ecg_uv(t) / MICROVOLTS_PER_COUNT).astype(int).tolist()
                acc = np.round(self._wearer.acc_g(t) / G_PER_COUNT).astype(int).tolist()
                self._write(b"".join(map(_frame, numbers.tolist(), ecg, acc)))

    def _write(self, data: bytes) -> None:
        if self.in_range:
            with contextlib.suppress(BlockingIOError):  # Nobody is reading.
                os.write(self._board, data)


def _frame(number: int, ecg: int, acc: list[int]) -> bytes:
    axes = struct.pack(">3h", *acc) if number % ACC_EVERY == 0 else bytes(6)
    return bytes([0xA0, number % 256]) + ecg.to_bytes(3, "big", signed=True) + 7 * RAILED + axes + b"\xc0"


class Amplifier:
    """A laboratory amplifier that sends our JSON over UDP: a reference that needs no extra."""

    def __init__(self, wearer: Wearer) -> None:
        self.in_range = True
        self._wearer = wearer

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Runs the amplifier, and gives the address that receives it."""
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


class Lab:
    def __init__(self, wearer: Wearer) -> None:
        self._wearer = wearer
        self.devices: dict[str, Any] = {}
        self.addresses: dict[str, str] = {}
        """Each device has its address here, and the EmotiBit comes first."""

    async def play(self) -> None:
        """Returns when the simulation is over."""
        await asyncio.sleep(self._wearer.duration_s - self._wearer.now())

    async def drop_out(self, every_s: float, say: Callable[[str], None]) -> None:
        """Takes each device out of range in turn, until cancelled."""
        await asyncio.sleep(DROPOUT_S)
        for name, device in itertools.cycle(self.devices.items()):
            await asyncio.sleep(every_s - DROPOUT_S)
            device.in_range = False
            say(f"{name} is out of range for {DROPOUT_S:g} s.")
            await asyncio.sleep(DROPOUT_S)
            device.in_range = True


@contextlib.asynccontextmanager
async def emulate(
    wearer: Wearer, references: Sequence[str], emotibit_port: int = 0, ble_port: int = 0
) -> AsyncIterator[Lab]:
    """Runs an EmotiBit, with any of `h10`, `cyton` and `amplifier`. Port 0 is any free one."""
    lab = Lab(wearer)
    async with contextlib.AsyncExitStack() as stack:

        async def start(name: str, device: object, serving: AbstractAsyncContextManager[object]) -> None:
            try:
                lab.devices[name], lab.addresses[name] = device, str(await stack.enter_async_context(serving))
            except OSError as error:
                raise InputError(f"The port of {name} is in use, perhaps by another emulator.") from error

        await start("emotibit", emotibit := EmotiBit(wearer), emotibit.serving(emotibit_port))
        if "h10" in references:
            import_extra("bumble", "demo")
            from stream_eval.publish.emulators.bluetooth import H10, VirtualLink

            virtual = VirtualLink()
            virtual.peripherals.append(h10 := H10(virtual.link, wearer))
            await start("h10", h10, virtual.serving(ble_port))
            lab.addresses["h10"] = f"ble://H10?virtual={lab.addresses['h10']}"
        for name, kind in (("cyton", Cyton), ("amplifier", Amplifier)):
            if name in references:
                await start(name, device := kind(wearer), device.serving())
        yield lab
