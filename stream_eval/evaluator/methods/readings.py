"""Readings, such as a heart rate: each stands until the next, and both sides are averaged over each epoch.

The other methods count their seconds with the same held series.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.table import MIN_EPOCH_SHARE, Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.signals import Signal
from stream_eval.streams.filters import quantiles, windows
from stream_eval.streams.series import Series
from stream_eval.units import converter

PACE_GAPS = 60  # a stream's pace is judged from this many gaps, so that it may change as a Fitbit's does
USUAL_SHARE = 0.9  # a gap is usual if at least a tenth of the gaps are as long
PACE_SLACK = 1.5  # a watch that often takes 10 s may well take 15 s


class Held(NamedTuple):
    """Values that each stand from their own time until the next, or for `hold_s` at most."""

    t: Floats
    v: NDArray[Any]
    hold_s: float | Floats

    def at(self, times: Floats, missing: Any = np.nan) -> NDArray[Any]:
        if not len(self.t):
            return np.full(len(times), missing, object if isinstance(missing, str) else float)
        index = self.t.searchsorted(times, "right") - 1
        return np.where((index >= 0) & (times < (self.t + self.hold_s)[index]), self.v[index], missing)

    def lapses(self) -> Floats:
        """Gives the times at which a value ran out before the next one came."""
        ends = self.t + self.hold_s
        return np.concatenate([ends[:-1][ends[:-1] < self.t[1:]], ends[-1:]])

    def lined_up(self, timing: Timing) -> "Held":
        return Held(timing.lined_up(self.t), self.v, self.hold_s)


def held(series: Series, edges: Floats, signal: Signal, timing: Timing) -> Held:
    """Gives the readings that stand between the edges. A slow pace is not silence, up to a limit.

    Holding a value longer is safe, because a held value is scored.
    """
    t, v = series.between(edges[0], edges[-1], before=1)
    hold_s = np.full(len(t), signal.hold_s)
    waiting = np.flatnonzero(np.diff(t, append=edges[-1]) > signal.hold_s)
    if len(waiting):
        stops = series.t.searchsorted(t[waiting])
        if timing.hindsight:  # the first values have too few gaps before them to show a pace
            stops = np.maximum(stops, min(PACE_GAPS, len(series.t) - 1))
        gaps_s = np.diff(windows(series.t, stops + 1, PACE_GAPS + 1))
        usual_s = np.nan_to_num(quantiles(gaps_s, USUAL_SHARE)[0])
        hold_s[waiting] += (PACE_SLACK * usual_s - signal.hold_s).clip(0, signal.slowest_pace_s)
    return Held(t, v, hold_s)


class Pieces(NamedTuple):
    """The stretches of time in which none of some series changes."""

    middles: Floats
    lengths_s: Floats
    row: NDArray[np.intp]
    rows: int

    def sums(self, values: NDArray[Any]) -> Floats:
        """Integrates over each row. It adds in order, so no row depends on which others are cut with it."""
        return np.bincount(self.row, values * self.lengths_s, self.rows).astype(float)


def pieces(edges: Floats, *series: Held) -> Pieces:
    cuts = np.concatenate([edges, *(each.t for each in series), *(each.lapses() for each in series)])
    cuts = np.sort(cuts[(cuts >= edges[0]) & (cuts <= edges[-1])])
    middles = (cuts[1:] + cuts[:-1]) / 2
    return Pieces(middles, cuts[1:] - cuts[:-1], edges[1:-1].searchsorted(middles, "right"), len(edges) - 1)


def seconds(edges: Floats, device: Held, reference: Held) -> tuple[Floats, Floats]:
    """Gives each row's seconds in which the reference has a value, and those in which both sides have."""
    parts = pieces(edges, device, reference)
    good = np.isfinite(reference.at(parts.middles))
    return parts.sums(good), parts.sums(good & np.isfinite(device.at(parts.middles)))


class Means(NamedTuple):
    """Each side's mean in each row, which is NaN where it has too little, and the seconds that count."""

    device: Floats
    reference: Floats
    reference_s: Floats
    answered_s: Floats


def paired_means(edges: Floats, device: Held, reference: Held) -> Means:
    """Averages over the time in which both sides have a value. Where that is too short, each has its own."""
    parts = pieces(edges, device, reference)
    tested, true = device.at(parts.middles), reference.at(parts.middles)
    given, good = np.isfinite(tested), np.isfinite(true)
    enough_s = MIN_EPOCH_SHARE * np.diff(edges)
    good_s, both_s = parts.sums(good), parts.sums(good & given)
    has_reference = good_s >= enough_s
    scored = has_reference & (both_s >= MIN_EPOCH_SHARE * good_s)
    # A row shows both values only if it is scored.
    tested_when = given & np.where(scored[parts.row], good, ~has_reference[parts.row])
    true_when = good & np.where(scored[parts.row], given, has_reference[parts.row])
    with np.errstate(invalid="ignore"):
        means = [
            parts.sums(np.where(when, values, 0)) / parts.sums(when)
            for values, when in ((tested, tested_when), (true, true_when))
        ]
    return Means(means[0], means[1], good_s * has_reference, both_s * scored)


def curves(comparison: Comparison[Series], edges: Floats, timing: Timing) -> tuple[Held, Held]:
    """Gives the device's values and the reference's, both on the reference's clock and in one unit."""
    device = held(comparison.device["values"], edges, comparison.signal, timing)
    reference = held(comparison.reference["values"], timing.lined_up(edges), comparison.signal, timing)
    if comparison.reference_unit and (convert := converter(comparison.reference_unit, comparison.unit)):
        reference = reference._replace(v=convert(reference.v))
    return device.lined_up(timing), reference


def cut(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    means = paired_means(timing.lined_up(edges), *curves(comparison, edges, timing))
    return Table(rows_of(edges, **means._asdict()), {})
