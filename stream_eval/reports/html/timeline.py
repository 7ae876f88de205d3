"""The part of a report that leads from a bad score to its cause. `timeline.js` brings it to life."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stream_eval.reports import causes, epochs
from stream_eval.reports import wording as w
from stream_eval.reports.html import packing
from stream_eval.reports.html.markup import element, resource, table, text
from stream_eval.reports.tables import TextGrid
from stream_eval.results import Pairing, Result
from stream_eval.scorers.stats import spearman
from stream_eval.signals import WAVEFORMS, signal_named
from stream_eval.text import printable
from stream_eval.timeline import Curve, MatchedEvents, Timeline

FAST_HZ = 3.9  # faster than any heart: such a curve is packed as a waveform, whatever its name
HOLD_PACES = 3.0  # a line is broken where a reading is this many times later than usual
_BUTTONS = {"whole": "Whole run", "out": "Zoom out", "in": "Zoom in", "earlier": "Earlier", "later": "Later"}
_QUARTERS = ("stillest quarter", "second", "third", "quarter with most motion")


def scripts() -> list[str]:
    from plotly.offline import get_plotlyjs

    return [get_plotlyjs(), resource("curves.js"), resource("timeline.js")]


def section(result: Result, pairing: Pairing) -> str:
    """A result that has no timeline, such as one read from JSON, still lists its worst epochs."""
    timeline, origin = result.timeline(pairing), epochs.origin(result, pairing)
    scored = causes.scored_epochs(pairing, timeline)
    if not (timeline and timeline.curves):
        return _worst(pairing, scored, None, origin) if scored else ""
    parts = [
        text("h3", "Timeline"),
        element(
            "div",
            [
                *(text("button", label, move=move) for move, label in _BUTTONS.items()),
                text("span", "", "shown"),
            ],
            "controls",
        ),
        element("div", [text("noscript", "The timeline needs JavaScript.")], "plot"),
        text("p", _caption(pairing), "quiet"),
    ]
    data = _data(pairing, timeline, origin)
    if scored:
        parts.append(_worst(pairing, scored, timeline, origin))
        if quarters := causes.motion_quarters(scored):
            parts += [table(_motion_grid(scored, quarters)), element("div", [], "motion")]
            data["errors"] = _errors(scored, origin)
    # With no "<" in it, no text can end the element early.
    encoded = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return element("section", [*parts, f'<script type="application/json">{encoded}</script>'], "timeline")


def _caption(pairing: Pairing) -> str:
    caption = (
        "Drag across it to zoom in, and double-click for the whole run. Times count from the first sample of "
        f"{pairing.device}, on its clock."
    )
    if delay_s := w.beat_delay_s(pairing):
        way = "after" if delay_s > 0 else "before"
        caption += (
            f" Beats are marked as it has them, {abs(delay_s):.2f} s {way} those of {pairing.reference}."
        )
    return caption


def _worst(pairing: Pairing, scored: causes.Scored, timeline: Timeline | None, origin: float) -> str:
    beats = _headline_events(pairing, timeline, "beats") if timeline else None
    usual_motion = np.nanmedian(scored.motion) if np.isfinite(scored.motion).any() else 0.0
    steps = epochs.step_labels(scored.t + scored.epoch_s / 2, pairing.steps)
    rows, buttons = [], []
    for index in causes.worst(scored):
        start, end, motion = scored.t[index], scored.t[index] + scored.epoch_s, scored.motion[index]
        error = scored.error[index]
        rows.append(
            [
                w.clock(round(start - origin)),
                steps[index],
                w.amount(scored.device[index]),
                w.amount(scored.reference[index]),
                w.signed(error),
                _beat_counts(*causes.counts(beats, start, end)) if beats else "",
                f"{motion / usual_motion:.1f} × the median" if usual_motion > 0 and motion >= 0 else "",
            ]
        )
        if timeline:
            buttons.append(
                text("button", rows[-1][0], start=f"{start - origin:.3f}", end=f"{end - origin:.3f}")
            )
    score = pairing.scores[scored.quantity]
    producer = w.producer(score.scored if score else "", pairing.device, scored.quantity)
    header = ["at", "step", producer, pairing.reference, "error", "beats", "motion"]
    note = f"The largest errors over {scored.epoch_s:g} s, leaving out the neighbours of a larger one."
    if timeline:
        note += " Choose one to see it in the timeline."
    return table(TextGrid(f"Worst epochs: {w.with_unit(scored.quantity)}", header, rows, note), buttons)


def _beat_counts(matched: int, missed: int, false: int) -> str:
    return f"{matched} matched, {missed} missed, {false} false" if matched + missed + false else "not scored"


def _headline_events(pairing: Pairing, timeline: Timeline, signal: str) -> MatchedEvents | None:
    score = pairing.scores.get(signal)
    found = (
        each for each in timeline.events if each.signal == signal and score and each.source == score.scored
    )
    return next(found, None)


def _motion_grid(scored: causes.Scored, quarters: list[causes.Quarter]) -> TextGrid:
    unit, known = signal_named(scored.quantity).unit, np.isfinite(scored.motion)
    rows = [
        [name, f"{each.least_motion:.3g} to {each.most_motion:.3g}", w.amount(each.mae, unit)]
        for name, each in zip(_QUARTERS, quarters, strict=True)
    ]
    rho = spearman(scored.motion[known], np.abs(scored.error[known]))
    note = (
        "Motion is the change in the device's acceleration, in the sensor's units. Its rank correlation "
        f"with the size of the error is {w.number(rho)}. Choose a point below to see it in the timeline."
    )
    return TextGrid("Error against motion", ["epochs", "motion", "MAE"], rows, note)


def _errors(scored: causes.Scored, origin: float) -> dict[str, Any]:
    return {
        "title": printable(f"Size of the error: {w.with_unit(scored.quantity)}"),
        "epoch_s": scored.epoch_s,
        "t": packing.array(scored.t - origin),
        "size": packing.array(np.abs(scored.error)),
        "motion": packing.array(scored.motion),
    }


def _data(pairing: Pairing, timeline: Timeline, origin: float) -> dict[str, Any]:
    curves = [curve for curve in timeline.curves if len(curve.t)]
    drawn = {curve.signal for curve in curves}
    for quantity in epochs.with_epochs(pairing):
        if quantity not in drawn:
            curves += _window_curves(pairing, quantity)
    own = [curve for curve in curves if curve.device == pairing.device] or curves
    start, end = pairing.span or (
        min((curve.t[0] for curve in own), default=origin),
        max((curve.t[-1] for curve in own), default=origin),
    )
    return {
        "span": [float(start - origin), float(max(end, start + 1) - origin)],
        "panels": list(_panels(pairing, curves, timeline.events, origin)),
        "steps": [[step.start - origin, step.end - origin, printable(step.label)] for step in pairing.steps],
        "leftOut": [[each.start - origin, each.end - origin, each.cause] for each in pairing.left_out],
        "causes": w.LEFT_OUT,
    }


def _window_curves(pairing: Pairing, quantity: str) -> list[Curve]:
    """For a quantity that exists only by window, such as RMSSD."""
    edges, device, reference = epochs.columns(pairing.epochs[quantity], epochs.length_s(pairing, quantity))
    score = pairing.scores[quantity]
    return [
        Curve(pairing.reference, quantity, "", "device", edges, np.append(reference, np.nan)),
        Curve(pairing.device, quantity, "", score.scored if score else "", edges, np.append(device, np.nan)),
    ]


def _is_pulse(curve: Curve) -> bool:
    return curve.signal in WAVEFORMS and curve.signal.startswith(("ecg", "ppg"))


def _panels(
    pairing: Pairing, curves: list[Curve], events: list[MatchedEvents], origin: float
) -> Iterator[dict[str, Any]]:
    """From the top: the headline quantity, the waveforms, the beats, motion, and all the rest."""
    by_signal: dict[str, list[Curve]] = {}
    for curve in curves:
        if not _is_pulse(curve) and curve.signal != causes.MOTION:
            by_signal.setdefault(curve.signal, []).append(curve)
    ordered = [*(name for name in pairing.scores if name in by_signal), *by_signal]
    signals = list(dict.fromkeys(ordered))

    def of_signal(signal: str) -> Iterator[dict[str, Any]]:
        unit = by_signal[signal][0].unit or signal_named(signal).unit
        yield _panel(pairing, w.in_unit(w.title(signal), unit), by_signal[signal], origin)
        if signal == "eda":
            yield from (_events(pairing, each, origin) for each in events if each.signal == "scr")

    for signal in signals[:1]:
        yield from of_signal(signal)
    # Each waveform has a scale of its own, and so has each device's motion.
    for curve in filter(_is_pulse, curves):
        yield _panel(pairing, w.title(curve.signal), [curve], origin) | {"marked": True}
    for each in events:
        if each.signal == "beats" or (each.signal == "scr" and "eda" not in signals):
            yield _events(pairing, each, origin)
    for curve in curves:
        if curve.signal == causes.MOTION:
            yield _panel(pairing, "Motion", [curve], origin)
    for signal in signals[1:]:
        yield from of_signal(signal)


def _panel(pairing: Pairing, title: str, curves: list[Curve], origin: float) -> dict[str, Any]:
    reference_first = sorted(curves, key=lambda curve: curve.device == pairing.device)
    return {
        "title": printable(title),
        "curves": [_curve(pairing, curve, origin) for curve in reference_first],
    }


def _curve(pairing: Pairing, curve: Curve, origin: float) -> dict[str, Any]:
    is_reference = curve.device != pairing.device
    name = curve.device if is_reference else w.label(curve.signal, curve.source, curve.device)
    described = {"name": printable(name), "isReference": is_reference}
    sampled = curve.t[: packing.PASS_SAMPLES]
    pace_s = float(np.median(np.diff(sampled))) if len(sampled) > 1 else 0.0
    if 0 < pace_s < 1 / FAST_HZ:
        return described | {"blocks": packing.blocks(curve.t, curve.v, origin)}
    hold_s = max(signal_named(curve.signal).hold_s, HOLD_PACES * pace_s)
    return described | {"points": packing.points(curve.t, curve.v, origin), "hold_s": hold_s}


def _events(pairing: Pairing, events: MatchedEvents, origin: float) -> dict[str, Any]:
    missed, false = np.isnan(events.device_t), np.isnan(events.reference_t)
    times = {
        "matched": events.device_t[~missed & ~false],
        "missed": events.reference_t[missed],
        "false": events.device_t[false],
    }
    return {
        "title": printable(
            f"{w.title(events.signal)} from {w.producer(events.source, pairing.device, events.signal)}"
        ),
        "isBeats": events.signal == "beats",
        "events": {kind: packing.array(np.sort(t) - origin) for kind, t in times.items()},
    }
