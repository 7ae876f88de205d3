"""The second half of the final pass: each source's table of epochs, and the result that follows from them.

The device's own output and each algorithm are sources alike. The headline is only a choice of which source
to show first.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_eval.evaluator import comparisons, delays, methods, verdicts
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.final import steps
from stream_eval.evaluator.final.aligned import Aligned, Source
from stream_eval.evaluator.methods.readings import PACE_SLACK
from stream_eval.evaluator.table import Table, Timing, as_epochs, joined
from stream_eval.events import DEVICE, Settings
from stream_eval.results import (
    AgreementScore,
    AlgorithmResult,
    CountScore,
    Difference,
    Epochs,
    LeftOut,
    Pairing,
    Score,
    Scores,
    Step,
)
from stream_eval.scorers.interval import mean_interval
from stream_eval.streams.series import Series


class Scored(NamedTuple):
    """A source with its table, and the scores of the whole table and of each step's part."""

    source: Source
    table: Table
    epochs: Epochs
    score: Score | None
    by_step: list[Score | None]

    @property
    def quantity(self) -> str:
        return self.source.comparison.quantity


def score_sources(aligned: Aligned, settings: Settings) -> list[Scored]:
    sources = (each._replace(comparison=each.comparison.under(settings)) for each in aligned.sources)
    return [_scored(aligned, source) for source in sources]


def _table(aligned: Aligned, comparison: Comparison[Series], delay_s: float | None) -> Table:
    parts = []
    for stretch in aligned.run.stretches:
        timing = None
        if stretch.segment and not (comparison.matches_beats and delay_s is None):
            timing = Timing(stretch.segment.to_reference, delay_s or 0.0, aligned.recorded)
        # A short run has few HRV windows, so they must not depend on the second at which it began.
        edges = stretch.edges(comparison.epoch_s, on_grid=comparison.method != "variability")
        part = methods.cut(comparison, edges, timing)
        part.rows["step"] = np.full(len(part.rows["t"]), stretch.label, object)
        parts.append(part)
    return joined(parts)


def _scored(aligned: Aligned, source: Source) -> Scored:
    comparison, delay_s, doubts = source
    pace_s = _slow_pace_s(comparison)
    table = verdicts.with_stuck(_table(aligned, comparison, delay_s), comparison.signal, pace_s)

    def score(part: Table) -> Score | None:
        found = methods.score(comparison, part, doubts)
        if isinstance(found, CountScore):
            return replace(found, delay_s=delay_s)
        if not isinstance(found, AgreementScore) or delay_s is None:
            return found
        if comparison.has("beats"):
            return replace(found, convention="beats")
        return replace(found, phasic_lag_s=delay_s)

    whole = score(table)
    if isinstance(whole, AgreementScore) and comparison.method == "readings":
        whole = _with_latency(replace(whole, pace_s=pace_s), aligned, source)
    if whole and whole.no_pass == verdicts.SILENT:
        whole = replace(whole, excused_by=verdicts.excuse(table.rows, aligned.recorded[0]) or None)
    epochs = as_epochs(
        table.rows,
        method=comparison.method,
        scored=comparison.scored,
        epoch_s=comparison.epoch_s,
        withheld=doubts.withheld,
        no_pass=doubts.no_pass,
    )
    # Within one step the true label never changes, so labels have no score by step.
    spans = () if comparison.quantity == "labels" else aligned.run.steps
    return Scored(source, table, epochs, whole, [score(table.between(start, end)) for _, start, end in spans])


def _slow_pace_s(comparison: Comparison[Series]) -> float | None:
    """Gives the device's median gap, if that is long enough to have stretched the hold of its values."""
    t = comparison.device["values"].t if comparison.method == "readings" else ()
    pace_s = float(np.median(np.diff(t))) if len(t) > 1 else 0.0
    return pace_s if PACE_SLACK * pace_s > comparison.signal.hold_s else None


def _with_latency(score: AgreementScore, aligned: Aligned, source: Source) -> AgreementScore:
    """Adds the latency, and what the error would be under other conventions."""
    comparison, delay_s = source.comparison, source.delay_s or 0.0

    def error(removed_s: float) -> float | None:
        table = _table(aligned, comparison, removed_s)
        return methods.METHODS["readings"].scorer(comparison.signal, table).running().get("mae")

    latency_s = delays.latency(comparison, aligned.run.stretches, delay_s)
    return replace(
        score,
        latency_s=latency_s,
        mae_without_latency=error(delay_s + latency_s) if latency_s else None,
        clock_mae=error(0.0) if delay_s and not aligned.alignment.includes_beat_delay else None,
    )


def pairing_of(aligned: Aligned, scored: Sequence[Scored], given: Sequence[str]) -> Pairing:
    """`given` names the algorithms that were asked for, whether or not they answered."""
    headline = comparisons.headline([(each.quantity, each) for each in scored])
    scores: Scores = {name: each.score for name, each in headline.items()}
    if aligned.statements:
        scores["statements"] = aligned.statements
    by_step, run = _steps(aligned, headline), aligned.run
    return Pairing(
        device=aligned.device,
        reference=aligned.reference,
        alignment=aligned.alignment,
        scores=scores,
        live_scores={},
        algorithms=list(_side_by_side(aligned, scored, given)),
        steps=by_step,
        changes=list(steps.changes(by_step)),
        epochs={name: each.epochs for name, each in headline.items()},
        span=(run.start, run.end) if run.stretches else None,
        left_out=_left_out(aligned, [each.epochs for each in headline.values()]),
    )


def _steps(aligned: Aligned, own: dict[str, Scored]) -> list[Step]:
    found = []
    variability = own["rmssd"].source.comparison if "rmssd" in own else None
    for k, span in enumerate(aligned.run.steps):
        scores: Scores = {name: each.by_step[k] for name, each in own.items() if each.by_step}
        found.append(Step(*span, scores, steps.figures(span, scores, variability, aligned.run.stretches)))
    return found


def _left_out(aligned: Aligned, headlines: Sequence[Epochs]) -> list[LeftOut]:
    spans: list[LeftOut] = []
    if epochs := next((each for each in headlines if each.is_curve), None):
        for start, end, cause in zip(epochs.t, epochs.end, epochs.cause, strict=True):
            if cause:
                touches = spans and (spans[-1].end, spans[-1].cause) == (start, cause)
                spans.append(LeftOut(spans.pop().start if touches else start, end, cause))
    spans += (LeftOut(start, end, "paused") for start, end in aligned.run.pauses)
    return sorted(spans, key=lambda each: each.start)


def _side_by_side(
    aligned: Aligned, scored: Sequence[Scored], given: Sequence[str]
) -> Iterator[AlgorithmResult]:
    """The device comes first. Each source is compared with the first that has the same quantity."""
    present = (each.source.comparison.algorithm for each in scored)
    names = dict.fromkeys(["", *given, *present, *sorted(aligned.costs)])
    baselines: dict[str, Scored] = {}
    for name in names if len(names) > 1 else ():
        own = {each.quantity: each for each in scored if each.source.comparison.algorithm == name}
        differences = {
            quantity: _difference(each, baseline)
            for quantity, each in own.items()
            if (baseline := baselines.setdefault(quantity, each)) is not each and each.epochs.is_curve
        }
        cost = aligned.costs.get(name)
        if own or name:
            yield AlgorithmResult(
                name=name or next((each.epochs.scored for each in own.values()), DEVICE),
                scores={quantity: each.score for quantity, each in own.items()},
                differences={quantity: found for quantity, found in differences.items() if found},
                epochs={quantity: each.epochs for quantity, each in own.items()},
                steps=_steps(aligned, own),
                code=cost.code if cost else "",
                compute_s=cost.compute_s if cost and cost.calls else None,
                failures=cost.failures if cost else 0,
            )


def _difference(tested: Scored, baseline: Scored) -> Difference | None:
    """The tables have the same rows, so the epochs that are hard for both cancel."""
    own, other = (
        np.abs(each.table.rows["device"] - each.table.rows["reference"]) for each in (tested, baseline)
    )
    gain = (own - other)[np.isfinite(own - other)]
    if not len(gain):
        return None
    return Difference(baseline.epochs.scored, len(gain), float(gain.mean()), mean_interval(gain))
