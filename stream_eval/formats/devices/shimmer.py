"""Shimmer's Consensys export: a row of names such as `Shimmer_AB12_PPG_A13_CAL`, then a row of units."""

import re
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Stream
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices import described
from stream_eval.formats.devices.described import NamedChannel
from stream_eval.formats.table.columns import MAX_NAME_CHARS
from stream_eval.formats.table.layout import is_value
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.formats.table.streams import Pick, table_reading
from stream_eval.formats.table.timing import column_timing
from stream_eval.signals import signal_named
from stream_eval.units import known_unit

DEVICE = "shimmer"
HELD_SHARE = 0.5  # if a larger share of rows has an interval, the last one is repeated between beats
_TIME = re.compile(r"(?i).{0,60}timestamp[\w ]{0,30}[_ ](un)?cal\b")
_RESISTANCE = r"gsr((_skin)?_resistance)?_cal"
_CHANNELS = (  # the patterns are in order of preference
    ("ecg", r"ecg_ll.ra(_\d+bit)?_(un)?cal"),  # lead II
    ("ecg", r"ecg_(la.ra|ll.la|vx.rl)(_\d+bit)?_(un)?cal"),
    ("ppg_green", r"ppg\d?(_a\d+)?_(un)?cal"),
    ("eda", r"gsr(_skin)?_conductance_cal"),
    ("eda", _RESISTANCE),
    ("hr", r"(ecg|ppg)_?to_?hr.*_cal"),
    ("ibi", r"(ecg|ppg)_ibi.*_cal"),
    ("temperature", r"skin_temp(erature)?_cal"),  # the other thermometers are inside the case
    ("acc", r"accel_ln_[xyz]_cal"),
    ("acc", r"accel_wr_[xyz]_cal"),
    ("acc", r"(\w+_)?acc(el|elerometer)?_[xyz]_cal"),
    ("gyro", r"(\w+_)?gyro(scope)?_[xyz]_cal"),
    ("mag", r"(\w+_)?mag(netometer)?_[xyz]_cal"),
    ("markers", r"event_marker_cal"),
    ("", r".*"),
)
_FORMATS = {"CAL": "_CAL", "RAW": "_UNCAL", "": ""}
_NOT_SAMPLES = re.compile(r"(?i)timestamp|status|range")


def read(table: Table, context: Context) -> list[Reading] | None:
    if not (header := _header(table)):
        return None
    labels, units, first_line = header
    table = resampled(table, first_line, labels)
    # One file may hold several sensor units, each with its own times and with its name before its columns.
    times = filter(_TIME.match, labels)
    prefixes = [re.split(r"(?i)(?:system_)?timestamp", each)[0].lower() for each in times]
    columns: dict[str, dict[int, tuple[str, str]]] = {prefix: {} for prefix in prefixes}
    for i, label in enumerate(labels):
        prefix = max(filter(label.lower().startswith, prefixes), key=len, default=prefixes[0])
        columns[prefix][i] = label, units[i]
    return [_of_unit(table, prefix, own, context) for prefix, own in columns.items()]


def _of_unit(table: Table, prefix: str, columns: dict[int, tuple[str, str]], context: Context) -> Reading:
    """Read one sensor unit. `columns` has the label and the unit of measure of each of its columns."""
    times = [i for i, (label, _) in columns.items() if _TIME.match(label) and "uncal" not in label.lower()]
    time = min(times, key=lambda i: not re.search(r"(?i)unix|system", columns[i][0]), default=None)
    if time is None or not (timing := column_timing(table, time, context.assuming(time_unit="ms"), ())):
        raise InputError(f"{table.file.name} has no calibrated times. Export it as Calibrated, in Consensys.")
    ranked = []
    for i, (label, unit) in columns.items():
        name = re.sub(f"(?i)^{re.escape(prefix)}", "", label)[:MAX_NAME_CHARS]
        if name and not _NOT_SAMPLES.search(name):
            rank = next(n for n, each in enumerate(_CHANNELS) if re.fullmatch(each[1], name.lower()))
            signal = _CHANNELS[rank][0]
            if signal == "ibi" and np.mean(table.sample.numbers[i] > 0) > HELD_SHARE:
                signal = ""
            unit = unit or ("kOhms" if _CHANNELS[rank][1] == _RESISTANCE else "")
            unit = known_unit(unit, like=signal_named(signal).unit) or unit.replace("no_units", "")
            ranked.append(((rank, "uncal" in name.lower()), NamedChannel(i, name, signal, unit)))
    # An answer may give a column's name with or without the name of the sensor unit.
    context = context.assuming({c.label: context.named(columns[c.index][0]) for _, c in ranked})
    channels = [channel for _, channel in sorted(ranked, key=lambda each: each[0])]
    picks = [_pick(*each) for each in described.streams_of(channels, context)]
    reading = described.explained(table_reading(table, timing, picks, context), table.file)
    return replace(reading, device=DEVICE, model=prefix.removeprefix(DEVICE).strip("_"))


def _header(table: Table) -> tuple[list[str], list[str], int] | None:
    """Find the columns' names, their units, and the number of the line below them."""
    lines = described.first_lines(table)
    filled = ((n, row) for n, line in enumerate(lines) if any(row := described.cells(table, line)))
    above: list[str] = []
    for at, row in filled:
        labels = row
        if set(row) <= _FORMATS.keys():  # ShimmerCapture has them in a row of their own
            labels = [name + _FORMATS[each] for name, each in zip(above, row, strict=False)]
        if any(map(_TIME.fullmatch, labels)):
            below, units = next(filled, (at, [""]))
            if any(map(is_value, units)):
                below, units = at, []
            return [label.replace(" ", "_") for label in labels], units + [""] * len(labels), below + 1
        above = row
    return None


def _pick(stream: Stream, columns: tuple[int, ...]) -> Pick:
    pick = described.pick(stream, columns)
    if stream.signal == "ibi":  # in the row at which the beat was detected, and -1 in all others
        return pick.having(stamps="arrival")
    if stream.signal == "markers":  # -1 is none, and an event's code is repeated for as long as it lasts
        return pick.where(columns[0], lambda code: (code > 0) & (np.diff(code, prepend=-1) != 0))
    return pick
