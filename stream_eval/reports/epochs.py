"""The table of epochs as a report reads it. Every curve, shading and count of seconds comes from here."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.evaluator import verdicts
from stream_eval.events import Floats
from stream_eval.reports import wording as w
from stream_eval.results import AlgorithmResult, Epochs, LeftOut, Pairing, Result, Step
from stream_eval.signals import signal_named

LEAST_SPAN_S = 0.5  # a shorter span could not be seen, and a table would count it as 0:00
# Each cause of `results.Cause` has its words, and the colour in which it is shaded.
CAUSES = {
    "reference": ("reference bad or missing", "#8a8f98"),
    "clock": ("clocks not lined up", "#cc79a7"),
    "device": ("no usable answer", "#d55e00"),
    "stuck": ("stuck on one value", "#e6c800"),
    "short": ("too short for an epoch", "#009e73"),
    "early": ("algorithm starting", "#7b61c9"),
    "paused": ("paused", "#56b4e9"),
}


class Rows(NamedTuple):
    """A table whose rows all touch, since each pause has been given a row with no values."""

    edges: Floats
    """There is one more edge than there are rows."""
    device: Floats
    reference: Floats
    cause: NDArray[np.object_]

    @property
    def scored(self) -> NDArray[np.bool_]:
        return np.isfinite(self.device - self.reference)

    def spans(self) -> list[LeftOut]:
        """Joins neighbouring rows that have the same cause."""
        bounds = [0, *(np.flatnonzero(self.cause[1:] != self.cause[:-1]) + 1).tolist()]
        times = self.edges[[*bounds, -1]].tolist()
        every = map(LeftOut, times, times[1:], self.cause[bounds])
        return [each for each in every if each.cause and each.end - each.start >= LEAST_SPAN_S]


def rows(source: Pairing | AlgorithmResult, quantity: str) -> Rows | None:
    table = source.epochs.get(quantity)
    return rows_of(table, length_s(source, quantity)) if table and table.t else None


def rows_of(table: Epochs, epoch_s: float) -> Rows:
    t, values = np.array(table.t), np.array([table.device, table.reference], float)
    if table.end:
        end, cause = np.array(table.end), np.array(table.cause, object)
    else:  # a result from before release 0.3.0 shows the causes only by its missing values
        end = np.minimum(t + epoch_s, np.append(t[1:], math.inf))
        cause = np.select(list(np.isnan(values[::-1])), ["reference", "device"], "").astype(object)
    gaps = np.flatnonzero(t[1:] - end[:-1] > 1e-3) + 1
    device, reference = np.insert(values, gaps, np.nan, axis=1)
    edges = np.append(np.insert(t, gaps, end[gaps - 1]), end[-1])
    return Rows(edges, device, reference, np.insert(cause, gaps, "paused" if table.end else ""))


def curves(pairing: Pairing) -> dict[str, Rows]:
    """Gives the rows of each quantity that has a value for each epoch, the headline one first."""
    found = ((each, rows(pairing, each)) for each in pairing.scores)
    return {quantity: own for quantity, own in found if own and pairing.epochs[quantity].is_curve}


def length_s(source: Pairing | AlgorithmResult, quantity: str) -> float:
    stated = (getattr(each.get(quantity), "epoch_s", None) for each in (source.epochs, source.scores))
    return next(filter(None, stated), signal_named(quantity).epoch_s)


def seconds(pairing: Pairing, quantity: str, step: Step | None = None) -> verdicts.Seconds:
    """Adds up the rows of a step, or of the run. They are all 0 in a result from before release 0.3.0."""
    table = pairing.epochs.get(quantity)
    if not (table and table.end):
        return verdicts.Seconds()
    own = slice(bisect_left(table.t, step.start), bisect_left(table.t, step.end)) if step else slice(None)
    names = ("t", "end", "reference_s", "answered_s", "scored_s", "cause")
    return verdicts.seconds_of({name: np.array(getattr(table, name)[own]) for name in names})


def scored_by(source: Pairing | AlgorithmResult, quantity: str, device: str) -> str:
    """Names the source of a quantity, which its table knows even where there is no score."""
    stated = (getattr(each.get(quantity), "scored", "") for each in (source.epochs, source.scores))
    return w.label(quantity, next(filter(None, stated), getattr(source, "name", "")), device)


def origin(result: Result, pairing: Pairing) -> float:
    """Gives the device's first sample, from which a report's times count, as `--from` and `--to` do."""
    own = (each for each in result.streams if each.device == pairing.device and not each.algorithm)
    starts = [each.start for each in own if each.start is not None]
    return min(starts or [table.t[0] for table in pairing.epochs.values() if table.t], default=0.0)


def step_labels(t: Floats, steps: Sequence[Step]) -> NDArray[np.object_]:
    """Gives the label of the step that holds each time, or ""."""
    labels = np.full(len(t), "", dtype=object)
    for step in steps:
        labels[(t >= step.start) & (t < step.end)] = step.label
    return labels
