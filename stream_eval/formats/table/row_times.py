"""How a table's rows are timed, and times for rows that have none of their own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.formats.base import Inference, Origin
from stream_eval.formats.table.rows import Rows, Table

MIN_PACKETS = 3
STAMPED_SHARE = 0.55  # of the rows at most; with more, a row that has no time is a damaged one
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


def stamped_by_packet(timing: RowTiming, table: Table) -> RowTiming:
    """Where only one row of each packet has a time, time the others from it."""
    filled = not_blank(table.sample)
    t = timing.start()(table.sample)[filled]
    stamped = np.flatnonzero(np.isfinite(t))
    blank = np.count_nonzero(filled & table.sample.text[timing.columns[-1]].is_null().to_numpy())
    if len(stamped) < MIN_PACKETS or blank < (1 - STAMPED_SHARE) * len(t):
        return timing
    lag = max(1, len(stamped) // 4)
    step_s = float(np.median((t[stamped[lag:]] - t[stamped[:-lag]]) / (stamped[lag:] - stamped[:-lag])))
    if not step_s > 0:
        return timing
    on_first = stamped[0] == 0

    def start() -> Timer:
        stamps, carried = timing.start(), np.nan

        def timer(rows: Rows) -> Floats:
            nonlocal carried
            filled = not_blank(rows)
            own = np.concatenate(([carried], stamps(rows)[filled]))
            known, row = np.flatnonzero(np.isfinite(own)), np.arange(len(own))
            t = np.full(rows.count, np.nan)
            if len(known):
                # Rows whose stamp is in the next block, or was never written, carry on from the last one.
                at = np.searchsorted(known, row, "right") - 1 if on_first else np.searchsorted(known, row)
                source = known[at.clip(0, len(known) - 1)]
                times = own[source] + (row - source) * step_s
                t[filled], carried = times[1:], times[-1]
            return t

        return timer

    which = "first" if on_first else "last"
    said = Inference(
        f"each time is that of a packet's {which} sample, at about {1 / step_s:.4g} Hz",
        f"one row in {np.median(np.diff(stamped)):.0f} has a time, the {which} of them",
    )
    return replace(timing, start=start, by_packet=True).because(said)
