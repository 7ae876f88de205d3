"""Empatica's wristbands, which give a file for each signal.

An E4's file has the start in its first row and the rate in its second. An EmbracePlus's has a row a minute.
"""

import re
from dataclasses import replace
from datetime import UTC
from itertools import islice

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Notice, Stream
from stream_eval.formats import plain
from stream_eval.formats.base import IGNORE, Context, Reading, is_unix
from stream_eval.formats.devices import described
from stream_eval.formats.files import File
from stream_eval.formats.table.columns import signal_of
from stream_eval.formats.table.dates import take_apart, wall_seconds
from stream_eval.formats.table.quantities import readings
from stream_eval.formats.table.rows import Table, below, resampled
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import by_column, column_timing
from stream_eval.signals import signal_named

DEVICE = "empatica"
COUNTS_PER_G = 64
FIRST_ROW_BYTES = 100  # this covers the first row and some of the second
_FILES = {"eda": "eda", "temp": "temperature", "hr": "hr", "bvp": "ppg_green", "acc": "acc"}
_SIGNALS_AT = {1.0: ("hr",), 4.0: ("eda", "temperature"), 32.0: ("acc",), 64.0: ("ppg_green",)}  # by rate


def read(table: Table, context: Context) -> list[Reading] | None:
    filled = table.sample.text[0].is_not_null().arg_true()[:2].to_list()
    if not filled or len(table.names) > 3 or any(name.is_time for name in table.names):
        return None
    words = re.findall(r"[a-z]+", table.file.path.stem.lower())
    start = _start(table, filled[0])
    if np.isnan(start):
        if _lacks_only_its_start(table):
            raise InputError(
                f"{table.file.name} is laid out as an Empatica E4's, but its first row is not the start in "
                "Unix time. Export it again."
            )
        return None
    beside_start = [cells[filled[0]] for cells in islice(table.sample.text.values(), 1, None)]
    if beside_start and (beside_start[0] or "").upper() == "IBI":
        reading = _intervals(below(table, filled[0]), start, context)
    elif "tags" in words and not any(beside_start):
        reading = _tags(table, context)
    elif len(filled) == 2 and (signal := _signal(table, filled[1], words, context)):
        rate_hz = float(table.sample.numbers[0][filled[1]])
        reading = _sampled(below(table, filled[1]), signal, start, rate_hz, context)
    else:
        return None
    wearer = "_".join(word for word in words if word not in (*_FILES, "ibi", "tags"))  # left_EDA.csv
    return [replace(reading, device=DEVICE, model=wearer, companions=_without_samples(table.file))]


def read_minutes(table: Table, context: Context) -> list[Reading]:
    (reading,) = plain.read(table, context.assuming({"missing_value_reason": IGNORE}, time="timestamp_unix"))
    text = f"{table.file.name}: each value is the mean of the minute that starts at its time."
    notice = Notice(f"{text} Score it with --epoch 60.", code="inferred")
    return [replace(reading, device="embraceplus", notices=(*reading.notices, notice))]


def _without_samples(file: File) -> tuple[str, ...]:
    """Name the files with no samples that an export has, even if no button was pressed or beat trusted."""
    lists = filter(None, map(file.beside, ("tags.csv", "IBI.csv")))
    empty = [each.name for each in lists if re.fullmatch(rb"\s*(.*IBI\s*)?", each.read(FIRST_ROW_BYTES))]
    return (str(file.path.with_name("info.txt")), *empty)


def _start(table: Table, row: int) -> float:
    """Read the start as Unix time, or give NaN. Some public datasets write it as a date in UTC."""
    if is_unix(number := float(table.sample.numbers[0][row])):
        return number
    if not np.isnan(number) or not re.match(r"\d{4}-", table.sample.text[0][row]):
        return np.nan
    stamps = take_apart(table.sample.text[0][row : row + 1])
    return float((wall_seconds(stamps, "ymd") - np.nan_to_num(stamps.offset_s))[0])


def _lacks_only_its_start(table: Table) -> bool:
    """Read as any other table, its rate would be a sample, and its gaps between beats would close."""
    stem, names, first = table.file.path.stem.lower(), table.names, table.sample.numbers[0]
    if stem == "ibi" and len(names) == 2 and names[1].key == "ibi" and not names[0].may_be_time:
        follows = np.isclose(np.diff(first), table.sample.numbers[1][1:], rtol=0, atol=1e-3)
        return 2 * int(follows.sum()) > len(follows)
    rates = [rate_hz for rate_hz, signals in _SIGNALS_AT.items() if _FILES.get(stem) in signals]
    is_unnamed = not table.layout.has_header or not signal_of(names[0])[0]
    return is_unnamed and len(names) == (3 if stem == "acc" else 1) and bool(np.isin(first[:2], rates).any())


def _signal(table: Table, rate_row: int, words: list[str], context: Context) -> str:
    """Tell the signal by the file's name, or else by its rate. It is empty if the row holds no E4's rate."""
    column = table.names[0].text
    if not (possible := _SIGNALS_AT.get(float(table.sample.numbers[0][rate_row]), ())):
        return ""
    if (told := context.named(column)) in _FILES.values():
        return told
    possible = tuple(_FILES[word] for word in words if _FILES.get(word) in possible) or possible
    if len(possible) > 1:
        raise InputError(
            f"{table.file.name} is an Empatica E4's skin conductance or temperature, and its name does not "
            f"tell which. Give {table.file.answer(column, 'eda')}, or the same with temperature."
        )
    return possible[0]


def _sampled(table: Table, signal: str, start: float, rate_hz: float, context: Context) -> Reading:
    stream = Stream(DEVICE, signal, unit=signal_named(signal).unit, rate_hz=rate_hz)
    pick = Pick(stream, (0,))
    if signal == "acc":
        if len(table.names) != 3:
            raise InputError(f"{table.file.name} lacks an axis of the E4's acceleration. Export it again.")
        stream = replace(stream, channels=("x", "y", "z"), unit="g")
        pick = Pick(stream, (0, 1, 2), lambda t, v, rows: (t, v / COUNTS_PER_G))
    pick = pick.because(f"it is an Empatica E4's {signal}", "of its first two rows and its name")
    return table_reading(table, described.at_rate(rate_hz, start, "unix"), [pick], context)


def _intervals(table: Table, start: float, context: Context) -> Reading:
    """Only the intervals that the E4 trusts are listed, each at the beat that ends it."""
    pick = Pick(Stream(DEVICE, "ibi", unit="ms"), (1,), lambda t, v, rows: (t, readings("ibi", v * 1000)))
    timing = by_column("unix", 0, lambda seconds: start + seconds)
    return table_reading(table, timing, [pick], context)


def _tags(table: Table, context: Context) -> Reading:
    """Read the times at which the button was pressed."""
    # The file has no header, so a first line that was taken for one is a damaged tag.
    table = resampled(table, 0, ["column 1"])
    timing = column_timing(table, 0, replace(context, zone=UTC), ["markers"])
    if timing is None:
        raise InputError(f"{table.file.name} is an Empatica E4's tags, but few are times. Export it again.")
    pick = Pick(Stream(DEVICE, "markers"), (0,), lambda t, v, rows: (t, np.full((len(t), 1), "tag", object)))
    return table_reading(table, replace(timing, kind="unix"), [pick], context)
