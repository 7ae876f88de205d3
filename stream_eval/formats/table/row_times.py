"""How a table's rows are timed, and times for rows that have none of their own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats.base import Inference, Origin
from stream_eval.formats.table.rows import Rows, Table

MIN_PACKETS = 3
STAMPED_SHARE = 0.55  # of the rows at most; with more, a row that has no time is a damaged one
TimeKind: TypeAlias = Literal["unix", "local", "day", "elapsed"]  # best first
Timed: TypeAlias = Iterator[tuple[Rows, Floats]]
Timer: TypeAlias = Callable[[Iterable[Rows]], Timed]
"""A timer gives each block of rows with its times, and remembers what it needs of the blocks before."""


@dataclass(frozen=True, slots=True)
class RowTiming:
    kind: TimeKind
    timer: Timer
    numeric: tuple[int, ...] = ()
    textual: tuple[int, ...] = ()
    inferences: tuple[Inference, ...] = ()
    by_packet: bool = False
    """Its times are worked out from those of packets, so waveforms are still to be retimed."""
    found_later: dict[Inference, None] = field(default_factory=dict)
    """Collects, in order, what only reading the rows shows."""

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


def stamped_by_packet(timing: RowTiming, table: Table) -> RowTiming:
    """Where only one row of each packet has a time, time the others from it."""
    filled = table.sample.not_blank()
    t = timing.of(table)[filled]
    stamped = np.flatnonzero(np.isfinite(t))
    blank = np.count_nonzero(filled & table.sample.text[timing.columns[-1]].is_null().to_numpy())
    if len(stamped) < MIN_PACKETS or blank < (1 - STAMPED_SHARE) * len(t):
        return timing
    lag = max(1, len(stamped) // 4)
    pace_s = float(np.median((t[stamped[lag:]] - t[stamped[:-lag]]) / (stamped[lag:] - stamped[:-lag])))
    if not pace_s > 0:
        return timing
    on_first = stamped[0] == 0

    def timer(blocks: Iterable[Rows]) -> Timed:
        carried = np.nan
        for rows, stamps in timing.timer(blocks):
            filled = rows.not_blank()
            own = np.concatenate(([carried], stamps[filled]))
            known, row = np.flatnonzero(np.isfinite(own)), np.arange(len(own))
            t = np.full(rows.count, np.nan)
            if len(known):
                # Rows whose stamp is in the next block, or was never written, carry on from the last one.
                at = np.searchsorted(known, row, "right") - 1 if on_first else np.searchsorted(known, row)
                source = known[at.clip(0, len(known) - 1)]
                times = own[source] + (row - source) * pace_s
                t[filled], carried = times[1:], times[-1]
            yield rows, t

    which = "first" if on_first else "last"
    return replace(timing, timer=timer, by_packet=True).because(
        f"each time is that of a packet's {which} sample, at about {1 / pace_s:.4g} Hz",
        f"one row in {np.median(np.diff(stamped)):.0f} has a time, the {which} of them",
    )
