"""The part of a report that leads from a bad score to its cause. `timeline.js` brings it to life."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.reports.html import causes, packing
from stream_eval.reports.html.markup import element, resource, table, text
from stream_eval.results import Pairing, Result
from stream_eval.signals import WAVEFORMS, signal_named
from stream_eval.text import printable
from stream_eval.timeline import Curve, MatchedEvents, Timeline

FAST_HZ = 3.9  # faster than any heart: such a curve is packed as a waveform, whatever its name
HOLD_PACES = 3.0  # a line is broken where a reading is this many times later than usual
_BUTTONS = {"whole": "Whole run", "out": "Zoom out", "in": "Zoom in", "earlier": "Earlier", "later": "Later"}


def script() -> str:
    from plotly.offline import get_plotlyjs

    return ";\n".join([get_plotlyjs(), resource("curves.js"), resource("timeline.js")])


def section(result: Result, pairing: Pairing) -> str:
    """A result that kept no waveforms, such as one read from JSON, still has the curves of its tables."""
    timeline = result.timeline(pairing) or Timeline(pairing.device, pairing.reference, [], [])
    curves, origin = [curve for curve in timeline.curves if len(curve.t)], epochs.origin(result, pairing)
    drawn = {curve.signal for curve in curves}
    for quantity, rows in epochs.curves(pairing).items():
        if quantity not in drawn:
            name = epochs.scored_by(pairing, quantity, pairing.device)
            for side, values in ((pairing.reference, rows.reference), (pairing.device, rows.device)):
                curves.append(Curve(side, quantity, "", name, rows.edges, np.append(values, np.nan)))
    if not curves:
        return ""
    buttons = (text("button", label, move=move) for move, label in _BUTTONS.items())
    drawing = [
        text("h3", "Timeline"),
        element("div", [*buttons, text("span", "", "shown")], "controls"),
        element("div", [text("noscript", "The timeline needs JavaScript.")], "key"),
        element("div", [element("div", [], "plot"), element("div", [], "headings")], "panels"),
    ]
    parts = [element("div", drawing, "drawn"), text("p", _caption(pairing), "quiet")]
    data = _data(pairing, curves, timeline.events, origin)
    if errors := causes.errors_of(pairing, timeline):
        parts.append(causes.worst_epochs(pairing, errors, timeline, origin))
        if grid := causes.against_motion(errors):
            parts += [table(grid), element("div", [], "motion")]
            columns = {
                "t": errors.t - origin,
                "end": errors.end - origin,
                "x": errors.motion,
                "y": errors.size,
            }
            data["errors"] = {name: packing.array(column) for name, column in columns.items()}
            data["errorTitle"] = printable(w.in_unit("Size of the error", signal_named(errors.quantity).unit))
    # With no "<" in it, no text can end the element early.
    encoded = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return element("section", [*parts, f'<script type="application/json">{encoded}</script>'], "timeline")


def _caption(pairing: Pairing) -> str:
    caption = (
        "Drag across it with a mouse to zoom in. Times count from the first sample of "
        f"{pairing.device}, on its clock."
    )
    if delay_s := w.beat_delay_s(pairing):
        way = "after" if delay_s > 0 else "before"
        caption += (
            f" Beats are marked as it has them, {abs(delay_s):.2f} s {way} those of {pairing.reference}."
        )
    return caption


def _data(
    pairing: Pairing, curves: list[Curve], events: list[MatchedEvents], origin: float
) -> dict[str, Any]:
    start, end = pairing.span or (min(each.t[0] for each in curves), max(each.t[-1] for each in curves))
    return {
        "span": [float(start - origin), float(max(end, start + 1) - origin)],
        "panels": list(_panels(pairing, curves, events, origin)),
        "steps": [[step.start - origin, step.end - origin, printable(step.label)] for step in pairing.steps],
        "causes": epochs.CAUSES,
    }


def _shaded(pairing: Pairing, signal: str, source: str, origin: float) -> list[tuple[float, float, str]]:
    """A panel shades the rows of its own table. One that has no table, such as a waveform's, shades none."""
    own = (each for each in pairing.algorithms if getattr(each.epochs.get(signal), "scored", "") == source)
    rows = epochs.rows(next(own, pairing) if source else pairing, signal)
    return [(each.start - origin, each.end - origin, each.cause) for each in rows.spans()] if rows else []


def _is_pulse(curve: Curve) -> bool:
    return curve.signal in WAVEFORMS and curve.signal.startswith(("ecg", "ppg"))


def _panels(
    pairing: Pairing, curves: list[Curve], events: list[MatchedEvents], origin: float
) -> Iterator[dict[str, Any]]:
    """Gives, from the top, the headline quantity, the waveforms, the beats, motion, and all the rest."""
    by_signal: dict[str, list[Curve]] = {}
    for curve in curves:
        if not _is_pulse(curve) and curve.signal != causes.MOTION:
            by_signal.setdefault(curve.signal, []).append(curve)
    ordered = [*(name for name in pairing.scores if name in by_signal), *by_signal]
    signals = list(dict.fromkeys(ordered))

    def of_signal(signal: str) -> Iterator[dict[str, Any]]:
        unit = by_signal[signal][0].unit or signal_named(signal).unit
        panel = _panel(pairing, w.in_unit(w.title(signal), unit), by_signal[signal], origin)
        yield panel | {"shaded": _shaded(pairing, signal, "", origin)}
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
            f"{w.title(events.signal)} from {w.full_name(events.signal, events.source, pairing.device)}"
        ),
        "shaded": _shaded(pairing, events.signal, events.source, origin),
        "isBeats": events.signal == "beats",
        "events": {kind: packing.array(np.sort(t) - origin) for kind, t in times.items()},
    }
