"""The tables behind a run's scores, as CSV. Every score can be worked out again from them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_eval.reports.epochs import step_labels
from stream_eval.reports.tables import to_csv
from stream_eval.results import Pairing, Result
from stream_eval.timeline import MatchedEvents

MATCH_FILES = {"beats": "beats.csv", "ibi": "intervals.csv", "scr": "responses.csv", "labels": "labels.csv"}
_SAME_NAME = ("end", "reference_t", "reference_s", "answered_s", "scored_s", "cause")

Columns = dict[str, list[Any]]


def tables(result: Result) -> dict[str, bytes]:
    found = {"epochs.csv": [each for pairing in result.pairings for each in epoch_columns(pairing)]}
    for pairing in result.pairings:
        timeline = result.timeline(pairing)
        for events in timeline.events if timeline else ():
            found.setdefault(MATCH_FILES[events.signal], []).append(_match_columns(pairing, events))
    return {name: stacked_csv(parts) for name, parts in found.items()}


def stacked_csv(parts: list[Columns]) -> bytes:
    """Puts tables under each other. A column that one of them lacks is empty there."""
    header = list(dict.fromkeys(name for part in parts for name in part))
    rows = (
        row
        for part in parts
        for row in zip(*(part.get(name) or [None] * len(part["scored"]) for name in header), strict=True)
    )
    return to_csv(header, rows)


def epoch_columns(pairing: Pairing) -> Iterator[Columns]:
    for source in pairing.sources:
        for quantity, epochs in source.epochs.items():
            about = {"device": pairing.device, "reference": pairing.reference, "quantity": quantity}
            about["scored"] = epochs.scored or getattr(source.scores.get(quantity), "scored", "")
            columns: Columns = {name: [value] * len(epochs.t) for name, value in about.items()}
            columns["step"] = epochs.step or step_labels(np.array(epochs.t), pairing.steps).tolist()
            columns |= {"t": epochs.t, "device_value": epochs.device, "reference_value": epochs.reference}
            yield columns | {name: getattr(epochs, name) for name in _SAME_NAME} | epochs.further


def _match_columns(pairing: Pairing, events: MatchedEvents) -> Columns:
    about = {"device": pairing.device, "reference": pairing.reference, "scored": events.source}
    match = np.where(
        np.isnan(events.device_t), "missed", np.where(np.isnan(events.reference_t), "false", "matched")
    )
    order = np.argsort(np.fmin(events.reference_t, events.device_t), kind="stable")
    steps = step_labels(
        events.further.get("epoch", np.fmin(events.reference_t, events.device_t)), pairing.steps
    )
    columns = {"step": steps, "match": match, "reference_t": events.reference_t, "device_t": events.device_t}
    return {name: [value] * len(match) for name, value in about.items()} | {
        name: [None if isinstance(x, float) and math.isnan(x) else x for x in column[order].tolist()]
        for name, column in (columns | dict(events.further)).items()
    }
