"""A study in sentences, the same in the terminal, a notebook and the report."""

from collections.abc import Iterator, Sequence
from statistics import mode

from stream_eval.evaluator.verdicts import CTA_MAPE
from stream_eval.reports import wording as w
from stream_eval.results import Interval
from stream_eval.signals import signal_named
from stream_eval.study import bounds
from stream_eval.study.differences import PairedDifference
from stream_eval.study.findings import Findings
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool, Reason, reasons

RUNS_WERE = {"left out": "left out", "no verdict": "pooled with no verdict", "no pass": "pooled with no pass"}
MAX_PAIRS_TOLD = 3  # more comparisons than this read better in their table


def estimate(kind: ScoreKind, value: float | None, interval: Interval | None = None) -> str:
    """Gives a value of the main figure with its unit, and its interval if it has one."""
    if value is None:
        return w.MISSING
    text = f"{w.figure_value(kind.figure, value)} {kind.unit}".rstrip()
    return f"{text} ({_between(kind, interval)})" if interval else text


def _between(kind: ScoreKind, interval: Interval) -> str:
    return " to ".join(w.figure_value(kind.figure, end) for end in interval)


def figure_name(kind: ScoreKind) -> str:
    return w.FIGURES[kind.figure]


def figure_heading(kind: ScoreKind) -> str:
    return w.in_unit(figure_name(kind), kind.unit)


def subject_name(subject: str) -> str:
    return subject or "unnamed"


def gate_lines(study: Findings) -> list[str]:
    """Says what came of the requirements and the baseline, if any were given."""
    if study.unmet:
        return [f"Not met: {each}." for each in study.unmet]
    undecided = {each.bound for each in study.bounds if each.outcome == "open"}
    gates = [
        f"{x} (in these runs, but open for other people)" if x in undecided else x
        for x in dict.fromkeys(each.bound for each in study.bounds)
    ]
    if study.settings.get("baseline"):
        gates.append("no worse than the baseline")
    return [f"Met: {w.listed(gates)}."] if gates else []


def banners(study: Findings) -> list[str]:
    """Gives what must be read before any figure."""
    return [w.SIMULATED] * study.simulated + gate_lines(study)


def outcomes(study: Findings) -> dict[str, str]:
    """Says what became of each run, by its name. A step adds only what its whole run does not say."""
    found: dict[str, dict[tuple[str, str], dict[str, None]]] = {run.name: {} for run in study.runs}
    said = set()
    for pool in study.pools:
        name = w.noun(pool.quantity) + ("" if pool.headline else f" from {pool.source}")
        for what, each in ((what, each) for what, runs in pool.doubted.items() for each in runs):
            if pool.step is None:
                said.add((each, pool.kind, what))
            elif (each, pool.kind, what) in said:
                continue
            where = f"{name} in {pool.step}" if pool.step else name
            found[each.run].setdefault((what, each.reason.rstrip(".")), {})[where] = None
    told = {}
    for run in study.runs:
        sentences = ["Pooled."] * any(not run.not_pooled(output) for output in run.outputs)
        for (what, why), names in found[run.name].items():
            sentences.append(f"{w.capitalised(what)} for {w.listed(names)}: {why}.")
        sentences += dict.fromkeys(f"Not counted again: {x.same_as}." for x in run.outputs if x.same_as)
        sentences += [f"Error: {fault}." for fault in run.faults]
        told[run.name] = f"Left out: {run.left_out.rstrip('.')}." if run.left_out else " ".join(sentences)
    return told


def summary(study: Findings) -> list[str]:
    """Gives paragraphs. The first says how it went for each device, and the rest of its quantity follows."""
    crashes = [
        f"The algorithm {name} failed, so its figures are partial or missing." for name in study.crashed
    ]
    headlines = [pool for pool in study.whole_run_pools if pool.headline]
    filled = [pool for pool in headlines if pool.subjects]
    if not filled:
        why = [Reason(run.name, run.left_out) for run in study.runs if run.left_out]
        why = why or [each for pool in headlines[:1] for each in pool.left_out_runs]
        return [*crashes, " ".join(["No run could be pooled.", *(f"{each}." for each in reasons(why))])]
    first, others = filled[0], [pool for pool in headlines if pool is not filled[0]]
    opening, *rest = in_full(first, study.pools)
    if alike := [pool for pool in others if pool.quantity == first.quantity]:
        # No one device or procedure stands for the study.
        opening, rest = " ".join(map(_in_brief, [first, *alike])), [opening, *rest]
    pairs = [*study.differences, *study.device_differences]
    rivals = [each for each in pairs if (each.quantity, each.step) == (first.quantity, None)]
    paragraphs = [
        *crashes,
        opening,
        " ".join(rest),
        *(" ".join(in_full(pool, study.pools)) for pool in alike),
        " ".join(map(_difference, rivals if len(rivals) <= MAX_PAIRS_TOLD else ())),
        " ".join(_in_brief(pool) for pool in others if pool.quantity != first.quantity),
        " ".join(_caveats(study)),
    ]
    return list(filter(None, paragraphs))


def in_full(pool: Pool, pools: Sequence[Pool]) -> list[str]:
    return [_how_it_went(pool), *_findings(pool, pools), *_account(pool)]


def _how_it_went(pool: Pool) -> str:
    kind, what = pool.kind, f"{w.noun(pool.quantity)} from {pool.source}"
    if not pool.subjects:
        return f"No run gave {what} that could be pooled."
    over = f"In {_answering(pool)}"
    if pool.left_out:
        over += f", with {w.counted(pool.left_out, 'run')} left out"
    if pool.mean is None:
        return f"{over}, there was no {what} to score, though the reference was good."
    interval = f"95% CI {_between(kind, pool.ci)}" if pool.ci else "no interval from one subject"
    mean, name = estimate(kind, pool.mean), figure_name(kind)
    if kind.figure in w.ERRORS:
        how = f"differed from the reference by {mean} on average ({name}; {interval})"
    else:
        how = f"had a mean {name} of {mean}, where 1 is perfect ({interval})"
    if pool.availability is not None:
        how += f", with an availability of {w.share(pool.availability)}"
    return f"{over}, {what} {how}."


def _answering(pool: Pool) -> str:
    subjects, some = w.counted(pool.subjects, "subject"), 0 < pool.answering < pool.subjects
    return f"the {pool.answering} of {subjects} with any answer" if some else subjects


def _findings(pool: Pool, pools: Sequence[Pool]) -> Iterator[str]:
    kind, signal = pool.kind, signal_named(pool.quantity)
    if pool.bias is not None and pool.limits:
        yield (
            f"The bias of {pool.source} was {w.signed(pool.bias, kind.unit)}, with 95% limits of agreement "
            f"from {w.amounts(pool.limits, kind.unit)}."
        )
    steps = [each for each in pools if each.kind == kind and each.step and not each.condition]
    by_step = [(each.mean, each.step) for each in steps if each.mean is not None]
    by_subject = [
        (each.value, subject_name(each.subject)) for each in pool.by_subject if each.value is not None
    ]
    for by, figures in (("step", by_step), ("subject", by_subject)):
        if len({estimate(kind, value) for value, _ in figures}) > 1:
            (least, at), *_, (most, to) = sorted(figures)
            ends = f"{estimate(kind, least)} ({at}) to {estimate(kind, most)} ({to})"
            yield f"By {by}, the {figure_name(kind)} ran from {ends}."
    silent = [each.step or "" for each in steps if each.subjects and not each.answering]
    if silent and pool.answering:
        yield f"It gave nothing in {w.listed(silent)}."
    if pool.lookahead_s:
        yield f"Its values drew on {w.amount(pool.lookahead_s, 's')} of later data."
    if kind.quantity == "hr" and pool.mape is not None:
        yield _against_standard(pool, pool.mape)
    if signal.narrow_sd and (constant := pool.figures.get("constant_mae")) is not None:
        beaten = pool.figures["mae"] < constant
        yield w.against_constant("mae", constant, kind.unit, beaten, "one value in each run")
    if "phasic_r" in pool.figures:
        yield f"Its quick (phasic) changes had a mean correlation of {pool.figures['phasic_r']:z.2f}."
    if signal.caveat:
        yield signal.caveat


def _against_standard(pool: Pool, mape: float) -> str:
    standard = f"the {CTA_MAPE:.0f}% used by CTA-2065"
    interval = f" (95% CI {w.amounts(pool.mape_ci)})" if pool.mape_ci else ""
    figure = f"Its MAPE of {w.amount(mape)}%{interval}"
    undecided = pool.mape_ci and pool.mape_ci[0] <= CTA_MAPE <= pool.mape_ci[1]
    scope = "in these runs, though with other subjects it may not be" if undecided else "in these runs"
    if mape > CTA_MAPE and pool.withheld:
        return f"{figure} is over {standard}, with the runs that have no verdict."
    if mape > CTA_MAPE:
        return f"{figure} is outside {standard}, {scope}."
    if any(bounds.doubts(pool)):
        return f"{figure} is under {standard}, but that is no pass while runs are left out or in doubt."
    return f"{figure} is within {standard}, {scope}."


def _account(pool: Pool) -> Iterator[str]:
    for what, runs in pool.doubted.items():
        if runs:
            yield f"{_were(len(runs))} {RUNS_WERE[what]} ({'; '.join(reasons(runs))})."
    if pool.unconfirmed and pool.confirmed_mean is not None:
        without = f"Without the {w.counted(pool.unconfirmed, 'run')} with an unconfirmed clock"
        yield f"{without}, the {figure_name(pool.kind)} is {estimate(pool.kind, pool.confirmed_mean)}."
    if pool.apart:
        yield f"{_were(pool.apart)} scored in another way, and pooled apart."


def _were(runs: int) -> str:
    return f"{w.counted(runs, 'run')} {'was' if runs == 1 else 'were'}"


def _in_brief(pool: Pool) -> str:
    name = f"{w.title(pool.quantity)} from {pool.source}"
    if pool.left_out and not pool.subjects:
        return f"{name}: no run could be pooled ({mode(x.reason for x in pool.left_out_runs).rstrip('.')})."
    figure = f"{figure_name(pool.kind)} {estimate(pool.kind, pool.mean)}" if pool.answering else "no answer"
    if "phasic_r" in pool.figures:  # the level differs from site to site, so it says less than this
        figure = f"phasic correlation {pool.figures['phasic_r']:z.2f} and, for the level, {figure}"
    doubts = [
        f"{w.counted(len(runs), 'run')} {RUNS_WERE[what]}" for what, runs in pool.doubted.items() if runs
    ]
    figure += f" in {_answering(pool)}, {w.share(pool.availability)} available"
    return f"{name}: {'; '.join([figure, *doubts])}."


def _difference(found: PairedDifference) -> str:
    kind, outcome, interval = found.kind, "cannot be told from", "one subject gives no interval"
    if found.ci:
        interval = f"95% CI {_between(kind, found.ci)}"
        outcome = "did better than" if (found.mean < 0) == (kind.figure in w.ERRORS) else "did worse than"
        if found.ci[0] <= 0 <= found.ci[1]:
            outcome = "was not clearly better or worse than"
    first, second = (
        f"{name} (which looked {w.amount(ahead_s, 's')} ahead)" if ahead_s else name
        for name, ahead_s in zip(found.sources, found.lookaheads_s, strict=True)
    )
    where = f"On the {w.counted(found.n, 'epoch')} that both answered" if found.n else "In the same runs"
    means = " against ".join(estimate(kind, each) for each in found.means)
    return (
        f"{where}, {first} {outcome} {second}: the {figure_name(kind)} was {means}, a difference of "
        f"{estimate(kind, found.mean)} ({interval}), and there it was the better in {found.better} of "
        f"{w.counted(found.subjects, 'subject')}."
    )


def _caveats(study: Findings) -> Iterator[str]:
    unnamed = [run for run in study.runs if not (run.left_out or run.info.subject or run.device)]
    if len(unnamed) > 1:
        counted_as = "a different person each" if unnamed[0].subject else "one person"
        yield (
            f"{len(unnamed)} runs name no subject, and count as {counted_as}. If that is wrong, say whose "
            "they are with --subject or --subject-pattern."
        )
    accounted = {each.run for pool in study.pools for each in pool.left_out_runs}
    lost = [
        Reason(run.name, run.left_out) for run in study.runs if run.left_out and run.name not in accounted
    ]
    yield from (f"There is no result for {each}." for each in reasons(lost))
    faults = [Reason(run.name, fault) for run in study.runs for fault in run.faults if fault != run.left_out]
    yield from (f"There was an error in {each}." for each in reasons(faults))
