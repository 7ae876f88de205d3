"""Skin conductance: agreement of the level, and the correlation of the phasic parts."""

import math
from typing import Any

import numpy as np

from stream_eval.align.correlation import SKIN
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.readings import Held, curves, paired_means
from stream_eval.evaluator.table import Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.streams.series import Series

MIN_PHASIC_S = 30.0
PHASIC_SUMS = ("phasic_n", "phasic_x", "phasic_y", "phasic_xx", "phasic_yy", "phasic_xy")
"""Each row's count and sums of the device's phasic part (x) and the reference's (y)."""


def cut(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    # The delay between two skins is that of their responses, so the level is compared without it.
    on_clock = timing._replace(delay_s=0.0)
    device, reference = curves(comparison, edges, on_clock)
    least, most = comparison.signal.plausible
    good = _good(comparison, reference.t) & (reference.v >= least) & (reference.v <= most)
    reference = reference._replace(v=np.where(good, reference.v, np.nan))
    columns = paired_means(on_clock.lined_up(edges), device, reference)._asdict()
    if comparison.has("eda_phasic"):
        t, x, y = phasic_parts(comparison, edges, timing)
        both = np.isfinite(x + y)
        row, x, y = edges[1:-1].searchsorted(t[both]), x[both], y[both]
        for name, values in zip(PHASIC_SUMS, (np.ones(len(x)), x, y, x * x, y * y, x * y), strict=True):
            columns[name] = np.bincount(row, values, len(edges) - 1).astype(float)
    return Table(rows_of(edges, **columns), {})


def _good(comparison: Comparison[Series], t: Floats) -> Any:
    """Tells whether the reference's own signal was good at each of these times."""
    quality = comparison.reference.get("eda_good")
    if quality is None or not len(t):
        return np.ones(len(t), bool)
    return Held(*quality.between(t[0], t[-1], before=1), math.inf).at(t) > 0


def phasic_parts(comparison: Comparison[Series], edges: Floats, timing: Timing) -> tuple[Floats, ...]:
    """Gives the device's times and phasic part, and the reference's there, which is NaN where it is bad."""
    t, x = comparison.device["eda_phasic"].between(edges[0], edges[-1])
    wanted, apart_s = timing.lined_up(t), 2 / SKIN.rate_hz
    low, high = timing.lined_up(edges[[0, -1]])
    known_t, y = comparison.reference["eda_phasic"].between(low, high + apart_s, before=1)
    if not len(known_t):
        return t, x, np.full(len(t), np.nan)
    usable = _good(comparison, known_t) & np.append(np.diff(known_t) <= apart_s, False)
    return t, x.astype(float), np.interp(wanted, known_t, np.where(usable, y, np.nan), np.nan, np.nan)


def figures(table: Table) -> dict[str, Any]:
    n, x, y, xx, yy, xy = map(table.total, PHASIC_SUMS)
    spread = (n * xx - x * x) * (n * yy - y * y)
    if n < MIN_PHASIC_S * SKIN.rate_hz or spread <= 0:
        return {}
    return {"phasic_r": min(1.0, (n * xy - x * y) / math.sqrt(spread))}
