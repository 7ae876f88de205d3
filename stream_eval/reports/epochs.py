"""A pairing's epochs as arrays, and where they lie in the run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.results import AgreementScore, Epochs, Pairing, Result, Step
from stream_eval.signals import signal_named


class Columns(NamedTuple):
    edges: Floats
    """One more than there are values."""
    device: Floats
    reference: Floats


def length_s(pairing: Pairing, quantity: str) -> float:
    """The length of the quantity's epochs. Where it has no score, their spacing shows it."""
    score, epochs = pairing.scores.get(quantity), pairing.epochs.get(quantity)
    if isinstance(score, AgreementScore) and score.epoch_s:
        return score.epoch_s
    if epochs and len(epochs.t) > 1:
        return float(np.diff(epochs.t).min())
    return signal_named(quantity).epoch_s


def columns(epochs: Epochs, epoch_s: float) -> Columns:
    """A stretch that has no epochs becomes one epoch with no values."""
    t = np.array(epochs.t)
    gaps = np.flatnonzero(np.diff(t) > 1.5 * epoch_s) + 1
    device, reference = np.insert(np.array([epochs.device, epochs.reference], float), gaps, np.nan, axis=1)
    return Columns(np.append(np.insert(t, gaps, t[gaps - 1] + epoch_s), t[-1] + epoch_s), device, reference)


def with_epochs(pairing: Pairing) -> list[str]:
    """The quantities that have epochs, the headline one first."""
    return [
        quantity
        for quantity in pairing.scores
        if (each := pairing.epochs.get(quantity)) and each.t and each.is_curve
    ]


def origin(result: Result, pairing: Pairing) -> float:
    """The device's first sample, from which a report's times count, as `--from` and `--to` do."""
    starts = [
        each.start
        for each in result.streams
        if each.device == pairing.device and not each.algorithm and each.start is not None
    ]
    if not starts and pairing.span:
        return pairing.span[0]
    return min(starts or [epochs.t[0] for epochs in pairing.epochs.values() if epochs.t], default=0.0)


def step_labels(t: Floats, steps: Sequence[Step]) -> NDArray[np.object_]:
    """Gives the label of the step that holds each time, or ""."""
    labels = np.full(len(t), "", dtype=object)
    for step in steps:
        labels[(t >= step.start) & (t < step.end)] = step.label
    return labels
