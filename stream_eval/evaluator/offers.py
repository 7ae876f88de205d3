"""What one party's streams can give, directly or through stages. Nothing here depends on their data.

An `Offer` is asked for a signal, such as `hr`. It answers with a `Node`, which is the recipe for that series:
either a stream, or a stage and the nodes that feed it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from stream_eval.algorithms import registry
from stream_eval.algorithms.registry import StageSpec
from stream_eval.events import DEVICE, Stream
from stream_eval.signals import PPG_SIGNALS, SIGNALS, Kind
from stream_eval.streams.intake import is_waveform
from stream_eval.units import converter

# Where beats are taken from, best first. `hr` counts only with a row for each beat.
REFERENCE_BEATS = ("beats", "ecg", "ppg", "ibi", "hr")
REPORTED_BEATS = ("beats", "ibi", "hr")
DETECTED_BEATS = ("ppg", "ecg")


@dataclass(frozen=True, slots=True)
class Node:
    """One series: a stream, or an output of a stage."""

    signal: str
    stream: Stream
    """The stream itself, or the one that it mainly comes from."""
    title: str
    """Its scores are credited to this name."""
    spec: StageSpec | None = None
    inputs: "tuple[tuple[str, tuple[Node, ...]], ...]" = ()
    """The stage's inputs by name. Several under one name are the parts of a signal, such as its axes."""

    def streams(self) -> Iterator[Stream]:
        """Gives all the streams that it comes from."""
        if self.spec is None:
            yield self.stream
        yield from (stream for _, parts in self.inputs for part in parts for stream in part.streams())


def node_of(stream: Stream) -> Node:
    return Node(stream.signal, stream, stream.algorithm or DEVICE)


def derive(spec: StageSpec, output: str, **inputs: Node | tuple[Node, ...]) -> Node:
    parts = {name: each if isinstance(each, tuple) else (each,) for name, each in inputs.items() if each}
    main = parts[spec.inputs[0]][0]
    return Node(output, main.stream, spec.title or main.title, spec, tuple(parts.items()))


def in_known_unit(stream: Stream) -> bool:
    """A heart rate has but one unit however it is spelt. A skin conductance in `counts` could be anything."""
    if stream.signal not in ("eda", "temperature") or not stream.unit:
        return True
    return converter(stream.unit, SIGNALS[stream.signal].unit) is not None


class Offer:
    """The streams of a reference, of the device under test, or of one algorithm."""

    def __init__(self, streams: Iterable[Stream], is_reference: bool) -> None:
        self.streams = sorted(filter(in_known_unit, streams), key=lambda stream: stream.name)
        self._is_reference = is_reference

    def raw(self) -> "Offer":
        """Gives its waveforms alone, from which only the built-in stages can give anything."""
        return Offer(filter(is_waveform, self.streams), self._is_reference)

    def stream(self, signal: str) -> Node | None:
        if signal == "ppg":
            return self._light()
        return next((node_of(s) for s in self.streams if s.signal == signal), None)

    def _light(self) -> Node | None:
        """Gives its one colour of PPG, or the mix of all that it has."""
        colours = list(filter(None, map(self.stream, PPG_SIGNALS)))
        if len(colours) < 2:
            return next(iter(colours), None)
        spec = registry.COLOURS
        return derive(spec, "ppg", **dict(zip(spec.inputs + spec.optional, colours, strict=False)))

    def motion(self) -> tuple[Node, ...]:
        return tuple(
            derive(registry.MOTION, "motion", acc=node_of(s)) for s in self.streams if s.signal == "acc"
        )

    def beats(self, order: tuple[str, ...]) -> Node | None:
        for signal in order:
            source = self.stream(signal)
            if source and (signal != "hr" or source.stream.per_beat):
                beats = derive(registry.BEATS_FROM[signal], "beats", **{signal: source})
                listed = self.beats(("ibi",)) if signal == "ecg" and self._is_reference else None
                return derive(registry.FILLED_BEATS, "beats", beats=beats, listed=listed) if listed else beats
        return None

    def find(self, signal: str) -> Node | None:
        if signal == "beats":
            return self.beats(REFERENCE_BEATS if self._is_reference else REPORTED_BEATS + DETECTED_BEATS)
        if signal == "hr":
            return self._reference_rate() if self._is_reference else self._device_rate()
        return self.stream(signal) or self._staged(signal)

    def judged_rate(self) -> Node | None:
        beats = self.find("beats")
        if beats is None:
            return None
        judge = registry.JUDGED_ECG_RATE if beats.stream.signal == "ecg" else registry.JUDGED_RATE
        return derive(registry.BEAT_RATE if beats.stream.annotated else judge, "hr", beats=beats)

    def _reference_rate(self) -> Node | None:
        from_beats, reported = self.judged_rate(), self.stream("hr")
        if from_beats and reported and from_beats.stream.signal == "ibi" and not reported.stream.per_beat:
            return derive(registry.FULLER_RATE, "hr", beat_rate=from_beats, hr=reported)
        return from_beats or reported

    def _device_rate(self) -> Node | None:
        if reported := self.stream("hr"):
            return reported
        beats, ppg = self.find("beats"), self.stream("ppg")
        if beats and ppg and beats.stream == ppg.stream:
            return derive(registry.PULSE_RATE, "hr", ppg=ppg, beats=beats, motion=self.motion())
        return beats and derive(registry.BEAT_RATE, "hr", beats=beats)

    def _staged(self, signal: str) -> Node | None:
        for spec in registry.STAGES:
            if signal in spec.outputs and (spec.for_references or not self._is_reference):
                inputs = {name: found for name in spec.inputs + spec.optional if (found := self._input(name))}
                if inputs.keys() >= set(spec.inputs):
                    return derive(spec, signal, **inputs)
        return None

    def _input(self, name: str) -> Node | tuple[Node, ...] | None:
        if name == "motion":
            return self.motion()
        node = self.find(name)
        needs_waveform = name in SIGNALS and SIGNALS[name].kind is Kind.WAVEFORM
        return None if node and needs_waveform and not is_waveform(node.stream) else node

    def is_electrical(self, beats: Node) -> bool:
        """Tells whether these beats are R peaks rather than pulses, as far as the device's sensors show."""
        if beats.stream.signal == "ecg" or not self.stream("ppg"):
            return self._is_reference or bool(self.stream("ecg"))
        return False
