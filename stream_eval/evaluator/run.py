"""What counts as the run. It is the denominator, so time that is missing from it never drops out unseen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_eval.align.model import Segment
from stream_eval.evaluator.verdicts import SKIPPED, UNFINISHED
from stream_eval.events import Floats, ProcedureMark, Settings
from stream_eval.results import Interval
from stream_eval.streams.series import Samples, Series

MIN_STEP_S = 10.0  # a shorter label marks a moment, such as three taps, and is no step
MOMENT_S = 1e-5  # a shorter stretch is an error of rounding


@dataclass(frozen=True, slots=True)
class Limits:
    """What the user and the operator chose to have scored, on the device's clock."""

    start: float = -math.inf
    end: float = math.inf
    pauses: tuple[Interval, ...] = ()
    procedure: bool = False
    fault: str | None = None
    """This is the reason, if the procedure supports no pass."""

    def until(self, t: float) -> "Limits":
        return replace(self, end=min(self.end, t))

    def unpaused(self, start: float, end: float) -> Iterator[Interval]:
        for pause_start, pause_end in self.pauses:
            if pause_start < end and pause_end > start:
                if pause_start > start:
                    yield start, pause_start
                start = pause_end
        if start < end:
            yield start, end


def chosen_limits(settings: Settings, first_sample: float, marks: Series | None) -> Limits:
    start = -math.inf if settings.from_s is None else first_sample + settings.from_s
    end = math.inf if settings.to_s is None else first_sample + settings.to_s
    if marks is None or not len(marks.t):
        return Limits(start, end)
    pauses: list[Interval] = []
    finished = skipped = False
    for t, mark in zip(marks.t.tolist(), marks.v.tolist(), strict=True):
        paused = bool(pauses) and pauses[-1][1] == math.inf
        if mark == ProcedureMark.STARTED:
            start = max(start, t)
        elif mark == ProcedureMark.PAUSED and not paused:
            pauses.append((t, math.inf))
        elif mark == ProcedureMark.RESUMED and paused:
            pauses[-1] = pauses[-1][0], t
        elif mark == ProcedureMark.SKIPPED:
            skipped = True
        elif mark == ProcedureMark.FINISHED:
            end, finished = min(end, t), True
    return Limits(
        start, end, tuple(pauses), True, UNFINISHED if not finished else SKIPPED if skipped else None
    )


class LabelledSpan(NamedTuple):
    label: str
    start: float
    end: float


def labelled_spans(labels: Samples, last: float) -> list[LabelledSpan]:
    """Turns labels into steps. Each label holds until the next, and the final one until `last`."""
    if not len(labels.t):
        return []
    changes = np.flatnonzero(np.concatenate([[True], labels.v[1:] != labels.v[:-1]]))
    edges = np.append(labels.t[changes], max(last, labels.t[-1])).tolist()
    spans = map(LabelledSpan, labels.v[changes], edges, edges[1:])
    return [span for span in spans if span.label and span.end - span.start >= MIN_STEP_S]


class Stretch(NamedTuple):
    """A part of the run in which neither the step nor the clock changes. Epochs start afresh with each."""

    start: float
    end: float
    label: str
    segment: Segment | None
    """The clock, or None where it is not known."""

    def edges(self, epoch_s: float, on_grid: bool = False) -> Floats:
        """Cuts it into epochs. A remainder of half an epoch is one too, and less joins its neighbour.

        With `on_grid`, time outside the steps is cut at multiples of the epoch, as it is in a live run.
        """
        origin = self.start // epoch_s * epoch_s if on_grid and not self.label else self.start
        inner = origin + epoch_s * np.arange(1, (self.end - origin) / epoch_s)
        inner = inner[(inner - self.start >= epoch_s / 2) & (self.end - inner >= epoch_s / 2)]
        return np.concatenate([[self.start], inner, [self.end]])


@dataclass(frozen=True, slots=True)
class Run:
    """The span that is scored and its steps, on the device's clock."""

    start: float
    end: float
    steps: Sequence[LabelledSpan]
    pauses: Sequence[Interval]
    stretches: Sequence[Stretch]


def define_run(
    recorded: Sequence[Interval], steps: Sequence[LabelledSpan], limits: Limits, segments: Sequence[Segment]
) -> Run:
    """The run reaches over all that was `recorded` and over every step, unless it is a procedure."""
    spans = [*recorded, *((step.start, step.end) for step in steps)]
    start, end = min(first for first, _ in spans), max(last for _, last in spans)
    start = limits.start if limits.procedure else max(start, limits.start)
    end = limits.end if limits.procedure and limits.fault != UNFINISHED else min(end, limits.end)
    steps = [LabelledSpan(label, max(first, start), min(last, end)) for label, first, last in steps]
    steps = [step for step in steps if step.end - step.start >= MIN_STEP_S]
    pauses = [
        (max(first, start), min(last, end)) for first, last in limits.pauses if first < end and last > start
    ]
    # Between the steps, and before and after them, lies time with no label.
    bounds = [start, *(t for step in steps for t in step[1:]), end]
    labels = [*(label for step in steps for label in ("", step.label)), ""]
    stretches = [
        Stretch(low, high, label, segment)
        for label, span in zip(labels, pairwise(bounds), strict=True)
        for unpaused in limits.unpaused(*span)
        for low, high, segment in _by_clock(*unpaused, segments)
        if high - low > MOMENT_S
    ]
    return Run(start, end, steps, pauses, stretches)


def _by_clock(
    start: float, end: float, segments: Sequence[Segment]
) -> Iterator[tuple[float, float, Segment | None]]:
    """Cuts a span where the clock changes. The outermost segments reach on without end."""
    for before, segment in zip([None, *segments], segments, strict=False):
        if before:
            # Where a clock jumped forward, only the time that passed on the other one was lost.
            jump_s = min(0.0, float(segment.offset_s[0] - before.offset_s[-1]))
            yield max(start, float(before.t[-1])), min(end, float(segment.t[0]) + jump_s), None
        low = start if before is None else max(start, float(segment.t[0]))
        yield low, end if segment is segments[-1] else min(end, float(segment.t[-1])), segment
