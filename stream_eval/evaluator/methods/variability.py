"""Heart-rate variability by window, and the error of matched intervals.

A side answers for the time that its clean intervals cover. So a device gains nothing by withholding
beats, nor by giving such bad ones that cleaning drops them.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_eval.algorithms.rhythm import MAX_INTERVAL_S
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.readings import Held, held, paired_means, seconds
from stream_eval.evaluator.table import Columns, Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.scorers.beats import partners
from stream_eval.scorers.fscore import ratio
from stream_eval.scorers.hrv import CLEAN, FOLLOWS, MS, time_domain
from stream_eval.streams.series import Samples, Series

REACH_S = MAX_INTERVAL_S + 1  # an interval that begins in a row may end this long after it


def intervals_near(series: Series, edges: Floats, cleaning: bool) -> Samples:
    t, v = series.between(edges[0] - REACH_S, edges[-1] + REACH_S)
    v = v.reshape(-1, 3).copy()
    if not cleaning:
        v[:, CLEAN] = np.isfinite(v[:, MS])
    return Samples(t, v)


def _covered(intervals: Samples, kept: Any) -> Held:
    """Gives a value for the time of each interval that is kept, and NaN for the rest."""
    t, v = intervals
    before = np.concatenate([t[:1] - 1, t[:-1]])
    starts = np.where(v[:, FOLLOWS] > 0, before, np.fmax(before, t - v[:, MS] / 1e3))
    return Held(starts, np.where(kept, 1.0, np.nan), t - starts)


def _per_row(t: Floats, edges: Floats, values: Any) -> Floats:
    """Sums the values in each row, and passes over those outside the edges."""
    return np.bincount(edges.searchsorted(t), values, len(edges) + 1)[1:-1].astype(float)


def _dropped(side: str, intervals: Samples, edges: Floats) -> Columns:
    given = np.isfinite(intervals.v[:, MS])
    return {
        f"{side}_intervals": _per_row(intervals.t, edges, given),
        f"{side}_dropped": _per_row(intervals.t, edges, given & (intervals.v[:, CLEAN] == 0)),
    }


class _Windows(NamedTuple):
    """What one side gives for the windows."""

    values: Floats
    uncleaned: Floats
    covered: Held
    dropped: Columns


def _windows(
    comparison: Comparison[Series], side: str, series: Mapping[str, Series], edges: Floats, timing: Timing
) -> _Windows:
    if "values" in series:  # it reports the quantity itself
        reported = held(series["values"], edges, comparison.signal, timing)
        means = paired_means(edges, reported, reported).reference
        return _Windows(means, means, reported, {})
    intervals = intervals_near(series["intervals"], edges, comparison.cleaning)
    values = np.empty((2, len(edges) - 1))
    for k, (first, last) in enumerate(pairwise(intervals.t.searchsorted(edges, "right").tolist())):
        window, length_s = intervals.v[first:last], edges.item(k + 1) - edges.item(k)
        values[:, k] = time_domain(window, length_s).get(comparison.quantity, math.nan)
        if not window[:, CLEAN].all():
            values[1, k] = time_domain(window, length_s, cleaned=False).get(comparison.quantity, math.nan)
    covered = _covered(intervals, intervals.v[:, CLEAN] > 0)
    return _Windows(values[0], values[1], covered, _dropped(side, intervals, edges))


def cut_windows(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    lined_up = timing.lined_up(edges)
    device = _windows(comparison, "device", comparison.device, edges, timing)
    reference = _windows(comparison, "reference", comparison.reference, lined_up, timing)
    good_s, both_s = seconds(lined_up, device.covered.lined_up(timing), reference.covered)
    good = np.isfinite(reference.values)
    uncleaned = np.where(good, np.abs(device.uncleaned - reference.uncleaned), np.nan)
    rows = rows_of(
        edges,
        good_s * good,
        both_s * (good & np.isfinite(device.values)),
        device=device.values,
        reference=reference.values,
        uncleaned_n=np.isfinite(uncleaned).astype(float),
        uncleaned_errors=np.nan_to_num(uncleaned),
    )
    return Table(rows | device.dropped | reference.dropped, {})


def cut_intervals(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    """An interval is matched when the beats at both its ends are, and neither side has one between them."""
    lined_up = timing.lined_up(edges)
    device = intervals_near(comparison.device["intervals"], edges, comparison.cleaning)
    reference = intervals_near(comparison.reference["intervals"], lined_up, comparison.cleaning)
    partner = partners(reference.t, timing.lined_up(device.t))
    true, tested = reference.v, np.vstack([device.v, np.full(3, np.nan)])[partner]
    before = np.concatenate([[-1], partner])[:-1]
    # The first interval after a hole in a list has no beat at its start, but the list states its length.
    stated = (true[:, FOLLOWS] == 0) | (tested[:, FOLLOWS] == 0)
    matched = stated | ((before >= 0) & (before == partner - 1))
    kept = matched & (true[:, CLEAN] > 0) & (tested[:, CLEAN] > 0)
    errors = np.abs(tested[:, MS] - true[:, MS])

    def per_row(values: Any) -> Floats:
        return _per_row(reference.t, lined_up, values)

    with np.errstate(invalid="ignore"):
        means = [per_row(np.where(kept, side[:, MS], 0)) / per_row(kept) for side in (tested, true)]
    rows = rows_of(
        edges,
        *seconds(lined_up, _covered(reference, kept), _covered(reference, true[:, CLEAN] > 0)),
        device=means[0],
        reference=means[1],
        matched=per_row(kept),
        uncleaned_n=per_row(np.isfinite(errors)),
        uncleaned_errors=per_row(np.nan_to_num(errors)),
    )
    kept &= (reference.t > lined_up[0]) & (reference.t <= lined_up[-1])
    matches = {
        "epoch": edges[lined_up[1:-1].searchsorted(reference.t[kept])],
        "reference_t": np.interp(reference.t[kept], lined_up, edges),
        "device_t": device.t[partner[kept]],
        "reference_value": true[kept, MS],
        "device_value": tested[kept, MS],
    }
    return Table(
        rows | _dropped("device", device, edges) | _dropped("reference", reference, lined_up), matches
    )


def figures(table: Table) -> dict[str, Any]:
    """Says what cleaning did, which stands beside every score that rests on it."""
    found = {
        f"{side}_dropped": ratio(table.total(f"{side}_dropped"), table.total(f"{side}_intervals"))
        for side in ("device", "reference")
    }
    return found | {"uncleaned_mae": ratio(table.total("uncleaned_errors"), table.total("uncleaned_n"))}
