"""The time of each row: which column holds it, what that counts, and times for rows that have none."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import TOLD, Context, Inference, Origin, is_unix, squash
from stream_eval.formats.table import dates
from stream_eval.formats.table.dates import DAY_S, QUARTER_HOUR_S
from stream_eval.formats.table.rows import Rows, Table, present
from stream_eval.signals import SIGNALS, TEXT_SIGNALS, signal_named
from stream_eval.units import SECONDS, known_unit

TimeKind: TypeAlias = Literal["unix", "local", "day", "elapsed"]  # best first
Timed: TypeAlias = Iterator[tuple[Rows, Floats]]
Timer: TypeAlias = Callable[[Iterable[Rows]], Timed]
"""A timer gives each block of rows with its times, and remembers what it needs of the blocks before."""
SERIAL_1970 = 25_569
STOPWATCH_S = 60  # a time of day that starts this near 00:00 is a stopwatch
SAME_S = 1.0  # two time columns that stay this close tell the same time
ZONE_SLACK_S = 2.0
RATE_TOLERANCE = 0.1  # rows may miss a stated rate by this share; units differ far more
SERIAL_DAYS = (30_000, 70_000)  # these are 1982 and 2091, as a spreadsheet counts days
FASTEST_READING_HZ = 500.0
INTERVAL_HZ = (0.1, 5.0)
SLOWEST_PACE_S = 100.0  # no pulse rate or oximeter is logged this seldom
HELD_ROWS = 10  # a rate that stands for this many rows on average may be logged many times a second
ONCE_A_SECOND_MS = (900, 1100)
ROUNDING = 1e-3  # times written with six decimals, and the rate that they give, are off by less


@dataclass(frozen=True, slots=True)
class RowTiming:
    kind: TimeKind
    timer: Timer
    numeric: tuple[int, ...] = ()
    textual: tuple[int, ...] = ()
    inferences: tuple[Inference, ...] = ()
    by_packet: bool = False
    """The times are worked out from those of packets, so waveforms are still to be retimed."""
    found_later: dict[Inference, None] = field(default_factory=dict)
    """This collects, in order, the inferences that only reading all the rows shows."""

    def of(self, table: Table) -> Floats:
        """Time the table's first rows."""
        return next(self.timer([table.sample]))[1]

    def because(self, conclusion: str, reason: str) -> "RowTiming":
        return replace(self, inferences=(*self.inferences, Inference(conclusion, reason)))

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
        return replace(self, kind=kind, timer=lambda blocks: ((r, convert(t)) for r, t in self.timer(blocks)))

    def resumed(self, own_s: Floats, unix_s: Floats) -> "RowTiming":
        """Date times that skip pauses, given both clocks at the start and after each pause."""
        shifts = unix_s - own_s
        return self.mapped("unix", lambda t: t + shifts[(np.searchsorted(own_s, t, "right") - 1).clip(0)])


def by_column(kind: TimeKind, column: int, seconds: Callable[[Floats], Floats]) -> RowTiming:
    """Time each row by its own number in this column."""
    return RowTiming(kind, lambda blocks: ((r, seconds(r.numbers[column])) for r in blocks), (column,))


def steady(rate_hz: float, first: float) -> Timer:
    def timer(blocks: Iterable[Rows]) -> Timed:
        done = 0
        for rows in blocks:
            filled = rows.not_blank()
            yield rows, np.where(filled, first + (done + np.cumsum(filled) - 1) / rate_hz, np.nan)
            done += int(filled.sum())

    return timer


def counted(rate_hz: float, first: float = 0.0, like: RowTiming | None = None) -> RowTiming:
    """Time the rows at a steady rate, whatever the file's own stamps say."""
    timer = steady(rate_hz, first)
    timing = replace(like, timer=timer) if like else RowTiming("elapsed", timer)
    return timing.because(f"the rows are timed by count, at {rate_hz:g} Hz", "they have no exact times")


def find_timing(table: Table, context: Context, signals: Collection[str]) -> RowTiming | None:
    """Find the column of times. The table holds `signals`, which tell how far apart its rows can be."""
    names, told = table.names, context.settings.get("time")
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
        cell = table.first_cell(chosen[0])
        raise InputError(
            f"{table.file.name}: {cell[:40]!r} in the column {names[chosen[0]].text!r} is no time that can "
            "be read. Write times as seconds, or like 2025-01-31 13:45:10."
        )
    if not found:
        return None
    best, times = found[0], found[0].of(table)
    for other in found[1:]:
        apart = other.of(table) - times
        apart = apart[np.isfinite(apart)]
        if other.kind == best.kind and len(apart) and np.abs(apart).max() > SAME_S:
            first, second = (names[each.columns[-1]].text for each in (best, other))
            raise InputError(
                f"{table.file.name}: {first!r} and {second!r} could each be the time, and they differ. "
                f"Choose one with {table.file.answer('time', first)}."
            )
    reason = TOLD if chosen else "of the name" if named else "no other column holds dates or times"
    said = Inference(f"{' with '.join(repr(names[i].text) for i in best.columns)} is the time", reason)
    return replace(best, inferences=(said, *best.inferences))


def revealed_offset_s(table: Table, timing: RowTiming) -> int | None:
    """Give the zone's offset, where another column repeats Unix time as local time."""
    if timing.kind != "unix":
        return None
    for i, name in enumerate(table.names):
        if i not in timing.columns and not table.is_numeric(i) and not dates.zone_in_heading(name.text):
            stamps = dates.take_apart(table.sample.text[i])
            apart = (stamps.seconds - timing.of(table))[np.isnan(stamps.offset_s)]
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


def _from_numbers(table: Table, column: int, context: Context, signals: Collection[str]) -> RowTiming | None:
    if not len(values := table.finite(column)):
        return None
    unit, said = unit_of(table, column, context, signals)
    if unit != "excel":
        per_s = per_second(unit)
        kind: TimeKind = "unix" if is_unix(np.median(values) / per_s) else "elapsed"
        return replace(by_column(kind, column, lambda counts: counts / per_s), inferences=(said,))
    later: dict[Inference, None] = {}

    def timer(blocks: Iterable[Rows]) -> Timed:
        localise = dates.Localiser(context.zone, later)
        for rows in blocks:
            days = rows.numbers[column]
            days = np.where((days > SERIAL_DAYS[0]) & (days < SERIAL_DAYS[1]), days, np.nan)
            yield rows, localise(np.round((days - SERIAL_1970) * DAY_S, 3))

    return RowTiming("local", timer, (column,), inferences=(said,), found_later=later)


def _from_text(table: Table, columns: tuple[int, ...], context: Context) -> RowTiming | None:
    def joined(rows: Rows) -> pl.Series:
        if len(columns) == 1:
            return rows.text[columns[0]]
        # A workbook gives a date as its midnight.
        return rows.text[columns[0]].str.strip_suffix(" 00:00:00") + " " + rows.text[columns[1]]

    cells, name = joined(table.sample), table.names[columns[-1]]
    stamps = dates.take_apart(cells)
    known = np.isfinite(stamps.seconds)
    if not known.any() or known.sum() < int(present(cells).sum()) / 2:
        return None
    example, where = cells[int(known.argmax())], f"{table.file.name}, column {name.text!r}"
    has_other_zone = stamps.zone and stamps.zone not in dates.ABBREVIATIONS
    if stamps.orders:
        told = context.settings.get("date_order") if len(stamps.orders) > 1 else None
        order = told or dates.date_order(stamps, example, table.file)
        zone = None if stamps.zone else dates.zone_in_heading(name.text)
        said = {}
        if len(stamps.orders) > 1 and not told:
            said[f"the dates are in the order {order}"] = "no other gives dates that follow on"
        if zone:
            said[f"times with no zone are in {zone}"] = "the column's name says so"
        elif hours := dates.ABBREVIATIONS.get(stamps.zone, 0) / 3600:
            said[f"the times are at UTC{hours:+g}"] = f"that is what {stamps.zone.upper()} stands for"
        elif has_other_zone and not (zone := dates.zone_of(stamps.zone) or context.zone):
            way = "Give it as in --timezone America/Chicago."
            raise InputError(f"{where}: {stamps.zone.upper()} does not tell the zone. {way}")
        later: dict[Inference, None] = {}

        def timer(blocks: Iterable[Rows]) -> Timed:
            localise = dates.Localiser(zone or context.zone, later)
            for rows in blocks:
                wall, offset_s = dates.wall_and_offset(joined(rows), order)
                yield rows, np.where(np.isnan(offset_s), localise(wall), wall - offset_s)

        kind: TimeKind = "unix" if zone or np.isfinite(stamps.offset_s[known]).all() else "local"
        inferences = tuple(Inference(*each) for each in said.items())
        return RowTiming(kind, timer, textual=columns, inferences=inferences, found_later=later)
    if has_other_zone:  # such as "12:30 min"
        return None
    spelling = context.settings.get("time_unit", name.unit)
    if stamps.two_fields and not stamps.has_fraction and spelling not in ("hh:mm", "mm:ss"):
        raise InputError(
            f"{where}: {example!r} could be hours and minutes, or minutes and seconds. "
            f"Say which with {table.file.answer('time_unit', 'hh:mm')} or "
            f"{table.file.answer('time_unit', 'mm:ss')}."
        )
    return _time_of_day(table, columns[0], stamps.two_fields and spelling != "hh:mm", context)


def _time_of_day(table: Table, column: int, minutes_first: bool, context: Context) -> RowTiming:
    period_s = 3600 if minutes_first else DAY_S
    date = None if minutes_first else context.settings.get("date")

    def timer(blocks: Iterable[Rows], shift_s: float = 0.0, dated: bool = False) -> Timed:
        last, localise = np.empty(0), dates.Localiser(context.zone)
        for rows in blocks:
            t = dates.take_apart(rows.text[column], minutes_first).seconds.copy()
            known = np.isfinite(t)
            run = np.unwrap(np.concatenate((last, t[known])), period=period_s)
            t[known], last = run[len(last) :], run[-1:]
            yield rows, localise(t + shift_s) if dated else t + shift_s

    earliest = float(np.nanmin(next(timer([table.sample]))[1]))
    shift_s = -(earliest // period_s) * period_s if earliest < 0 else 0.0  # newest first, across midnight
    shift_s += dates.midnight(date) if date else 0.0
    timing = RowTiming("day", lambda blocks: timer(blocks, shift_s, bool(date)), textual=(column,))
    if date:
        return replace(timing, kind="local")
    if minutes_first or 0 <= earliest < STOPWATCH_S:
        timing = replace(timing, kind="elapsed")
        return timing.because("the times are a stopwatch's", "they have no hours, or start near zero")
    return timing.because("the times are of the day nearest to the other files", "they have no date")


def epoch_unit(value: float) -> str:
    """Give the unit in which a value is a Unix time of our years, or an empty string if there is none."""
    return next((unit for unit in ("s", "ms", "us", "ns") if is_unix(value * SECONDS[unit])), "")


def per_second(unit: str) -> float:
    if unit.endswith("hz"):
        return float(unit[:-2])
    return 1 / SECONDS[unit] if SECONDS[unit] > 1 else round(1 / SECONDS[unit])


def unit_of(table: Table, column: int, context: Context, signals: Collection[str]) -> tuple[str, Inference]:
    name, values = table.names[column], table.finite(column)
    told, rate = context.settings.get("time_unit", ""), context.settings.get("rate")
    stated = known_unit(name.unit, like="s") or (known_unit(name.key, like="s") if len(name.key) > 1 else "")
    guessed = False
    if told in SECONDS or told == "excel" or told.endswith("hz"):
        unit, reason = told, TOLD
    elif stated:
        unit, reason = stated, "its name says so"
    elif unit := epoch_unit(float(np.median(values))):
        reason = "only then is it a Unix time of these years"
    elif rate and len(values) > 1 and (unit := _unit_at_rate(values, float(rate))):
        reason = f"only then do the rows come at {rate} Hz"
    else:
        unit, reason = _by_pace(table, column, signals)
        guessed = unit != "s"
    counts = {"excel": "days"}.get(unit, f"samples at {unit[:-2]} Hz" if unit.endswith("hz") else unit)
    return unit, Inference(f"{name.text!r} counts {counts}", reason, guessed)


def _unit_at_rate(values: Floats, rate_hz: float) -> str:
    lag = max(1, len(values) // 4)
    pace = abs(float(np.median(values[lag:] - values[:-lag]))) / lag
    units = (*SECONDS, f"{rate_hz:g}hz")
    return next((unit for unit in units if abs(pace / per_second(unit) * rate_hz - 1) < RATE_TOLERANCE), "")


def _by_pace(table: Table, column: int, signals: Collection[str]) -> tuple[str, str]:
    """Work out the unit of a column of times from the pace of its rows, and give the reason too."""
    distinct = np.unique(table.finite(column))
    pace = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
    # The fastest signal sets the pace of the rows. Where both seconds and milliseconds fit it, we ask.
    paces = [(row.rates_hz, row.name) for row in SIGNALS.values() if row.rates_hz and row.name in signals]
    rates_hz, waveform = max(paces, default=((0.0, 0.0), ""))
    # As seconds, such rows would come faster than the table's signals do, or at an odd 1,440 Hz.
    in_days = 0 < pace < 1 / (rates_hz[1] or FASTEST_READING_HZ) or round(pace * DAY_S, 2) == 60
    if in_days and SERIAL_DAYS[0] < np.median(distinct) < SERIAL_DAYS[1]:
        return "excel", "its values are dates of these years as a spreadsheet counts them"
    if not pace or all(signal in TEXT_SIGNALS for signal in signals):
        return "s", "it names no unit, and nothing in the table suggests another"
    if waveform:
        # A packet's samples may share a stamp, or have none.
        rows = int(table.sample.with_numbers().sum())
        fitting = _fitting(pace * min(1.0, len(distinct) / rows), *rates_hz)
        fitting = [] if pace == 1 and len(distinct) > rows / 2 else fitting  # sample numbers
    elif "ibi" in signals:
        fitting = _fitting(pace, *INTERVAL_HZ)
    elif "beats" in signals:  # sample numbers look just like milliseconds
        fitting = [unit for unit in _fitting(pace, *INTERVAL_HZ) if unit == "s"]
    elif ONCE_A_SECOND_MS[0] <= pace <= ONCE_A_SECOND_MS[1]:
        fitting = ["ms"]
    elif _is_a_whole_rate_in_ms(pace):
        return "ms", f"steps of {pace:g} are exactly {1000 / pace:.0f} Hz in ms, and nothing round in seconds"
    else:
        fitting = ["s"] if pace <= 1 or _changes_like_a_pulse(table, column, signals, pace) else []
    if len(fitting) != 1:
        file, name = table.file, table.names[column].text
        raise InputError(
            f"{file.name}, column {name!r}: the times go up in steps of {pace:g} and name no unit. Give it "
            f"with {file.answer('time_unit', 'ms')}, or s or us, or for sample numbers a rate such as 250Hz."
        )
    return fitting[0], f"steps of {pace:g} suit {waveform or ', '.join(sorted(signals))} in no other unit"


def _is_a_whole_rate_in_ms(pace: float) -> bool:
    """Rows 7.8125 ms apart come at 128 Hz. Nobody sets a logger to that many seconds."""
    rate_hz = 1000 / pace
    return pace > 1 and abs(pace - round(pace, 1)) > ROUNDING and abs(rate_hz - round(rate_hz)) < ROUNDING


def _fitting(pace: float, slowest_hz: float, fastest_hz: float) -> list[str]:
    return [unit for unit, per_s in (("s", 1), ("ms", 1000)) if slowest_hz <= per_s / pace <= fastest_hz]


def _changes_like_a_pulse(table: Table, column: int, signals: Collection[str], pace: float) -> bool:
    """No pulse rate or saturation changes ten times a second, so such rows are not timed in milliseconds."""
    if pace >= SLOWEST_PACE_S or not any(signal_named(each).has_marks for each in signals):
        return False
    others = [table.finite(i) for i in table.sample.numbers if i != column]
    rows = max(map(len, others), default=0)
    changes = max((np.count_nonzero(np.diff(values)) for values in others), default=0)
    return bool(rows < HELD_ROWS * (changes + HELD_ROWS))
