"""Running scores and the state of the clock in words, the same on the dashboard and in status lines."""

from typing import NamedTuple

from stream_eval.reports import wording as w
from stream_eval.results import Figures
from stream_eval.signals import SIGNALS, signal_named
from stream_eval.snapshot import PairingView, Snapshot

_SHOWN = {
    "eda": ("phasic_r", "mae", "bias"),  # two sites differ in level by nature, but should rise together
    "temperature": ("mae", "bias"),  # a percentage of degrees means nothing
}
_USUALLY_SHOWN = ("mae", "mape", "bias", "f1", "precision", "recall", "balanced_accuracy", "macro_f1")


class Figure(NamedTuple):
    key: str
    name: str
    value: str
    unit: str


def in_order(scores: Figures) -> list[str]:
    """Orders the quantities as the table of signals does, with any others after them."""
    return [*(name for name in SIGNALS if name in scores), *sorted(scores.keys() - SIGNALS.keys())]


def figures(quantity: str, scores: Figures) -> list[Figure]:
    """Gives the figures that have a value, the main one first."""
    known, signal, found = scores.get(quantity, {}), signal_named(quantity), []
    for key in _SHOWN.get(quantity) or dict.fromkeys([signal.main_figure, *_USUALLY_SHOWN]):
        if (value := known.get("rmse" if key == "arms" else key)) is not None:
            unit = signal.unit if key in w.IN_UNITS else ""
            found.append(Figure(key, w.FIGURES[key], w.figure_value(key, value), unit))
    return found


def clock_state(snapshot: Snapshot, pairing: PairingView) -> tuple[str, str]:
    """Gives a word or two for the state of a pairing's clock, and the facts behind it."""
    clock = pairing.clock
    streams = [view.summary for view in snapshot.streams if view.summary.device == pairing.reference]
    if streams and all(stream.part == "notes" for stream in streams):
        return "same clock", f"typed readings are on {snapshot.device}'s clock"
    if clock and clock.basis == "shared":
        return "same clock", f"its samples are on {snapshot.device}'s clock"
    if not clock or clock.state == "searching":
        return "searching", "clock offset not known yet"
    offset = w.offset(clock.offset_s, clock.uncertainty_s, clock.drift_ppm)
    if clock.state == "off":
        return (
            "not aligning",
            f"offset {offset}, as you gave it" if clock.basis else "timestamps are as given",
        )
    if clock.state == "holding":
        return "holding", f"offset {offset} · no fresh evidence"
    return "locked", w.joined(f"offset {offset}", clock.basis and f"from {w.EVIDENCE[clock.basis]}")
