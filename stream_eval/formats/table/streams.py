"""Turns a table's columns into streams. Every table format ends here."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Event, Floats, Notice, Stream
from stream_eval.formats.base import FAST_WAVEFORMS, Context, Inference, Reading, Skips, in_step
from stream_eval.formats.limits import MAX_SPAN_DAYS
from stream_eval.formats.ordering import WINDOW_BLOCKS, Sorter, TimedValues, order_of
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.rows import Rows, Table, read_rows
from stream_eval.formats.table.timing import RowTiming, counted, revealed_offset_s
from stream_eval.formats.table.whose import Whose
from stream_eval.signals import TEXT_SIGNALS, WAVEFORMS

MAX_WILD_ROWS = 10  # beyond this and a hundredth of the rows, it is the span and not a slip
MAX_VALUE = 1e30  # no sensor reads this, and its square still fits in a float
COARSE_S = 1.0  # stamps this coarse say nothing about a waveform or a beat
READINGS_COARSE_S = 10.0  # and these nothing about a five-second epoch

Convert: TypeAlias = Callable[[Floats, NDArray[Any], Rows], TimedValues]


@dataclass(frozen=True, slots=True)
class Pick:
    stream: Stream
    columns: tuple[int, ...]
    convert: Convert = lambda t, v, rows: (t, v)
    """This is applied to each block, and blanks what is no sample: with NaN, or None for text."""
    also: tuple[int, ...] = ()
    """Further numeric columns that `convert` reads."""
    textual: tuple[int, ...] = ()
    """Columns that `convert` reads as text."""
    only: tuple[int, tuple[str, ...]] | None = None
    """A long table has a column that names each row's quantity, and these spellings in this stream's rows."""
    inferences: tuple[Inference, ...] = ()

    def because(self, conclusion: str, reason: str) -> "Pick":
        return replace(self, inferences=(*self.inferences, Inference(conclusion, reason)))

    @property
    def is_text(self) -> bool:
        return self.stream.signal in TEXT_SIGNALS

    def samples(self, t: Floats, rows: Rows) -> TimedValues:
        v: NDArray[Any]
        if not self.columns:
            v = np.ones((len(t), 1))
        elif self.is_text:
            v = np.column_stack([rows.text[i].to_numpy() for i in self.columns])
        else:
            v = rows.block(self.columns)
            sound = np.abs(v) < MAX_VALUE
            v = v if sound.all() else np.where(sound, v, np.nan)
        if self.only:
            column, spellings = self.only
            t = np.where(rows.text[column].is_in(spellings).fill_null(False).to_numpy(), t, np.nan)
        t, v = self.convert(t, v, rows)
        keep = np.isfinite(t)
        if self.is_text:
            keep &= np.not_equal(v[:, 0], np.array(None))
        elif not (self.stream.stamps == "arrival" and self.stream.signal in WAVEFORMS):  # those are counted
            keep &= ~np.isnan(v).any(axis=1)
        return (t, v) if keep.all() else (t[keep], v[keep])


def table_reading(table: Table, timing: RowTiming, picks: Sequence[Pick], context: Context) -> Reading:
    file, layout = table.file, table.layout
    whose = Whose(table, context)
    timing = _unrounded(table, timing, picks, context)
    clock = "unix" if timing.absolute else "own"
    picks = [replace(p, stream=replace(p.stream, clock=clock)) for p in picks]  # type: ignore[arg-type]
    if timing.by_packet:
        picks = list(map(_arriving, picks))
    wanted = [pick for pick in picks if context.wants(pick.stream.signal)]
    if context.first_eeg_channel:
        wanted = [replace(p, columns=p.columns[:1]) if p.stream.signal == "eeg" else p for p in wanted]
    t = timing.start()(table.sample)
    if not np.isfinite(t).any():
        raise InputError(f"{file.name}: none of its first times is valid. Check the time column and --read.")
    middle = float(np.quantile(t[np.isfinite(t)], 0.5, method="lower"))
    order = "shuffled" if "sort" in context.settings else order_of(t[np.isfinite(t)])
    numeric = {*timing.numeric, *(i for p in wanted for i in (p.also if p.is_text else p.columns + p.also))}
    textual = {*timing.textual, *whose.columns, *(i for p in wanted if p.is_text for i in p.columns)}
    textual |= {i for pick in wanted for i in pick.textual}
    textual |= {pick.only[0] for pick in wanted if pick.only}

    def events() -> Iterator[Event]:
        skips, times, rows_read, wild = Skips(file.name), timing.start(), 0, 0
        middles: deque[float] = deque()
        sorters = [Sorter(pick.stream, order, file.name, skips) for pick in wanted]
        if not wanted:
            return
        for rows in read_rows(file, layout, numeric, textual, skips):
            whose.check(rows)
            t = times(rows)
            near = np.abs(t - middle) <= MAX_SPAN_DAYS * DAY_S
            rows_read += rows.count
            if not near.all():
                wild += _account_for_times(t, near, rows, timing, skips)
                if wild > max(MAX_WILD_ROWS, rows_read / 100):
                    raise InputError(
                        f"{file.name} spans over {MAX_SPAN_DAYS} days, which is the limit. Split it, or if "
                        f"the unit is wrong give it as in {file.answer('time_unit', 'ms')}."
                    )
                t = np.where(near, t, np.nan)
            for pick, sorter in zip(wanted, sorters, strict=True):
                sorter.push(*pick.samples(t, rows))
            if order == "ascending" and near.any():
                middles.append(float(np.median(t[near])))
                if len(middles) > WINDOW_BLOCKS:
                    until = middles.popleft()
                    yield from in_step([sorter.release(until) for sorter in sorters])
        yield from in_step(sorter.release(np.inf) for sorter in sorters)
        yield from skips.notices()
        yield from (each.notice(file.name) for each in timing.found_later)
        if steps := max((sorter.steps_back for sorter in sorters), key=len):
            yield Notice(
                f"{file.name}: its clock goes back {len(steps)} time(s), first by {steps[0]:.1f} s, and the "
                "rows are kept in the file's order. If they are only out of order, give "
                f"{file.answer('sort', 'all')}.",
                code="clock-set-back",
            )

    # A sensor counts from when it was started. Labels alone count from the start of the recording.
    own = timing.origin == "recording" and not all(pick.is_text for pick in picks)
    return Reading(
        events,
        tuple(pick.stream for pick in wanted),
        layout=" ".join([clock, *sorted(pick.stream.name for pick in picks)]),
        sources=whose.sources,
        origin="own" if own else timing.origin,
        local_time=timing.kind in ("local", "day"),
        utc_offset_s=revealed_offset_s(table, timing) if context.zone is None else None,
        inferences=(*timing.inferences, *(each for pick in wanted for each in pick.inferences)),
    )


def _arriving(pick: Pick) -> Pick:
    if pick.stream.signal not in WAVEFORMS:
        return pick
    return replace(pick, stream=replace(pick.stream, stamps="arrival"))


def _account_for_times(
    t: Floats, near: NDArray[np.bool_], rows: Rows, timing: RowTiming, skips: Skips
) -> int:
    """Counts the rows that are lost for want of a time, and returns how many of them are wild."""
    filled = np.zeros(rows.count, bool)
    for i, values in rows.numbers.items():
        filled |= ~np.isnan(values) & (i not in timing.numeric)
    for i, cells in rows.text.items():
        filled |= cells.is_not_null().to_numpy() & (i not in rows.numbers)
    wild = ~near & ~np.isnan(t)
    for cause, lost in (("no readable time", np.isnan(t) & filled), ("a wild time", wild)):
        if lost.any():
            skips.add(
                f"row(s) with {cause}", int(lost.sum()), f"first on line {rows.first_line + lost.argmax()}"
            )
    return int(wild.sum())


def _unrounded(table: Table, timing: RowTiming, picks: Sequence[Pick], context: Context) -> RowTiming:
    """Refuses stamps that a spreadsheet has rounded away, unless the user gives the rate."""
    t = timing.start()(table.sample)
    if picks and picks[0].only:  # the rows of other quantities share its times
        t = picks[0].samples(t, table.sample)[0]
    t = t[np.isfinite(t)]
    distinct = np.unique(t)
    step = float(np.diff(distinct).min()) if len(distinct) > 1 else np.inf
    streams = [pick.stream for pick in picks if not pick.is_text]
    fine = any(stream.signal in (*FAST_WAVEFORMS, "beats") or stream.per_beat for stream in streams)
    repeats = len(distinct) < (0.99 if fine else 0.4) * len(t) and len(t) > 2
    # Packets a second or more apart keep their fractions, which rounding would have taken.
    rounded = bool(np.all(np.abs(distinct - distinct.round()) < 1e-3))
    if not (
        streams
        and timing.columns
        and repeats
        and rounded
        and step >= (COARSE_S if fine else READINGS_COARSE_S)
    ):
        return timing
    if rate := context.settings.get("rate"):
        if step > 60:  # not even the minute is left
            return counted(float(rate), 0.0, None)
        return counted(float(rate), float(distinct[0]), timing)
    column = timing.columns[-1]
    answer = table.file.answer
    way_out = (
        answer("time", "none") if streams[0].signal == "ibi" else f"{answer('rate', 'HZ')}, if it is steady"
    )
    raise InputError(
        f"{table.file.name}: many rows share one time, such as {table.sample.text[column].drop_nulls()[0]!r} "
        f"in {table.layout.names[column].text!r}. A spreadsheet rounds times away like this. Use the "
        f"original file, another column with {answer('time', 'COLUMN')}, or {way_out}."
    )
