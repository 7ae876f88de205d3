"""Every stage. A new derived quantity is a row in `signals.SIGNALS`, and a stage listed here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from stream_eval.algorithms import colours, envelopes, rhythm
from stream_eval.algorithms.beats import ECG, PPG, BeatDetector
from stream_eval.algorithms.eda import ReportedResponses, SkinResponses
from stream_eval.algorithms.hrv import CleanIntervals
from stream_eval.algorithms.pulse_rate import PulseRate
from stream_eval.algorithms.stage import Stage

ECG_TRACE_HZ, PPG_TRACE_HZ = 125, 50


@dataclass(frozen=True, slots=True, eq=False)
class StageSpec:
    make: Callable[[], Stage]
    inputs: tuple[str, ...]
    """Signals, or other stages' outputs. `ppg` is the mix of the device's colours of light."""
    outputs: tuple[str, ...]
    optional: tuple[str, ...] = ()
    title: str = ""
    """Its scores are credited to this title, or with none to whatever made its first input."""
    for_references: bool = True
    """False for an estimate that is too rough to be a ground truth."""


def _filtered(measure: envelopes.Measure) -> StageSpec:
    return StageSpec(partial(envelopes.Filtered, measure), (measure.source,), (measure.output,))


# Which of these gives a device's beats and rate depends on its part in the run: see `evaluator.offers`.
BEATS_FROM = {
    "ecg": StageSpec(partial(BeatDetector, ECG), ("ecg",), ("beats",), title="built-in ECG detector"),
    "ppg": StageSpec(partial(BeatDetector, PPG), ("ppg",), ("beats",), title="built-in PPG detector"),
    **{listed: StageSpec(rhythm.ListedBeats, (listed,), ("beats",)) for listed in ("beats", "ibi", "hr")},
}
FILLED_BEATS = StageSpec(rhythm.FilledBeats, ("beats",), ("beats",), optional=("listed",))
BEAT_RATE = StageSpec(rhythm.BeatRate, ("beats",), ("hr",))
JUDGED_RATE = StageSpec(rhythm.JudgedRate, ("beats",), ("hr",))
JUDGED_ECG_RATE = StageSpec(partial(rhythm.JudgedRate, from_ecg=True), ("beats",), ("hr",))
FULLER_RATE = StageSpec(rhythm.FullerRate, ("beat_rate", "hr"), ("hr",))
PULSE_RATE = StageSpec(PulseRate, ("ppg", "beats"), ("hr",), ("motion",), "built-in PPG heart rate")
COLOURS = StageSpec(colours.MixedColours, colours.INPUTS[:1], ("ppg",), colours.INPUTS[1:])
MOTION = _filtered(envelopes.MOTION)
TRACES = {
    "ecg": _filtered(envelopes.trace("ecg", ECG_TRACE_HZ)),
    "ppg": _filtered(envelopes.trace("ppg", PPG_TRACE_HZ)),
}

STAGES = [
    StageSpec(CleanIntervals, ("beats",), ("intervals",)),
    _filtered(envelopes.PULSE_SLOPE),
    _filtered(envelopes.perfusion("ppg_red")),
    _filtered(envelopes.perfusion("ppg_ir")),
    StageSpec(
        envelopes.RatioSpo2,
        ("perfusion_red", "perfusion_ir"),
        ("spo2",),
        title="built-in SpO2 baseline (uncalibrated)",
        for_references=False,
    ),
    StageSpec(ReportedResponses, ("scr_amplitude",), ("scr",), optional=("scr_rise_time",)),
    StageSpec(
        SkinResponses,
        ("eda",),
        ("eda_smooth", "eda_phasic", "eda_good", "scr"),
        title="built-in skin response detector",
    ),
]
"""A signal that no stream gives comes from the first of these that can make it."""
