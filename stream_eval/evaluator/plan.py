"""From the streams that exist to a frozen plan: which stages run, and what is compared with what."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_eval.algorithms import registry
from stream_eval.align.evidence import Side
from stream_eval.evaluator.comparisons import MARKERS, Comparison, compare, headline
from stream_eval.evaluator.offers import DETECTED_BEATS, REPORTED_BEATS, Node, Offer, derive, node_of
from stream_eval.events import BUILT_IN, OPERATOR, Settings, Stream
from stream_eval.results import Basis
from stream_eval.signals import PROCEDURE

UNTIMED = ("eeg", "gyro", "mag")  # nothing is made of these, so their clocks say nothing of a pairing's


class GivenClock(NamedTuple):
    """A clock that is not searched for. With no basis, timestamps are taken as they are."""

    basis: Basis | None
    offset_s: float


@dataclass(frozen=True, slots=True)
class PairingPlan:
    reference: str
    comparisons: tuple[Comparison[Node], ...]
    headline: Mapping[str, Comparison[Node]]
    """Each quantity has the first algorithm given that yields it, or else the device's own."""
    device_witnesses: Side[Node]
    reference_witnesses: Side[Node]
    given: GivenClock | None
    clocks: tuple[str, str]
    """The kinds of the device's clock and the reference's."""
    statements: tuple[Node, Node] | None
    labels: Node | None
    """The reference's labels may mark the steps of the run."""

    @property
    def has_evidence(self) -> bool:
        return bool(self.device_witnesses.parts())

    def nodes(self, of_reference: bool) -> list[Node]:
        witnesses = self.reference_witnesses if of_reference else self.device_witnesses
        sides = [each.reference if of_reference else each.device for each in self.comparisons]
        scored = [node for side in sides for node in side.values()]
        return list(dict.fromkeys([*scored, *witnesses.parts()]))


@dataclass(frozen=True, slots=True)
class RunPlan:
    pairings: Mapping[str, PairingPlan]
    """The real references come first, by name, and then the operator and the device's own markers."""
    standing: tuple[Node, ...]
    """These are derived whether or not a pairing wants them yet, since their raw samples are not kept."""
    beats: tuple[Node, ...]
    """Each device's best beats show its quality, even before it has a partner."""
    traces: tuple[Node, ...]
    steps: Node | None
    procedure: Node | None
    """The operator's labels and marks."""

    def nodes(self) -> list[Node]:
        paired = [
            node for each in self.pairings.values() for side in (False, True) for node in each.nodes(side)
        ]
        return [*self.standing, *self.beats, *self.traces, *paired]


def make_plan(streams: Iterable[Stream], settings: Settings, traces: bool = False) -> RunPlan:
    by_device: dict[str, list[Stream]] = {settings.device: []}
    for stream in sorted(streams, key=lambda each: each.name):
        by_device.setdefault(stream.device, []).append(stream)
    sensors = {
        name: Offer((s for s in own if not s.algorithm), is_reference=name != settings.device)
        for name, own in by_device.items()
    }
    references = sorted(
        by_device.keys() - {settings.device}, key=lambda name: (name in (OPERATOR, MARKERS), name)
    )
    operator = sensors.get(OPERATOR, Offer((), is_reference=True))
    return RunPlan(
        {
            name: _pair(by_device[settings.device], sensors[settings.device], name, sensors[name], settings)
            for name in references
        },
        tuple(node for offer in sensors.values() for node in _standing(offer)),
        tuple(filter(None, (offer.raw().find("beats") or offer.find("beats") for offer in sensors.values()))),
        tuple(node for offer in sensors.values() if traces for node in _traces(offer)),
        operator.stream("labels"),
        operator.stream(PROCEDURE),
    )


def _standing(offer: Offer) -> Iterator[Node]:
    yield from offer.motion()
    for stream in offer.streams:
        if stream.signal == "ecg":
            yield derive(registry.BEATS_FROM["ecg"], "beats", ecg=node_of(stream))


def _traces(offer: Offer) -> Iterator[Node]:
    for signal, spec in registry.TRACES.items():
        if source := offer.stream(signal):
            yield derive(spec, "trace", **{signal: node_of(source.stream)})


def _pair(
    streams: Sequence[Stream], device: Offer, name: str, reference: Offer, settings: Settings
) -> PairingPlan:
    comparisons = tuple(
        each.under(settings) for each in _ranked(streams, device, reference, settings.algorithms)
    )
    witnesses = _witnesses(device, reference)
    clocks = _clock_kind(streams), _clock_kind(reference.streams)
    offset_s = dict(settings.offsets_s).get(name, settings.offset_s)
    given = None
    if clocks[1] == "shared":
        given = GivenClock("shared", 0.0)
    elif offset_s is not None:
        given = GivenClock("manual", offset_s)
    elif settings.align == "none" or not (comparisons or witnesses[0].parts()):
        given = GivenClock(None, 0.0)  # statements pair by record, so they alone need no clock
    tested, true = device.stream("statements"), reference.stream("statements")
    statements = (tested, true) if tested and true else None
    return PairingPlan(
        name,
        comparisons,
        headline([(each.quantity, each) for each in comparisons]),
        *witnesses,
        given,
        clocks,
        statements,
        reference.stream("labels"),
    )


def _ranked(
    streams: Sequence[Stream], device: Offer, reference: Offer, given: Sequence[str]
) -> tuple[Comparison[Node], ...]:
    """Gives the algorithms in the order given, then any others by name, and then the device."""
    present = {stream.algorithm for stream in streams if stream.algorithm}
    found: list[Comparison[Node]] = []
    for algorithm in dict.fromkeys([*given, *sorted(present), ""]):
        offer = Offer((s for s in streams if s.algorithm == algorithm), is_reference=False)
        fresh = compare(algorithm, device.raw() if algorithm == BUILT_IN else offer, device, reference)
        # A device with no output of its own is scored by the built-in stages, which need no second row.
        scored = [(each.quantity, each.device) for each in found]
        found += [each for each in fresh if (each.quantity, each.device) not in scored]
    if BUILT_IN not in given and (device.stream("scr") or device.stream("scr_amplitude")):
        found += (
            each for each in compare(BUILT_IN, device.raw(), device, reference) if each.quantity == "scr"
        )
    return tuple(found)


def _witnesses(device: Offer, reference: Offer) -> tuple[Side[Node], Side[Node]]:
    """Gives each side's evidence for the clock, without what the other side cannot answer."""
    moved = bool(device.motion() and reference.motion())
    beats = device.beats(DETECTED_BEATS + REPORTED_BEATS), reference.find("beats")
    skins = device.find("eda_phasic"), reference.find("eda_phasic")
    pulse = device.find("pulse") if all(beats) else None
    # The pulse is correlated with the reference's beats, or with its pulse where they come from that.
    reference_pulse = reference.find("pulse") if pulse else None
    if not (beats[1] and reference_pulse and beats[1].stream == reference_pulse.stream):
        reference_pulse = None
    first, second = (
        Side(
            offer.motion() if moved else (),
            beats[side] if all(beats) else None,
            (pulse, reference_pulse)[side],
            skins[side] if all(skins) else None,
        )
        for side, offer in enumerate((device, reference))
    )
    return first, second


def _clock_kind(streams: Sequence[Stream]) -> str:
    kinds = {s.clock for s in streams if s.signal not in UNTIMED} or {s.clock for s in streams}
    return next((kind for kind in ("unix", "own", "shared") if kind in kinds), "unix")
