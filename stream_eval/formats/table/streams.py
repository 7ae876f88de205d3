"""Turns a table's columns into streams. Every table format ends here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Floats, Notice, Stream
from stream_eval.formats.base import (
    FAST_WAVEFORMS,
    Context,
    Inference,
    Reading,
    Skips,
    Source,
    in_pieces,
    interleaved,
    squash,
)
from stream_eval.formats.files import disk_file
from stream_eval.formats.limits import MAX_SORTED_VALUES, MAX_SPAN_S, too_long
from stream_eval.formats.table.binary_tables import as_text
from stream_eval.formats.table.rows import Rows, Table, open_table, present, read_rows
from stream_eval.formats.table.timing import RowTiming, column_timing, counted, revealed_offset_s
from stream_eval.signals import TEXT_SIGNALS, WAVEFORMS
from stream_eval.streams.series import Samples
from stream_eval.streams.timing.leaps import MIN_JUMP_S, rises, usual_pace_s
from stream_eval.streams.timing.rows import (
    Order,
    PacketCounter,
    are_arrivals,
    in_order,
    order_of,
    with_blanks,
)
from stream_eval.text import label_text

MAX_WILD_ROWS = 10  # more wild rows than this, and than a hundredth of all, mean too long a span
MAX_VALUE = 1e30  # no sensor reads this, and its square still fits in a float
SAME_RATE = 0.04  # a clock may miss the rate that the user gives by this share, and its stamps still count
COARSE_S = 1.0  # stamps this coarse say nothing about a waveform or a beat
READINGS_COARSE_S = 10.0  # stamps this coarse say nothing about a five-second epoch

TimedValues: TypeAlias = tuple[Floats, NDArray[Any]]
Convert: TypeAlias = Callable[[Floats, NDArray[Any], Rows], TimedValues]
WINDOW_BLOCKS = 4  # in a file that starts in order, a row may be this many blocks from its place


@dataclass(frozen=True, slots=True)
class Pick:
    """A pick says which columns of a table make one stream, and how their cells become its samples."""

    stream: Stream
    columns: tuple[int, ...]
    convert: Convert = lambda t, v, rows: (t, v)
    """This is applied to each block, and blanks what is no sample: with NaN, or with None for text."""
    also: tuple[int, ...] = ()
    """`convert` also reads these columns, as numbers."""
    textual: tuple[int, ...] = ()
    """`convert` also reads these columns, as text."""
    only: tuple[int, tuple[str, ...]] | None = None
    """In a long table, the stream has only the rows in which this column holds one of these spellings."""
    inferences: tuple[Inference, ...] = ()
    counter: PacketCounter | None = None
    """The table's first column counts the samples in this way, which shows those that were lost."""

    def because(self, conclusion: str, reason: str) -> "Pick":
        return replace(self, inferences=(*self.inferences, Inference(conclusion, reason)))

    def having(self, **fields: Any) -> "Pick":
        """Change these fields of its stream."""
        return replace(self, stream=replace(self.stream, **fields))

    def where(self, column: int, keep: Callable[[Floats], NDArray[np.bool_]]) -> "Pick":
        """Take only the rows that `keep` chooses by their numbers in this column."""

        def convert(t: Floats, v: NDArray[Any], rows: Rows) -> TimedValues:
            return self.convert(np.where(keep(rows.numbers[column]), t, np.nan), v, rows)

        return replace(self, convert=convert, also=(column,))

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
        if self.counter and keep.any():
            timed = slice(None) if keep.all() else keep
            return with_blanks(self.counter.places(rows.numbers[0][timed]), t[timed], v[timed])
        if self.is_text:
            keep &= np.not_equal(v[:, 0], np.array(None))
        elif not (self.stream.stamps == "arrival" and self.stream.signal in WAVEFORMS):  # those are counted
            keep &= ~np.isnan(v).any(axis=1)
        return (t, v) if keep.all() else (t[keep], v[keep])


Plan: TypeAlias = tuple[RowTiming, list[Pick], list[Notice]]
"""A plan has a table's time, its streams, and what is to be said of them."""


def table_reading(table: Table, timing: RowTiming, picks: Sequence[Pick], context: Context) -> Reading:
    file, whose = table.file, Whose(table, context)
    timing = _unrounded(table, timing, picks, context)
    clock = "unix" if timing.absolute else "own"
    t = timing.of(table)
    picks = [_with_stamps(pick.having(clock=clock), t, table, timing, context) for pick in picks]
    wanted = [pick for pick in picks if context.wants(pick.stream.signal)]
    if context.first_eeg_channel:
        wanted = [replace(p, columns=p.columns[:1]) if p.stream.signal == "eeg" else p for p in wanted]
    if not len(t := t[np.isfinite(t)]):
        raise InputError(f"{file.name}: none of its first times is valid. Check the time column and --read.")
    middle = float(np.quantile(t, 0.5, method="lower"))
    order = "shuffled" if "sort" in context.settings else order_of(t)
    numeric = {*timing.numeric, *(i for p in wanted for i in (p.also if p.is_text else p.columns + p.also))}
    numeric |= {0 for pick in wanted if pick.counter}
    textual = {*timing.textual, *whose.columns, *(i for p in wanted if p.is_text for i in p.columns)}
    textual |= {i for pick in wanted for i in pick.textual}
    textual |= {pick.only[0] for pick in wanted if pick.only}

    def events() -> Iterator[Event]:
        skips, rows_read, wild = Skips(file.name), 0, 0
        sorters = [Sorter(pick.stream, order, file.name) for pick in wanted]
        if not wanted:
            return
        for rows, t in timing.timer(read_rows(table, numeric, textual, skips)):
            whose.check(rows)
            near = np.abs(t - middle) <= MAX_SPAN_S
            rows_read += rows.count
            if not near.all():
                wild += _count_untimed(t, near, rows, timing, skips)
                if wild > max(MAX_WILD_ROWS, rows_read / 100):
                    way = f"Split it, or if the unit is wrong give it as in {file.answer('time_unit', 'ms')}."
                    raise too_long(file.name, way)
                t = np.where(near, t, np.nan)
            for pick, sorter in zip(wanted, sorters, strict=True):
                sorter.push(*pick.samples(t, rows))
            yield from interleaved([sorter.release() for sorter in sorters])
        yield from interleaved(sorter.release(final=True) for sorter in sorters)
        yield from skips.notices()
        yield from (each.notice(file.name) for each in timing.found_later)
        if jumps := max((sorter.jumps_back_s for sorter in sorters), key=len):
            text = (
                f"its clock goes back {len(jumps)} time(s), first by {jumps[0]:.1f} s, and the rows are kept"
            )
            way = f"If they are only out of order, give {file.answer('sort', 'all')}."
            yield file.notice(f"{text} in the file's order. {way}", "clock-set-back")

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


def _with_stamps(pick: Pick, t: Floats, table: Table, timing: RowTiming, context: Context) -> Pick:
    """Says what the table shows of a waveform's stamps, and the rate that the user gave."""
    stream = pick.stream
    if stream.signal not in WAVEFORMS or stream.stamps == "arrival" or not timing.columns:
        return pick
    if not (timing.by_packet or are_arrivals(in_order(stream, *pick.samples(t, table.sample)).t)):
        return pick
    pick = pick.having(stamps="arrival", rate_hz=float(context.settings.get("rate", stream.rate_hz)))
    return pick.because(f"{stream.signal} is retimed by count", "its stamps come in packets")


def _count_untimed(t: Floats, near: NDArray[np.bool_], rows: Rows, timing: RowTiming, skips: Skips) -> int:
    """Counts the rows that are lost for want of a time, and returns how many of them are wild."""
    filled = np.zeros(rows.count, bool)
    for i, values in rows.numbers.items():
        filled |= ~np.isnan(values) & (i not in timing.numeric)
    for i, cells in rows.text.items():
        filled |= cells.is_not_null().to_numpy() & (i not in rows.numbers)
    wild = ~near & ~np.isnan(t)
    for cause, lost in (("no readable time", np.isnan(t) & filled), ("a wild time", wild)):
        if lost.any():
            line = rows.first_line + lost.argmax()
            skips.add(f"row(s) with {cause}", int(lost.sum()), f"first on line {line}")
    return int(wild.sum())


def _unrounded(table: Table, timing: RowTiming, picks: Sequence[Pick], context: Context) -> RowTiming:
    """Times the rows by count if the user gives a rate that the stamps do not show.

    With no rate, it refuses stamps that a spreadsheet has rounded away.
    """
    t = timing.of(table)
    if picks and picks[0].only:  # the rows of other quantities share its times
        t = picks[0].samples(t, table.sample)[0]
    t = t[np.isfinite(t)]
    distinct = np.unique(t)
    wait_s = float(np.diff(distinct).min()) if len(distinct) > 1 else np.inf
    streams = [pick.stream for pick in picks if not pick.is_text]
    fine = any(stream.signal in (*FAST_WAVEFORMS, "beats") or stream.per_beat for stream in streams)
    repeats = len(distinct) < (0.99 if fine else 0.4) * len(t) and len(t) > 2
    # Packets a second or more apart keep their fractions, which rounding would have taken.
    rounded = bool(np.all(np.abs(distinct - distinct.round()) < 1e-3))
    lost = repeats and rounded and wait_s >= (COARSE_S if fine else READINGS_COARSE_S)
    rate_hz = float(context.settings.get("rate", 0))
    sampled = any(stream.signal in FAST_WAVEFORMS and stream.stamps == "sample" for stream in streams)
    overruled = rate_hz and sampled and len(t) > 2 and abs(usual_pace_s(np.sort(t)) * rate_hz - 1) > SAME_RATE
    if not (streams and timing.columns and (lost or overruled)):
        return timing
    if rate_hz and lost and wait_s > 60:  # not even the minute is left
        return counted(rate_hz)
    if rate_hz:
        return counted(rate_hz, float(distinct[0]), timing)
    column, answer = timing.columns[-1], table.file.answer
    is_ibi = streams[0].signal == "ibi"
    way_out = answer("time", "none") if is_ibi else f"{answer('rate', 'HZ')}, if it is steady"
    raise InputError(
        f"{table.file.name}: many rows share one time, such as {table.first_cell(column)!r} "
        f"in {table.names[column].text!r}. A spreadsheet rounds times away like this. Use the "
        f"original file, another column with {answer('time', 'COLUMN')}, or {way_out}."
    )


class Sorter:
    """Holds a stream's latest blocks back, so that rows out of place can be sorted in bounded memory."""

    def __init__(self, stream: Stream, order: Order, file_name: str) -> None:
        self._stream, self._order, self._file_name = stream, order, file_name
        self._held: list[Samples] = []
        self._last = -np.inf
        self.jumps_back_s: list[float] = []
        """The times that were left in the file's order went back by these amounts."""

    def push(self, t: Floats, v: NDArray[Any]) -> None:
        self._held.append(Samples(t, v))
        if sum(t.size + v.size for t, v in self._held) > MAX_SORTED_VALUES:
            raise InputError(
                f"{self._file_name} is not in time order, and over {MAX_SORTED_VALUES:,} values, which is "
                "the limit for sorting. Sort it by time, oldest first."
            )

    def release(self, final: bool = False) -> Iterator[Chunk]:
        """Gives the oldest block once the window is full, and at the end all that is left."""
        if not (self._held if final else self._order == "ascending" and len(self._held) > WINDOW_BLOCKS):
            return iter(())
        times = np.concatenate([each.t for each in self._held])
        # Stamps of arrival overlap all the time, and sorting has nothing to offer them.
        overlapping = self._stream.stamps == "arrival" and self._order == "ascending"
        if not rises(times) and not (overlapping and np.diff(times).min() > -MIN_JUMP_S):
            t, v = in_order(self._stream, times, np.concatenate([each.v for each in self._held]), self._order)
            cuts = np.cumsum([len(each.t) for each in self._held[:-1]], dtype=int)
            self._held = list(map(Samples, np.split(t, cuts), np.split(v, cuts)))
        due, self._held = (self._held, []) if final else (self._held[:1], self._held[1:])
        for t, _ in due:
            backs_s = -np.diff(t, prepend=self._last)
            self.jumps_back_s += backs_s[backs_s >= MIN_JUMP_S].tolist()
            self._last = t[-1] if len(t) else self._last
        return (piece for each in due for piece in in_pieces(Chunk(self._stream, *each)))


class Whose:
    """Watches the columns that name a person or a device, so that two are never read as one."""

    def __init__(self, table: Table, context: Context) -> None:
        self._table = table
        named = [(i, name) for i, name in enumerate(table.names) if name.names_a_source]
        self.columns = [i for i, name in named if not context.named(name.text, name.label)]
        self._found: dict[int, Source] = {}
        self.check(table.sample)

    @property
    def sources(self) -> tuple[Source, ...]:
        """A column named `source` may name a sensor within the device, and so differ from file to file."""
        return tuple(each for each in self._found.values() if "source" not in each.column.lower())

    def check(self, rows: Rows) -> None:
        for i in self.columns:
            cells, name, file = rows.text[i], self._table.names[i], self._table.file
            # A value that comes only once is a slip, or a row of totals.
            cells = cells.filter(present(cells) & cells.is_duplicated() & (cells != name.text))
            for value in map(label_text, cells.unique(maintain_order=True)):
                first = self._found.setdefault(i, Source(name.text, value, name.names_a_person))
                if value != first.value:
                    raise InputError(
                        f"{file.name} holds the rows of several people or devices: {name.text!r} is "
                        f"{first.value[:40]!r} and {value[:40]!r}. Save a file for each. If they belong "
                        f"together, give {file.answer(name.text, 'ignore')}."
                    )


def read_columns(
    path: Path, time_column: str, value_column: str, context: Context
) -> tuple[Floats, Floats, list[str]]:
    """Read seconds and values in time order, with warnings. Rows that lack either are left out."""
    sheet, *others = as_text(disk_file(path, str(path)))
    if others:
        raise InputError(f"{path} has several sheets. Save the one with {value_column!r} as CSV.")
    table = open_table(sheet, context)
    time, value = _find(table, time_column), _find(table, value_column)
    timing = column_timing(table, time, context, ["hr"])
    if timing is None or not table.is_numeric(value):
        column, kind = (time_column, "times") if timing is None else (value_column, "numbers")
        raise InputError(f"{path}: the column {column!r} holds no {kind}. Choose another.")
    events = list(table_reading(table, timing, [Pick(Stream("", "values"), (value,))], context).events())
    chunks = [event for event in events if isinstance(event, Chunk)]
    if not chunks:
        raise InputError(
            f"{path}: no row has both {time_column!r} and {value_column!r}. Choose other columns."
        )
    warnings = [event.text for event in events if isinstance(event, Notice) and event.level != "info"]
    return np.concatenate([c.t for c in chunks]), np.concatenate([c.v[:, 0] for c in chunks]), warnings


def _find(table: Table, wanted: str) -> int:
    names = table.names
    found = [i for i, name in enumerate(names) if name.text == wanted.strip()]
    found = found or [i for i, name in enumerate(names) if squash(wanted) in (squash(name.text), name.key)]
    if len(found) != 1:
        raise InputError(
            f"{table.file.name} has {'more than one' if found else 'no'} column {wanted!r}. "
            f"Its columns are {', '.join(repr(name.text) for name in names)}."
        )
    return found[0]
