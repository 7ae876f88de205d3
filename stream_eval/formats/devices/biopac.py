"""Biopac's AcqKnowledge and Student Lab: what their channels are, and their export as text."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.channels import explained
from stream_eval.formats.devices import described
from stream_eval.formats.devices.described import NamedChannel
from stream_eval.formats.table import dates
from stream_eval.formats.table.cells import is_value
from stream_eval.formats.table.rows import Table
from stream_eval.formats.table.streams import table_reading
from stream_eval.formats.table.timing import RowTiming
from stream_eval.units import SECONDS, converter, known_unit

DEVICE = "biopac"
_CHANNELS = (  # the signal, how its label starts, and a unit that its own must convert to
    ("hr", r"(heart|pulse|ecg|ekg|ppg)\W*rate|hr\b|pulse", "bpm"),
    ("ecg", r"ecg|ekg", "mV"),
    ("eda", r"eda|gsr|skin\W*cond|sc[lr]?\b", "µS"),
    ("ppg_ir", r"ppg|pulse|pleth", "V"),
    ("temperature", r"skt|(skin\W*)?temp", "°C"),
    ("spo2", r"spo2|sao2|oxy|o2\W*sat", "%"),
)
_DERIVED = re.compile(r"(?i)differen|deriv|integr|phasic|r.wave|amplitude")
_PERIOD = re.compile(r"(?i)\W*(\d+[.,]?\d*(?:e-?\d+)?) ?(m?)sec/sample")
_PADDING = ' \t,;"'


def channel(index: int, label: str, unit: str) -> NamedChannel:
    label = label.strip() or f"channel {index + 1}"
    unit = known_unit(unit) or unit.strip()
    fitting = (
        signal
        for signal, start, wanted in _CHANNELS
        if re.match(start, label.lower()) and converter(unit, wanted)
    )
    return NamedChannel(index, label, "" if _DERIVED.search(label) else next(fitting, ""), unit)


def read(table: Table, context: Context) -> list[Reading] | None:
    above = (*table.layout.preamble[:10], [name.text for name in table.layout.names[:2]])
    period = next((found for row in above if (found := _PERIOD.match(",".join(row)))), None)
    if period is None:
        return None
    period_s = float(period[1].replace(",", ".")) / (1000 if period[2] else 1)
    rate_hz = described.checked_rate(table.file, 1 / period_s if period_s else 0.0)
    lines = described.first_lines(table)
    table, channels = _below_header(table, lines)
    picks = [described.pick(*each) for each in described.streams_of(channels, context, rate_hz)]
    reading = table_reading(table, _timing(table, lines, rate_hz, context), picks, context)
    return [replace(explained(reading, table.file), device=DEVICE)]


def _below_header(table: Table, lines: list[str]) -> tuple[Table, list[NamedChannel]]:
    """The header has a count of channels, a label and a unit for each, column heads and sample counts."""
    count_at = next((n for n, line in enumerate(lines) if re.match(r"(?i)\W*\d+ channels?\b", line)), 0)
    heads_at = next((n for n in range(count_at, len(lines)) if _are_heads(table, lines[n])), 0)
    heads = list(filter(None, described.cells(table, lines[heads_at])))
    columns = [i for i, head in enumerate(heads) if not _seconds(head)]
    pairs = [line.strip(_PADDING) for line in lines[count_at + 1 : heads_at]]
    if len(pairs) != 2 * len(columns):  # otherwise a blank line is a channel with no unit
        pairs = list(filter(None, pairs))
    if not pairs or len(pairs) != 2 * len(columns):
        raise InputError(f"{table.file.name} lacks part of Biopac's header. Export it again, with all of it.")
    table = described.rows_from(table, _first_sample(table, lines, heads_at + 1, columns[0] > 0), heads)
    return table, list(map(channel, columns, pairs[::2], pairs[1::2]))


def _first_sample(table: Table, lines: list[str], start: int, has_times: bool) -> int:
    """Find the first sample's line. The counts of samples may come before it, and have no time."""
    rows = (
        (n, described.cells(table, lines[n])) for n in range(start, len(lines)) if lines[n].strip(_PADDING)
    )
    if has_times:
        return next((n for n, cells in rows if is_value(cells[0])), start)
    n, cells = next(rows, (start, [""]))
    return n + 1 if all(re.fullmatch(r"(?i)\d*( samples?)?", cell) for cell in cells) else n


def _seconds(head: str) -> float:
    """The length of the unit that heads a column of times, or 0 for any other column."""
    return SECONDS.get("h" if head.lower() == "hr" else known_unit(head, like="s"), 0.0)


def _are_heads(table: Table, line: str) -> bool:
    heads = [cell.lower() for cell in described.cells(table, line) if cell]
    if heads and _seconds(heads[0]):
        heads.pop(0)
    return bool(heads) and all(re.fullmatch(r"ch\d+", head) for head in heads)


def _timing(table: Table, lines: list[str], rate_hz: float, context: Context) -> RowTiming:
    """The column of times is rounded to six digits, so only its first value is used."""
    times = table.sample.numbers[0][np.isfinite(table.sample.numbers[0])]
    start = float(times[:1].sum()) * _seconds(table.layout.names[0].text)
    began = next((line for line in lines[:10] if "recording on:" in line.lower()), "")
    stamps = dates.take_apart(pl.Series([began.partition(":")[2].strip(_PADDING)]))
    wall = dates.wall_seconds(stamps, "ymd")
    if stamps.orders != ("ymd",) or np.isnan(wall[0]):
        return described.at_rate(rate_hz, start, "elapsed")
    start += float(dates.Localiser(context.zone)(wall)[0])
    return described.at_rate(rate_hz, start, "local")
