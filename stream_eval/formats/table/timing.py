"""Finds a table's time column and works out what it counts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Context, Inference, Origin, squash
from stream_eval.formats.table import dates
from stream_eval.formats.table.cells import present
from stream_eval.formats.table.dates import (
    ABBREVIATIONS,
    DAY_S,
    QUARTER_HOUR_S,
    Localiser,
    take_apart,
    zone_in_heading,
    zone_of,
)
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.formats.table.time_units import EPOCH_S, SERIAL_DAYS, per_second, unit_of

SERIAL_1970 = 25_569
STOPWATCH_S = 60  # a time of day that starts this near 00:00 is a stopwatch
SAME_S = 1.0  # two time columns that stay this close tell the same time
ZONE_SLACK_S = 2.0

TimeKind: TypeAlias = Literal["unix", "local", "day", "elapsed"]  # best first
Timer: TypeAlias = Callable[[Rows], Floats]


@dataclass(frozen=True, slots=True)
class RowTiming:
    kind: TimeKind
    start: Callable[[], Timer]
    """Makes the function that times each block in turn."""
    numeric: tuple[int, ...] = ()
    textual: tuple[int, ...] = ()
    inferences: tuple[Inference, ...] = ()
    by_packet: bool = False
    """Its times are worked out from those of packets, so waveforms are still to be retimed."""
    found_later: dict[Inference, None] = field(default_factory=dict)
    """Collects, in order, what only reading the rows shows."""

    def because(self, inference: Inference) -> "RowTiming":
        return replace(self, inferences=(*self.inferences, inference))

    @property
    def columns(self) -> tuple[int, ...]:
        return self.numeric + self.textual

    @property
    def absolute(self) -> bool:
        return self.kind in ("unix", "local")

    @property
    def origin(self) -> Origin:
        return "fixed" if self.absolute else "midnight" if self.kind == "day" else "recording"

    def mapped(self, kind: TimeKind, convert: Callable[[Floats], Floats]) -> "RowTiming":
        def start() -> Timer:
            timer = self.start()
            return lambda rows: convert(timer(rows))

        return replace(self, kind=kind, start=start)

    def resumed(self, own_s: Floats, unix_s: Floats) -> "RowTiming":
        """Date times that skip pauses, given both clocks at the start and after each pause."""
        shifts = unix_s - own_s
        return self.mapped("unix", lambda t: t + shifts[(np.searchsorted(own_s, t, "right") - 1).clip(0)])


def find_timing(table: Table, context: Context, signals: Collection[str]) -> RowTiming | None:
    """`signals` are those the table holds. They tell how far apart its rows can be."""
    names, told = table.layout.names, context.settings.get("time")
    if told == "none":
        return None
    chosen = [i for i, name in enumerate(names) if told and squash(told) in (name.key, squash(name.text))]
    if told and not chosen and table.file.alone:
        columns = ", ".join(repr(name.text) for name in names if name.text)
        raise InputError(f"--read time={told}: {table.file.name} has no such column. Give one of {columns}.")
    free = [i for i, name in enumerate(names) if not context.named(name.text, name.label)]
    # Our own zips keep the stamps as received beside the true times.
    free = [i for i in free if names[i].key != "receivedtimestamp"] or free
    named = chosen or [i for i in free if names[i].is_time] or [i for i in free if names[i].may_be_time]
    found, doubts = [], []
    for i in named or free:
        try:
            timing = column_timing(table, i, context, signals)
        except InputError as doubt:
            doubts += [doubt] if named or not table.is_numeric(i) else []
            continue
        if timing and (named or timing.kind != "elapsed"):
            found.append(timing)
    found = [each for each in found if not any(set(each.columns) < set(other.columns) for other in found)]
    found.sort(key=lambda each: (get_args(TimeKind).index(each.kind), len(each.textual)))
    if doubts and not (found and found[0].absolute):
        raise doubts[0]
    if chosen and not found:
        cell = "".join(table.sample.text[chosen[0]].drop_nulls().head(1))
        raise InputError(
            f"{table.file.name}: {cell[:40]!r} in the column {names[chosen[0]].text!r} is no time that can "
            "be read. Write times as seconds, or like 2025-01-31 13:45:10."
        )
    if not found:
        return None
    best, times = found[0], found[0].start()(table.sample)
    for other in found[1:]:
        apart = other.start()(table.sample) - times
        apart = apart[np.isfinite(apart)]
        if other.kind == best.kind and len(apart) and np.abs(apart).max() > SAME_S:
            first, second = (names[each.columns[-1]].text for each in (best, other))
            raise InputError(
                f"{table.file.name}: {first!r} and {second!r} could each be the time, and they differ. "
                f"Choose one with {table.file.answer('time', first)}."
            )
    if chosen:
        reason = "--read or the format says so"
    else:
        reason = "of the name" if named else "no other column holds dates or times"
    said = Inference(f"{' with '.join(repr(names[i].text) for i in best.columns)} is the time", reason)
    return replace(best, inferences=(said, *best.inferences))


def revealed_offset_s(table: Table, timing: RowTiming) -> int | None:
    """The zone's offset, where another column repeats Unix time as local time."""
    if timing.kind != "unix":
        return None
    for i, name in enumerate(table.layout.names):
        if i not in timing.columns and not table.is_numeric(i) and not zone_in_heading(name.text):
            stamps = take_apart(table.sample.text[i])
            apart = (stamps.seconds - timing.start()(table.sample))[np.isnan(stamps.offset_s)]
            if np.isfinite(apart).any() and not stamps.two_fields:
                offset = (np.nanmedian(apart) + 11 * 3600 + QUARTER_HOUR_S / 2) % DAY_S - 11 * 3600
                if abs(offset % QUARTER_HOUR_S - QUARTER_HOUR_S / 2) < ZONE_SLACK_S:
                    return int(offset // QUARTER_HOUR_S) * QUARTER_HOUR_S
    return None


def column_timing(table: Table, column: int, context: Context, signals: Collection[str]) -> RowTiming | None:
    """Work out how one column counts time. It gives None if the column holds no times."""
    if table.is_numeric(column):
        return _from_numbers(table, column, context, signals)
    date = table.column("date") if table.column("date") is not None else table.column("datum")
    if date is not None and date != column and (timing := _from_text(table, (date, column), context)):
        return timing
    return _from_text(table, (column,), context)


def not_blank(rows: Rows) -> NDArray[np.bool_]:
    """A row stands for a sample even if its values are missing or garbled, so that they shift nothing."""
    if rows.numbers.keys() - rows.text.keys():  # a column comes as text too if any cell is no number
        return np.ones(rows.count, bool)
    filled = np.zeros(rows.count, bool)
    for cells in rows.text.values():
        filled |= cells.is_not_null().to_numpy()
    return filled


def steady(rate_hz: float, first: float) -> Callable[[], Timer]:
    def start() -> Timer:
        done = 0

        def timer(rows: Rows) -> Floats:
            nonlocal done
            filled = not_blank(rows)
            index = done + np.cumsum(filled) - 1
            done += int(filled.sum())
            return np.where(filled, first + index / rate_hz, np.nan)

        return timer

    return start


def counted(rate_hz: float, first: float, like: RowTiming | None) -> RowTiming:
    """Time the rows at a steady rate, whatever the file's own stamps say."""
    start = steady(rate_hz, first)
    timing = replace(like, start=start) if like else RowTiming("elapsed", start)
    return timing.because(
        Inference(f"the rows are timed by count, at {rate_hz:g} Hz", "they have no exact times")
    )


def _localiser(zone: tzinfo | None, found: dict[Inference, None]) -> Localiser:
    def on_repeat(wall: float) -> None:
        hour = f"{datetime.fromtimestamp(wall, UTC):%H:%M}"
        said = Inference(
            "daylight saving ends, and the times run on", f"the hour from {hour} comes twice", True
        )
        found[said] = None

    return Localiser(zone, on_repeat)


def _from_numbers(table: Table, column: int, context: Context, signals: Collection[str]) -> RowTiming | None:
    values = table.sample.numbers[column]
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    unit, said = unit_of(table, column, context, signals)
    later: dict[Inference, None] = {}
    if unit == "excel":

        def serial() -> Timer:
            localise = _localiser(context.zone, later)

            def timer(rows: Rows) -> Floats:
                days = rows.numbers[column]
                days = np.where((days > SERIAL_DAYS[0]) & (days < SERIAL_DAYS[1]), days, np.nan)
                return localise(np.round((days - SERIAL_1970) * DAY_S, 3))

            return timer

        return RowTiming("local", serial, (column,), inferences=(said,), found_later=later)
    per_s = per_second(unit)
    absolute = EPOCH_S[0] < np.median(values) / per_s < EPOCH_S[1]
    return RowTiming(
        "unix" if absolute else "elapsed",
        lambda: lambda rows: rows.numbers[column] / per_s,
        (column,),
        inferences=(said,),
    )


def _from_text(table: Table, columns: tuple[int, ...], context: Context) -> RowTiming | None:
    def joined(rows: Rows) -> pl.Series:
        if len(columns) == 1:
            return rows.text[columns[0]]
        # A workbook gives a date as its midnight.
        return rows.text[columns[0]].str.strip_suffix(" 00:00:00") + " " + rows.text[columns[1]]

    cells, name = joined(table.sample), table.layout.names[columns[-1]]
    stamps = take_apart(cells)
    known = np.isfinite(stamps.seconds)
    if not known.any() or known.sum() < int(present(cells).sum()) / 2:
        return None
    example, where = cells[int(known.argmax())], f"{table.file.name}, column {name.text!r}"
    if stamps.orders:
        told = context.settings.get("date_order") if len(stamps.orders) > 1 else None
        order = told or dates.date_order(stamps, example, table.file)
        zone = _zone_written(stamps.zone, where, context)
        later: dict[Inference, None] = {}
        said = []
        if len(stamps.orders) > 1 and not told:
            said.append(
                Inference(f"the dates are in the order {order}", "no other gives dates that follow on")
            )
        if not stamps.zone and (zone := zone_in_heading(name.text)):
            said.append(Inference(f"times with no zone are in {zone}", "the column's name says so"))
        if stamps.zone in ABBREVIATIONS and (hours := ABBREVIATIONS[stamps.zone] / 3600):
            said.append(
                Inference(f"the times are at UTC{hours:+g}", f"that is what {stamps.zone.upper()} stands for")
            )

        def dated() -> Timer:
            localise = _localiser(zone or context.zone, later)

            def timer(rows: Rows) -> Floats:
                wall, offset_s = dates.wall_and_offset(joined(rows), order)
                return np.where(np.isnan(offset_s), localise(wall), wall - offset_s)

            return timer

        kind: TimeKind = "unix" if zone or np.isfinite(stamps.offset_s[known]).all() else "local"
        return RowTiming(kind, dated, textual=columns, inferences=tuple(said), found_later=later)
    if stamps.zone and stamps.zone not in ABBREVIATIONS:  # such as "12:30 min"
        return None
    spelling = context.settings.get("time_unit", name.unit)
    if stamps.two_fields and not stamps.has_fraction and spelling not in ("hh:mm", "mm:ss"):
        raise InputError(
            f"{where}: {example!r} could be hours and minutes, or minutes and seconds. "
            f"Say which with {table.file.answer('time_unit', 'hh:mm')} or "
            f"{table.file.answer('time_unit', 'mm:ss')}."
        )
    return _time_of_day(table, columns[0], stamps.two_fields and spelling != "hh:mm", context)


def _zone_written(name: str, where: str, context: Context) -> tzinfo | None:
    """The zone that the dates name. None where they name none, or one whose offset they are read with."""
    if not name or name in ABBREVIATIONS:
        return None
    if zone := (zone_of(name) if "/" in name else None) or context.zone:
        return zone
    raise InputError(
        f"{where}: {name.upper()} does not tell the zone. Give it as in --timezone America/Chicago."
    )


def _time_of_day(table: Table, column: int, minutes_first: bool, context: Context) -> RowTiming:
    period_s = 3600 if minutes_first else DAY_S
    date = None if minutes_first else context.settings.get("date")

    def start(shift_s: float, localise: Callable[[Floats], Floats]) -> Timer:
        last = np.empty(0)

        def timer(rows: Rows) -> Floats:
            nonlocal last
            t = take_apart(rows.text[column], minutes_first).seconds.copy()
            known = np.isfinite(t)
            run = np.unwrap(np.concatenate((last, t[known])), period=period_s)
            t[known], last = run[len(last) :], run[-1:]
            return localise(t + shift_s)

        return timer

    earliest = float(np.nanmin(start(0, np.asarray)(table.sample)))
    shift_s = -(earliest // period_s) * period_s if earliest < 0 else 0.0  # newest first, across midnight
    if date:
        shift_s += dates.midnight(date)
        return RowTiming("local", lambda: start(shift_s, Localiser(context.zone)), textual=(column,))
    stopwatch = minutes_first or 0 <= earliest < STOPWATCH_S
    if stopwatch:
        said = Inference("the times are a stopwatch's", "they have no hours, or start near zero")
    else:
        said = Inference("the times are of the day nearest to the other files", "they have no date")
    timing = RowTiming(
        "elapsed" if stopwatch else "day", lambda: start(shift_s, np.asarray), textual=(column,)
    )
    return timing.because(said)
