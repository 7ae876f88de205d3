"""The methods of a run, as prose for a paper: a sentence for each thing that the result shows was done."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib.metadata import version

from stream_eval.algorithms import eda
from stream_eval.algorithms.registry import PULSE_RATE
from stream_eval.evaluator.delays import MAX_SKIN_LAG_S
from stream_eval.evaluator.methods.events import RESPONSE_TOLERANCE_S
from stream_eval.evaluator.verdicts import CTA_MAPE, MIN_AVAILABILITY, MIN_REFERENCE_S, MIN_REFERENCE_SHARE
from stream_eval.events import BUILT_IN
from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.reports.headline import HRV
from stream_eval.results import RULES, AgreementScore, CountScore, LabelScore, Pairing, Result, Score
from stream_eval.scorers.beats import TOLERANCE_S
from stream_eval.signals import signal_named

ALIGNED_BY = {
    "motion": "cross-correlating the motion that both devices felt",
    "pulse": "fitting the device's raw pulse, and the beats found in it, to the reference's heartbeat",
    "beats": "cross-correlating the two devices' beats, with rival lags decided by beat-to-beat intervals",
    "eda": "cross-correlating the two devices' phasic skin conductance",
}
CLEANING = (
    "For heart-rate variability, each side's beat intervals were cleaned from that side alone, by the "
    "adaptive thresholds of Lipponen and Tarvainen, 2019, changed to look only a short time ahead and to "
    "have a floor and a ceiling. Ectopic, long and short intervals were dropped and nothing was "
    "interpolated. A successive difference counted only between two clean neighbours, and a window only if "
    "it was at least half covered."
)
VERDICTS = (
    f"A verdict required a usable reference for {MIN_REFERENCE_SHARE:.0%} of the run and for "
    f"{MIN_REFERENCE_S:.0f} s, and a pass required that the device answer for {MIN_AVAILABILITY:.0%} of that "
    "time."
)
EXCLUSION = "Time in which the reference was missing or implausible, judged from it alone, was excluded."
_ALLOWANCES = {
    "reference": EXCLUSION,
    "device": "Time in which the device gave no usable value was not scored, and counted as unanswered.",
    "stuck": "One value that stood for a minute while the reference moved was scored, but was no answer.",
    "early": "An algorithm's first window was not held against it.",
}
_PULSE_RATE = (
    "That algorithm takes the rate from the PPG's beats where they are clean, and otherwise from its "
    "spectrum, with any acceleration regressed out. It decides each second from a window centred on it, so "
    "it uses later data, which a device's own output cannot."
)
_STANDARD = (
    f"The limit of {CTA_MAPE:.0f}% on MAPE is that used by CTA-2065 (Consumer Technology Association, 2018); "
    "the standard's other conditions were not checked."
)
REFERENCES = {
    "Bland and Altman, 1999": "Bland JM, Altman DG (1999). Measuring agreement in method comparison studies. "
    "Stat Methods Med Res 8(2), 135–160. doi:10.1177/096228029900800204",
    "Bland and Altman, 2007": "Bland JM, Altman DG (2007). Agreement between methods of measurement with "
    "multiple observations per individual. J Biopharm Stat 17(4), 571–582. doi:10.1080/10543400701329422",
    "Consumer Technology Association, 2018": "Consumer Technology Association (2018). Physical activity "
    "monitoring for heart rate. ANSI/CTA-2065.",
    "Lin, 1989": "Lin LI (1989). A concordance correlation coefficient to evaluate reproducibility. "
    "Biometrics 45(1), 255–268. doi:10.2307/2532051",
    "McGraw and Wong, 1996": "McGraw KO, Wong SP (1996). Forming inferences about some intraclass "
    "correlation coefficients. Psychol Methods 1(1), 30–46. doi:10.1037/1082-989X.1.1.30",
    "Lipponen and Tarvainen, 2019": "Lipponen JA, Tarvainen MP (2019). A robust algorithm for heart rate "
    "variability time series artefact correction using novel beat classification. J Med Eng Technol 43(3), "
    "173–181. doi:10.1080/03091902.2019.1640306",
    "van Lier et al., 2020": "van Lier HG, et al. (2020). A standardized validity assessment protocol for "
    "physiological signals from wearable technology: methodological underpinnings and an application to the "
    "E4 biosensor. Behav Res Methods 52(2), 607–629. doi:10.3758/s13428-019-01263-9",
    "Zou, 2013": "Zou GY (2013). Confidence interval estimation for the Bland–Altman limits of agreement "
    "with multiple observations per individual. Stat Methods Med Res 22(6), 630–642. "
    "doi:10.1177/0962280211402548",
}
"""The keys are the words by which the text cites each work."""


def methods(result: Result) -> list[str]:
    """Gives paragraphs."""
    run = result.run
    if not result.scoring or result.scoring.rules != RULES:
        return ["The scores were computed by an earlier release of stream-eval, under other rules."]
    opening = ["The data were simulated."] if run.simulated else []
    if run.procedure and run.procedure != "freeform":
        opening.append(f"The recording is of the procedure {run.procedure}, version {run.version}.")
    paragraphs = [[*opening, f"Scores were computed with {software()}."]]
    for pairing in result.pairings:
        devices = compared([pairing.device], [pairing.reference], reference_signals(result, pairing))
        paragraphs += [
            [*devices, *_clock(pairing), *_span(result, pairing)],
            list(_scores(pairing, result.scoring.hrv_cleaning)),
        ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def software() -> str:
    return f"stream-eval {version('stream-eval')}"


def reference_signals(result: Result, pairing: Pairing) -> list[str]:
    own = (each for each in result.streams if each.device == pairing.reference and each.samples)
    return list(dict.fromkeys(each.signal for each in own))


def compared(devices: Iterable[str], references: Iterable[str], signals: Collection[str]) -> Iterator[str]:
    """`signals` names what the references recorded."""
    recorded = f", which recorded {w.listed(map(w.noun, signals))}" if signals else ""
    yield f"The test was of {w.listed(devices)}, against {w.listed(references)} as the reference{recorded}."
    if "ecg" in signals and not {"hr", "beats", "ibi"} & set(signals):
        yield "The reference's beats were found in its ECG by stream-eval's detector, with no check by hand."
    if any(each.startswith(("ecg", "ppg", "beats", "ibi")) for each in signals):
        yield "A rate from beats was the beats counted over the time: each 60/RR held over its own interval."


def _clock(pairing: Pairing) -> Iterator[str]:
    alignment = pairing.alignment
    if alignment.basis == "shared":
        yield "Both were stamped by one clock, so no alignment was needed."
    elif w.never_locked(alignment):
        yield (
            "The clock offset between them could not be established, so timestamps were taken as given, and "
            "beat matching and verdicts were withheld."
        )
    elif alignment.offset_s is None or alignment.basis is None:
        yield "No alignment was attempted: timestamps were taken as given."
    elif alignment.basis == "manual":
        yield f"The clock offset (reference minus device) was set to {alignment.offset_s:+z.3f} s."
    else:
        drift = "" if alignment.drift_ppm is None else f", drifting by {alignment.drift_ppm:+z.0f} ppm"
        yield (
            f"The clocks were aligned by {ALIGNED_BY[alignment.basis]}. The offset (reference minus device), "
            f"estimated over the whole recording, was "
            f"{w.offset(alignment.offset_s, alignment.uncertainty_s, None)} at the start{drift}."
        )
    if alignment.zone_s:
        yield f"Of that offset, {alignment.zone_s / 3600:+g} h was taken to be a time zone."
    if alignment.clock_steps:
        yield f"The model followed {w.counted(len(alignment.clock_steps), 'jump')} of a clock."
    if alignment.includes_beat_delay:
        yield "The offset includes the delay of the device's pulse: heart signals cannot separate the two."
    if delay_s := w.beat_delay_s(pairing):
        yield f"A further constant delay of the device's beats, {delay_s:.3f} s, was removed."


def _span(result: Result, pairing: Pairing) -> Iterator[str]:
    if run_s := max((epochs.seconds(pairing, each).run for each in pairing.scores), default=0):
        paused = any(each.cause == "paused" for each in pairing.left_out)
        yield f"The run lasted {run_s:,.0f} s{', without its pauses' if paused else ''}."
    if result.scoring and (result.scoring.from_s, result.scoring.to_s) != (None, None) and pairing.span:
        start, end = (t - epochs.origin(result, pairing) for t in pairing.span)
        yield f"It was chosen to span {start:z.0f} to {end:.0f} s from the device's first sample."


def _scores(pairing: Pairing, cleaning: bool) -> Iterator[str]:
    scores = {quantity: score for quantity, score in pairing.scores.items() if score}
    hrv = next((score for quantity, score in scores.items() if quantity in HRV), None)
    for quantity, score in scores.items():
        if score is hrv and isinstance(score, AgreementScore):
            yield from _cleaning(score, cleaning)
        yield from how_scored(quantity, score, epochs.length_s(pairing, quantity))
    yield from _steps(pairing)
    causes = {cause for table in pairing.epochs.values() for cause in table.cause}
    yield from (sentence for cause, sentence in _ALLOWANCES.items() if cause in causes)
    if scores.keys() - {"labels", "statements"}:
        yield VERDICTS
    if any(isinstance(score, AgreementScore) and score.mae_ci for score in scores.values()):
        yield "Confidence intervals allow for autocorrelation, and for shifts in the error's level."
    if any(each.differences for each in pairing.algorithms):
        yield "Algorithms were compared by absolute error on the epochs that both answered."


def _cleaning(score: AgreementScore, cleaning: bool) -> Iterator[str]:
    if score.reference_dropped is None and score.device_dropped is None:
        return  # both sides reported their variability themselves
    if not cleaning:
        yield "Beat intervals were not cleaned."
        return
    yield CLEANING
    sides = {"the device's": score.device_dropped, "the reference's": score.reference_dropped}
    shares = [f"{share:.1%} of {side}" for side, share in sides.items() if share is not None]
    yield f"This dropped {w.listed(shares)} intervals."


def how_scored(quantity: str, score: Score, epoch_s: float) -> Iterator[str]:
    """Says what was compared with what, which holds for any run that was scored in this way."""
    producer = w.label(quantity, score.scored, "the device")
    if producer.startswith(BUILT_IN):
        producer = f"stream-eval's {producer}"
    subject = f"{w.title(quantity)} from {producer}"
    if isinstance(score, LabelScore):
        yield _labels(subject, score)
    elif isinstance(score, CountScore):
        yield from _events(subject, quantity)
    elif quantity == "ibi":
        yield f"{subject} were compared with the reference's where the beats at both ends had been matched."
    elif quantity in HRV:
        yield f"{subject} was compared with the reference's in consecutive windows of {epoch_s:g} s."
    else:
        yield from _readings(subject, quantity, score, epoch_s)


def _readings(subject: str, quantity: str, score: AgreementScore, epoch_s: float) -> Iterator[str]:
    yield f"{subject} was compared with the reference as time-weighted means over epochs of {epoch_s:g} s."
    if score.scored == PULSE_RATE.title:
        yield _PULSE_RATE
    yield (
        f"A value stood until the next, for {signal_named(quantity).hold_s:g} s at most unless its device "
        "reported more slowly."
    )
    if quantity == "hr":
        if score.convention == "beats":
            yield "The delay of the device's beats was removed first, but not any lag of its heart rate."
        else:
            yield "No delay of the device's beats or heart rate was removed."
        yield _STANDARD
    if score.phasic_r is not None:
        yield (
            f"Both signals were resampled to {eda.RATE_HZ} Hz and smoothed, and the phasic part was what "
            f"remained after subtracting a centred mean over {2 * eda.TONIC_REACH_S} s. The signals were "
            "compared by the correlation of their phasic parts at the best lag within "
            f"{MAX_SKIN_LAG_S:g} s (van Lier et al., 2020)."
        )
    if caveat := signal_named(quantity).caveat:
        yield caveat


def _events(subject: str, quantity: str) -> Iterator[str]:
    if quantity == "beats":
        yield f"{subject} were matched with the reference's, one to one within {TOLERANCE_S * 1000:.0f} ms."
    elif quantity == "scr":
        yield (
            f"{subject} were matched with the reference's, one to one within {RESPONSE_TOLERANCE_S:g} s at "
            "their peaks, and compared in rate and amplitude."
        )
        yield (
            "Where responses were found in the signal rather than reported by a device, one was a rise of at "
            f"least {eda.MIN_AMPLITUDE_US:g} µS from trough to peak, lasting {eda.RISE_S[0]:g} to "
            f"{eda.RISE_S[1]:g} s."
        )
    else:
        yield f"{subject} were matched with the reference's."


def _labels(subject: str, score: LabelScore) -> str:
    if score.trials is None:
        return f"{subject} were scored by duration, each held until the next; unlabelled time was not scored."
    return f"{subject} were scored over {score.trials} trials, an unanswered trial counting as wrong."


def _steps(pairing: Pairing) -> Iterator[str]:
    if any(step.scores for step in pairing.steps):
        yield "Epochs began afresh with each step, and each step was also judged by itself."
    figures = {name for step in pairing.steps for name in step.figures}
    if figures & set(w.HRV_FIGURES):
        yield "Heart-rate variability was also computed over each step that was long enough."
    if figures & {"lf", "hf"}:
        yield (
            "LF (0.04 to 0.15 Hz) and HF (0.15 to 0.4 Hz) power came from Welch's method on the beats' own "
            "times, without resampling."
        )
    if pairing.changes:
        yield "The direction of each figure's change from step to step was compared between the devices."


def cited_in(paragraphs: Sequence[str]) -> list[str]:
    return [entry for cited, entry in REFERENCES.items() if any(cited in each for each in paragraphs)]
