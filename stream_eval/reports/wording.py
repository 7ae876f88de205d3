"""Results in words, the same in the terminal, the report and a release."""

from collections.abc import Iterable

from stream_eval.events import BUILT_IN
from stream_eval.results import AgreementScore, Alignment, CountScore, Interval, Pairing, RunInfo, Score
from stream_eval.signals import SIGNALS, signal_named
from stream_eval.text import printable

MISSING = "–"
SIMULATED = "SIMULATED DATA"
MAX_DECIMALS = 5  # an amount that needs more is shown as 0.00
ERRORS = ("mae", "arms")  # the main figures for which less is better; the others are shares
IN_UNITS = (*ERRORS, "bias")
EVIDENCE = {
    "shared": "one shared clock",
    "manual": "the offset given",
    "motion": "motion",
    "pulse": "the raw pulse",
    "beats": "reported beats",
    "eda": "skin conductance",
}
STEP_FIGURES = {
    "hr": "Heart rate, bpm",
    "rmssd": "RMSSD, ms",
    "sdnn": "SDNN, ms",
    "pnn50": "pNN50, %",
    "lf": "LF power, ms²",
    "hf": "HF power, ms²",
    "eda": "Skin conductance, µS",
    "scr_rate": "Skin responses a minute",
    "scr_amplitude": "Response amplitude, µS",
}
HRV_FIGURES = ("rmssd", "sdnn", "pnn50", "lf", "hf")
EDA_FIGURES = ("eda", "scr_rate", "scr_amplitude")
FIGURES = {
    "arms": "Arms",
    "mae": "MAE",
    "mape": "MAPE",
    "bias": "bias",
    "phasic_r": "phasic r",
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
}


def noun(quantity: str) -> str:
    """Names a quantity inside a sentence."""
    return signal_named(quantity).title


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def title(quantity: str) -> str:
    """A user's own name for a quantity keeps its letter case."""
    return capitalised(noun(quantity)) if quantity in SIGNALS else quantity


def in_unit(name: str, unit: str) -> str:
    """Makes a heading, or the label of an axis."""
    return f"{name}, {printable(unit)}" if unit else name


def with_unit(quantity: str) -> str:
    return in_unit(title(quantity), signal_named(quantity).unit)


def number(value: float | None, spec: str = "z.2f") -> str:
    return MISSING if value is None else format(value, spec)


def amount(value: float | None, unit: str = "") -> str:
    """Rounds to two or three significant digits, which is what a sentence has room for."""
    if value is None:
        return MISSING
    size = abs(value)
    if size >= 10:
        decimals = 0 if size >= 100 else 1
    else:
        decimals = next((places for places in range(2, MAX_DECIMALS + 1) if size >= 10 ** (1 - places)), 2)
    return f"{value:z.{decimals}f} {unit}".rstrip()


def signed(value: float, unit: str = "") -> str:
    return f"+{amount(value, unit)}" if value > 0 else amount(value, unit)


def amounts(interval: Interval | None, unit: str = "") -> str:
    return f"{amount(interval[0])} to {amount(interval[1], unit)}" if interval else MISSING


def figure_value(name: str, value: float | None) -> str:
    """Writes the value of one of `FIGURES`, without the quantity's unit."""
    if value is not None and name in ("bias", "mape"):
        return signed(value) if name == "bias" else f"{value:.1f}%"
    return amount(value) if name in ERRORS else number(value, "z.2f" if name == "phasic_r" else "z.3f")


def named_figure(name: str, value: float | None, unit: str = "") -> str:
    """Writes one of `FIGURES` in full, such as "MAE 1.20 bpm" or "F1 0.998"."""
    return f"{FIGURES[name]} {figure_value(name, value)} {unit if name in IN_UNITS else ''}".rstrip()


def figures(score: Score, *names: str) -> str:
    unit = score.unit if isinstance(score, AgreementScore) else ""
    return joined(*(named_figure(name, getattr(score, name), unit) for name in names))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def listed(things: Iterable[str], most: int | None = None) -> str:
    every = list(things)
    *others, last = every[:most] + ([f"{len(every) - most:,} more"] if most and len(every) > most else [])
    return f"{', '.join(others)} and {last}" if others else last


def share(value: float | None) -> str:
    """Writes a percentage, which reads 100% only if nothing is missing."""
    if value is not None and round(value, 6) < 1:
        value = min(value, 0.99)
    return number(value, ".0%")


def span(interval: Interval | None, spec: str = "z.2f") -> str:
    return MISSING if interval is None else f"{interval[0]:{spec}} to {interval[1]:{spec}}"


def against_constant(
    figure_name: str, error: float, unit: str, beaten: bool, value: str = "one value"
) -> str:
    """Gives the yardstick of an agreement score, which is the error of the best constant."""
    score = named_figure(figure_name, error, unit)
    if beaten:
        return f"Always giving {value} would score {score} at best."
    return f"Always giving {value} would have done at least as well ({score})."


def clock(seconds: float) -> str:
    if seconds <= -1:
        return f"−{clock(-seconds)}"
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def joined(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def run_title(run: RunInfo) -> str:
    procedure = f"{run.procedure}_v{run.version}" if run.procedure else ""
    return joined(
        run.dataset or procedure,
        run.subject and f"subject {run.subject}",
        run.session and f"session {run.session}",
    )


def never_locked(alignment: Alignment) -> bool:
    return alignment.state != "off" and alignment.offset_s is None


def beat_delay_s(pairing: Pairing) -> float | None:
    """Gives the delay that was removed from the scored beats on top of the offset."""
    beats = pairing.scores.get("beats")
    delay_s = (beats.delay_s if isinstance(beats, CountScore) else None) or pairing.alignment.beat_delay_s
    return None if delay_s is None else round(delay_s, 3)


def offset(offset_s: float | None, uncertainty_s: float | None, drift_ppm: float | None) -> str:
    if offset_s is None:
        return ""
    return joined(
        f"{offset_s:+z.3f}" + (f" ± {max(uncertainty_s, 0.001):.3f}" if uncertainty_s else "") + " s",
        None if drift_ppm is None else f"drift {drift_ppm:+z.0f} ppm",
    )


def label(quantity: str, scored: str, device: str) -> str:
    """Gives the one name of a source. Skin conductance is the device's, though a stage smooths it."""
    is_devices = scored in ("device", "") or (quantity == "eda" and scored.startswith(BUILT_IN))
    return device if is_devices else scored


def full_name(quantity: str, scored: str, device: str) -> str:
    """Names a source inside a sentence."""
    name = label(quantity, scored, device)
    return f"the {name}" if name == scored and name.startswith(BUILT_IN) else name
