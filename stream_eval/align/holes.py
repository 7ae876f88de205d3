"""A hole in a stream is a dropout, or a jump of its clock. If it is a jump, its size gives the new lag.

A lag that was foretold in this way has one rival to beat, and not a hundred. That matters when a
heart beats as evenly as a runner's.
"""

import math
from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

from stream_eval.align.correlation import Finding
from stream_eval.align.evidence import Hearts
from stream_eval.align.intervals import BLOCK_BEATS, SAME_LAG_S
from stream_eval.align.lags import LIKELY, NEIGHBOURS_S, around, find_heart_lag
from stream_eval.results import Interval
from stream_eval.streams.series import Hole, Series

MIN_JUMP_S = 0.2  # From rest to running, the pulse's travel time changes by less than this.
SILENCE_S = 20.0  # A jump that leaves a shorter silence is within the range of the usual search.
MAX_HOLES = 3  # A stream with more holes than this in one stretch is merely patchy.


class Jump(NamedTuple):
    t: float
    """The device time from which the new lag would hold."""
    size_s: float
    """The lag would have grown by this much."""


def possible_jumps(hearts: Hearts, span: Interval, lags_s: Interval) -> list[Jump]:
    """Gives a jump for each hole in `span`. `lags_s` are the lags at its start and at its end."""
    of_device = _holes(hearts.device, *span)
    of_reference = _holes(hearts.reference, span[0] + lags_s[0], span[1] + lags_s[1])
    jumps = [Jump(hole.end, -hole.size_s) for hole in of_device]
    jumps += [Jump(hole.end - hole.size_s - lags_s[0], hole.size_s) for hole in of_reference]
    return sorted(jump for jump in jumps if jump.t < span[1] + NEIGHBOURS_S)


def _holes(series: Series, start: float, end: float) -> list[Hole]:
    """Gives the holes that overlap this time, give or take a few beats.

    A plain list of beats declares no holes, but a long silence in it gives the size of one roughly.
    """
    first = bisect(series.holes, start - NEIGHBOURS_S, key=lambda hole: hole.end)
    begun = [hole for hole in series.holes[first : first + MAX_HOLES + 1] if hole.end - hole.size_s < end]
    if not begun:
        before, after = series.t.searchsorted([start, end]).tolist()
        beats = series.t[max(0, before - 1) : after + 1].tolist()
        begun = [Hole(b, b - a) for a, b in pairwise(beats) if b - a > SILENCE_S]
    return [hole for hole in begun if abs(hole.size_s) > MIN_JUMP_S] if len(begun) <= MAX_HOLES else []


def find_foretold(
    hearts: Hearts, span: Interval, lag_s: float, otherwise_s: float, limit: float = math.inf
) -> Finding | None:
    """Tests a lag that a hole foretells against the lag that a dropout would leave.

    While the reference has too little for that one, the foretold lag need only lead its neighbours by half.
    """
    compared = hearts.reference.between(span[0] + otherwise_s, min(limit, span[1] + otherwise_s)).t
    if len(compared) >= BLOCK_BEATS:
        found = find_heart_lag(hearts, span, around([lag_s, otherwise_s], SAME_LAG_S), limit, alone=True)
    else:
        found = find_heart_lag(hearts, span, around([lag_s], NEIGHBOURS_S), limit)
        found = found and found._replace(over_rivals=found.over_rivals / LIKELY)
    return found if found and abs(found.lag_s - lag_s) < SAME_LAG_S else None
