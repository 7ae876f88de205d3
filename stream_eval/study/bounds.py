"""Bounds that were set beforehand, each judged on its 95% interval as an equivalence test."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from stream_eval.evaluator.verdicts import MIN_REFERENCE_S, UNDER_A_MINUTE
from stream_eval.events import BUILT_IN
from stream_eval.reports import wording as w
from stream_eval.requirements import Requirement
from stream_eval.results import Interval
from stream_eval.study.outputs import is_users
from stream_eval.study.pooling import Pool, reasons

Outcome = Literal["met", "open", "missed", "no pass"]
POWER = 0.8  # with the people who are asked for, this share of studies would settle the bound
# The figures with these names are in the quantity's own unit.
IN_UNIT = re.compile(r"mean|ci|arms|rmse|bias|sd|(?!ratio|amplitude).*(mae|limit|_mean$)")
MAX_MORE_SUBJECTS = 1000  # a figure that needs more is as good as on its bound


class Bound(Struct, frozen=True, kw_only=True):
    """One bound on one pool."""

    bound: str
    source: str
    device: str
    subjects: int
    availability: float | None
    value: float | Interval | None
    unit: str
    ci: Interval | None
    within: bool
    """This is true if the figure itself is within the bound, whatever its interval."""
    outcome: Outcome
    more_subjects: int | None
    """About how many more people would settle an open bound, if the figure and its spread are as found."""
    doubts: list[str]

    @property
    def remark(self) -> str:
        if self.outcome != "open":
            return ""
        if self.more_subjects:
            return f"about {w.counted(self.more_subjects, 'more subject')} would settle it"
        if self.ci:
            return "the figure is too near the bound to settle it"
        return "it takes more subjects to judge it"


def under_test(requirement: Requirement, pools: Sequence[Pool]) -> list[Pool]:
    """Gives the pools of users' algorithms. With none, they are the built-in one's or else the headlines."""
    own = [pool for pool in pools if requirement.is_about(pool.quantity, pool.step)]
    if any(is_users(pool.kind.scored) for pool in pools) or any(map(is_users, requirement.algorithms)):
        return [pool for pool in own if is_users(pool.kind.scored)]
    if BUILT_IN in requirement.algorithms:
        return [pool for pool in own if pool.kind.scored.startswith(BUILT_IN)]
    return [pool for pool in own if pool.headline]


def doubts(pool: Pool) -> Iterator[str]:
    """Says why a pool cannot pass, whatever its figures."""
    yield from (f"{what}: {each}" for what, runs in pool.doubted.items() for each in reasons(runs))
    if 0 < pool.reference_s < MIN_REFERENCE_S and pool.quantity != "labels":
        yield f"no verdict: {UNDER_A_MINUTE}"


def judged(requirement: Requirement, pool: Pool) -> Bound:
    value, ci = _estimate(requirement, pool)
    within, doubted = value is not None and not requirement.missed_by(value), list(doubts(pool))
    # A figure that never has an interval, such as a count or an interval itself, is taken as it is.
    name = requirement.figure
    uncertain = name in (*pool.figures, "mean", "limits") or hasattr(pool, f"{name}_ci")
    ends = {not requirement.missed_by(end) for end in ci or ()} if uncertain else {within}
    outcome: Outcome = "met" if ends == {True} else "open"
    if value is None or doubted:
        outcome = "no pass"
    if value is not None and ends == {False} and not pool.withheld:
        outcome = "missed"
    more = None
    if outcome == "open" and ci and isinstance(value, float):
        more = _more(value, ci, requirement.limit, pool.answering)
    return Bound(
        bound=str(requirement),
        source=pool.source,
        device=pool.kind.device,
        subjects=pool.answering,
        availability=pool.availability,
        value=value,
        unit="%" if name.startswith("mape") else pool.kind.unit if IN_UNIT.match(name) else "",
        ci=ci,
        within=within,
        outcome=outcome,
        more_subjects=more,
        doubts=doubted,
    )


def _estimate(requirement: Requirement, pool: Pool) -> tuple[float | Interval | None, Interval | None]:
    name = requirement.figure
    if name == "limits" and pool.limits:  # the limit that is nearer to breaking the bound decides
        upper = requirement.test.startswith("<")
        return pool.limits[upper], pool.upper_limit_ci if upper else pool.lower_limit_ci
    value = pool.figures.get(name, getattr(pool, name, None))
    ci = pool.figure_cis.get(name) or getattr(pool, "ci" if name == "mean" else f"{name}_ci", None)
    return value if isinstance(value, int | float | tuple) else None, ci


def _more(value: float, ci: Interval, limit: float, subjects: int) -> int | None:
    """Takes the t test's power. The spread follows from the side of the interval that faces the bound."""
    from scipy.special import nctdtr, stdtrit

    sd = abs(ci[limit > value] - value) / stdtrit(subjects - 1, 0.975) * np.sqrt(subjects)
    more = np.arange(1, MAX_MORE_SUBJECTS + 1)
    sizes = subjects + more
    unsettled = nctdtr(sizes - 1, abs(limit - value) / sd * np.sqrt(sizes), stdtrit(sizes - 1, 0.975))
    return next(iter(more[unsettled <= 1 - POWER].tolist()), None)
