"""The boards, and the streams in each of BrainFlow's tables of samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_eval.events import Chunk, Event, Floats, Stream
from stream_eval.streams.timing.rows import PacketCounter, with_blanks

MAIN, MOTION, OPTICAL = 0, 1, 2  # BrainFlow has a preset, or table, for each sample rate.
AXES = ("x", "y", "z")
MUSE_PPG_PACKET = 6  # The Muse sends this many samples of one light at a time.


@dataclass(frozen=True, slots=True)
class Board:
    brainflow_name: str
    counters: Mapping[int, PacketCounter]
    """The packet counter of each preset."""
    is_serial: bool = False
    acc_every: int = 1
    """The rows between two readings of the accelerometer repeat the first."""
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

        def add(
            signal: str, rows: list[int], unit: str, channels: tuple[str, ...] = (), every: int = 1
        ) -> None:
            if rows:
                self._streams.append(
                    (Stream(device, signal, "", channels, unit, rate_hz / every, "arrival"), rows, every)
                )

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
        due = (
            (stream, channels, slice(-first % every, None, every))
            for stream, channels, every in self._streams
        )
        return [
            Chunk(stream, t[kept], v[kept][:, channels]) for stream, channels, kept in due if len(t[kept])
        ]
