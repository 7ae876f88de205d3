"""Pools for each level of a column in the participants' table, and the differences between the levels."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from stream_eval.results import Interval
from stream_eval.study import agreement
from stream_eval.study.design import Design
from stream_eval.study.groups import Group
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool, pool_of

MIN_LEVEL_SUBJECTS = 3  # the spread of two people says next to nothing of their level
NOT_GIVEN = "not given"


class LevelDifference(Struct, frozen=True, kw_only=True):
    """The mean over subjects of the figure `of` at one level, minus that at the level `against`."""

    kind: ScoreKind
    source: str
    step: str | None
    by: str
    level: str
    against: str
    of: str
    subjects: int
    against_subjects: int
    mean: float
    ci: Interval


def levels(design: Design, column: str, subjects: Sequence[str]) -> dict[str, set[str]]:
    """Gives the subjects of each level, in order. Letter case does not tell two levels apart."""
    found: dict[str, tuple[str, set[str]]] = {}
    for subject in subjects:
        level = design.participants.get(subject, {}).get(column) or NOT_GIVEN
        found.setdefault(level.casefold(), (level, set()))[1].add(subject)
    return dict(found[key] for key in sorted(found, key=lambda key: (key == NOT_GIVEN, key)))


def subgroups(groups: Sequence[Group], design: Design, subjects: Sequence[str]) -> Iterator[Pool]:
    for column in design.by:
        people = levels(design, column, subjects)
        for group in groups:
            for level, own in people.items():
                pool = pool_of(group.of_subjects(own))
                yield replace(pool, by=column, level=level, too_few=pool.answering < MIN_LEVEL_SUBJECTS)


def level_differences(pools: Sequence[Pool]) -> Iterator[LevelDifference]:
    for (by, kind, step), own in groupby(pools, lambda pool: (pool.by or "", pool.kind, pool.step)):
        for against, pool in combinations([each for each in own if each.level != NOT_GIVEN], 2):
            for name in ("value", "mape", "bias", "availability"):
                one, other = (
                    [x for each in side.by_subject if (x := getattr(each, name)) is not None]
                    for side in (pool, against)
                )
                if min(len(one), len(other)) >= MIN_LEVEL_SUBJECTS:
                    yield LevelDifference(
                        kind=kind,
                        source=pool.source,
                        step=step,
                        by=by,
                        level=pool.level or "",
                        against=against.level or "",
                        of=kind.figure if name == "value" else name,
                        subjects=len(one),
                        against_subjects=len(other),
                        mean=fmean(one) - fmean(other),
                        ci=agreement.welch_interval(one, other),
                    )
