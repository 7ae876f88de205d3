"""The table of epochs, from which every score, verdict, plot and sentence is worked out.

There is one table for each quantity and source. Each second of the run lies in exactly one of its rows,
whether or not it could be scored. Methods that match events one to one, such as beats, add a list of those
matches. `results.Epochs` explains the columns, and is the form in which a result stores the rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.results import Epochs, Interval

Columns: TypeAlias = dict[str, NDArray[Any]]

MIN_EPOCH_SHARE = 0.5  # this much of an epoch needs a good reference, and this much of that both values
DIGITS = 6  # seconds are rounded to this, so that the order in which they were added does not show
NUMBERS = ("t", "end", "reference_t", "device", "reference", "reference_s", "answered_s", "scored_s")
TEXTS = ("step", "cause")


class Timing(NamedTuple):
    """How the device's times are laid against the reference's."""

    to_reference: Callable[[Floats], Floats]
    delay_s: float = 0.0
    """On one clock, the device's beats or skin responses come this long after the reference's."""
    recorded: Interval = (-math.inf, math.inf)
    """The device's first and last sample."""
    hindsight: bool = True
    """False while the run goes on, when nothing may be learnt from what comes later."""

    def lined_up(self, t: Floats) -> Floats:
        """Gives the reference's time of what the device shows at `t`."""
        return self.to_reference(t) - self.delay_s


class Table(NamedTuple):
    rows: Columns
    matches: Columns
    """Its column `epoch` is the start of the row in which each match was counted."""

    def between(self, start: float, end: float) -> "Table":
        """Gives the rows that start in this span, with their matches."""

        def cut(columns: Columns, key: str) -> Columns:
            chosen = slice(*columns[key].searchsorted([start, end])) if columns else slice(0)
            return {name: column[chosen] for name, column in columns.items()}

        return Table(cut(self.rows, "t"), cut(self.matches, "epoch"))

    def total(self, column: str) -> float:
        return float(np.nansum(self.rows.get(column, 0.0)))


def rows_of(edges: Floats, reference_s: Floats, answered_s: Floats, **columns: Floats) -> Columns:
    """Makes a row between each two edges. Unless `scored_s` is given, what was answered was scored."""
    lengths_s = np.diff(edges)
    rows: Columns = {"t": edges[:-1], "end": edges[1:]} | columns
    seconds = {"reference_s": reference_s, "answered_s": answered_s}
    seconds["scored_s"] = columns.get("scored_s", answered_s)
    # A drifting clock makes a row a little longer for the reference than for the device.
    rows |= {name: np.minimum(each, lengths_s).round(DIGITS) for name, each in seconds.items()}
    rows["cause"] = np.full(len(lengths_s), "", object)
    rows["cause"][rows["answered_s"] == 0] = "device"
    rows["cause"][rows["reference_s"] == 0] = "reference"
    return rows


def unscored(edges: Floats, cause: str) -> Table:
    """Makes rows in which nothing could be compared."""
    zeros, blank = np.zeros(len(edges) - 1), np.full(len(edges) - 1, np.nan)
    rows = rows_of(edges, zeros, zeros, device=blank, reference=blank, reference_t=blank)
    return Table(rows | {"cause": np.full(len(zeros), cause, object)}, {})


def joined(tables: Sequence[Table]) -> Table:
    """Lays tables end to end. A column that only some of them have is NaN in the others."""

    def join(parts: list[Columns], key: str) -> Columns:
        parts = [part for part in parts if part]
        return {
            name: np.concatenate([p[name] if name in p else np.full(len(p[key]), np.nan) for p in parts])
            for name in dict.fromkeys(name for part in parts for name in part)
        }

    return Table(join([each.rows for each in tables], "t"), join([each.matches for each in tables], "epoch"))


def as_epochs(rows: Columns, **about: Any) -> Epochs:
    """Gives the rows as a result stores them. `about` are the fields of `Epochs` that are no columns."""
    lists: dict[str, Any] = {
        name: column.tolist() if name in TEXTS else [None if math.isnan(x) else x for x in column.tolist()]
        for name, column in rows.items()
    }
    known = {name: lists.pop(name, []) for name in NUMBERS + TEXTS}
    return Epochs(**known, further=lists, **about)


def as_rows(epochs: Epochs) -> Columns:
    """Gives the rows of a stored result as arrays, with NaN where there is no value."""
    numbers = {name: getattr(epochs, name) for name in NUMBERS} | epochs.further
    rows: Columns = {name: np.array(column, float) for name, column in numbers.items()}
    return rows | {name: np.array(getattr(epochs, name), object) for name in TEXTS}
