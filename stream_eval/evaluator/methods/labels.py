"""Labels that hold for a time, and trials that are answered one by one.

Their matches have the true label, the predicted one, and for labels the seconds that the two held.
"""

import math
from typing import Any

import numpy as np

from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods.readings import Held, pieces, seconds
from stream_eval.evaluator.table import Columns, Table, Timing, rows_of
from stream_eval.events import Floats
from stream_eval.scorers.confusion import NO_ANSWER
from stream_eval.streams.filters import windows
from stream_eval.streams.series import Series

MISSED_ANSWERS = 5  # a classifier that repeats its label is silent once it has missed this many
PACE_ANSWERS = 20  # its pace is that of its last repeat among so many answers
DECISION_S = 10.0  # a trial that has no answer by then has none
SAME_MOMENT_S = 1e-6


def _rows(edges: Floats, labelled_s: Floats, answered_s: Floats, scored_s: Floats) -> Columns:
    blank = np.full(len(labelled_s), np.nan)
    return rows_of(edges, labelled_s, answered_s, scored_s=scored_s, device=blank, reference=blank)


def _predictions(series: Series, edges: Floats) -> Held:
    """A classifier that gives only changes is never silent. One that repeats itself has a pace to keep."""
    t, v = series.between(edges[0], edges[-1], before=PACE_ANSWERS + 1)
    repeats_s = np.concatenate([[np.nan], np.where(v[1:] == v[:-1], np.diff(t), np.nan)])[: len(t)]
    latest = windows(repeats_s, np.arange(len(t)) + 1, PACE_ANSWERS)[:, ::-1]
    pace_s = np.nan_to_num(latest[np.arange(len(t)), np.isfinite(latest).argmax(axis=1)], nan=math.inf)
    return Held(t, v.astype(object), np.maximum(DECISION_S, MISSED_ANSWERS * pace_s))


def cut_labels(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    lined_up = timing.lined_up(edges)
    device = _predictions(comparison.device["values"], edges).lined_up(timing)
    marked = comparison.reference["values"].between(lined_up[0], lined_up[-1], before=1)
    reference = Held(marked.t, marked.v.astype(object), math.inf)
    parts = pieces(lined_up, device, reference)
    true, said = reference.at(parts.middles, ""), device.at(parts.middles, "")
    answered_s = parts.sums((true != "") & (said != ""))
    kept = (true != "") & (parts.lengths_s > 0)
    starts = np.interp((parts.middles - parts.lengths_s / 2)[kept], lined_up, edges)
    matches = {
        "epoch": edges[parts.row[kept]],
        "reference_t": starts,
        "device_t": np.where(said[kept] != "", starts, np.nan),
        "reference_value": true[kept],
        "device_value": said[kept],
        "seconds": parts.lengths_s[kept],
    }
    return Table(_rows(edges, parts.sums(true != ""), answered_s, answered_s), matches)


def cut_trials(comparison: Comparison[Series], edges: Floats, timing: Timing) -> Table:
    """Each marker is a trial, answered by the first prediction before the next marker."""
    lined_up = timing.lined_up(edges)
    asked, true = comparison.reference["values"].between(lined_up[0] - DECISION_S, lined_up[-1] + DECISION_S)
    asked, true = asked[true != ""], true[true != ""]
    t, said = comparison.device["values"].between(edges[0] - DECISION_S - 1, edges[-1] + DECISION_S)
    t, said = np.append(timing.lined_up(t[said != ""]), math.inf), np.append(said[said != ""], NO_ANSWER)
    first = t.searchsorted(asked - SAME_MOMENT_S)
    wait_s = t[first] - asked
    answered = wait_s < np.minimum(np.diff(asked, append=math.inf) - SAME_MOMENT_S, DECISION_S)
    trials_s, answered_s = seconds(
        lined_up, Held(asked, np.where(answered, 1.0, np.nan), DECISION_S), Held(asked, asked, DECISION_S)
    )
    row = lined_up.searchsorted(asked + SAME_MOMENT_S) - 1
    due = (row >= 0) & (row < len(edges) - 1)
    starts = np.interp(asked[due], lined_up, edges)
    matches = {
        "epoch": edges[row[due]],
        "reference_t": starts,
        "device_t": starts + np.where(answered, wait_s, np.nan)[due],
        "reference_value": true[due].astype(object),
        "device_value": np.where(answered, said[first], NO_ANSWER)[due].astype(object),
        "wait_s": np.where(answered, wait_s, np.nan)[due],
    }
    # A trial with no answer is scored, as a wrong one.
    return Table(_rows(edges, trials_s, answered_s, trials_s), matches)


def trial_figures(table: Table) -> dict[str, Any]:
    waits_s = table.matches["wait_s"][np.isfinite(table.matches["wait_s"])]
    return {"decision_latency_s": max(0.0, float(np.median(waits_s))) or None} if len(waits_s) else {}
