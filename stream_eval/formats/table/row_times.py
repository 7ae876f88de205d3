"""Times for rows that have none of their own."""

from dataclasses import replace

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats.base import Inference
from stream_eval.formats.table.quantities import interval_scale
from stream_eval.formats.table.rows import Rows, Table
from stream_eval.formats.table.timing import RowTiming, Timer, not_blank
from stream_eval.streams.intake import is_interval

MIN_PACKETS = 3
STAMPED_SHARE = 0.55  # of the rows at most; with more, a row that has no time is a damaged one


def summed(table: Table, column: int) -> RowTiming:
    """Each interval ends at the sum of those so far."""
    scale = interval_scale(table.layout.names[column].unit, table.sample.numbers[column])

    def start() -> Timer:
        total_ms = 0.0

        def timer(rows: Rows) -> Floats:
            nonlocal total_ms
            values = rows.numbers.get(column, np.zeros(rows.count))  # a column with no numbers is not read
            intervals = np.where(is_interval(values * scale), values * scale, 0)
            t: Floats = (total_ms + np.cumsum(intervals)) / 1000
            total_ms += intervals.sum()
            return t

        return timer

    return RowTiming(
        "elapsed",
        start,
        inferences=(Inference("beats are timed by adding up the intervals", "no time is read"),),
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
