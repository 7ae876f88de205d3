"""What can be scored between a device and a reference, from which series, and by which method."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from stream_eval.algorithms import registry
from stream_eval.evaluator.offers import DETECTED_BEATS, REPORTED_BEATS, Node, Offer, derive, node_of
from stream_eval.events import Settings
from stream_eval.results import Basis, MethodName, State
from stream_eval.signals import SIGNALS, Kind, Signal, signal_named
from stream_eval.streams.intake import is_waveform
from stream_eval.streams.series import Series
from stream_eval.units import converter

T = TypeVar("T", Node, Series)
X = TypeVar("X")

MARKERS = "markers"  # this reference stands for the trial markers in the device's own recording


@dataclass(frozen=True, slots=True)
class Comparison(Generic[T]):
    """One quantity from one source. A plan has it with nodes, and `bound` swaps in their series."""

    algorithm: str
    """It is empty for what the device itself gives."""
    quantity: str
    method: MethodName
    scored: str
    """The score is credited to this name."""
    device: Mapping[str, T]
    reference: Mapping[str, T]
    """The first is what is scored: `values` or `intervals`. The rest help, such as the `beats` to line up."""
    unit: str = ""
    reference_unit: str = ""
    """It is given only where intake has not converted the reference's values."""
    alike: bool = False
    """Both sides' beats are of one kind, R peaks or pulses, so one clock is enough to match them."""
    epoch_s: float = 0.0
    cleaning: bool = True
    lookahead_s: float | None = None
    window_s: float = 0.0
    """The source needs this much data before its first value."""

    @property
    def key(self) -> tuple[str, str]:
        return self.algorithm, self.quantity

    @property
    def signal(self) -> Signal:
        return signal_named(self.quantity)

    @property
    def averages(self) -> bool:
        """Tells whether each side has one value for each epoch, which takes at least half an epoch."""
        return self.method in ("readings", "variability", "skin")

    @property
    def matches_beats(self) -> bool:
        """Tells whether the score matches single beats, and so means nothing until they are aligned."""
        return self.method in ("beats", "intervals")

    def has(self, name: str) -> bool:
        return name in self.device and name in self.reference

    def needs_no_delay(self, state: State, basis: Basis | None) -> bool:
        return state == "off" and basis != "manual" and self.alike

    def under(self, settings: Settings) -> "Comparison[T]":
        """Gives it the epochs and the cleaning that were chosen."""
        chosen_s = settings.hrv_window_s if self.method in ("variability", "intervals") else settings.epoch_s
        return replace(self, epoch_s=chosen_s or self.signal.epoch_s, cleaning=settings.hrv_cleaning)


def bound(comparison: Comparison[Node], series: Callable[[Node], Series]) -> Comparison[Series]:
    node = comparison.device.get("values") or comparison.device["beats"]
    # Retiming waits for later stamps, but only the stages and the user's algorithm use later values.
    staged_s = series(node).lookahead_s - series(node_of(node.stream)).lookahead_s
    changes: dict[str, Any] = {
        "device": {name: series(each) for name, each in comparison.device.items()},
        "reference": {name: series(each) for name, each in comparison.reference.items()},
        "lookahead_s": round(staged_s, 3) or None,
        # The built-in stages look as far back as they look ahead.
        "window_s": node.stream.window_s + 2 * staged_s * (comparison.method == "readings"),
    }
    result: Any = replace(comparison, **changes)
    return result  # type: ignore[no-any-return]


def headline(ranked: Sequence[tuple[str, X]]) -> dict[str, X]:
    """Gives the first of each quantity, in the order in which scores are shown."""
    first = dict(reversed(ranked))
    return {quantity: first[quantity] for quantity in (*SIGNALS, *sorted(first)) if quantity in first}


def compare(algorithm: str, offer: Offer, device: Offer, reference: Offer) -> Iterator[Comparison[Node]]:
    """`offer` is what is scored, and `device` is all of the device's own streams."""
    sides = _Sides(algorithm, offer, device, reference)
    others = sorted({stream.signal for stream in offer.streams} - SIGNALS.keys())
    for signal in (*SIGNALS, *others):
        if signal_named(signal).scored and (found := _SPECIAL.get(signal, _readings)(sides, signal)):
            yield found


Wanted = dict[str, Node | None]


@dataclass(frozen=True, slots=True)
class _Sides:
    algorithm: str
    offer: Offer
    device: Offer
    reference: Offer

    def pair(
        self, quantity: str, method: MethodName, device: Wanted, reference: Wanted
    ) -> Comparison[Node] | None:
        """The first node of each side is needed, and the others are used where they exist."""
        tested, true = next(iter(device.values())), next(iter(reference.values()))
        if tested is None or true is None:
            return None
        own, other = ({name: node for name, node in side.items() if node} for side in (device, reference))
        return Comparison(
            self.algorithm, quantity, method, tested.title, own, other, signal_named(quantity).unit
        )

    def pair_by_beats(
        self, quantity: str, method: MethodName, device: Wanted, reference: Wanted, own: Node | None
    ) -> Comparison[Node] | None:
        """`own` are the beats that go with what is scored. With none, the device's best stand in."""
        true, tested = self.reference.find("beats"), own or self.device.beats(DETECTED_BEATS + REPORTED_BEATS)
        found = self.pair(quantity, method, device | {"beats": tested}, reference | {"beats": true})
        alike = bool(own and true and self.device.is_electrical(own) == self.reference.is_electrical(true))
        return found and replace(found, alike=alike)

    def scored_beats(self) -> Node | None:
        """A device that reports a rate is judged on that, and not on beats that we found for it."""
        return self.offer.beats(REPORTED_BEATS) if self.offer.stream("hr") else self.offer.find("beats")


def _readings(sides: _Sides, signal: str) -> Comparison[Node] | None:
    if signal_named(signal).kind is not Kind.READING:
        return None
    device, reference = sides.offer.find(signal), sides.reference.find(signal)
    found = sides.pair(signal, "readings", {"values": device}, {"values": reference})
    if not (found and device and reference) or signal in SIGNALS:
        return found
    # Intake converts the signals that it knows. Any other is scored in the device's unit.
    unit, reference_unit = device.stream.unit, reference.stream.unit
    if is_waveform(device.stream) or is_waveform(reference.stream):
        return None
    if unit and reference_unit and not converter(reference_unit, unit):
        return None
    return replace(found, unit=unit or reference_unit, reference_unit=reference_unit)


def _heart_rate(sides: _Sides, signal: str) -> Comparison[Node] | None:
    device, reference = ({"values": side.find("hr")} for side in (sides.offer, sides.reference))
    return sides.pair_by_beats(signal, "readings", device, reference, sides.scored_beats())


def _beats(sides: _Sides, signal: str) -> Comparison[Node] | None:
    beats = sides.scored_beats()
    device = {"values": beats, "rate": beats and derive(registry.BEAT_RATE, "hr", beats=beats)}
    reference = {"values": sides.reference.find("beats"), "rate": sides.reference.judged_rate()}
    return sides.pair_by_beats(signal, "beats", device, reference, beats)


def _intervals(sides: _Sides, signal: str) -> Comparison[Node] | None:
    device, reference = ({"intervals": side.find("intervals")} for side in (sides.offer, sides.reference))
    return sides.pair_by_beats(signal, "intervals", device, reference, sides.offer.find("beats"))


def _variability(sides: _Sides, signal: str) -> Comparison[Node] | None:
    """A device that reports the quantity is judged on that. A reference's own intervals come first."""
    reported, intervals = sides.offer.stream(signal), sides.reference.find("intervals")
    device = {"values": reported} if reported else {"intervals": sides.offer.find("intervals")}
    reference = {"intervals": intervals} if intervals else {"values": sides.reference.stream(signal)}
    return sides.pair_by_beats(signal, "variability", {**device}, {**reference}, sides.offer.find("beats"))


def _skin_aids(side: Offer) -> Wanted:
    return {name: side.find(name) for name in ("eda_phasic", "eda_good")}


def _skin(sides: _Sides, signal: str) -> Comparison[Node] | None:
    device, reference = (
        {"values": side.find("eda_smooth") or side.stream("eda")} | _skin_aids(side)
        for side in (sides.offer, sides.reference)
    )
    found = sides.pair(signal, "skin", device, reference)
    # Smoothing the level does not make it a built-in algorithm's.
    return found and replace(found, scored=node_of(found.device["values"].stream).title)


def _responses(sides: _Sides, signal: str) -> Comparison[Node] | None:
    true = sides.reference.stream("scr") or sides.reference.raw().find("scr") or sides.reference.find("scr")
    device = {"values": sides.offer.find("scr")} | _skin_aids(sides.device)
    return sides.pair(signal, "responses", device, {"values": true} | _skin_aids(sides.reference))


def _labels(sides: _Sides, signal: str) -> Comparison[Node] | None:
    labels, markers = sides.reference.stream("labels"), sides.reference.stream("markers")
    device, reference = sides.offer.stream("labels"), labels or markers
    # A classifier's predictions often travel as markers.
    if device is None and reference and reference.stream.device != MARKERS:
        device, reference = sides.offer.stream("markers"), markers or labels
    method: MethodName = "trials" if reference is markers else "labels"
    return sides.pair(signal, method, {"values": device}, {"values": reference})


_SPECIAL = {
    "hr": _heart_rate,
    "beats": _beats,
    "ibi": _intervals,
    "rmssd": _variability,
    "sdnn": _variability,
    "eda": _skin,
    "scr": _responses,
    "labels": _labels,
}
"""Every other quantity is compared as readings."""
