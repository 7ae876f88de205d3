"""The tables behind a run's scores, as CSV. Every score can be worked out again from them."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from stream_eval.reports.epochs import step_labels
from stream_eval.reports.tables import to_csv
from stream_eval.results import Epochs, Pairing, Result
from stream_eval.timeline import MatchedEvents

MATCH_FILES = {"beats": "beats.csv", "ibi": "intervals.csv", "scr": "responses.csv", "labels": "labels.csv"}
_SAME_NAME = ("end", "reference_t", "reference_s", "answered_s", "scored_s", "cause")

Part = tuple[dict[str, Any], dict[str, list[Any]]]
"""A part of a file has the cells that all its rows share, and then its own columns."""


def tables(result: Result) -> dict[str, bytes]:
    found = {"epochs.csv": [each for pairing in result.pairings for each in _epochs(pairing)]}
    for pairing in result.pairings:
        timeline = result.timeline(pairing)
        for events in timeline.events if timeline else ():
            found.setdefault(MATCH_FILES[events.signal], []).append(_matches(pairing, events))
    return {name: stacked_csv(parts.copy) for name, parts in found.items()}


def stacked_csv(parts: Callable[[], Iterable[Part]]) -> bytes:
    """Puts parts under each other. They are asked for twice, so that only one need be in memory."""
    names = [([*about], [*columns]) for about, columns in parts()]
    shared, own = (list(dict.fromkeys(chain(*(each[k] for each in names)))) for k in (0, 1))
    rows = (
        (*about.values(), *row)
        for about, columns in parts()
        for row in zip_longest(*(columns.get(name, ()) for name in own))
    )
    return to_csv([*shared, *own], rows)


def epoch_columns(epochs: Epochs) -> dict[str, list[Any]]:
    values = {"device_value": epochs.device, "reference_value": epochs.reference}
    columns: dict[str, list[Any]] = {"step": epochs.step, "t": epochs.t, **values}
    return columns | {name: getattr(epochs, name) for name in _SAME_NAME} | epochs.further


def _epochs(pairing: Pairing) -> Iterator[Part]:
    for source in pairing.sources:
        for quantity, epochs in source.epochs.items():
            about = {"device": pairing.device, "reference": pairing.reference, "quantity": quantity}
            about["scored"] = epochs.scored or getattr(source.scores.get(quantity), "scored", "")
            steps = epochs.step or step_labels(np.array(epochs.t), pairing.steps).tolist()
            yield about, epoch_columns(epochs) | {"step": steps}


def _matches(pairing: Pairing, events: MatchedEvents) -> Part:
    t = np.fmin(events.reference_t, events.device_t)
    match = np.select(list(np.isnan([events.device_t, events.reference_t])), ["missed", "false"], "matched")
    steps, order = step_labels(events.further.get("epoch", t), pairing.steps), np.argsort(t, kind="stable")
    columns = {"step": steps, "match": match, "reference_t": events.reference_t, "device_t": events.device_t}
    return {"device": pairing.device, "reference": pairing.reference, "scored": events.source}, {
        name: [None if isinstance(x, float) and math.isnan(x) else x for x in column[order].tolist()]
        for name, column in (columns | dict(events.further)).items()
    }
