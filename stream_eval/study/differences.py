"""Two sources or two devices against each other, by paired differences over subjects."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
from msgspec import Struct

from stream_eval.reports.wording import ERRORS
from stream_eval.results import Interval
from stream_eval.scorers.beats import partners
from stream_eval.study import agreement, tally
from stream_eval.study.groups import Group, Member
from stream_eval.study.outputs import ScoreKind, is_users
from stream_eval.study.pooling import Pool
from stream_eval.study.tally import Tally


class PairedDifference(Struct, frozen=True, kw_only=True):
    """The main figure of `kind` minus that of `against`. Each pair of figures has them in that order."""

    quantity: str
    step: str | None
    kind: ScoreKind
    against: ScoreKind
    sources: tuple[str, str]
    subjects: int
    n: int | None
    """The number of epochs that both answered. It is None for a score of matches, which is taken whole."""
    means: tuple[float, float]
    mean: float
    ci: Interval | None
    better: int
    """The number of subjects on whom `kind` did better."""
    availabilities: tuple[float | None, float | None]
    lookaheads_s: tuple[float | None, float | None]


def paired_differences(groups: Sequence[Group], pools: Sequence[Pool]) -> Iterator[PairedDifference]:
    """An algorithm is set against what follows it, and a device against each one that is listed before it."""
    alike: dict[object, list[tuple[Group, Pool]]] = {}
    for group, pool in zip(groups, pools, strict=True):
        kind = group.kind
        key = kind.quantity, kind.procedure, kind.epoch_s, kind.unit, kind.cleaned, kind.older, group.step
        alike.setdefault(key, []).append((group, pool))
    for first, second in (pair for each in alike.values() for pair in combinations(each, 2)):
        one, other = first[0].kind, second[0].kind
        if one.device == other.device:
            yield from _difference(*first, *second)
        elif one.scored == other.scored or all(
            x.headline and not is_users(x.kind.scored) for x, _ in (first, second)
        ):
            yield from _difference(*second, *first)


def _difference(group: Group, pool: Pool, other: Group, against: Pool) -> Iterator[PairedDifference]:
    kind, theirs = group.kind, {_occasion(each): each.part for each in other.members}
    values, n = [], 0
    for own in group.by_subject().values():
        both = [(each.part, theirs[key]) for each in own if (key := _occasion(each)) in theirs]
        if kind.epoch_s:
            both = [_common(*pair, kind.epoch_s, kind.device == other.kind.device) for pair in both]
        sides = [tally.merged([pair[k] for pair in both]) for k in (0, 1)]
        first, second = (side.figures().get(kind.figure) for side in sides)
        if first is not None and second is not None:
            values.append((first, second))
            n += round(sides[0].sums.n)
    if gaps := [first - second for first, second in values]:
        yield PairedDifference(
            quantity=kind.quantity,
            step=group.step,
            kind=kind,
            against=other.kind,
            sources=(group.source, other.source),
            subjects=len(gaps),
            n=n if kind.epoch_s else None,
            means=(fmean(each[0] for each in values), fmean(each[1] for each in values)),
            mean=fmean(gaps),
            ci=agreement.mean_interval(gaps),
            better=sum(gap < 0 if kind.figure in ERRORS else gap > 0 for gap in gaps),
            availabilities=(pool.availability, against.availability),
            lookaheads_s=(pool.lookahead_s, against.lookahead_s),
        )


def _occasion(member: Member) -> object:
    """Gives what two runs must share to be paired: a study file's session, or else a recording."""
    run = member.run
    return (run.subject, run.info.session) if run.device else run.recording, member.output.reference


def _common(one: Tally, other: Tally, epoch_s: float, same_device: bool) -> tuple[Tally, Tally]:
    """Keeps the epochs that both answered, so that silence gains nothing.

    Two devices cut their epochs by their own clocks, so theirs are paired where they overlap by over half.
    """
    time = tally.PAIR_COLUMNS.index("t" if same_device else "reference_t")
    first, second = (pairs[:, np.argsort(pairs[time])] for pairs in (one.pairs, other.pairs))
    partner = partners(first[time], second[time], epoch_s / 2)
    return tally.of_pairs(first[:, partner >= 0]), tally.of_pairs(second[:, partner[partner >= 0]])
