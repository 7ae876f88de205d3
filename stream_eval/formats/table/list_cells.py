"""Cells that hold all the values of one message, as Bluetooth loggers write them: `[812, 790]`."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.events import Floats, Stream
from stream_eval.formats.table.columns import ColumnGroup
from stream_eval.formats.table.quantities import interval_scale, readings
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.formats.table.streams import Pick, TimedValues
from stream_eval.signals import PPG_SIGNALS
from stream_eval.streams.intake import is_interval
from stream_eval.streams.timing.rows import LONG_LIST_S, lists_begin_at_their_rows

_NUMBER = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
_INTERVAL = r"(\d{3,4}(\.\d+)?|\d\.\d+)"
_BRACKETED = rf"\[ *{_NUMBER}([ ,]+{_NUMBER})* *\]"
_BETWEEN = r"( +|[;|] ?|, )"
# Without brackets, a list must be told from one number with its thousands apart, such as `1 045`.
_LISTS = {
    "ibi": rf"^({_BRACKETED}|{_INTERVAL}({_BETWEEN}{_INTERVAL})+)$",
    **dict.fromkeys(("ecg", *PPG_SIGNALS), rf"^({_BRACKETED}|{_NUMBER}({_BETWEEN}{_NUMBER}){{3,}})$"),
}


def has_lists(group: ColumnGroup, table: Table) -> bool:
    cells = table.sample.text[group.columns[0]]
    return group.signal in _LISTS and bool(cells.str.contains(_LISTS[group.signal]).any())


def pick_of_lists(group: ColumnGroup, table: Table, row_t: Floats) -> Pick:
    column = group.columns[0]
    scale = interval_scale(group.unit, _lists(table.sample, column)[1])
    at_start = group.signal == "ibi" and lists_begin_at_their_rows(
        row_t, _summed(table.sample, column, scale)[3]
    )

    def samples(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        counts, values = _lists(rows, column)
        return np.repeat(t, counts), values[:, None]

    def intervals(t: Floats, v: Floats, rows: Rows) -> TimedValues:
        counts, ms, ends_s, lengths_s = _summed(rows, column, scale)
        # The last beat of a row ends at the row's time, unless a long list was flushed where it began.
        starts = np.where(at_start & (lengths_s > LONG_LIST_S), t, t - lengths_s)
        return np.repeat(starts, counts) + ends_s, readings("ibi", ms)[:, None]

    unit, convert = ("ms", intervals) if group.signal == "ibi" else (group.unit, samples)
    stream = Stream("", group.signal, channels=group.channels[:1], unit=unit, stamps="arrival")
    pick = Pick(stream, (), convert, textual=(column,), inferences=(group.inference,))
    return pick.because(f"each row is a packet of {group.signal}", "its cells are lists")


def _summed(rows: Rows, column: int, scale: float) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
    """Gives each row's count, all the intervals, where each ends in its own list, and each list's length."""
    counts, values = _lists(rows, column)
    ms = values * scale
    elapsed_s = np.cumsum(np.append(0, np.where(is_interval(ms), ms, 0))) / 1000
    bounds_s = elapsed_s[np.cumsum(np.append(0, counts))]
    return counts, ms, elapsed_s[1:] - np.repeat(bounds_s[:-1], counts), np.diff(bounds_s)


def _lists(rows: Rows, column: int) -> tuple[NDArray[np.int64], Floats]:
    """How many values each row has, and all of them in order."""
    lists = rows.text[column].fill_null("").str.extract_all(_NUMBER)
    flat = lists.filter(lists.list.len() > 0).explode().cast(pl.Float64, strict=False)
    return lists.list.len().to_numpy().astype(np.int64), flat.to_numpy()
