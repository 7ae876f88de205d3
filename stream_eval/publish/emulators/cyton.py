"""An OpenBCI Cyton and its dongle, on a pseudo-terminal. Windows has none."""

import asyncio
import contextlib
import os
import struct
from collections.abc import AsyncIterator

import numpy as np

from stream_eval.publish.emulators.wearer import Wearer

TRUE_HZ = 250.3
BURST_S = 0.04
MICROVOLTS_PER_COUNT = 4.5e6 / 24 / (2**23 - 1)
G_PER_COUNT = 0.002 / 16
ACC_EVERY = 10
RAILED = (2**23 - 1).to_bytes(3, "big")  # A channel with no electrode reads this.
REPLIES = {ord("v"): b"OpenBCI V3 8-16 channel, emulated\n$$$", ord("d"): b"updating channel settings$$$"}


class Cyton:
    """The ECG is on its first channel."""

    def __init__(self, wearer: Wearer) -> None:
        self.in_range = True
        self.is_streaming = False
        self._wearer = wearer
        self._started, self._sent = 0.0, 0

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Gives its address."""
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
