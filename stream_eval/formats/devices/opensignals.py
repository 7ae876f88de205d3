"""OpenSignals text files, of BITalino and biosignalsplux: a line of JSON, then the converter's counts."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

import msgspec
import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Floats, Stream
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices import described
from stream_eval.formats.devices.described import NamedChannel
from stream_eval.formats.documents import read_json
from stream_eval.formats.table.dates import local_to_unix
from stream_eval.formats.table.rows import Rows, Table, resampled
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import RowTiming, Timed

COUNTING_SHARE = 0.9  # the first column counts samples if this share of its rises is by one
MAX_NUMBER = 2**53  # beyond it a float no longer counts in ones
_SENSORS = {
    "ecg": "ECG", "eda": "EDA", "eeg": "EEG", "ppg_green": "BVP|PPG|PULSE", "temperature": "TE?MP|NTC",
    "acc": "C?ACC|XYZ", "ppg_red": "[FH]SPO2",
}  # fmt: skip
_UNITS = {"ecg": "mV", "eda": "uS", "temperature": "degC", "acc": "g"}
_THERMISTOR = (1.12764514e-3, 2.34282709e-4, 8.77303013e-8)  # these are PLUX's Steinhart-Hart coefficients


class _Board(msgspec.Struct, rename={"rate_hz": "sampling rate", "converted": "convertedValues"}):
    column: list[str]
    sensor: list[str]
    resolution: list[int]
    """This lists the columns' bits. It ends with the sensors, and on a BITalino has the other columns too."""
    rate_hz: float
    date: str
    time: str
    device: str = "bitalino_rev"
    position: int = 0
    converted: int = 0

    @property
    def is_bitalino(self) -> bool:
        return self.device.lower().startswith("bitalino")


def read(table: Table, context: Context) -> list[Reading]:
    lines, name = described.first_lines(table), table.file.name
    header = next((found[0] for line in lines if (found := re.search(r"^\W*\{.*}", line))), "")
    end = next((n for n, line in enumerate(lines) if "endofheader" in line.lower()), None)
    if not header or end is None:
        raise InputError(f"{name} lacks part of OpenSignals' header. Save it again from OpenSignals.")
    if header.startswith('"'):  # a spreadsheet has quoted the line
        header = header.replace('""', '"')
    boards = read_json(header[header.index("{") :].encode(), dict[str, _Board], f"{name}, in its header")
    addresses = sorted(boards, key=lambda address: boards[address].position)
    fits = (0 < len(each.sensor) <= min(len(each.column), len(each.resolution)) for each in boards.values())
    if not boards or not all(fits):
        raise InputError(f"{name}: its header's sensors and columns do not match. Save it again.")
    labels = [label for address in addresses for label in boards[address].column]
    table = resampled(table, end + 1, labels)
    timing = _timing(table, boards[addresses[0]], context)  # the samples in a row were taken together
    readings, first = [], 0
    for address in addresses:
        reading = _read_board(table, boards[address], first, timing, context)
        device = "bitalino" if boards[address].is_bitalino else "plux"
        readings.append(replace(reading, device=device, model=address.replace(":", "")[-4:]))
        first += len(boards[address].column)
    return readings


def _read_board(table: Table, board: _Board, first: int, timing: RowTiming, context: Context) -> Reading:
    """The board's columns start at `first`, and the last of them are the sensors."""
    rate_hz, count = described.checked_rate(table.file, board.rate_hz), len(board.sensor)
    columns = range(first + len(board.column) - count, first + len(board.column))
    channels: list[NamedChannel] = []
    for i, label, sensor in zip(columns, board.column[-count:], board.sensor, strict=True):
        signal = next((each for each, pattern in _SENSORS.items() if re.match(pattern, sensor.upper())), "")
        if signal == "ppg_red" and channels and channels[-1].signal == signal:
            signal = "ppg_ir"  # an oximeter fills two columns
        channels.append(NamedChannel(i, label, signal))

    def pick(stream: Stream, among: tuple[int, ...]) -> Pick:
        if stream.unit or stream.signal not in _UNITS:  # the user gave the unit, or counts will do
            return described.pick(stream, among)
        stream = replace(stream, unit=_UNITS[stream.signal])
        if board.converted:
            return described.pick(stream, among)
        at = [i - columns.stop for i in among]
        full_scale = 2.0 ** np.array([min(max(board.resolution[i], 1), 32) for i in at])
        transfer = _transfer(stream.signal, board, board.sensor[at[0]].upper())
        return described.pick(stream, among, lambda counts: transfer(counts / full_scale))

    picks = [pick(*each) for each in described.streams_of(channels, context, rate_hz)]
    return described.explained(table_reading(table, timing, picks, context), table.file)


def _transfer(signal: str, board: _Board, sensor: str) -> Callable[[Floats], Floats]:
    """Give PLUX's transfer function, from a share of the converter's range to the signal's unit."""
    if signal == "ecg":
        span_mv = 3.3 / 1.1 if board.is_bitalino else 3.0 / 1.019
        return lambda share: (share - 0.5) * span_mv
    if signal == "acc":  # with the maker's default calibration
        low, high = (400 / 1024, 608 / 1024) if board.is_bitalino else (28_000 / 65_536, 38_000 / 65_536)
        return lambda share: 2 * (share - low) / (high - low) - 1
    if signal == "eda" and board.device == "bitalino" and not sensor.endswith("REV"):
        # The first model measures resistance, in MΩ.
        return lambda share: 1 / (1 - np.where(share < 1, share, np.nan))
    if signal == "eda":
        return lambda share: 25 * share
    if board.is_bitalino and not sensor.startswith("NTC"):
        return lambda share: (3.3 * share - 0.5) * 100
    return _thermistor_celsius


def _thermistor_celsius(share: Floats) -> Floats:
    share = np.where((share > 0) & (share < 1), share, np.nan)
    log_ohm = np.log(1e4 * share / (1 - share))
    a, b, c = _THERMISTOR
    kelvin: Floats = 1 / (a + b * log_ohm + c * log_ohm**3)
    return kelvin - 273.15


def _timing(table: Table, board: _Board, context: Context) -> RowTiming:
    """Time the rows by their sequence number, so that samples lost over Bluetooth shift nothing."""
    try:
        began = datetime.strptime(f"{board.date} {board.time.partition('.')[0]}", "%Y-%m-%d %H:%M:%S")
        start = local_to_unix(began, context.zone) + float(f"0.{board.time.partition('.')[2] or 0}")
    except (ValueError, OverflowError) as error:
        raise InputError(f"{table.file.name}: its header's date or time is invalid. Correct it.") from error
    period = 16 if board.is_bitalino else 32_768  # the number wraps at a multiple of this
    numbers = table.sample.numbers[0]
    rises = np.diff(numbers[np.abs(numbers) < MAX_NUMBER]) % period
    if np.count_nonzero(rises == 1) <= COUNTING_SHARE * np.count_nonzero(rises):
        return described.at_rate(board.rate_hz, start, "local")

    def timer(blocks: Iterable[Rows]) -> Timed:
        last, index = np.empty(0), 0.0
        for rows in blocks:
            known = np.abs(rows.numbers[0]) < MAX_NUMBER
            t, numbers = np.full(rows.count, np.nan), rows.numbers[0][known]
            if len(numbers):
                indexes = index + np.cumsum(
                    np.diff(numbers, prepend=last if len(last) else numbers[0]) % period
                )
                t[known], last, index = start + indexes / board.rate_hz, numbers[-1:], indexes[-1]
            yield rows, t

    conclusion = f"the rows are at {board.rate_hz:g} Hz, by their sequence number"
    return RowTiming("local", timer, (0,)).because(conclusion, "the file says so")
