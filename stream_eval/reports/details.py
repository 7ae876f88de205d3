"""All that there is to say about a pairing's scores, for the report and for `--details`."""

from collections.abc import Iterator

from stream_eval.reports import summary
from stream_eval.reports import wording as w
from stream_eval.reports.headline import HRV, Line, no_better_than_constant, unscored, verdict_line
from stream_eval.results import AgreementScore, CountScore, LabelScore, Pairing, Score
from stream_eval.signals import signal_named


def lines(quantity: str, pairing: Pairing) -> list[Line]:
    score = pairing.scores[quantity]
    if score is None:
        why = unscored(pairing, quantity)
        return [Line(f"Not scored: {why.text}.", why.tone)]
    if isinstance(score, AgreementScore):
        main, *facts = _agreement(quantity, score)
    else:
        main, *facts = _counts(score) if isinstance(score, CountScore) else _labels(score)
    return [
        Line(main, "main"),
        *_judgement(score),
        *map(Line, facts),
        *(Line(text, "caution") for text in summary.cautions(quantity, score)),
        Line(" ".join(_extent(quantity, score, pairing.device)), "quiet"),
    ]


def _judgement(score: Score) -> Iterator[Line]:
    if verdict := verdict_line(score):
        yield Line(f"{w.capitalised(verdict.text)}.", verdict.tone)
    if score.withheld:
        yield Line(f"No verdict, neither pass nor fail: {score.withheld}.", "caution")
    if score.no_pass:
        excuse = f" To leave out a late start or an early stop, give {score.excused_by}."
        yield Line(f"Cannot pass: {score.no_pass}.{excuse if score.excused_by else ''}", "bad")


def _extent(quantity: str, score: Score, device: str) -> Iterator[str]:
    yield f"From {w.full_name(quantity, score.scored, device)}."
    if score.duration_s and score.coverage is not None:
        yield f"{w.clock(round(score.duration_s))} was scored, {w.share(score.coverage)} of the run."
    if score.availability is not None:
        yield f"It answered for {w.share(score.availability)} of the time that the reference was good."


def _agreement(quantity: str, score: AgreementScore) -> Iterator[str]:
    """Gives the main figures, and then sentences, as the two functions after it do."""
    main = signal_named(quantity).main_figure
    interval = f" (95% CI {w.amounts(score.mae_ci)})" if score.mae_ci else ""
    yield w.joined(
        None if main == "mae" else w.figures(score, main),
        w.figures(score, "mae") + interval,
        w.figures(score, "mape", "bias") if quantity == "hr" else w.figures(score, "bias"),
    )
    if summary.lag_explains_error(score):
        without = w.amount(score.mae_without_latency, score.unit)
        yield f"Its {summary.lag(score)} counts as error. Without it, MAE would be {without}."
    elif lag := summary.lag(score):
        yield f"Its {lag} explains none of the error."
    if score.clock_mae is not None and score.convention == "beats":
        yield f"If the delay of its beats counted too, MAE would be {w.amount(score.clock_mae, score.unit)}."
    if score.phasic_r is not None:
        lag = "" if score.phasic_lag_s is None else f", at a lag of {score.phasic_lag_s:z.2f} s"
        yield f"The quick (phasic) changes have a correlation of {score.phasic_r:z.2f}{lag}."
    if score.device_mean is not None and score.reference_mean is not None:
        yield (
            f"Its mean was {w.amount(score.device_mean, score.unit)} and the reference's "
            f"{w.amount(score.reference_mean)} (range {w.amounts(score.reference_range, score.unit)})."
        )
    if quantity not in (*HRV, "eda") and not no_better_than_constant(quantity, score):
        error = score.constant_mae if main == "mae" else score.constant_rmse
        yield w.against_constant(main, error, score.unit, beaten=getattr(score, main) < error)
    if score.device_dropped is not None and score.reference_dropped is not None:
        yield (
            f"Cleaning dropped {score.device_dropped:.1%} of its intervals and {score.reference_dropped:.1%} "
            "of the reference's."
        )
    if score.uncleaned_mae is not None and (score.device_dropped or 0) <= summary.MUCH_DROPPED:
        yield f"With none dropped, MAE is {w.amount(score.uncleaned_mae, score.unit)}."
    if score.pace_s:
        yield f"It gives a value about every {w.amount(score.pace_s, 's')}, and each stands until the next."


def _counts(score: CountScore) -> Iterator[str]:
    yield w.figures(score, "f1", "precision", "recall")
    yield f"{score.tp:,} matched, {score.fn:,} missed and {score.fp:,} false."
    if score.chance_f1 is not None:
        yield f"As many beats at unrelated times would have an F1 of {score.chance_f1:.3f}."
    if score.device_per_min is not None and score.reference_per_min is not None:
        yield f"It found {score.device_per_min:.1f} a minute, the reference {score.reference_per_min:.1f}."
    if score.device_amplitude is not None and score.reference_amplitude is not None:
        yield (
            f"Their mean amplitude was {w.amount(score.device_amplitude, 'µS')}, and the reference's "
            f"{w.amount(score.reference_amplitude)}."
        )
    if score.amplitude_mae is not None:
        correlation = "" if score.amplitude_r is None else f", with a correlation of {score.amplitude_r:z.2f}"
        yield f"Matched amplitudes differ by {w.amount(score.amplitude_mae, 'µS')} on average{correlation}."


def _labels(score: LabelScore) -> Iterator[str]:
    yield w.joined(w.figures(score, "balanced_accuracy", "macro_f1"), f"kappa {w.number(score.kappa)}")
    luck = f" ({w.span(score.chance_ci)}, 95% of the time)" if score.chance_ci else ""
    yield f"Guessing would give {score.chance:.3f}{luck}."
    if score.trials is not None:
        yield f"{w.counted(score.trials, 'trial')} counted."
    if score.decision_latency_s is not None:
        yield f"An answer usually took {score.decision_latency_s:.2f} s."
