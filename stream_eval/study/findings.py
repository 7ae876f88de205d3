"""All the figures of a study. Its sentences, tables and plots are made from these alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from stream_eval.requirements import Requirement
from stream_eval.study.bounds import Bound, judged, under_test
from stream_eval.study.design import Design
from stream_eval.study.differences import PairedDifference, paired_differences
from stream_eval.study.groups import Member, groups
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool, pool_of
from stream_eval.study.runs import StudyRun
from stream_eval.study.sensitivity import Variant, variants
from stream_eval.study.step_figures import PooledChange, figure_pools, pooled_changes
from stream_eval.study.subgroups import LevelDifference, level_differences, subgroups


@dataclass(frozen=True, repr=False, kw_only=True)
class Findings:
    runs: list[StudyRun]
    design: Design
    members: dict[ScoreKind, list[Member]]
    """The runs that are in each whole-run pool."""
    pools: list[Pool]
    differences: list[PairedDifference]
    device_differences: list[PairedDifference]
    subgroups: list[Pool]
    level_differences: list[LevelDifference]
    step_figures: list[Pool]
    changes: list[PooledChange]
    sensitivity: list[Variant]
    bounds: list[Bound]
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that were given."""
    unmet: list[str] = field(default_factory=list)
    """Each line says why a requirement or the baseline was not met."""

    @classmethod
    def of(cls, runs: list[StudyRun], design: Design, requirements: Sequence[Requirement]) -> Self:
        """Works out every figure from runs that have been screened."""
        grouped = list(groups(runs, design))
        pools = list(map(pool_of, grouped))
        differences = list(paired_differences(grouped, pools))
        levels = list(subgroups(grouped, design, [run.subject for run in runs]))
        return cls(
            runs=runs,
            design=design,
            members={group.kind: group.members for group in grouped if group.step is None},
            pools=pools,
            differences=[each for each in differences if each.kind.device == each.against.device],
            device_differences=[each for each in differences if each.kind.device != each.against.device],
            subgroups=levels,
            level_differences=list(level_differences(levels)),
            step_figures=list(figure_pools(grouped)),
            changes=list(pooled_changes(grouped)),
            sensitivity=list(variants(grouped)),
            bounds=[judged(x, pool) for x in requirements for pool in under_test(x, pools)],
        )

    @property
    def simulated(self) -> bool:
        return any(run.info.simulated for run in self.runs)

    @property
    def whole_run_pools(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.step is None]

    @property
    def filled_pools(self) -> list[Pool]:
        """Gives the whole-run pools that have a figure."""
        return [pool for pool in self.whole_run_pools if pool.answering]

    @property
    def algorithms(self) -> list[str]:
        """Names the users' algorithms that any run was scored with."""
        return list(dict.fromkeys(name for run in self.runs for name in run.algorithms))

    @property
    def crashed(self) -> list[str]:
        """Names the algorithms that raised an error, or that have no figure at all."""
        answered = {pool.kind.scored for pool in self.filled_pools}
        return [x for x in self.algorithms if x not in answered or any(x in run.crashed for run in self.runs)]
