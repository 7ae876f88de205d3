"""Figures that a step has as a whole, such as its mean heart rate, and how they change from step to step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import msgspec
import numpy as np
from msgspec import Struct

from stream_eval.evaluator.final.steps import changes
from stream_eval.events import Floats
from stream_eval.reports.wording import HRV_FIGURES, STEP_FIGURES
from stream_eval.results import Change, Interval, Sides, Step
from stream_eval.study import agreement, tally
from stream_eval.study.groups import Group, Member
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool, pool_of


class PooledChange(Struct, frozen=True, kw_only=True):
    """The mean over subjects of a figure in one step minus that in the step before."""

    figure: str
    before: str
    after: str
    kind: ScoreKind
    source: str
    subjects: int
    left_out: int
    device: float
    device_ci: Interval | None
    reference: float
    reference_ci: Interval | None
    same_way: int
    """The number of subjects in whom both moved in the same direction."""


def figure_pools(groups: Sequence[Group]) -> Iterator[Pool]:
    """Each run gives one pair of values for a step or a condition, which is the mean of its repeats."""
    for figure, group in _by_figure([each for each in groups if each.step]):
        own = replace(group, members=[], left_out=list(group.left_out))
        for run, output, part in group.members:
            pair = _pair(figure, [step for step in output.steps if step.label in group.labels])
            # A device that gave too little for the figure stays in its pool, and cannot pass.
            if pair.size or output.doubts(part).no_pass:
                own.members.append(Member(run, output, tally.of_pairs(pair, part.seconds)))
            else:
                own.left_out.append((run, "the figure could not be computed for this step"))
        steps = [step for each in own.members for step in each.output.steps if step.label in group.labels]
        # Figures other than these two need a long step.
        if figure in ("hr", "eda") or any(figure in step.figures for step in steps):
            yield pool_of(own)


def _pair(figure: str, repeats: Sequence[Step]) -> Floats:
    """Averages the repeats that have both sides, by their length, into one epoch or none."""
    sides = [(step.figures.get(figure, Sides(None, None)), step.end - step.start) for step in repeats]
    rows = np.array([(0, 0, x.device, x.reference, length_s) for x, length_s in sides], float).reshape(-1, 5)
    rows = rows[np.isfinite(rows).all(axis=1)].T
    return np.array(np.average(rows[:4], 1, rows[4], keepdims=True) if rows.size else rows[:4])


def pooled_changes(groups: Sequence[Group]) -> Iterator[PooledChange]:
    for figure, group in _by_figure([each for each in groups if each.step is None]):
        moves: dict[tuple[str, str], dict[str, list[tuple[int, Change]]]] = defaultdict(dict)
        for k, (run, output, _) in enumerate(group.members):
            for each in changes(output.steps):
                if each.figure == figure:
                    moves[each.before, each.after].setdefault(run.subject, []).append((k, each))
        for (before, after), subjects in moves.items():
            device = [fmean(each.device for _, each in own) for own in subjects.values()]
            reference = [fmean(each.reference for _, each in own) for own in subjects.values()]
            giving = {k for own in subjects.values() for k, _ in own}
            yield PooledChange(
                figure=figure,
                before=before,
                after=after,
                kind=group.kind,
                source=group.source,
                subjects=len(subjects),
                left_out=len(group.left_out) + len(group.members) - len(giving),
                device=fmean(device),
                device_ci=agreement.mean_interval(device),
                reference=fmean(reference),
                reference_ci=agreement.mean_interval(reference),
                same_way=int(np.sum(np.sign(device) == np.sign(reference))),
            )


def _by_figure(groups: Sequence[Group]) -> Iterator[tuple[str, Group]]:
    """A figure has the runs, the source and the doubts of the quantity that it is made from."""
    for figure, title in STEP_FIGURES.items():
        unit = title.partition(", ")[2]
        quantity = "rmssd" if figure in HRV_FIGURES else figure.partition("_")[0]
        for group in groups:
            if group.kind.quantity == quantity:
                own = {"quantity": figure, "figure": "mae", "unit": unit, "epoch_s": None}
                yield figure, replace(group, kind=msgspec.structs.replace(group.kind, **own))
