"""What the user is told of a pairing's clock and of its streams, in words."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from stream_eval.evaluator.channel import Channel
from stream_eval.evaluator.comparisons import MARKERS
from stream_eval.evaluator.device import Device
from stream_eval.evaluator.offers import in_known_unit
from stream_eval.evaluator.plan import PairingPlan
from stream_eval.evaluator.run import Limits
from stream_eval.events import OPERATOR, Notice, Stream
from stream_eval.results import LabelScore, Pairing, TrackEntry
from stream_eval.signals import SIGNALS, signal_named
from stream_eval.snapshot import SHOWN_NOTICES

MAX_NOTICES = 500  # a result keeps this many of each level
SHOWN_LABELS = 12
# A result has each of these once, with a count.
RECURRING = ("locked", "lock-challenged", "note-leap", "note-impossible")
WITNESSES = {"motion": "movement", "pulse": "the pulse", "beats": "heartbeats", "eda": "skin responses"}


class Log:
    """A source that flaps for a day must not fill memory, and must not crowd out an error either."""

    def __init__(self) -> None:
        self.recent: deque[Notice] = deque(maxlen=SHOWN_NOTICES)
        self._kept: list[Notice] = []
        self._dropped = 0

    def add(self, notice: Notice) -> None:
        notice.withdraw_from(self.recent)
        notice.withdraw_from(self._kept, but="link-lost")  # A report counts the times that a link was lost.
        if not notice.text:
            return
        self.recent.append(notice)
        if sum(each.level == notice.level for each in self._kept) < MAX_NOTICES:
            self._kept.append(notice)
        else:
            self._dropped += 1

    def kept(self) -> list[Notice]:
        more = Notice(f"{self._dropped:,} more notices are not listed.", code="notices-dropped")
        counts = Counter((each.code, each.device) for each in self._kept if each.code in RECURRING)
        kept = []
        for notice in self._kept:
            if notice.code not in RECURRING:
                kept.append(notice)
            elif count := counts.pop((notice.code, notice.device), 0):
                kept.append(
                    replace(notice, text=f"{notice.text} This came {count:,} times.") if count > 1 else notice
                )
        return [*kept, more] if self._dropped else kept


def of_silence(name: str, silent: Sequence[Stream]) -> Notice:
    """Says which of a device's streams are silent now, in place of what was said before."""
    if not silent:
        return Notice(
            f"{name} was silent for a while, and resumed.", "info", name, "resumed", ("gone-silent",)
        )
    signals = ", ".join(sorted({signal_named(stream.signal).title for stream in silent}))
    return Notice(f"{name} has gone silent: {signals}.", "warning", name, "gone-silent", ("gone-silent",))


def of_the_run(limits: Limits, algorithms: Iterable[str], pairings: Sequence[Pairing]) -> Iterator[Notice]:
    if limits.fault:
        yield Notice(f"No pass is given, as {limits.fault}.", "warning", code="procedure-incomplete")
    for each in pairings:
        if isinstance(labels := each.scores.get("labels"), LabelScore) and not labels.accuracy:
            shown = ", ".join(labels.classes[:SHOWN_LABELS])
            text = f"No predicted label is ever the true one. The labels are: {shown}."
            yield Notice(text, "warning", each.reference, "labels-never-match")
    scored = {row.name for each in pairings for row in each.algorithms if row.scores}
    for name in algorithms:
        if pairings and name not in scored:
            text = f"Nothing from {name} was scored: no reference has a quantity that it gave."
            yield Notice(text, "warning", code="algorithm-unscored")


def lock_news(name: str, before: TrackEntry | None, entry: TrackEntry, elapsed_s: float) -> Iterator[Notice]:
    had_lock = before is not None and before.offset_s is not None
    if entry.offset_s is not None and not (before and had_lock and before.basis == entry.basis):
        how = WITNESSES.get(entry.basis or "", entry.basis)
        text = f"Aligned with {name} by {how}, {elapsed_s:.0f} s in: offset {entry.offset_s:+.3f} s."
        yield Notice(text, "info", name, "locked")
    elif entry.offset_s is None and had_lock:
        text = f"Another offset seems to fit {name} better, {elapsed_s:.0f} s in: a clock may have jumped."
        yield Notice(text, "info", name, "lock-challenged")


def live_advice(plan: PairingPlan, at_edge: bool, again: bool) -> str:
    """Says what the person can do now to get a lock. `again` says that a better signal has just come."""
    if again:
        return "The reference's waveform has started, and its clock is being found anew. No data is lost."
    if at_edge:
        return "The best lag is at the edge of the search: raise --max-lag."
    if plan.device_witnesses.motion:
        return "Tap the devices together three times, about a second apart."
    if plan.has_evidence:
        return "Keep still, check both sensors, and take a few slow, deep breaths."
    return f"No motion or beats to align by. If the clocks agree, give --offset {plan.reference}=0."


def nothing_scored(device: Device, references: Iterable[Device], scored: set[str]) -> Iterator[Notice]:
    def listed(each: Device) -> str:
        return ", ".join(sorted(each.signals())) or "nothing"

    real = [each for each in references if each.name not in (OPERATOR, MARKERS)]
    has = f"{device.name} has {listed(device)}"
    if not real and not scored:
        text = f"There is no reference to score against: {has}. Add a reference device's data."
        yield Notice(text, "error", code="no-reference")
    for each in real:
        if each.name not in scored:
            text = (
                f"Nothing can be scored against {each.name}: it has {listed(each)}, and {has}. "
                "Name a column's signal with --read COLUMN=SIGNAL, or add an --algorithm that yields one."
            )
            yield Notice(text, "warning" if scored else "error", each.name, "nothing-in-common")


def shared_but_unscored(plan: PairingPlan, device: Device, reference: Device) -> Iterator[Notice]:
    """Says why a signal that both sides have gets no score."""
    used = {stream.signal for side in (False, True) for node in plan.nodes(side) for stream in node.streams()}
    reasons: dict[str, list[str]] = {}
    for name in sorted((device.signals() & reference.signals()) - used):
        channels = [c for side in (device, reference) for c in side.channels if c.stream.signal == name]
        if {c.stream.device for c in channels if c.has_data} == {device.name, reference.name}:
            reasons.setdefault(_why_unscored(name, channels), []).append(name)
    for reason, names in reasons.items():
        if reason:
            text = f"Both devices have {', '.join(names)}, which gets no score: {reason}."
            yield Notice(text, "info", reference.name, "not-scored")


def _why_unscored(name: str, channels: list[Channel]) -> str:
    signal, units = signal_named(name), " and ".join(sorted({c.stream.unit for c in channels} - {""}))
    if not all(in_known_unit(channel.stream) for channel in channels):
        return f"{units} cannot be converted to {signal.unit}"
    if channels[0].intake.text or name.startswith(("ppg_", "scr_")):
        return ""  # these serve through another stream of their kind, or are no measurement
    if any(channel.intake.waveform for channel in channels):
        return "a waveform is scored only through what is derived from it"
    return "it is no measurement of the person" if name in SIGNALS else f"{units} cannot be converted"
