"""The first half of the final pass: the clock in hindsight, the run, and each source's delay.

What comes out holds only plain data and the low-rate series, so that a study can keep it and score it again
with other epochs, without reading or aligning anything.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from stream_eval.align.hindsight import Hindsight
from stream_eval.align.intervals import MAX_BEATS
from stream_eval.align.model import Segment, on_device_clock, points
from stream_eval.evaluator import delays
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.final.clock import FinalClock, Finished, final_clock
from stream_eval.evaluator.run import LabelledSpan, Limits, Run, define_run, labelled_spans
from stream_eval.evaluator.verdicts import ANOTHER_HEART, INTERRUPTED, Doubts
from stream_eval.events import DEVICE, Cost, Notice
from stream_eval.results import Alignment, CountScore, Interval
from stream_eval.streams.series import Samples, Series

DELAY_SAMPLES = 8  # the beat delay of a long run is measured in this many stretches
LONE_READING_S = 10.0  # a reference of one reading lasts for as long as that is held
LAST_TRIAL_S = 1e-3  # the run goes on for this long after the last marker, so that its trial counts


class Source(NamedTuple):
    """One quantity from the device or from an algorithm. No source depends on any other."""

    comparison: Comparison[Series]
    delay_s: float | None
    """The delay of its beats or skin responses. It is None if they cannot be lined up."""
    doubts: Doubts
    """Every step inherits these doubts about the clock, the heart and the procedure."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Aligned:
    device: str
    reference: str
    alignment: Alignment
    segments: Sequence[Segment]
    """The clock that the scores rest on. With no lock it is the timestamps as given."""
    recorded: Interval
    """The device's first and last sample."""
    limits: Limits
    run: Run
    sources: Sequence[Source]
    """The algorithms come in the order in which they were given, and the device comes last."""
    statements: CountScore | None
    costs: Mapping[str, Cost]

    def over_steps(self, steps: Sequence[LabelledSpan]) -> "Aligned":
        """Makes the run these steps, from first to last. They are in order, and on the device's clock."""
        return dataclasses.replace(self, run=define_run((), steps, self.limits, self.segments))


def align(
    done: Finished, comparisons: Sequence[Comparison[Series]], costs: Mapping[str, Cost]
) -> tuple[Aligned | None, list[Notice]]:
    """Gives None if the two sides have no quantity in common, or no time."""
    plan, statements = done.plan, done.live.statements.result()
    if not (plan.comparisons or plan.has_evidence or statements):
        return None, []
    clock = final_clock(done)
    device, reference = _recorded(done, clock.model)
    run = _run(done, clock.model, device, reference)
    if not statements and (reason := _nothing_in_common(done, device, reference, run)):
        return None, [Notice(reason, "error", plan.reference, "no-overlap")]
    beats = _Delays(clock, run)
    doubts = Doubts(clock.doubt or (INTERRUPTED if done.interrupted else None), done.limits.fault)
    sources = [beats.source(each, doubts) for each in comparisons]
    notices = list(clock.notices)
    if beats.unsettled:
        text = "The beats were too steady or too noisy to settle their delay; it may be one beat out."
        notices.append(Notice(text, "warning", plan.reference, "delay-unsettled"))
    if statements and (unpaired := done.live.statements.unpaired):
        text = f"{unpaired} statement records came from one side only, and are left out."
        notices.append(Notice(text, "warning", plan.reference, "statements-unpaired"))
    alignment = replace(clock.model.alignment, track=list(done.live.track))
    if alignment.basis and alignment.beat_delay_s is None and not alignment.includes_beat_delay:
        own = next((each for each in reversed(sources) if each.comparison.quantity == "hr"), None)
        if own and own.comparison.device.get("beats") not in beats.unsettled | beats.strangers:
            alignment = replace(alignment, beat_delay_s=own.delay_s)
    aligned = Aligned(
        device=done.device.name,
        reference=plan.reference,
        alignment=alignment,
        segments=clock.model.segments,
        limits=done.limits,
        recorded=device,
        run=run,
        sources=sources,
        statements=statements and replace(statements, scored=DEVICE),
        costs=costs,
    )
    return aligned, notices


class _Delays:
    """Lines up each list of the device's beats with the reference's, once however many scores rest on it."""

    def __init__(self, clock: FinalClock, run: Run) -> None:
        self._clock, self._run = clock, run
        self._delays_s: dict[Series, float | None] = {}
        self.unsettled: set[Series] = set()
        """The delay of these lists of beats might be a whole beat out."""
        self.strangers: set[Series] = set()
        """These lists of beats fit nowhere, and so have no delay."""

    def source(self, comparison: Comparison[Series], doubts: Doubts) -> Source:
        clock, stretches = self._clock, self._run.stretches
        if not comparison.has("beats"):
            return Source(comparison, delays.delay_of_skin(comparison, stretches), doubts)
        # Under an unknown clock even one heart's beats fit nowhere, so that is no doubt about the device.
        if not (clock.same_heart or clock.doubt) and delays.beats_fit_nowhere(comparison, stretches):
            self.strangers.add(comparison.device["beats"])
            return Source(comparison, 0.0, doubts.besides(Doubts(no_pass=ANOTHER_HEART)))
        return Source(comparison, self._delay_s(comparison), doubts)

    def _delay_s(self, comparison: Comparison[Series]) -> float | None:
        model, beats = self._clock.model, comparison.device["beats"]
        if model.shaky and comparison.matches_beats:
            return None
        if comparison.needs_no_delay(model.alignment.state, model.alignment.basis):
            return 0.0
        if model.alignment.basis and beats not in self._delays_s:
            self._delays_s[beats] = self._measured(comparison, model)
        return self._delays_s.get(beats)

    def _measured(self, comparison: Comparison[Series], model: Hindsight) -> float | None:
        beats = comparison.device["beats"]
        if model.hearts and model.hearts.device is beats:
            return model.alignment.beat_delay_s or 0.0
        found = []
        for segment in model.segments:
            t = segment.to_reference(beats.between(float(segment.t[0]), float(segment.t[-1])).t)
            for first in range(0, len(t), max(MAX_BEATS, len(t) // DELAY_SAMPLES)):
                found.append(delays.delay_of_beats(comparison, t[first : first + MAX_BEATS], math.inf))
        measured = [each for each in found if each]
        if settled := sorted(delay_s for delay_s, strength in measured if strength >= 1):
            return settled[len(settled) // 2]
        if not measured or model.alignment.basis == "eda":  # a skin's clock is too rough to guess from
            return None
        self.unsettled.add(beats)
        return max(measured, key=lambda each: each[1])[0]


def _recorded(done: Finished, clock: Hindsight) -> tuple[Interval, Interval]:
    """Gives both recordings on the device's clock. A label stands for as long as the other side goes on."""
    start = done.reference.start - float(clock.segments[0].offset_s[0])
    end = done.reference.end - float(clock.segments[-1].offset_s[-1])
    if done.reference.only_text:
        end = max(end + LAST_TRIAL_S, done.device.end)
    elif done.reference.start == done.reference.end:
        end += LONE_READING_S
    device_end = max(done.device.end, end) if done.device.only_text else done.device.end
    return (done.device.start, device_end), (start, end)


def _run(done: Finished, clock: Hindsight, device: Interval, reference: Interval) -> Run:
    steps: list[LabelledSpan] = []
    if done.labels and not all(each.quantity == "labels" for each in done.plan.comparisons):
        stream, (t, labels) = done.labels[0], done.labels[1].between(-math.inf, math.inf)
        t = t if stream.clock == "shared" else on_device_clock(t, points(clock.segments))
        steps = labelled_spans(Samples(t, labels), max(device[1], reference[1]))
    limits = done.limits
    if done.interrupted:  # one side has been read further than the other
        limits = limits.until(min(device[1], reference[1]))
    recorded = [device, reference]
    if done.device.all_day != done.reference.all_day:
        recorded = [reference if done.device.all_day else device]
    return define_run(recorded, steps, limits, clock.segments)


def _nothing_in_common(done: Finished, device: Interval, reference: Interval, run: Run) -> str | None:
    tested, name, apart_s = done.device.name, done.plan.reference, done.reference.start - done.device.start
    if math.inf in (device[0], reference[0]):
        silent = tested if device[0] == math.inf else name
        return f"{silent} gave no usable samples, so {tested} cannot be scored against {name}."
    if min(device[1], reference[1]) >= max(device[0], reference[0]):
        if run.stretches:
            return None
        if done.limits.procedure:
            return "The run was stopped before its steps began, so there is nothing to score."
        return f"The span that was chosen holds no data: {tested} lasts {device[1] - device[0]:,.0f} s."
    if not done.plan.given and "own" in done.plan.clocks:
        return (
            f"The clocks of {tested} and {name} have no common origin, and nothing aligned them. If both "
            f"started at the same moment, give --offset {name}={apart_s:.3f}."
        )
    searched = "" if done.plan.given else ", and no offset aligned them"
    return (
        f"{tested} and {name} do not overlap in time{searched}: {name} starts {apart_s:+,.0f} s from "
        f"{tested}, which lasts {device[1] - device[0]:,.0f} s. Check that both come from one run, or give "
        "--timezone or --offset."
    )
