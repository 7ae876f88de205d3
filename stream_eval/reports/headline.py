"""What is read first: the gate's outcome, how the run went, and whatever qualifies that."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from stream_eval.evaluator import verdicts
from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.results import RULES, AgreementScore, CountScore, LabelScore, Pairing, Result, Score, Step
from stream_eval.signals import signal_named

Tone: TypeAlias = Literal["main", "good", "bad", "caution", "plain", "quiet"]

HRV = ("ibi", "rmssd", "sdnn")
WHOLE_REFERENCE_SHARE = 0.9  # below this, the headline says which part of the reference is missing
FAR_OUT_MAPE = 25.0  # a pass for heart rate must not hide another quantity that is this far out
MAX_NAMED = 4  # steps or spans in one sentence


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


def headline(result: Result) -> list[Line]:
    """Gives sentences, of which the first leads. None is green while another one is a warning."""
    lines = [*_gate(result), *_of_the_run(result)]
    for pairing in result.pairings:
        lines += [_outcome(pairing), *_qualifications(result, pairing)]
    if not result.pairings:
        lines.append(Line("nothing was scored: there was no reference to compare with", "caution"))
    lines += _of_the_scoring(result)
    is_marred = any(line.tone in ("bad", "caution") for line in lines)
    return [
        Line(f"{w.capitalised(text)}.", "plain" if is_marred and tone == "good" else tone)
        for text, tone in lines
    ]


def _gate(result: Result) -> Iterator[Line]:
    if gate := result.gate:
        if gate.passed:
            yield Line(f"met: {w.listed(gate.required)}", "good")
        yield from (Line(f"not met: {reason}", "bad") for reason in gate.unmet)


def _of_the_run(result: Result) -> Iterator[Line]:
    crashed = dict.fromkeys(each.name for p in result.pairings for each in p.algorithms if each.failures)
    yield from (Line(f"the algorithm {name} crashed", "bad") for name in crashed)
    if not crashed and any(notice.level == "error" for notice in result.notices):
        yield Line("the run had an error, given below", "bad")


def _of_the_scoring(result: Result) -> Iterator[Line]:
    if not (scoring := result.scoring) or scoring.rules != RULES:
        if result.pairings:
            yield Line("an earlier release scored this, under other rules: score its recording again")
    elif scoring.from_s is not None or scoring.to_s is not None:
        ends = {"--from": scoring.from_s, "--to": scoring.to_s}
        chosen = " ".join(f"{option} {at_s:g}" for option, at_s in ends.items() if at_s is not None)
        yield Line(f"only a chosen part of the recording was scored ({chosen})", "main")


def leading_quantity(pairing: Pairing) -> str | None:
    """Gives the first quantity that has a score, or that lacks one through the device's fault."""
    faulted = (
        name for name, score in pairing.scores.items() if score or unscored(pairing, name).tone == "bad"
    )
    return next(faulted, None)


def unscored(pairing: Pairing, quantity: str, step: Step | None = None) -> Line:
    """Says why the run or a step has no score. The tone is bad only if that is the device's fault."""
    seconds = epochs.seconds(pairing, quantity, step)
    if seconds.reference and not seconds.answered:
        return Line(f"{epochs.scored_by(pairing, quantity, pairing.device)} gave no usable answer", "bad")
    reasons = {
        verdicts.NO_CLOCK: "the two sides could not be lined up",
        verdicts.TOO_SHORT: f"too short for a window of {epochs.length_s(pairing, quantity):g} s",
        verdicts.NO_REFERENCE: "too little good reference",
    }
    return Line(
        reasons.get(verdicts.shortfalls("", seconds).withheld or "", "too little to compare"), "caution"
    )


def _outcome(pairing: Pairing) -> Line:
    device, reference = pairing.device, pairing.reference
    if w.never_locked(pairing.alignment):
        why = f"the clocks of {device} and {reference} could not be aligned"
        return Line(
            f"there is no verdict, because {why}. The figures take the timestamps as given", "caution"
        )
    if not (quantity := leading_quantity(pairing)):
        return Line(f"there was too little to compare with {reference}", "caution")
    if not (score := pairing.scores[quantity]):
        why = unscored(pairing, quantity).text
        return Line(f"the run cannot pass, because {why} for {w.noun(quantity)} against {reference}", "bad")
    finding, verdict = _finding(quantity, score, pairing), verdict_line(score)
    so_far = f"As far as it was scored, {finding}"
    if score.withheld:
        return Line(f"there is no verdict, because {score.withheld}. {so_far}", "caution")
    if verdict and verdict.tone == "bad":
        return Line(f"{finding}: {verdict.text}" + (f", and {score.no_pass}" if score.no_pass else ""), "bad")
    if score.no_pass:
        return Line(f"the run cannot pass, because {score.no_pass}. {so_far}", "bad")
    if verdict and no_better_than_constant(quantity, score):
        return Line(f"{finding}: {verdict.text}, but no better than always giving one value", "caution")
    return Line(f"{finding}: {verdict.text}", "good") if verdict else Line(finding)


def verdict_line(score: Score) -> Line | None:
    if not isinstance(score, AgreementScore) or not score.verdict or score.withheld:
        return None
    if (score.mape or 0) > verdicts.CTA_MAPE:
        return Line(score.verdict, "bad")
    return None if score.no_pass else Line(score.verdict, "good")


def no_better_than_constant(quantity: str, score: Score) -> bool:
    """A narrow range has a caution of its own, and HRV has too few windows for this one."""
    if not isinstance(score, AgreementScore):
        return False
    return quantity not in HRV and not score.narrow_range and score.mae >= score.constant_mae


def _finding(quantity: str, score: Score, pairing: Pairing) -> str:
    source, reference = w.full_name(quantity, score.scored, pairing.device), pairing.reference
    subject = source if source.endswith(f" {w.noun(quantity)}") else f"{w.noun(quantity)} from {source}"
    if isinstance(score, LabelScore):
        return (
            f"{subject} had a balanced accuracy of {score.balanced_accuracy:.0%} against {reference}, where "
            f"guessing gives {score.chance:.0%}"
        )
    if isinstance(score, CountScore):
        return (
            f"{subject} matched {score.tp:,} of the {score.tp + score.fn:,} from {reference}, and "
            f"{score.fp:,} more were false"
        )
    if score.phasic_r is not None:
        return f"the quick changes of {subject} had a correlation of {score.phasic_r:z.2f} with {reference}'s"
    percent = f" ({score.mape:.1f}%)" if quantity == "hr" and score.mape is not None else ""
    error = w.amount(score.mae, "points" if score.unit == "%" else score.unit)
    return f"{subject} differed from {reference} by {error}{percent} on average"


def _qualifications(result: Result, pairing: Pairing) -> Iterator[Line]:
    if w.never_locked(pairing.alignment) or not (quantity := leading_quantity(pairing)):
        return
    score = pairing.scores[quantity]
    if score and score.excused_by:
        yield Line(f"if it was meant to start late or stop early, give {score.excused_by}")
    verdict = verdict_line(score) if score else None
    if verdict and verdict.tone == "good" and (others := list(_poor_quantities(pairing, quantity))):
        yield Line(f"but {w.listed(others)}", "caution")
    origin = epochs.origin(result, pairing)
    yield from _missing_reference(pairing, quantity, origin)
    yield from _steps(pairing, quantity, origin)


def _missing_reference(pairing: Pairing, quantity: str, origin: float) -> Iterator[Line]:
    seconds, rows = epochs.seconds(pairing, quantity), epochs.rows(pairing, quantity)
    # What is labelled is the experimenter's choice, so unlabelled time is not missing.
    if not rows or quantity == "labels" or seconds.reference >= WHOLE_REFERENCE_SHARE * seconds.run:
        return
    spans = [each for each in rows.spans() if each.cause in ("reference", "clock")]
    longest = sorted(spans, key=lambda each: each.start - each.end)[:MAX_NAMED]
    spans.sort(key=lambda each: each not in longest)  # those are the ones that are named
    times = [
        f"from {w.clock(round(each.start - origin))} to {w.clock(round(each.end - origin))}" for each in spans
    ]
    where = f": it is bad or missing {w.listed(times, MAX_NAMED)}" if times else ""
    yield Line(
        f"the reference could be used for {w.share(seconds.reference / seconds.run)} of the run{where}"
    )


def _steps(pairing: Pairing, quantity: str, origin: float) -> Iterator[Line]:
    """Names the steps that did not pass, unless that is only for a doubt that the whole run has."""
    table, by_fate = pairing.epochs.get(quantity), dict[Line, list[Step]]()
    inherited = (None, table.withheld, table.no_pass) if table else (None,)
    for step in pairing.steps:
        if quantity not in step.scores:
            continue
        if not (score := step.scores[quantity]):
            why = unscored(pairing, quantity, step)
            fate = Line(f"no {'pass' if why.tone == 'bad' else 'verdict'} ({why.text})", why.tone)
        elif (verdict := verdict_line(score)) and verdict.tone == "bad":
            fate = Line(f"failed (MAPE over {verdicts.CTA_MAPE:.0f}%)", "bad")
        elif score.withheld not in inherited:
            brief = step.end - step.start < verdicts.MIN_REFERENCE_S
            reason = f"shorter than {verdicts.MIN_REFERENCE_S:.0f} s" if brief else score.withheld
            fate = Line(f"no verdict ({reason})", "caution")
        elif score.no_pass not in inherited:
            fate = Line(f"no pass ({score.no_pass})", "bad")
        else:
            continue
        by_fate.setdefault(fate, []).append(step)
    repeats = Counter(step.label for step in pairing.steps)
    for (text, tone), own in by_fate.items():
        # A label is given its time if another of its repeats fared otherwise.
        parted = repeats - Counter(step.label for step in own)
        names = {f"“{x.label}”" + f" at {w.clock(x.start - origin)}" * (x.label in parted): None for x in own}
        steps = f"step{'s' * (len(names) > 1)} {w.listed(names, MAX_NAMED)}"
        yield Line(f"{steps}: {text}", "bad" if tone == "bad" else "plain")


def _poor_quantities(pairing: Pairing, leading: str) -> Iterator[str]:
    unpassed = []
    for quantity, score in pairing.scores.items():
        mape = None if quantity == leading or signal_named(quantity).caveat else getattr(score, "mape", None)
        if score and not score.withheld and (mape or 0) > FAR_OUT_MAPE:
            yield f"{w.noun(quantity)} was {mape:.0f}% out"
        elif score.no_pass if score else unscored(pairing, quantity).tone == "bad":
            unpassed.append(w.noun(quantity))
    if unpassed:
        yield f"{w.listed(unpassed)} cannot pass"
