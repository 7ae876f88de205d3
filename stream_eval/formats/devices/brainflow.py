"""BrainFlow's `write_file` and streamer output. It has no header, so width and rate tell the board."""

from dataclasses import dataclass, replace

import numpy as np

from stream_eval.events import Floats, Notice, Stream
from stream_eval.formats import plain
from stream_eval.formats.base import EMOTIBIT, EPOCH_S, Context, Inference, Reading
from stream_eval.formats.devices import openbci
from stream_eval.formats.devices.apps import MUSE
from stream_eval.formats.emotibit.tags import TAGS
from stream_eval.formats.table.quantities import marker_channel
from stream_eval.formats.table.rows import Rows, Table, below, renamed
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import column_timing

RATE_TOLERANCE = 0.15  # an EmotiBit is off by 3%; another board's motion sensor has 20 Hz against its 25
SLOWEST_EXG_HZ = 60.0  # this is half a Daisy's rate, since packets get lost
MIN_PPG_COUNTS = 200  # no temperature is this high
_OPENBCI_CHANNELS = {15: 4, 24: 8, 32: 16}  # the widths are a Ganglion's, a Cyton's and a Daisy's


@dataclass(frozen=True, slots=True)
class Preset:
    device: str
    width: int
    rate_hz: float
    streams: dict[Stream, tuple[int, ...]]
    """Each stream comes with its columns."""


def _emotibit(width: int, rate_hz: float, *codes: str) -> Preset:
    return Preset(EMOTIBIT, width, rate_hz, {TAGS[code].stream(""): (i,) for i, code in enumerate(codes, 1)})


_AXES = ("x", "y", "z")
_MUSE_MOTION: dict[Stream, tuple[int, ...]] = {
    Stream("", "acc", "", _AXES, "g"): (1, 2, 3),
    Stream("", "gyro", "", _AXES, "deg/s"): (4, 5, 6),
}
_SKIN = ("EA", "T1", "TH")  # the temperatures are repeated to fill the rows of the faster EDA
_PRESETS = (
    _emotibit(12, 25, *(sensor + axis for sensor in "AGM" for axis in "XYZ")),
    _emotibit(6, 25, "PI", "PR", "PG"),
    _emotibit(6, 100, "PI", "PR", "PG"),
    _emotibit(6, 15, *_SKIN),
    _emotibit(8, 15, *_SKIN),
    Preset(MUSE, 6, 64, {Stream("", "ppg_ir"): (2,)}),
    Preset(MUSE, 9, 52, _MUSE_MOTION),
)


def read(table: Table, context: Context) -> list[Reading] | None:
    width = len(table.names)
    if table.layout.has_header or width < 6:
        return None
    if table.sample.block(range(width))[0].tolist() == list(range(width)):  # pandas numbers the columns
        table = below(table, 0)
    if (time := _time_column(table)) is None:
        return None
    rate_hz = openbci.measured_hz(table.sample.numbers[time])
    shape = f"it has no header and {width} columns at {rate_hz:.0f} Hz"
    table = renamed(table, {i: "timestamp" if i == time else f"column {i + 1}" for i in range(width)})
    if (count := _OPENBCI_CHANNELS.get(width)) and not 0 < rate_hz < SLOWEST_EXG_HZ:
        exg, acc = range(1, count + 1), range(count + 1, count + 4)
        reading = openbci.board(table, context, exg, acc, time + 1, 0.0)
    elif preset := _preset(table, rate_hz):
        reading = _of_preset(table, context, preset, time)
    else:
        (reading,) = plain.read(table, context.assuming(time="timestamp"))
        text = f"{table.file.name} looks like BrainFlow's, but {shape}, which does not tell the board."
        return [replace(reading, notices=(Notice(text, code="board-unknown"), *reading.notices))]
    said = Inference(f"it is BrainFlow's file for the board {reading.device}", shape)
    return [replace(reading, inferences=(said, *reading.inferences))]


def _time_column(table: Table) -> int | None:
    """Every board starts with a packet counter, and has Unix time before its markers."""
    numbers, width = table.sample.numbers, len(table.names)
    counter = np.nan_to_num(numbers[0], posinf=0, neginf=0)
    if not np.all((counter % 1 == 0) & (counter >= 0) & (counter < 2**16)):
        return None
    for time in (width - 2, 4):  # an EmotiBit's battery comes after its markers
        stamped = np.mean((numbers[time] > EPOCH_S[0]) & (numbers[time] < EPOCH_S[1])) > 0.5
        if stamped and table.is_numeric(time + 1):
            return time
    return None


def _preset(table: Table, rate_hz: float) -> Preset | None:
    counts = np.mean(table.sample.numbers[2] > MIN_PPG_COUNTS) > 0.5
    for preset in _PRESETS:
        fits = preset.width == len(table.names) and abs(rate_hz / preset.rate_hz - 1) < RATE_TOLERANCE
        if fits and not (counts and _is_skin(preset)):  # a pulse that lost packets is as slow as the skin
            return preset
    return None


def _is_skin(preset: Preset) -> bool:
    return any(stream.signal == "eda" for stream in preset.streams)


def _once_measured(t: Floats, v: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """BrainFlow writes a temperature of 0 until the first one comes."""
    return t, np.where(v == 0, np.nan, v)


def _of_preset(table: Table, context: Context, preset: Preset, time: int) -> Reading:
    picks = [
        Pick(replace(stream, device=preset.device, stamps="arrival", rate_hz=preset.rate_hz), columns)
        for stream, columns in preset.streams.items()
        if table.sample.block(columns).any() or not _is_skin(preset)  # not every model has a thermopile
    ]
    picks = [replace(p, convert=_once_measured) if p.stream.signal == "temperature" else p for p in picks]
    if preset is _PRESETS[0]:  # BrainFlow's default preset, where markers go
        picks.append(marker_channel(preset.device, time + 1))
    timing = column_timing(table, time, context, ["eeg"])
    assert timing is not None  # the column was found by its times
    return replace(table_reading(table, timing, picks, context), device=preset.device)
