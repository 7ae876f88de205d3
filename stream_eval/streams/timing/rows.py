"""What a reader may ask about a file's stamps, and the times of rows with a counter or with intervals."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats, Stream
from stream_eval.signals import TEXT_SIGNALS, WAVEFORMS
from stream_eval.streams.series import Samples
from stream_eval.streams.timing.leaps import FAR_S, HOLE_PACES, MIN_JUMP_S, rises, usual_pace_s

SHUFFLED_SHARE = 0.3  # of waits going back: a shuffle has half, the jitter of arrival stamps far less
BURST_SHARE = 0.1  # of waits that are next to nothing, for stamps to count as times of arrival
SEAMS = 3  # a block of rows that is moved is joined at both its ends, and so is the place that it left
LONG_LIST_S = 10.0  # a list of intervals that is longer than this was kept back, and then flushed
LOST_SHARE = 0.7  # of an interval: stamps that stay later by this much show a lost beat
WITNESS_STAMPS = 10  # so many must stay later, since each may be late by most of a second anyway

Order: TypeAlias = Literal["ascending", "descending", "shuffled"]


def order_of(t: Floats) -> Order:
    waits_s = np.diff(t)
    back = np.count_nonzero(waits_s < 0) / max(1, int(np.count_nonzero(waits_s)))
    return "ascending" if back < SHUFFLED_SHARE else "descending" if back > 1 - SHUFFLED_SHARE else "shuffled"


def are_arrivals(t: Floats) -> bool:
    """Tells whether a waveform's stamps are those of its packets: they repeat, bunch or overlap."""
    waits_s = np.diff(t)
    overlaps = np.count_nonzero((waits_s < 0) & (waits_s > -MIN_JUMP_S))
    waits_s = waits_s[waits_s >= 0]
    if len(waits_s) < 2:
        return False
    # Pauses are left out of the usual wait, unless they are all that moves the stamps on.
    moving_s = waits_s[waits_s > 0]
    usual_s = waits_s[waits_s <= max(1.0, 2 * np.median(moving_s))].mean() if len(moving_s) else 0.0
    return bool(overlaps > 1 or np.mean(waits_s <= usual_s / 4) > BURST_SHARE)


def sorted_rows(t: Floats, v: NDArray[Any]) -> Samples:
    """Sorts by time, and leaves out the rows that repeat another exactly."""
    order = _order_without_repeats(t, v)
    return Samples(t[order], v[order])


def _order_without_repeats(t: Floats, v: NDArray[Any]) -> NDArray[np.intp]:
    order = np.argsort(t, kind="stable")
    tied = np.flatnonzero((np.diff(t[order], prepend=np.nan) == 0) | (np.diff(t[order], append=np.nan) == 0))
    rows = order[tied]
    values = np.unique(v[rows, 0], return_inverse=True)[1] if v.dtype == object else np.nan_to_num(v[rows])
    keep = np.ones(len(t), bool)
    keep[tied] = False
    keep[tied[np.unique(np.column_stack((t[rows], values)), axis=0, return_index=True)[1]]] = True
    return order[keep]


def in_order(stream: Stream, t: Floats, v: NDArray[Any], order: Order | None = None) -> Samples:
    """Sorts rows that are merely out of place, as in files that were joined badly.

    Such rows fit into a hole. Rows that would fall among others, or far from all, have wrong stamps or
    come after a jump of the clock. Then the file's order is the true one, and is left to `leaps.Judge`.
    """
    if rises(t):
        return Samples(t, v)
    order, arrivals = order or order_of(t), stream.stamps == "arrival"
    if order == "descending":
        t, v = t[::-1], v[::-1]
    if order == "shuffled" or stream.signal in TEXT_SIGNALS:  # people type labels in any order
        return sorted_rows(t, v)
    # Samples that arrive together share their stamp, and may share their value too.
    rows = np.argsort(t, kind="stable") if arrivals else _order_without_repeats(t, v)
    kept, pace_s = np.sort(rows), usual_pace_s(t[rows])
    seams_s = np.diff(t[rows])[np.diff(kept.searchsorted(rows)) != 1]
    least_s, most_s = 0.0, max(2 * FAR_S, HOLE_PACES * pace_s)
    if stream.signal in WAVEFORMS or stream.signal == "ibi":
        least_s, most_s = pace_s / 2, max(HOLE_PACES * pace_s, MIN_JUMP_S * arrivals)
    few = len(seams_s) <= SEAMS * np.count_nonzero(np.diff(t[kept]) < 0)
    chosen = rows if few and ((seams_s >= least_s) & (seams_s <= most_s)).all() else kept
    return Samples(t[chosen], v[chosen])


class PacketCounter(NamedTuple):
    wraps_at: int
    increment: int = 1
    samples_per_packet: int = 1

    def places(self, counts: Floats) -> NDArray[np.intp]:
        """Numbers the samples from the first on, with those that the counter shows to be lost."""
        packets, advances = np.diff(counts, prepend=counts[0]), np.ones(len(counts), np.intp)
        odd = np.flatnonzero(packets != self.increment)
        skipped = np.nan_to_num(packets[odd]).astype(int) % self.wraps_at // self.increment - 1
        advances[odd] += np.maximum(skipped, 0) * self.samples_per_packet
        return np.asarray(advances.cumsum() - 1)


def with_blanks(places: NDArray[np.intp], t: Floats, v: Floats) -> Samples:
    """Puts a row of NaN in the place of each lost sample, so that counting the rows gives the right times."""
    if places[-1] < len(places):
        return Samples(t, v)
    filled = np.full((places[-1] + 1, v.shape[1]), np.nan)
    filled[places] = v
    return Samples(np.repeat(t, np.diff(places, prepend=-1)), filled)


def lists_begin_at_their_rows(t: Floats, lengths_s: Floats) -> bool:
    """Tells whether long lists of intervals fit better after their rows than before them."""
    listed = np.flatnonzero(lengths_s > 0)
    waits_s = np.diff(np.concatenate([t[:1], t[listed], t[-1:]])) + LONG_LIST_S
    long_s = np.where(lengths_s[listed] > LONG_LIST_S, lengths_s[listed], np.nan)
    return bool(np.count_nonzero(long_s <= waits_s[1:]) > np.count_nonzero(long_s <= waits_s[:-1]))


def list_starts(t: Floats, lengths_s: Floats, at_their_rows: bool) -> Floats:
    """Gives the time at which each row's list of intervals begins.

    Its last beat ends at the row's time, unless a long list was flushed where it began. A stamp is right only
    to a second or so, so a long list that nearly meets the one before goes on from it, with no break.
    """
    starts = np.where(at_their_rows & (lengths_s > LONG_LIST_S), t, t - lengths_s)
    for before, row in pairwise(np.flatnonzero(lengths_s > LONG_LIST_S).tolist()):
        end = starts[before] + lengths_s[before]
        if abs(starts[row] - end) < MIN_JUMP_S:
            starts[row] = end
    return starts


def summed_beats(intervals_s: Floats, stamps: Floats) -> Floats:
    """Gives the sum of the intervals, broken only where beats were lost or the recording was paused.

    Each stamp is the first that was written after its beat, and may be right only to a second.
    """
    elapsed_s = np.cumsum(intervals_s)
    # No beat came after its stamp, so the sum began at these times at the latest.
    origins = np.minimum.accumulate((stamps - elapsed_s)[::-1])[::-1]
    fresh = np.diff(stamps, prepend=-np.inf) > 0
    distinct, number = np.append(-np.inf, stamps[fresh]), np.cumsum(fresh)
    borne_out = np.append(origins, np.inf)[number.searchsorted(number + WITNESS_STAMPS)]
    # Nor did a beat come long before the stamp ahead of its own.
    earliest = distinct[number - 1] - elapsed_s - 2 * MIN_JUMP_S
    chosen, origin = np.empty(len(origins)), origins.item(0)
    for k, (latest, later) in enumerate(zip(origins.tolist(), borne_out.tolist(), strict=True)):
        if latest - origin >= LOST_SHARE * intervals_s[k] and later - latest < LOST_SHARE * intervals_s[k]:
            origin = later
        elif earliest[k] > origin:
            origin = latest
        chosen[k] = origin
    return elapsed_s + chosen
