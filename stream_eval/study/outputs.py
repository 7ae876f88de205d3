"""The scores of a pairing as pools take them: by source, over the whole run and by step."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_eval.evaluator.verdicts import MIN_REFERENCE_SHARE, NEVER_ALIGNED
from stream_eval.events import DEVICE, Floats
from stream_eval.reports.epochs import step_labels
from stream_eval.reports.wording import main_figure, never_locked
from stream_eval.results import (
    AgreementScore,
    Alignment,
    Epochs,
    LabelScore,
    Pairing,
    Score,
    Step,
)
from stream_eval.study import samples
from stream_eval.study.samples import Sample

NO_SCORE = "no score could be computed"


class ScoreKind(Struct, frozen=True):
    """What must be equal for scores to be pooled."""

    quantity: str
    device: str
    scored: str
    code: str = ""
    """A digest of the algorithm's file."""
    figure: str = ""
    """The name of the figure that stands for the score."""
    unit: str = ""
    convention: str = ""
    epoch_s: float | None = None
    simulated: bool = False


class Part(Struct, frozen=True):
    """A score as a pool sees it, for a whole run or for all the repeats of one step."""

    sample: Sample | None
    left_out: str | None = None
    no_pass: str | None = None


class Output(Struct, frozen=True, kw_only=True):
    """One quantity from the device or from an algorithm, against one reference."""

    kind: ScoreKind
    reference: str
    headline: bool
    """Whether it is the one that the run reports for its quantity."""
    score: Score | None
    parts: dict[str, Part]
    """By the step's label. The whole run is under ""."""
    packed_epochs: bytes = b""
    same_as: str = ""
    """The run that this repeats, against its reference, if it was given twice."""

    @property
    def epochs(self) -> Floats:
        """Three rows: start times, the device's values and the reference's. NaN where there is none."""
        return np.frombuffer(self.packed_epochs).reshape(3, -1)


def epoch_steps(epochs: Floats, epoch_s: float | None, steps: Sequence[Step]) -> NDArray[np.object_]:
    """The label of the step that holds each epoch's middle, or ""."""
    return step_labels(epochs[0] + (epoch_s or 0) / 2, steps)


def outputs_of(pairing: Pairing, simulated: bool) -> Iterator[Output]:
    codes = {each.name: each.code for each in pairing.algorithms}
    headlines = {
        (quantity, (score and score.scored) or _silent_source(pairing, quantity)): score
        for quantity, score in pairing.scores.items()
    }
    found = {key: (score, pairing.epochs.get(key[0])) for key, score in headlines.items()}
    for each in pairing.algorithms:
        for quantity, score in each.scores.items():
            key = quantity, (score and score.scored) or each.name
            found.setdefault(key, (score, each.epochs.get(quantity)))
    for (quantity, scored), (score, epochs) in found.items():
        kind = ScoreKind(quantity, pairing.device, scored, codes.get(scored, ""), simulated=simulated)
        if score:
            kind = msgspec.structs.replace(kind, figure=main_figure(quantity, score))
        if isinstance(score, AgreementScore):
            kind = msgspec.structs.replace(
                kind, unit=score.unit, convention=score.convention, epoch_s=score.epoch_s
            )
        columns, headline = _columns(epochs), (quantity, scored) in headlines
        parts = {"": _whole_run(score, kind, pairing.alignment)}
        # Within one step the true label never changes, so labels have no score by step.
        if score and not isinstance(score, LabelScore):
            parts |= _scored_steps(pairing, kind) if headline else _cut_steps(pairing, kind, columns)
        yield Output(
            kind=kind,
            reference=pairing.reference,
            headline=headline,
            score=score,
            parts=parts,
            packed_epochs=columns.tobytes(),
        )


def _silent_source(pairing: Pairing, quantity: str) -> str:
    """Whose score it is that could not be computed."""
    owners = (each.name for each in pairing.algorithms if each.scores.get(quantity, "absent") is None)
    return next(owners, DEVICE)


def _columns(epochs: Epochs | None) -> Floats:
    return (
        np.array([epochs.t, epochs.device, epochs.reference], float)
        if epochs and epochs.is_curve
        else np.empty((3, 0))
    )


def _whole_run(score: Score | None, kind: ScoreKind, alignment: Alignment) -> Part:
    if score and score.withheld:
        return Part(None, score.withheld)
    if score is None or getattr(score, kind.figure) is None:
        return Part(None, NEVER_ALIGNED if never_locked(alignment) else NO_SCORE)
    return Part(samples.of_score(score), no_pass=score.no_pass)


def _scored_steps(pairing: Pairing, kind: ScoreKind) -> dict[str, Part]:
    repeats: dict[str, list[Step]] = {}
    for step in pairing.steps:
        if step.label and kind.quantity in step.scores:
            repeats.setdefault(step.label, []).append(step)
    return {label: _one_step(steps, kind) for label, steps in repeats.items()}


def _one_step(repeats: Sequence[Step], kind: ScoreKind) -> Part:
    """The repeats of a label, judged together.

    By itself a short step has no verdict, which is no reason to keep it from a pool of many. So it is left
    out only if too little of it had a good reference. A doubt about the clock leaves out its whole run.
    """
    epoch_s = kind.epoch_s or 0.0
    scores, unscored = [], 0
    good_s = attainable_s = 0.0
    for step in repeats:
        score, length_s = step.scores[kind.quantity], step.end - step.start
        if score and getattr(score, kind.figure) is not None:
            scores.append(score)
            good_s += _reference_share(score) * length_s
            # Up to half a window is lost at each end of a step, however good the reference is.
            attainable_s += max(length_s - epoch_s, 0.0)
        elif length_s >= 2 * epoch_s:  # a shorter one may hold no whole window
            unscored += 1
    if not scores:
        return Part(None, NO_SCORE)
    withheld = next((score.withheld for score in scores if score.withheld), None)
    if withheld and good_s < MIN_REFERENCE_SHARE * attainable_s:
        return Part(None, withheld)
    no_pass = next((score.no_pass for score in scores if score.no_pass), None)
    if unscored:
        no_pass = f"{unscored} of the step's {len(repeats)} repeats had no score"
    return Part(samples.merge(list(map(samples.of_score, scores))), no_pass=no_pass)


def _reference_share(score: Score) -> float:
    """Of the time, that which had a good reference. A wholly silent device gets no benefit of the doubt."""
    return (score.coverage or 0.0) / score.availability if score.availability else 1.0


def _cut_steps(pairing: Pairing, kind: ScoreKind, epochs: Floats) -> dict[str, Part]:
    """A result has scores by step only for its headline, so the others' come from their epochs."""
    if not epochs.size:
        return {}
    labels = epoch_steps(epochs, kind.epoch_s, pairing.steps)
    parts = {}
    for label in dict.fromkeys(step.label for step in pairing.steps if step.label):
        sample = samples.of_pairs(*epochs[1:, labels == label])
        parts[label] = Part(sample, None if sample else NO_SCORE)
    return parts
