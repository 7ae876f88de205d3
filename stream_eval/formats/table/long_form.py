"""A long table: each row holds one value, and another column names its quantity."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Context, Inference, Skips, squash
from stream_eval.formats.limits import MAX_CHANNELS, require_at_most
from stream_eval.formats.table.columns import group, meant, own_name, parse_name, signal_of
from stream_eval.formats.table.quantities import checked, checked_by_pace, of_unknown_columns, pick_of
from stream_eval.formats.table.rows import Rows, Table, read_rows
from stream_eval.formats.table.streams import Plan
from stream_eval.formats.table.timing import RowTiming, find_timing
from stream_eval.signals import TEXT_SIGNALS
from stream_eval.units import known_unit

_QUANTITY = re.compile(
    r"(data|sample|record)?(type|metric|quantity|signal|sensor|variable|parameter|measure\w*|channel)(name)?"
    r"|name|key"
)
_VALUE = re.compile(r"values?|reading|measurement|result|data|val|column\d+")
_Form = tuple[int, int, int | None]  # the columns of the quantity, the value and the unit
MAX_CODES = 32  # a column of more different numbers is a measurement
JUDGED_ROWS = 2000  # each quantity is judged by this many of its rows
RISING_SHARE = 0.95  # a column is the time if this share of its changes does not fall


def plan(table: Table, among: Sequence[int], context: Context) -> Plan | None:
    """Plans a stream for each quantity, or gives None if these columns are no long table."""
    names = table.names
    unnamed = [i for i in among if not meant(names[i], context)]
    values = [i for i in unnamed if table.is_numeric(i) and _VALUE.fullmatch(names[i].key)]
    if not values:
        _check_one_quantity(table, unnamed)
        return None
    if len(values) > 1:  # with no header, the time is one of them
        values = [i for i in values if not _never_falls(table.finite(i))]
    unit = next((i for i in among if names[i].key in ("unit", "units")), None)
    for i in (each for each in unnamed if each != unit):
        cells = table.sample.text[i].drop_nulls()
        if len(values) != 1 or not 0 < cells.n_unique() <= MAX_CHANNELS:
            continue
        are_codes = 1 < cells.n_unique() <= MAX_CODES and cells.str.contains(r"^\d+$").all()
        if table.is_numeric(i) and not are_codes:
            continue
        signals = {meant(parse_name(cell), context) for cell in cells.unique()}
        if signals - TEXT_SIGNALS - {""} or _QUANTITY.fullmatch(names[i].key):
            timing = find_timing(table, context, sorted(each or "other" for each in signals))
            return _planned(table, timing, (i, values[0], unit), context) if timing else None
    return None


def _check_one_quantity(table: Table, among: Sequence[int]) -> None:
    """Refuse a table such as `time, sensor, x, y, z`, whose columns would each mix several signals."""
    names, file = table.names, table.file
    for i in among:
        if _QUANTITY.fullmatch(names[i].key) and not table.is_numeric(i):
            texts = table.sample.text[i].drop_nulls().unique(maintain_order=True).head(MAX_CODES)
            signals = {signal_of(parse_name(text))[0]: text for text in texts}
            if len(mixed := [text for signal, text in signals.items() if signal]) > 1:
                raise InputError(
                    f"{file.name} has rows of {mixed[0]!r} and of {mixed[1]!r}, but no one column of "
                    "values. Save a file for each. If they belong together, give "
                    f"{file.answer(names[i].text, 'ignore')}."
                )


def _never_falls(values: Floats) -> bool:
    return bool(np.count_nonzero(np.diff(values, prepend=-np.inf) >= 0) > RISING_SHARE * len(values))


def _planned(table: Table, timing: RowTiming, form: _Form, context: Context) -> Plan:
    (quantity, value, _), rows = form, _first_rows(table, form, timing)
    names = list(map(parse_name, rows))
    for i, frame in enumerate(rows.values()):
        if len(units := frame["unit"].drop_nulls()):
            names[i] = replace(names[i], unit=parse_name(f"x [{units[0]}]").unit)
    reason = f"{table.names[quantity].text!r} names the quantity of each row"
    picks, read = [], []
    for each in group(names, range(len(names)), context, table.file):
        for at, i in enumerate(each.columns):
            text = list(rows)[i]
            frame = rows[text]
            t, cells, values = frame["t"].to_numpy(), frame["cell"], frame["value"].to_numpy()
            if each.signal not in TEXT_SIGNALS and np.isnan(values).all():
                continue
            # Rows come one at a time, so each axis or channel is a stream of its own.
            part = each.part or (own_name(parse_name(each.channels[at])) if len(each.columns) > 1 else "")
            one = replace(each, columns=(value,), channels=(), part=part, unit=names[i].unit)
            one = checked(one, names[i], values, context, table.file)
            one = checked_by_pace(one, names[i], t, values, context)
            read.append((one, [names[i]]))
            pick = pick_of(one, t, Rows(0, len(t), {value: values}, {value: cells}))
            spellings = tuple(frame["quantity"].unique())
            said = Inference(f"the rows of {text!r} are {one.signal}", reason)
            inferences = (said, *pick.inferences[1:])
            picks.append(replace(pick, only=(quantity, spellings), inferences=inferences))
    return timing, picks, of_unknown_columns(read, table.file)


def _first_rows(table: Table, form: _Form, timing: RowTiming) -> dict[str, pl.DataFrame]:
    """Collect the first rows of each quantity. The whole file is searched, since one may begin anywhere."""
    quantity, value, unit = form
    textual = {*timing.textual, *(i for i in form if i is not None)}
    file, kept = table.file, pl.DataFrame()
    for rows, t in timing.timer(read_rows(table, {*timing.numeric, value}, textual, Skips(""))):
        columns = {"quantity": rows.text[quantity], "cell": rows.text[value], "value": rows.numbers[value]}
        named = pl.lit(None, pl.String) if unit is None else rows.text[unit]
        frame = pl.DataFrame(columns | {"t": t}).with_columns(unit=named)
        kept = pl.concat([kept, frame.drop_nulls("quantity")])
        # A row in another unit is kept too, so that it cannot pass unseen.
        kept = kept.filter(pl.int_range(pl.len()).over("quantity", "unit") < JUDGED_ROWS)
        count = kept.n_unique(["quantity", "unit"])
        require_at_most(MAX_CHANNELS, count, "quantities", file.name, "Keep fewer.")
    # One quantity may be spelt in several ways.
    keys = {text: squash(text) or text for text in kept["quantity"].unique()}
    kept = kept.with_columns(key=pl.col("quantity").replace(keys))
    found = {each["quantity"][0]: each for each in kept.partition_by("key")}
    for text, each in found.items():
        units = sorted({known_unit(one) or one for one in each["unit"].drop_nulls().str.strip_chars(".")})
        if len(units) > 1:
            raise InputError(f"{file.name} gives {text!r} in {units[0]!r} and in {units[1]!r}. Convert one.")
    return found
