"""MATLAB files up to version 7. The variables of one length are the columns of one table.

A matrix is a column for each of its rows, `sig1`, `sig2` and so on, and a struct's field is `data.ppg`. Only
those are read that `--read` names, or whose own name tells their signal.
"""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.formats import plain
from stream_eval.formats.base import IGNORE, Context, Inference, Reading, squash
from stream_eval.formats.files import File, Unrecognised, blamed, unpacked
from stream_eval.formats.inflate import Pieces, stream_of
from stream_eval.formats.limits import MAX_CHANNELS, MAX_LOADED_BYTES
from stream_eval.formats.table.binary_tables import BATCH_ROWS
from stream_eval.formats.table.columns import LISTED_NAMES, parse_name, signal_of
from stream_eval.formats.table.rows import open_table
from stream_eval.formats.table.stated import RATE_NAME
from stream_eval.signals import PPG_SIGNALS

REFERENCE = "ecg"  # an ECG or its beats go to this device, where the file has a pulse too
_FROM_AN_ECG = re.compile(r"(?i)e[ck]g|qrs|r_?peak")
_BYTES_IN_A_NUMBER = 8


@dataclass(frozen=True, slots=True)
class _Column:
    variable: str
    name: str
    values: Any
    signal: str
    """A column of times has no signal."""


def read(file: File, context: Context) -> list[Reading]:
    variables = dict(_variables(_load(file), ""))
    tables: dict[int, list[_Column]] = {}
    for variable, rows in variables.items():
        for column in _columns(variable, rows, context):
            tables.setdefault(len(column.values), []).append(column)
    tables = {length: each for length, each in tables.items() if any(column.signal for column in each)}
    if not tables:
        raise _unnamed(file, variables)
    has_pulse = any(column.signal in PPG_SIGNALS for each in tables.values() for column in each)
    readings = []
    for columns in tables.values():
        reading = _table(file, columns, _stated_rate(variables, columns), context)
        # Variables of different lengths were not sampled together, so the ECG keeps a clock of its own.
        if has_pulse and all(_is_from_an_ecg(column) for column in columns if column.signal):
            said = Inference(f"{columns[-1].variable} is the reference", "it is from an ECG", True)
            reading = replace(reading, device=REFERENCE, role="reference", inferences=(said,))
        readings.append(reading)
    return readings


def _load(file: File) -> dict[str, Any]:
    from scipy.io import matlab

    with unpacked(file) as path, blamed(file, "MATLAB file"), warnings.catch_warnings(action="ignore"):
        if matlab.matfile_version(path)[0] > 1:
            raise Unrecognised(
                f"{file.name} is a MATLAB file of version 7.3, which is not read. Save it again in MATLAB "
                "with save(FILE, '-v7')."
            )
        numbers = sum(math.prod(shape) for _, shape, _ in matlab.whosmat(path))
        if max(file.size, numbers * _BYTES_IN_A_NUMBER) > MAX_LOADED_BYTES:
            raise InputError(f"{file.name} is over {MAX_LOADED_BYTES >> 30} GiB, the limit. Split it.")
        return dict(matlab.loadmat(path, simplify_cells=True))


def _variables(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Give each array of numbers under its path, with a row for each channel."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _variables(each, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for number, each in enumerate(value[:MAX_CHANNELS], 1):
            yield from _variables(each, f"{name}{number}")
    elif (rows := np.atleast_2d(value)).dtype.kind in "fiub" and rows.ndim == 2 and rows.size:
        yield name, rows.T if len(rows) > rows.shape[1] else rows


def _columns(variable: str, rows: Any, context: Context) -> Iterator[_Column]:
    own = parse_name(variable.rpartition(".")[2])
    if rows.shape[1] == 1 or len(rows) > MAX_CHANNELS:
        return
    for number, values in enumerate(rows, 1):
        name = variable if len(rows) == 1 else f"{variable}{number}"
        told_time = squash(context.settings.get("time", "")) == squash(name)
        # With answers given, a file that holds two devices can be read for one of them.
        signal = context.named(name, variable) or ("" if context.names else signal_of(own)[0])
        if told_time or (not signal and own.is_time and len(rows) == 1):
            yield _Column(variable, name if told_time else own.text, values, "")
        elif signal not in ("", IGNORE):
            yield _Column(variable, name, values, signal)


def _is_from_an_ecg(column: _Column) -> bool:
    of_the_heart = column.signal in ("beats", "ibi", "hr")
    return column.signal == "ecg" or (of_the_heart and bool(_FROM_AN_ECG.search(column.variable)))


def _stated_rate(variables: dict[str, Any], columns: list[_Column]) -> str:
    """Write a title line for a number named like `fs`, in the table's own struct or else outside any."""
    for struct in (columns[-1].variable.rpartition(".")[0], ""):
        for name, rows in variables.items():
            parent, _, own = name.rpartition(".")
            if parent == struct and rows.size == 1 and re.fullmatch(RATE_NAME, squash(own)):
                return f"Sample rate: {rows.item():.10g} Hz\n"
    return ""


def _table(file: File, columns: list[_Column], title: str, context: Context) -> Reading:
    """Read the columns as text, so that their times and units are worked out as in any other table."""
    for column in columns:  # `--read VARIABLE:rate=HZ` answers for one table
        scoped = context.answering(context.hints, f"{file.name}/{column.variable}")
        context = replace(context, settings={**context.settings, **scoped.settings})
    signals = {column.signal for column in columns}
    if "beats" in signals and len(columns) > 1 and "" not in signals:
        times = next(column for column in columns if column.signal == "beats")
        if np.all(np.diff(times.values) > 0):  # the rate and the intervals follow from the times of the beats
            columns = [times]
    known = {column.name: column.signal for column in columns if column.signal}
    units = {squash(each.name): context.units.get(squash(each.variable), "") for each in columns}
    context = replace(context.assuming(known), units={**units, **context.units})
    text = replace(file, opener=lambda: stream_of(_text(file, columns, title)), on_disk=None)
    (reading,) = plain.read(open_table(text, context), context)
    return replace(reading, layout=f"{reading.layout} {columns[-1].variable}")


def _text(file: File, columns: list[_Column], title: str) -> Pieces:
    frame = pl.DataFrame({each.name: each.values.astype(np.float64) for each in columns})
    yield title.encode()
    for first in range(0, frame.height, BATCH_ROWS):
        file.done = file.size * first // frame.height
        yield frame.slice(first, BATCH_ROWS).write_csv(include_header=not first).encode()


def _unnamed(file: File, variables: dict[str, Any]) -> Unrecognised:
    series = {name: rows for name, rows in variables.items() if rows.shape[1] > 1}
    if not series:
        return Unrecognised(f"{file.name} is a MATLAB file with no series of numbers. Export it as CSV.")
    sizes = [f"{name} ({len(rows)} by {rows.shape[1]:,})" for name, rows in series.items()]
    first = next(iter(series))
    return Unrecognised(
        f"{file.name} is a MATLAB file with the variables {', '.join(sizes[:LISTED_NAMES])}. Name each one "
        f"that is wanted, as in {file.answer(first, 'SIGNAL')}, or some rows of a matrix, as in {first}1 or "
        f"{first}2-4. Give the rate with {file.answer('rate', 'HZ')}."
    )
