"""A study as tables of text. Each row is written as its cells by their headings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from stream_eval.reports import wording as w
from stream_eval.reports.tables import TextGrid
from stream_eval.results import Alignment, Interval
from stream_eval.study.findings import Findings
from stream_eval.study.outputs import Output
from stream_eval.study.pooling import Pool
from stream_eval.study.report import words
from stream_eval.study.runs import StudyRun

Row = dict[str, object]
WHOLE_RUN = "whole run"
FURTHER_FIGURES = {
    "rmse": "RMSE, {}",
    "constant_mae": "MAE of always giving one value, the best for each run, {}",
    "clock_mae": "MAE with only the clocks aligned, {}",
    "latency_s": "Lag, s",
    "phasic_r": "Correlation of the phasic parts",
    "precision": "Precision",
    "recall": "Recall",
    "device_per_min": "Responses a minute, device",
    "reference_per_min": "Responses a minute, reference",
    "amplitude_mae": "MAE of matched amplitudes, µS",
    "macro_f1": "Macro F1",
    "kappa": "Cohen's kappa",
}
FURTHER_SHARES = {
    "within_tolerance": "Within tolerance",
    "device_dropped": "Intervals dropped, device",
    "reference_dropped": "Intervals dropped, reference",
    "coverage": "Coverage",
    "availability": "Availability",
}


def grid(title: str, rows: Iterable[Mapping[str, object]], note: str = "") -> TextGrid:
    """A cell that a row lacks is empty, and a column with nothing in it is not shown."""
    rows = list(rows)
    header = list(dict.fromkeys(name for row in rows for name in row))
    return TextGrid(title, header, [[str(row.get(name, "")) for name in header] for row in rows], note)


def with_ci(value: float | None, interval: Interval | None, unit: str = "") -> str:
    return f"{w.amount(value, unit)} ({w.amounts(interval)})" if interval else w.amount(value, unit)


def coefficient(value: float | None, interval: Interval | None = None) -> str:
    return w.number(value, "z.3f") + (f" ({w.span(interval, 'z.3f')})" if interval else "")


def step_name(pool: Pool) -> str:
    return f"{pool.step} (condition)" if pool.condition else pool.step or WHOLE_RUN


def counts(pool: Pool) -> Row:
    """Gives the cells that every table of pools has. The runs in doubt are among those that are pooled."""
    subjects = f"{pool.answering} of {pool.subjects}" if pool.answering < pool.subjects else pool.subjects
    row: Row = {"subjects": subjects, "available": w.share(pool.availability)}
    return row | {what: len(runs) or "" for what, runs in pool.doubted.items()}


def agreement(pool: Pool) -> Row:
    unit = pool.kind.unit
    row: Row = {"bias": with_ci(pool.bias, pool.bias_ci, unit), "limits": w.amounts(pool.limits, unit)}
    return row | {"ICC": coefficient(pool.icc)} if pool.n else {}


def score(pool: Pool) -> str:
    return f"{words.figure_name(pool.kind)} {words.estimate(pool.kind, pool.mean, pool.ci)}"


def overview(study: Findings, pools: Sequence[Pool] | None = None, narrow: bool = False) -> TextGrid:
    """Gives a row for each pool, by default of the whole run. A narrow one fits a terminal."""
    rows = (
        {"": f"  {step_name(pool)}" if pool.step else f"{w.title(pool.quantity)} from {pool.source}"}
        | {"mean (95% CI)": score(pool)}
        | counts(pool)
        | ({} if narrow else agreement(pool))
        for pool in (study.whole_run_pools if pools is None else pools)
    )
    note = "Each subject counts once in a mean. Only the runs that were left out are in no figure."
    return grid("Pooled by subject", rows, note)


def by_step(pools: Sequence[Pool]) -> Iterator[TextGrid]:
    """Gives the errors of the pools of one kind, and then their agreement."""
    kind, paired = pools[0].kind, [pool for pool in pools if pool.n]
    errors = (
        {"step": step_name(pool), "runs": pool.runs}
        | counts(pool)
        | {words.figure_name(kind): words.estimate(kind, pool.mean, pool.ci)}
        | {"SD": words.estimate(kind, pool.between_subject_sd)}
        | {"MAPE, %": with_ci(pool.mape, pool.mape_ci) if paired else ""}
        for pool in pools
    )
    note = "Means over subjects, with 95% intervals. SD is between subjects."
    yield grid("Error" if paired else "Score", errors, note)
    if paired:
        note = "Over all pairs, as device minus reference, with 95% intervals."
        yield grid(w.in_unit("Means and limits of agreement", kind.unit), map(_limits, paired), note)
        note = "With 95% intervals, which need three subjects."
        yield grid("Proportional bias and correlation", map(_coefficients, paired), note)


def _limits(pool: Pool) -> Row:
    lower, upper = pool.limits or (None, None)
    by_level = (f"{w.amounts(x.limits)} at {w.amount(x.level, pool.kind.unit)}" for x in pool.limits_by_level)
    return {
        "step": step_name(pool),
        "pairs": f"{pool.n:,}",
        "available": w.share(pool.availability),
        "device": w.number(pool.device_mean),
        "reference": w.number(pool.reference_mean),
        "bias": with_ci(pool.bias, pool.bias_ci),
        "lower limit": with_ci(lower, pool.lower_limit_ci),
        "upper limit": with_ci(upper, pool.upper_limit_ci),
        "limits by size, where they depend on it": "; ".join(by_level),
        "limits of the ratio": w.span(pool.ratio_limits) if pool.ratio_limits else "",
    }


def _coefficients(pool: Pool) -> Row:
    return {
        "step": step_name(pool),
        "available": w.share(pool.availability),
        "proportional bias": coefficient(pool.proportional_bias, pool.proportional_bias_ci),
        "ICC": coefficient(pool.icc, pool.icc_ci),
        "concordance": coefficient(pool.concordance, pool.concordance_ci),
        "ICC of subjects' means": coefficient(pool.icc_of_means),
    }


def further(pool: Pool) -> TextGrid:
    rows = (
        {
            "": title.format(pool.kind.unit).rstrip(", "),
            "mean over subjects": shown(pool.figures[name]),
            "SD": shown(pool.figure_sds.get(name)),
        }
        for titles, shown in ((FURTHER_FIGURES, w.amount), (FURTHER_SHARES, w.share))
        for name, title in titles.items()
        if name in pool.figures
    )
    return grid("Further figures of the whole run", rows)


def by_subject(pool: Pool) -> TextGrid:
    rows = []
    for each in pool.by_subject:
        row: Row = {
            "subject": words.subject_name(each.subject),
            "runs": each.runs,
            "available": w.share(each.availability),
        }
        row[words.figure_name(pool.kind)] = words.estimate(pool.kind, each.value)
        if each.n:
            means = {"bias": each.bias, "device": each.device_mean, "reference": each.reference_mean}
            row |= {"MAPE, %": w.amount(each.mape)} | {
                k: w.amount(v, pool.kind.unit) for k, v in means.items()
            }
        rows.append(row)
    return grid("Each subject", rows)


def account(study: Findings) -> TextGrid:
    """Lists every run that was found, and what became of it."""
    outcomes = words.outcomes(study)
    rows = (
        {
            "run": run.name,
            "subject": run.info.subject,
            "reference and clock": "; ".join(
                f"{name}, {_clock(x.alignment)}" for name, x in run.references.items()
            ),
            "what became of it": outcomes[run.name],
        }
        for run in study.runs
    )
    return grid("Runs", rows)


def _clock(alignment: Alignment) -> str:
    if w.never_locked(alignment):
        return "not aligned"
    return f"aligned by {w.EVIDENCE[alignment.basis]}" if alignment.basis else "timestamps as given"


def scores_of_runs(study: Findings) -> Iterator[TextGrid]:
    """Gives for each quantity the score of every run, whether or not it was pooled."""
    for quantity in dict.fromkeys(pool.quantity for pool in study.pools):
        own = [(run, each) for run in study.runs for each in run.outputs if each.kind.quantity == quantity]
        remarks = [_remark(run, output) for run, output in own]
        numbers = {text: k for k, text in enumerate(filter(None, dict.fromkeys(remarks)), 1)}
        rows = []
        for (run, output), remark in zip(own, remarks, strict=True):
            kind, figures = output.kind, output.whole.figures()
            value = w.figure_value(kind.figure, figures.get(kind.figure))
            row = {"run": run.name, "version": run.info.version, "subject": run.info.subject}
            row |= {"from": w.label(quantity, kind.scored, kind.device), "reference": output.reference}
            row |= {"score": f"{value} ({numbers[remark]})" if remark else value}
            rows.append(row | {"available": w.share(figures.get("availability"))})
        for name in ("version", "from", "reference"):  # a column that never changes says nothing here
            if len({row[name] for row in rows}) == 1:
                rows = [row | {name: ""} for row in rows]
        note = " ".join(f"({k}) {text.rstrip('.')}." for text, k in numbers.items())
        yield grid(f"{w.title(quantity)}: {words.figure_heading(own[0][1].kind)}", rows, note)


def _remark(run: StudyRun, output: Output) -> str:
    if reason := run.not_pooled(output):
        return f"Not pooled: {reason}"
    doubts = list(filter(None, output.doubts(output.whole)))
    return f"Pooled, but cannot pass: {', and '.join(doubts)}" if doubts else ""
