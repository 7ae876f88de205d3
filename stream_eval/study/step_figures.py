"""Figures that a step has as a whole, such as its pNN50, and how they change from step to step."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_eval.reports.wording import HRV_FIGURES, STEP_FIGURES
from stream_eval.results import Change, Interval, Step
from stream_eval.study import agreement, samples
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool, PooledOutput, Reason, members, pooled
from stream_eval.study.runs import StudyRun
from stream_eval.study.samples import Sample


class PooledChange(Struct, frozen=True, kw_only=True):
    """The mean over subjects of a figure in one step minus that in the step before."""

    figure: str
    before: str
    after: str
    kind: ScoreKind
    subjects: int
    left_out: int
    device: float
    device_ci: Interval | None
    reference: float
    reference_ci: Interval | None
    same_way: int
    """Subjects in whom both moved in the same direction."""


def figure_pools(runs: Sequence[StudyRun], pools: Sequence[Pool]) -> list[Pool]:
    """Each run gives one pair of values for a step."""
    found = []
    for figure, source, own in _sources(runs, pools):
        kind = _kind(figure, source)
        steps = [run.references[output.reference].steps for run, output in own]
        for label in dict.fromkeys(step.label for each in steps for step in each if figure in step.figures):
            by_subject: dict[str, list[Sample]] = {}
            left_out = list(source.left_out_runs)
            for (run, _), each in zip(own, steps, strict=True):
                if sample := _sample(figure, [step for step in each if step.label == label]):
                    by_subject.setdefault(run.subject, []).append(sample)
                else:
                    left_out.append(Reason(run.name, "the figure could not be computed for this step"))
            pool = pooled(kind, label, by_subject)
            found.append(replace(pool, left_out=len(left_out), left_out_runs=left_out, apart=source.apart))
    return found


def pooled_changes(runs: Sequence[StudyRun], pools: Sequence[Pool]) -> list[PooledChange]:
    found = []
    for figure, source, own in _sources(runs, pools):
        moves: dict[tuple[str, str], dict[str, list[Change]]] = {}
        giving: dict[tuple[str, str], set[int]] = {}
        for run, output in own:
            for change in run.references[output.reference].changes:
                if change.figure == figure:
                    key = change.before, change.after
                    moves.setdefault(key, {}).setdefault(run.subject, []).append(change)
                    giving.setdefault(key, set()).add(id(run))
        for (before, after), subjects in moves.items():
            device = [fmean(change.device for change in each) for each in subjects.values()]
            reference = [fmean(change.reference for change in each) for each in subjects.values()]
            found.append(
                PooledChange(
                    figure=figure,
                    before=before,
                    after=after,
                    kind=_kind(figure, source),
                    subjects=len(subjects),
                    left_out=source.left_out + source.runs - len(giving[before, after]),
                    device=fmean(device),
                    device_ci=agreement.mean_interval(device),
                    reference=fmean(reference),
                    reference_ci=agreement.mean_interval(reference),
                    same_way=int(np.sum(np.sign(device) == np.sign(reference))),
                )
            )
    return found


def _sources(
    runs: Sequence[StudyRun], pools: Sequence[Pool]
) -> Iterator[tuple[str, Pool, list[PooledOutput]]]:
    """A run gives a figure only if it is in the pool of the quantity that the figure is made from."""
    for figure in STEP_FIGURES:
        quantity = "rmssd" if figure in HRV_FIGURES else "hr" if figure == "hr" else "eda"
        for pool in pools:
            if pool.quantity == quantity and pool.step is None and pool.headline:
                yield figure, pool, [each for each in members(runs, pool.kind) if each.output.headline]


def _kind(figure: str, source: Pool) -> ScoreKind:
    return replace(source.kind, quantity=figure, figure="mae", unit="", epoch_s=None)


def _sample(figure: str, repeats: Sequence[Step]) -> Sample | None:
    """The repeats of a step are averaged by their length."""
    rows = [
        (sides.device, sides.reference, step.end - step.start)
        for step in repeats
        if (sides := step.figures.get(figure)) and sides.device is not None and sides.reference is not None
    ]
    if not rows:
        return None
    table = np.array(rows)
    device, reference = np.average(table[:, :2], axis=0, weights=table[:, 2])
    return samples.of_pairs(np.array([device]), np.array([reference]))
