"""Beats and skin responses, matched one to one. Each side's value in a row is its count of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.readings import Held, seconds
from stream_eval.evaluator.table import Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.scorers.beats import TOLERANCE_S, partners
from stream_eval.scorers.fscore import ratio
from stream_eval.scorers.stats import pearson
from stream_eval.streams.series import Series

RESPONSE_TOLERANCE_S = 1.0  # a response's peak is broad, and two sites reach it at different times
REACH_S = 3 * RESPONSE_TOLERANCE_S  # events this far outside a row may be partners, or rivals for them
MOMENT_S = 1e-4


def cut_beats(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    """Each side's rate says when it had beats: the reference's is NaN where they cannot be trusted."""
    low, high = timing.lined_up(edges[[0, -1]])
    answering = Held(*comparison.device["rate"].between(edges[0], edges[-1], before=1), math.inf)
    good = Held(*comparison.reference["rate"].between(low, high, before=1), math.inf)
    return _matched(comparison, edges, timing, answering, good, TOLERANCE_S)


def cut_responses(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    """A side that gives only its responses is taken to have been watching throughout."""

    def quality(series: Series | None, start: float, end: float) -> Held:
        if series is None:
            return Held(np.array([start - REACH_S]), np.ones(1), math.inf)
        return Held(*series.between(start, end, before=1), comparison.signal.hold_s)

    answering = quality(comparison.device.get("eda_good"), edges[0], edges[-1])
    good = quality(comparison.reference.get("eda_good"), *timing.lined_up(edges[[0, -1]]))
    good = good._replace(v=np.where(good.v > 0, 1.0, np.nan))
    return _matched(comparison, edges, timing, answering, good, RESPONSE_TOLERANCE_S)


def _matched(
    comparison: Comparison[Series],
    edges: Floats,
    timing: Timing,
    answering: Held,
    good: Held,
    tolerance_s: float,
) -> Table:
    lined_up = timing.lined_up(edges)
    device = comparison.device["values"].between(edges[0] - REACH_S, edges[-1] + REACH_S)
    reference = comparison.reference["values"].between(lined_up[0] - REACH_S, lined_up[-1] + REACH_S)
    tested_t = timing.lined_up(device.t)
    partner = partners(reference.t, tested_t, tolerance_s)
    false = np.ones(len(tested_t) + 1, bool)
    false[partner] = False  # an index of -1 lands on the spare last place
    # A line for each of the reference's events, and then one for each false event of the device's.
    t = np.concatenate([reference.t, tested_t[false[:-1]]])
    true = np.concatenate([np.arange(len(partner)), np.full(len(t) - len(partner), -1)])
    tested = np.concatenate([partner, np.flatnonzero(false[:-1])])
    # A beat at either end of a good interval is good.
    counted = np.isfinite(good.at(t)) | np.isfinite(good.at(t - MOMENT_S))
    # Events from before the device began, or after it ended, are time without an answer but no misses.
    first, last = timing.lined_up(np.array(timing.recorded)) + np.array([-tolerance_s, tolerance_s])
    lines = np.flatnonzero(counted & (t > max(lined_up[0], first)) & (t <= min(lined_up[-1], last)))
    lines = lines[np.argsort(t[lines], kind="stable")]
    row, true, tested = lined_up[1:-1].searchsorted(t[lines]), true[lines], tested[lines]

    def count(which: NDArray[np.bool_]) -> Floats:
        return np.bincount(row, which, len(edges) - 1).astype(float)

    good_s, answered_s = seconds(lined_up, answering.lined_up(timing), good)
    # The device's silence in between is scored, as the events that it missed.
    recording = Held(np.array([first, last]), np.array([1, np.nan]), math.inf)
    scored_s = seconds(lined_up, recording, good)[1]
    blank = np.where((scored_s == 0) & (count(row >= 0) == 0), np.nan, 0)
    counts = {"device": tested >= 0, "reference": true >= 0, "matched": (tested >= 0) & (true >= 0)}
    rows = rows_of(
        edges, good_s, answered_s, scored_s=scored_s, **{k: count(v) + blank for k, v in counts.items()}
    )
    matches = {
        "epoch": edges[row],
        "reference_t": np.interp(_picked(reference.t, true), lined_up, edges),
        "device_t": _picked(device.t, tested),
    }
    if comparison.quantity == "scr":
        matches |= {"reference_value": _picked(reference.v, true), "device_value": _picked(device.v, tested)}
    return Table(rows, matches)


def _picked(values: Floats, index: NDArray[np.intp]) -> Floats:
    """Gives the values at these places, and NaN for an index of -1."""
    return np.append(values, np.nan)[index]


def counts(table: Table) -> tuple[int, int, int]:
    """Gives the numbers of events that were matched, false and missed."""
    matched, tested, true = (round(table.total(name)) for name in ("matched", "device", "reference"))
    return matched, tested - matched, true - matched


def beat_figures(table: Table) -> dict[str, Any]:
    """Beats that have nothing to do with the reference's still match as often as their windows cover it."""
    tested, true, scored_s = map(table.total, ("device", "reference", "scored_s"))
    if not scored_s:
        return {}
    by_chance = min(tested, true, true * tested * 2 * TOLERANCE_S / scored_s)
    return {"chance_f1": ratio(2 * by_chance, tested + true)}


def response_figures(table: Table) -> dict[str, Any]:
    minutes = table.total("scored_s") / 60
    found = {f"{side}_per_min": ratio(table.total(side), minutes) for side in ("device", "reference")}
    pairs = np.array([table.matches.get(f"{side}_value", ()) for side in ("device", "reference")])
    device, reference = pairs[:, np.isfinite(pairs).all(axis=0)]
    if not len(device):
        return found
    return found | {
        "device_amplitude": float(device.mean()),
        "reference_amplitude": float(reference.mean()),
        "amplitude_mae": float(np.abs(device - reference).mean()),
        "amplitude_r": pearson(device, reference),
    }
