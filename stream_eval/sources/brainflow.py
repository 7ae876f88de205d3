"""`brainflow://`: a Cyton, a Ganglion or a Muse, and the streams in each of BrainFlow's tables."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, Floats, Stream
from stream_eval.network.address import Address
from stream_eval.sources.link import Link, LinkDown, Sighting
from stream_eval.streams.timing.rows import PacketCounter, with_blanks

MAIN, MOTION, OPTICAL = 0, 1, 2  # BrainFlow has a preset, or table, for each sample rate.
AXES = ("x", "y", "z")
MUSE_PPG_PACKET = 6  # The Muse sends this many samples of one light at a time.

POLL_S = 0.05
SILENT_S = 5.0  # BrainFlow reports no lost link, so a board that is silent this long is opened again.
DONGLE_USB_ID = (0x0403, 0x6015)  # This is the FTDI chip of the Cyton's dongle.

LIST_THEM = "`stream-eval streams --search brainflow` lists the dongles."
PERMISSION = (
    "you may not open its serial port. Add yourself to the port's group, as with "
    "`sudo usermod -aG dialout $USER`, and log in again."
)
NO_PORT = f"its serial port cannot be opened. Plug the dongle in, and close the OpenBCI GUI. {LIST_THEM}"
NO_CYTON = (
    "the board does not answer. Set its switch to PC and the dongle's to GPIO 6, and check the battery."
)
NO_HEADSET = "it does not answer. Switch it and Bluetooth on, and close any app that is connected to it."
ATHENA = " If it is a Muse S Athena, give the board muse-s-athena."


@dataclass(frozen=True, slots=True)
class Board:
    brainflow_name: str
    counters: Mapping[int, PacketCounter]
    """Each preset has a packet counter of its own."""
    is_serial: bool = False
    acc_every: int = 1
    """The accelerometer is read once in so many rows. The rows between repeat its last reading."""
    config: str = ""
    """This command switches on what is off by default: a Muse's PPG, or a Ganglion's accelerometer."""
    other_info: str = ""


_UNCOUNTED = PacketCounter(1)
_MUSE = {
    MAIN: PacketCounter(1 << 16, samples_per_packet=12),
    MOTION: PacketCounter(1 << 16, samples_per_packet=3),
    OPTICAL: _UNCOUNTED,
}
BOARDS = {
    "cyton": Board("CYTON_BOARD", {MAIN: PacketCounter(256)}, is_serial=True, acc_every=10),
    "cyton-daisy": Board(
        "CYTON_DAISY_BOARD", {MAIN: PacketCounter(256, increment=2)}, is_serial=True, acc_every=5
    ),
    "ganglion": Board(
        "GANGLION_NATIVE_BOARD",
        {MAIN: PacketCounter(100, samples_per_packet=2)},
        acc_every=20,
        config="n",
        other_info="fw:auto",  # Otherwise BrainFlow decodes firmware 2 as if it were 3, into noise.
    ),
    "muse-2": Board("MUSE_2_BOARD", _MUSE, config="p50"),
    "muse-s": Board("MUSE_S_BOARD", _MUSE, config="p61"),
    # The Athena's sensors share one packet counter, so it cannot tell what any one of them lost.
    "muse-s-athena": Board("MUSE_S_ATHENA_BOARD", dict.fromkeys(_MUSE, _UNCOUNTED)),
}


class PresetReader:
    """Reads one preset's table. `description` is BrainFlow's, and `ecg` counts the electrodes from 0."""

    def __init__(self, device: str, board: Board, preset: int, description: Any, ecg: int | None) -> None:
        rate_hz = float(description["sampling_rate"])
        self.preset, self._counter = preset, board.counters[preset]
        self._count_row, self._time_row = description["package_num_channel"], description["timestamp_channel"]
        self._streams: list[tuple[Stream, list[int], int]] = []
        self._next_place = 0
        self._last_count: list[float] = []

        def add(signal: str, rows: list[int], unit: str, names: tuple[str, ...] = (), every: int = 1) -> None:
            if rows:
                stream = Stream(device, signal, "", names, unit, rate_hz / every, "arrival")
                self._streams.append((stream, rows, every))

        electrodes = dict(enumerate(description.get("eeg_channels", [])))
        if ecg is not None and ecg in electrodes:
            add("ecg", [electrodes.pop(ecg)], "uV")
        add("eeg", list(electrodes.values()), "uV", tuple(map(str, electrodes)))
        add("acc", description.get("accel_channels", []), "g", AXES, board.acc_every)
        add("gyro", description.get("gyro_channels", []), "deg/s", AXES)
        # Muse's drivers agree on the middle light alone, and BrainFlow's rows skip packets of the others.
        self._ppg_rows = description.get("ppg_channels", [])[1:2]
        add("ppg_ir", self._ppg_rows, "counts")
        add("optics", [] if self._ppg_rows else description.get("optical_channels", []), "")
        self._unread = np.empty((description["num_rows"], 0))
        self._last_packet = np.full(MUSE_PPG_PACKET, np.nan)

    def interrupt(self) -> None:
        """The board was opened anew, so its counter says nothing about the time between."""
        self._last_count = []
        self._unread = self._unread[:, :0]

    def _without_repeats(self, rows: Floats) -> Floats:
        """BrainFlow gives a packet whenever two of three lights have sent, so each third is a repeat."""
        rows = np.hstack([self._unread, rows])
        rows, self._unread = np.hsplit(rows, [rows.shape[1] - rows.shape[1] % MUSE_PPG_PACKET])
        packets = np.vstack([self._last_packet, rows[self._ppg_rows].reshape(-1, MUSE_PPG_PACKET)])
        self._last_packet = packets[-1]
        return rows[:, (packets[1:] != packets[:-1]).any(axis=1).repeat(MUSE_PPG_PACKET)]

    def read(self, rows: Floats) -> list[Event]:
        """BrainFlow gives a row for each channel, and a column for each sample."""
        if self._ppg_rows:
            rows = self._without_repeats(rows)
        if not rows.shape[1]:
            return []
        counts = np.append(self._last_count, rows[self._count_row])
        places = self._counter.places(counts)[len(self._last_count) :] - len(self._last_count)
        t, v = with_blanks(places, rows[self._time_row], rows.T)
        first, self._next_place, self._last_count = self._next_place, self._next_place + len(t), [counts[-1]]
        due = (Chunk(stream, t, v[:, its])[-first % every :: every] for stream, its, every in self._streams)
        return [each for each in due if len(each.t)]


class BrainFlowSource(Link):
    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        super().__init__(device)
        if (board := BOARDS.get(address.location.rstrip("/").lower())) is None:
            raise address.error(f"the boards are {', '.join(BOARDS)}.")
        address.only(("port", "ecg") if board.is_serial else ("name", "ecg"))
        self._board, self._port = board, address.query.get("port", "")
        if board.is_serial and not self._port:
            raise address.error(
                f"give the dongle's port, as in ?port=/dev/ttyUSB0 or ?port=COM3. {LIST_THEM}"
            )
        if _is_forbidden(self._port):
            raise address.error(PERMISSION)
        self._api = api = import_extra("brainflow.board_shim", "brainflow")
        try:
            api.BoardShim.disable_board_logger()
        except OSError as error:
            raise InputError("BrainFlow's package has no library for this kind of computer.") from error
        board_id = api.BoardIds[board.brainflow_name].value
        electrodes = [str(number) for number in range(len(api.BoardShim.get_eeg_channels(board_id)))]
        ecg = int(chosen) if (chosen := address.choice("ecg", electrodes)) else None
        self._tables = [
            PresetReader(device, board, preset, api.BoardShim.get_board_descr(board_id, preset), ecg)
            for preset in board.counters
        ]
        options = api.BrainFlowInputParams()
        options.serial_port, options.serial_number = self._port, address.query.get("name", "")
        options.other_info = board.other_info
        self._shim = api.BoardShim(board_id, options)
        # BrainFlow blocks. With one thread, a release waits for the call that was under way.
        self._thread = ThreadPoolExecutor(1)

    async def session(self) -> None:
        try:
            self.log.add(f"opening {self._board.brainflow_name} {self._board.config}")
            await self._call(self._start)
            self.log.add("started it")
            await self._poll()
        except self._api.BrainFlowError as error:
            raise self._explain(self._api.BrainFlowExitCodes(error.exit_code).name) from error
        finally:
            await asyncio.shield(self._call(self._release))

    def _call(self, function: Callable[[], Any]) -> "asyncio.Future[Any]":
        return asyncio.get_running_loop().run_in_executor(self._thread, function)

    def _start(self) -> None:
        self._shim.prepare_session()
        if self._board.config:
            self._shim.config_board(self._board.config)
        self._shim.start_stream()

    def _fetch(self) -> list[Any]:
        return [self._shim.get_board_data(preset=table.preset) for table in self._tables]

    def _release(self) -> None:
        with contextlib.suppress(self._api.BrainFlowError):
            if self._shim.is_prepared():
                self._shim.release_session()

    async def _poll(self) -> None:
        for table in self._tables:
            table.interrupt()
        heard_at, is_first = time.monotonic(), True
        while time.monotonic() - heard_at < SILENT_S:
            await asyncio.sleep(POLL_S)
            fetched = await self._call(self._fetch)
            if fetched[MAIN].shape[1]:
                if is_first:
                    self.connected("through BrainFlow")
                heard_at, is_first = time.monotonic(), False
            for table, rows in zip(self._tables, fetched, strict=True):
                self.log.add(f"came rows of preset {table.preset}", rows.shape[1])
                self.post(table.read(rows))
        self.silent_since = heard_at
        raise self._explain("")

    def _explain(self, code: str) -> LinkDown:
        if not self._board.is_serial:
            return LinkDown("no-answer", NO_HEADSET + (ATHENA if self._board is BOARDS["muse-s"] else ""))
        if _is_forbidden(self._port):
            return LinkDown("port-permission", PERMISSION)
        if code in ("UNABLE_TO_OPEN_PORT_ERROR", "SET_PORT_ERROR", "PORT_ALREADY_OPEN_ERROR"):
            return LinkDown("no-port", NO_PORT)
        return LinkDown("no-answer", NO_CYTON)


def _is_forbidden(port: str) -> bool:
    """Tells whether the user may not open the port. On Windows a port is no file, and anybody may."""
    if not port or sys.platform == "win32":
        return False
    return os.access(Path(port), os.F_OK) and not os.access(port, os.R_OK | os.W_OK)


async def search(address: Address) -> list[Sighting]:
    """Lists the serial ports that look like a Cyton's dongle. None of them is opened."""
    address.only(())
    ports = import_extra("serial.tools.list_ports", "brainflow").comports()
    return [
        Sighting(
            "cyton",
            "A Cyton's dongle; ecg=0 supposes that the ECG is on its first channel",
            f"brainflow://cyton?port={quote(port.device)}&ecg=0",
            PERMISSION.replace("you", "You", 1) if _is_forbidden(port.device) else "",
        )
        for port in ports
        if (port.vid, port.pid) == DONGLE_USB_ID
    ]
