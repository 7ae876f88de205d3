"""The figures of a pool, from the runs of its group. Each subject counts once in a mean."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_eval.reports import wording as w
from stream_eval.results import AgreementScore, Interval
from stream_eval.scorers.agreement import Sums, concordance
from stream_eval.study import agreement, tally
from stream_eval.study.groups import Group
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.tally import Tally

NAMED_RUNS = 3  # in a sentence; the table of runs has them all
RANGES = dict.fromkeys(("mae", "arms", "rmse", "mape"), (0.0, math.inf)) | dict.fromkeys(
    ("f1", "precision", "recall", "balanced_accuracy", "availability", "coverage"), (0.0, 1.0)
)


class Reason(Struct, frozen=True):
    run: str
    reason: str


class SubjectFigures(Struct, frozen=True, kw_only=True):
    subject: str
    runs: int
    value: float | None
    """The main figure. It is None if the device was silent throughout."""
    run_s: float
    """The length of what was to be scored."""
    n: int | None = None
    mape: float | None = None
    bias: float | None = None
    device_mean: float | None = None
    reference_mean: float | None = None
    availability: float | None = None


class Pool(Struct, frozen=True, kw_only=True):
    """One quantity from one source, over the whole run, a step or a condition. Intervals are of 95%."""

    quantity: str
    step: str | None
    kind: ScoreKind
    source: str
    """The name of what was scored, as a sentence has it."""
    condition: bool
    headline: bool
    """False for what was scored beside the algorithm under test."""
    by: str | None = None
    level: str | None = None
    too_few: bool = False
    """A subgroup has a column of the participants' table and a level, which may have too few people."""
    lookahead_s: float | None

    subjects: int
    answering: int
    """The subjects for whom the device gave anything to score."""
    runs: int
    conventions: dict[str, int]
    reference_s: float
    left_out: int
    apart: int
    """The runs that are in another pool of this quantity, because they were scored in another way."""
    withheld: int
    unconfirmed: int
    no_pass: int
    """These count the pool's own runs that have no verdict, those of them whose clock is the cause, and the
    runs whose device is in doubt."""
    left_out_runs: list[Reason]
    withheld_runs: list[Reason]
    no_pass_runs: list[Reason]

    mean: float | None
    """The main figure."""
    ci: Interval | None
    confirmed_mean: float | None
    """The main figure without the runs whose clock is unconfirmed."""
    between_subject_sd: float | None
    between_subject_variance: float | None
    mape: float | None
    mape_ci: Interval | None
    figures: dict[str, float]
    figure_sds: dict[str, float]
    figure_cis: dict[str, Interval]
    """Every figure that the scores have has its mean over subjects, its SD between them and its interval."""

    n: int | None = None
    """The number of pairs of values. The figures from here to `concordance_ci` are over all of them."""
    device_mean: float | None = None
    reference_mean: float | None = None
    bias: float | None = None
    bias_ci: Interval | None = None
    sd: float | None = None
    limits: Interval | None = None
    lower_limit_ci: Interval | None = None
    upper_limit_ci: Interval | None = None
    limits_by_level: list[agreement.LimitsAt] = []
    ratio_limits: Interval | None = None
    proportional_bias: float | None = None
    proportional_bias_ci: Interval | None = None
    icc: float | None = None
    icc_ci: Interval | None = None
    concordance: float | None = None
    concordance_ci: Interval | None = None
    icc_of_means: float | None = None
    """The ICC with one pair for each subject, which is their means."""
    by_subject: list[SubjectFigures] = []

    @property
    def availability(self) -> float | None:
        return self.figures.get("availability")

    @property
    def doubted(self) -> dict[str, list[Reason]]:
        """Gives the runs that rule out a pass, under the words that every table and sentence has for them."""
        return {
            "left out": self.left_out_runs,
            "no verdict": self.withheld_runs,
            "no pass": self.no_pass_runs,
        }


def reasons(found: Iterable[Reason]) -> Iterator[str]:
    """Gives each reason once, after the runs that it applies to."""
    runs: dict[str, dict[str, None]] = {}
    for each in found:
        runs.setdefault(" ".join(each.reason.split()).rstrip("."), {})[each.run] = None
    for reason, names in runs.items():
        shown = list(names)
        if len(shown) > NAMED_RUNS:
            shown[NAMED_RUNS - 1 :] = [f"{len(shown) - NAMED_RUNS + 1} more"]
        yield f"{w.listed(shown)}: {reason}"


def pool_of(group: Group) -> Pool:
    kind, members, runs = group.kind, group.members, group.by_subject()
    subjects = {name: tally.merged([each.part for each in own]) for name, own in runs.items()}
    values: dict[str, list[float]] = {}
    for name, value in (each for part in subjects.values() for each in part.figures().items()):
        values.setdefault(name, []).append(value)
    estimates = {name: mean_with_interval(name, each) for name, each in values.items()}
    means = {name: mean for name, (mean, _) in estimates.items()}
    sds = {name: float(np.std(each, ddof=1)) for name, each in values.items() if len(each) > 1}
    cis = {name: ci for name, (_, ci) in estimates.items() if ci}
    confirmed = [tally.merged([x.part for x in own if not x.output.unconfirmed]) for own in runs.values()]
    confirmed_values = [x for part in confirmed if (x := part.figures().get(kind.figure)) is not None]
    doubts = [(run.name, output.doubts(part)) for run, output, part in members]
    withheld = [Reason(name, each.withheld) for name, each in doubts if each.withheld]
    no_pass = [Reason(name, each.no_pass) for name, each in doubts if each.no_pass]
    scores = [each.output.score for each in members if each.output.score]
    pool = Pool(
        quantity=kind.quantity,
        step=group.step,
        kind=kind,
        source=group.source,
        condition=group.condition,
        headline=group.headline,
        lookahead_s=max((x.lookahead_s for x in scores if x.lookahead_s is not None), default=None),
        subjects=len(subjects),
        answering=len(values.get(kind.figure, ())),
        runs=len(members),
        conventions=dict(Counter(each.convention for each in scores if isinstance(each, AgreementScore))),
        reference_s=sum(each.part.seconds.reference for each in members),
        left_out=len(group.left_out),
        apart=len(group.apart),
        withheld=len(withheld),
        unconfirmed=sum(each.output.unconfirmed for each in members),
        no_pass=len(no_pass),
        left_out_runs=[Reason(run.name, reason) for run, reason in group.left_out],
        withheld_runs=withheld,
        no_pass_runs=no_pass,
        mean=means.get(kind.figure),
        ci=cis.get(kind.figure),
        confirmed_mean=fmean(confirmed_values) if confirmed_values else None,
        between_subject_sd=sds.get(kind.figure),
        between_subject_variance=sds[kind.figure] ** 2 if kind.figure in sds else None,
        mape=means.get("mape"),
        mape_ci=cis.get("mape"),
        figures=means,
        figure_sds=sds,
        figure_cis=cis,
        by_subject=[_subject(name, len(runs[name]), part, kind.figure) for name, part in subjects.items()],
    )
    paired = [part for part in subjects.values() if part.sums.n]
    return _with_agreement(pool, paired) if paired else pool


def mean_with_interval(figure: str, values: Sequence[float]) -> tuple[float, Interval | None]:
    """Gives the mean and its t interval, which is cut off at the values that the figure can take."""
    interval, (least, most) = agreement.mean_interval(values), RANGES.get(figure, (-math.inf, math.inf))
    return fmean(values), interval and (max(interval[0], least), min(interval[1], most))


def _subject(name: str, runs: int, part: Tally, main_figure: str) -> SubjectFigures:
    figures, sums = part.figures(), part.sums
    row = SubjectFigures(subject=name, runs=runs, value=figures.get(main_figure), run_s=part.seconds.run)
    row = replace(row, mape=figures.get("mape"), availability=figures.get("availability"))
    if not sums.n:
        return row
    return replace(
        row, n=round(sums.n), bias=sums.bias, device_mean=sums.device_mean, reference_mean=sums.reference_mean
    )


def _with_agreement(pool: Pool, parts: Sequence[Tally]) -> Pool:
    subjects, pairs = [part.sums for part in parts], [part.pairs[2:] for part in parts if part.packed_pairs]
    total, means = Sums.total(subjects), np.array([(x.device_mean, x.reference_mean) for x in subjects])
    return replace(
        pool,
        n=round(total.n),
        device_mean=total.device_mean,
        reference_mean=total.reference_mean,
        **agreement.limits_of_agreement(subjects)._asdict(),
        limits_by_level=agreement.limits_by_level(pairs) if pairs else [],
        ratio_limits=agreement.ratio_limits(pairs) if pairs and pool.quantity in w.HRV_FIGURES else None,
        proportional_bias=agreement.proportional_bias(total),
        proportional_bias_ci=agreement.jackknife(agreement.proportional_bias, subjects),
        icc=agreement.icc(total),
        icc_ci=agreement.correlation_interval(agreement.icc, subjects),
        concordance=concordance(total),
        concordance_ci=agreement.correlation_interval(concordance, subjects),
        icc_of_means=agreement.icc(Sums.of_pairs(*means.T)),
    )
