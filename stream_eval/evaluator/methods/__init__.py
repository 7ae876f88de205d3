"""The methods of scoring. Each cuts two sides' series into the rows of a table, and scores such a table.

A row depends only on the data near it, so it is the same whether it is cut by itself, as in a live run, or
with all the others, as in the final pass.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods import events, labels, readings, skin, variability
from stream_eval.evaluator.table import MIN_EPOCH_SHARE, Table, Timing, joined, unscored
from stream_eval.evaluator.verdicts import Doubts, judged, label_doubts
from stream_eval.events import Floats
from stream_eval.results import AgreementScore, Interval, LabelScore, MethodName, Score
from stream_eval.scorers.agreement import Agreement
from stream_eval.scorers.base import Scorer
from stream_eval.scorers.confusion import Confusion
from stream_eval.scorers.fscore import FScore
from stream_eval.signals import Signal
from stream_eval.streams.series import Series

PIECE_S = 3600.0  # this much is cut at a time, which bounds the memory


def _agreement(signal: Signal, table: Table) -> Agreement:
    scorer = Agreement(signal)
    scorer.update(table.rows.get("device", ()), table.rows.get("reference", ()))
    return scorer


def _matched_agreement(signal: Signal, table: Table) -> Agreement:
    scorer = Agreement(signal)
    scorer.update(table.matches.get("device_value", ()), table.matches.get("reference_value", ()))
    return scorer


def _counts(signal: Signal, table: Table) -> FScore:
    return FScore(*events.counts(table))


def _confusion(signal: Signal, table: Table) -> Confusion:
    scorer, matches = Confusion(), table.matches
    if matches:
        said = matches["device_value"] != ""
        weights = matches["seconds"][said] if "seconds" in matches else None
        scorer.update(matches["reference_value"][said], matches["device_value"][said], weights)
    return scorer


class Method(NamedTuple):
    cut: Callable[[Comparison[Series], Floats, Timing], Table]
    scorer: Callable[[Signal, Table], Scorer]
    """Gives an incremental scorer that has been fed the table."""
    figures: Callable[[Table], dict[str, Any]] = lambda table: {}
    """Gives the further figures of the score."""
    trails_s: float = 0.0
    """The data must have come this far past a row before the row can be cut."""


METHODS: dict[MethodName, Method] = {
    "readings": Method(readings.cut, _agreement),
    "variability": Method(variability.cut_windows, _agreement, variability.figures, variability.REACH_S),
    "skin": Method(skin.cut, _agreement, skin.figures, 6.0),
    "intervals": Method(
        variability.cut_intervals, _matched_agreement, variability.figures, variability.REACH_S
    ),
    "beats": Method(events.cut_beats, _counts, events.beat_figures, 1.0),
    "responses": Method(events.cut_responses, _counts, events.response_figures, 10.0),
    "labels": Method(labels.cut_labels, _confusion),
    "trials": Method(labels.cut_trials, _confusion, labels.trial_figures, labels.DECISION_S),
}


def cut(comparison: Comparison[Series], edges: Floats, timing: Timing | None) -> Table:
    """Gives the rows between these edges on the device's clock. With no timing, the clock is not known."""
    if timing is None:
        return unscored(edges, "clock")
    # Only a row at either end can be shorter than an epoch.
    short = (np.diff(edges) < MIN_EPOCH_SHARE * comparison.epoch_s) & comparison.averages
    first, last = int(short[0]), len(short) - int(short[-1] and len(short) > 1)
    parts = [unscored(edges[:2], "short")] if first else []
    size = math.ceil(PIECE_S / comparison.epoch_s)
    for start in range(first, last, size):
        some = edges[start : min(start + size, last) + 1]
        parts.append(part := METHODS[comparison.method].cut(comparison, some, timing))
        part.rows["reference_t"] = timing.lined_up(some[:-1])
        _excuse(part, (timing.recorded[0], timing.recorded[0] + comparison.window_s))
    if last < len(short):
        parts.append(unscored(edges[-2:], "short"))
    return parts[0] if len(parts) == 1 else joined(parts)


def _excuse(table: Table, first_window: Interval) -> None:
    """An algorithm can say nothing until its first window is full, so that time is not held against it."""
    rows = table.rows
    if rows["t"][0] >= first_window[1] or first_window[0] == first_window[1]:
        return
    inside_s = rows["end"].clip(*first_window) - rows["t"].clip(*first_window)
    early = (rows["cause"] == "device") & (inside_s >= MIN_EPOCH_SHARE * (rows["end"] - rows["t"]))
    rows["reference_s"] = np.maximum(rows["answered_s"], np.where(early, 0, rows["reference_s"] - inside_s))
    rows["cause"][early] = "early"


def score(
    comparison: Comparison[Series], table: Table, doubts: Doubts, scorer: Scorer | None = None
) -> Score | None:
    """Scores and judges a table, or a part of one. `scorer` is one that has been fed that table already."""
    method = METHODS[comparison.method]
    found = (scorer or method.scorer(comparison.signal, table)).result()
    if found is None:
        return None
    found = replace(
        found, scored=comparison.scored, lookahead_s=comparison.lookahead_s, **method.figures(table)
    )
    if isinstance(found, AgreementScore):
        found = replace(
            found, unit=comparison.unit, epoch_s=comparison.epoch_s if comparison.averages else None
        )
    if isinstance(found, LabelScore):
        doubts = doubts.besides(label_doubts(found, table))
    return judged(found, comparison.quantity, table.rows, doubts)
