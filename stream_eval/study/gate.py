"""Whether a study meets its requirements, and is no worse than a stored one."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict

from stream_eval.errors import InputError
from stream_eval.events import BUILT_IN
from stream_eval.formats.documents import read_json
from stream_eval.reports import wording as w
from stream_eval.requirements import Requirement
from stream_eval.results import RULES, Interval, Scoring
from stream_eval.study import bounds
from stream_eval.study.findings import Findings
from stream_eval.study.outputs import is_users
from stream_eval.study.pooling import Pool, Reason, reasons

POOLED_FIGURES = Pool.__struct_fields__
"""A requirement may name these besides the figures of a score."""
SAME_POOL = attrgetter("quantity", "device", "procedure", "epoch_s", "simulated", "older")
ROUNDING = 1e-6  # sums differ by about this much from one machine to another
MAX_SPAN_CHANGE = 0.02  # a clock that is found anew moves a run's ends a little, and other steps by more
MAX_AVAILABILITY_LOSS = 0.01  # beyond this, a smaller error may have been bought with silence
OLDER_BASELINE = (
    "The baseline was scored by an earlier release, whose figures cannot be compared with today's. Run "
    "`compare` on its recordings again, and give that --out folder to --baseline."
)


class BaselineRun(Struct, frozen=True):
    subject: str = ""
    scoring: Scoring | None = None


class Baseline(Struct, frozen=True):
    """What a gate needs of an earlier study. Its JSON has these keys."""

    pools: list[Pool] = []
    runs: list[BaselineRun] = []


class _Outline(Struct):
    """The JSON of a study has this outline, whichever release wrote it."""

    pools: list[object] = []
    runs: list[BaselineRun] = []


def stored_baseline(file: Path) -> Baseline | None:
    """Gives None if the file is not the JSON of a study."""
    what = f"{file}, read as the result of `compare --json`"
    outline = read_json(file, _Outline, what)
    if outline.pools and not any(run.scoring and run.scoring.rules == RULES for run in outline.runs):
        raise InputError(OLDER_BASELINE)
    return read_json(file, Baseline, what) if outline.pools else None


def checked(baseline: Baseline) -> Baseline:
    if any(pool.kind.older for pool in baseline.pools):
        raise InputError(OLDER_BASELINE)
    if not any(pool.answering for pool in baseline.pools):
        raise InputError("The baseline has no pooled score. Give the --out folder of an earlier `compare`.")
    return baseline


def unmet(study: Findings, requirement: Requirement) -> Iterator[str]:
    """Says why a bound is not met. Each pool under test must meet it, with no run left out or in doubt.

    A bound of a study file, or of a step, must hold for the whole interval. A bound on the whole of some
    recordings gates an algorithm on just those, so there the figure itself decides.
    """
    tested = bounds.under_test(requirement, study.pools)
    found = [f"{name} gave no {requirement.target}" for name in _absent(study, requirement, tested)]
    if not any(requirement.is_about(pool.quantity, pool.step) for pool in study.pools):
        steps = [pool.step for pool in study.pools if pool.step and pool.quantity == requirement.quantity]
        scored = (steps if requirement.step else None) or [pool.quantity for pool in study.pools]
        found = [f"there is no {requirement.target} score (scored: {', '.join(dict.fromkeys(scored))})"]
    for bound in (bounds.judged(requirement, pool) for pool in tested):
        if bound.value is None:
            found.append(f"it could not be computed for {bound.source}")
        elif not bound.within or (bound.outcome == "open" and (requirement.step or study.design.devices)):
            found.append(_falls_short(bound, bound.value))
        found += bound.doubts
    yield from (f"{requirement}: {each}" for each in dict.fromkeys(found))


def _falls_short(bound: bounds.Bound, value: float | Interval) -> str:
    shown = w.span(value, ".4g") if isinstance(value, tuple) else f"{value:.4g}"
    shown = f"{shown} {bound.unit}".replace(" %", "%").rstrip()
    interval = f" (95% CI {w.span(bound.ci, '.4g')})" if bound.ci else ""
    remark = bound.remark and f", which leaves it open: {bound.remark}"
    return f"{bound.source} has {shown} over {w.counted(bound.subjects, 'subject')}{interval}{remark}"


def _absent(study: Findings, requirement: Requirement, tested: Sequence[Pool]) -> Iterator[str]:
    """Names the algorithms and devices that have no pool to test, since no other can pass for them."""
    names = study.algorithms or [BUILT_IN] * (BUILT_IN in requirement.algorithms)
    given = {pool.kind.scored if study.algorithms else BUILT_IN for pool in tested}
    yield from (f"the algorithm {name}" for name in names if name not in given)
    # A device that reports only other quantities is not under test.
    scored = {pool.kind.device for pool in study.pools}
    expected = [each.name for each in study.design.devices if each.name not in scored]
    expected += [pool.kind.device for pool in study.pools if pool.quantity == requirement.quantity]
    yield from (name for name in expected if tested and all(pool.kind.device != name for pool in tested))


def faults(study: Findings, gated: bool) -> list[str]:
    """An error fails any gate, and an algorithm that crashed fails the study even where there is no gate."""
    runs = study.runs if gated or study.crashed else []
    return [
        f"an error in {each}" for each in reasons(Reason(run.name, x) for run in runs for x in run.faults)
    ]


def regressions(study: Findings, baseline: Baseline, margin_percent: float) -> list[str]:
    """Says how the study is worse than the baseline, on the baseline's own subjects.

    What is under test is what users' algorithms gave, or with no algorithm the first quantity. There a run
    that is left out or in doubt fails the gate; for the other quantities, only one that was not so before.
    """
    if otherwise := list(dict.fromkeys(_scored_otherwise(study, baseline))):
        return [f"baseline: it is no baseline, as it was scored in another way ({'; '.join(otherwise)})"]
    stored = [pool for pool in baseline.pools if pool.step is None and pool.answering]
    now = [pool for pool in study.whole_run_pools if pool.headline or is_users(pool.kind.scored)]
    tested = [pool for pool in now if is_users(pool.kind.scored)]
    tested = tested or [pool for pool in now if pool.quantity == now[0].quantity]
    found = [each for pool in tested for each in bounds.doubts(pool)]
    known = {(pool.quantity, pool.kind.scored) for pool in stored if pool.headline}
    for old in (pool for pool in stored if pool.headline or is_users(pool.kind.scored)):
        alike = [new for new in now if SAME_POOL(new.kind) == SAME_POOL(old.kind)]
        successors = [new for new in alike if new.kind.scored == old.kind.scored]
        if old.headline:  # an algorithm may have been renamed, or have taken the device's place
            successors += [x for x in alike if x.headline and (x.quantity, x.kind.scored) not in known]
        if not successors:
            found.append(f"{w.noun(old.quantity)} from {old.source} is no longer scored")
        for new in successors:
            found += [
                f"{w.noun(new.quantity)} from {new.source}: {x}" for x in _worse(new, old, margin_percent)
            ]
    return [f"baseline: {each}" for each in dict.fromkeys(found)]


def _scored_otherwise(study: Findings, baseline: Baseline) -> Iterator[str]:
    """Names each option that differs between a subject's runs and those in the baseline."""
    for subject in dict.fromkeys(run.subject.casefold() for run in baseline.runs):
        then, now = (
            [asdict(run.scoring) for run in runs if run.scoring and run.subject.casefold() == subject]
            for runs in (baseline.runs, study.runs)
        )
        for name in Scoring.__struct_fields__ if then and now else ():
            was, has = (
                sorted({str("the default" if x[name] is None else x[name]) for x in side})
                for side in (then, now)
            )
            if was != has:
                yield f"{name} was {w.listed(was)} and is now {w.listed(has)}"


def _worse(new: Pool, old: Pool, margin_percent: float) -> Iterator[str]:
    now, values, lost = {each.subject.casefold(): each for each in new.by_subject}, [], []
    for before in old.by_subject:
        after, name = now.get(before.subject.casefold()), before.subject or "(unnamed)"
        if not after or after.runs != before.runs:
            runs = w.counted(after.runs if after else 0, "run")
            yield f"subject {name} has {runs} in the pool, and had {before.runs}"
            continue
        if abs(after.run_s - before.run_s) > MAX_SPAN_CHANGE * before.run_s:
            yield f"it is no baseline, as subject {name} had {before.run_s:.0f} s and now {after.run_s:.0f} s"
        lost.append((before.availability or 0) - (after.availability or 0))
        if before.value is not None and after.value is not None:
            values.append((before.value, after.value))
    if values:
        was, has = map(fmean, zip(*values, strict=True))
        if (has - was if old.kind.figure in w.ERRORS else was - has) > was * margin_percent / 100 + ROUNDING:
            yield f"{w.FIGURES[old.kind.figure]} went from {was:.4g} to {has:.4g} {old.kind.unit}".rstrip()
    if lost and fmean(lost) > MAX_AVAILABILITY_LOSS:
        yield f"availability fell by {w.counted(round(100 * fmean(lost)), 'point')}"
    if new.no_pass + new.withheld > old.no_pass + old.withheld:
        yield f"its doubts went from {old.no_pass + old.withheld} to {new.no_pass + new.withheld}"
