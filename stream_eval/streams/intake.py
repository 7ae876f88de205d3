"""The way in for each stream: drops what cannot be used, converts and retimes the rest, and counts it all."""

import math
from bisect import insort
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Floats, Notice, Stream
from stream_eval.results import StreamSummary
from stream_eval.signals import PROCEDURE, SIGNALS, Kind, signal_named
from stream_eval.streams.series import Hole
from stream_eval.streams.timing.arrivals import Retimer
from stream_eval.streams.timing.leaps import HOLE_PACES, JITTER_S, MIN_JUMP_S, Habits, Judge, Shift
from stream_eval.units import converter

MIN_WAVEFORM_HZ = 2.0  # a skin conductance that is logged more slowly is a list of readings
MAX_READING_HZ = 10.0  # an unknown signal that comes faster is recorded, but not kept for scoring
HEART_WAIT_S, OTHER_WAIT_S = 60.0, 86400.0  # a longer wait for a reading is in doubt
SAMPLE_WAIT_S = 0.3  # and so is this for a sample, if the waveform does not say its rate
MAX_VALUE = 1e15  # beyond any sensor, and small enough to square
LONG_HOLE_PACES, HOLE_S = 5, 0.25  # a longer pause is a hole
MIN_PAUSE_S = 1.0  # a longer hole in a stream with a steady rate is left out of the rate measured


def is_waveform(stream: Stream) -> bool:
    if stream.signal not in SIGNALS:
        return stream.rate_hz > MAX_READING_HZ
    if stream.signal == "eda" and (stream.algorithm or 0 < stream.rate_hz < MIN_WAVEFORM_HZ):
        return False
    return SIGNALS[stream.signal].kind is Kind.WAVEFORM


def is_interval(ms: Floats) -> NDArray[np.bool_]:
    """Tells which values can be intervals. A long one is a stretch of missed beats, and keeps the time."""
    return (ms > SIGNALS["ibi"].valid[0]) & (ms <= SIGNALS["ibi"].valid[1])


def _habits(stream: Stream, retimed: bool) -> Habits:
    signal = signal_named(stream.signal)
    if signal.kind is Kind.TEXT or stream.signal == PROCEDURE:
        return Habits(OTHER_WAIT_S, arrivals=True, paced=False)
    if stream.signal == "ibi":
        return Habits(HEART_WAIT_S if retimed else JITTER_S, True, retimed, intervals=True)
    if is_waveform(stream):
        hole_s = HOLE_PACES / stream.rate_hz if stream.rate_hz else SAMPLE_WAIT_S
        return Habits(MIN_JUMP_S if retimed else max(hole_s, JITTER_S / 5), True, retimed)
    of_the_heart = stream.signal == "beats" or signal.slowest_pace_s <= HEART_WAIT_S
    return Habits(HEART_WAIT_S if of_the_heart else OTHER_WAIT_S, arrivals=stream.stamps == "arrival")


class Intake:
    """What comes out is in order of time, and its first channel is in the signal's own unit."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        signal = signal_named(stream.signal)
        self.text = signal.kind is Kind.TEXT
        self.waveform = is_waveform(stream)
        self._sampled = self.waveform or (signal.kind is Kind.READING and stream.rate_hz > 0)
        differs = stream.unit and signal.unit and stream.unit != signal.unit
        self._convert = converter(stream.unit, signal.unit) if differs else None
        self._retimer = Retimer(stream)
        self._judge = Judge(_habits(stream, self._retimer.active))
        self.lookahead_s = self._retimer.lookahead_s
        self._width = 0
        self.start, self.end = math.inf, -math.inf
        self.samples = self._after_end = self._impossible = self._blanks = 0
        self.told_lost = 0
        """The samples that the source says it lost."""
        self.holes: list[Hole] = []

    @property
    def late(self) -> int:
        return self._judge.late + self._after_end

    @property
    def unusable(self) -> int:
        return self._judge.wild + self._impossible

    @property
    def lost(self) -> int:
        """The source may know of a loss that the stamps do not show, and the other way round."""
        return max(self.told_lost, self._blanks + self._retimer.lost)

    @property
    def shifts(self) -> list[Shift]:
        """Gives what was added to the stamps to undo jumps of the clock."""
        return self._judge.shifts

    def believed(self, stamp: float, within_s: float) -> float:
        """Gives the time of a stamp that is still on its way in or, if it leaps, the latest one let in."""
        latest, t = self._judge.latest, stamp + self._judge.shift_s
        return t if 0 < t - latest < within_s else latest

    def settled(self, stamp: float) -> float:
        """Gives the time up to which the output is complete, if nothing more comes up to this stamp."""
        return min(stamp + self._judge.shift_s, self._judge.latest if self._judge.holding else math.inf)

    def refuse(self, chunk: Chunk) -> None:
        """Counts samples that came after the stream's end."""
        self._after_end += len(chunk.t)

    def push(self, chunk: Chunk) -> Chunk:
        if not len(chunk.t):
            return chunk
        self._width = self._width or chunk.v.shape[1]
        t, v = self._keep(chunk.t, chunk.v, np.isfinite(chunk.t) & (chunk.v.shape[1] == self._width))
        if not len(t):
            return Chunk(self.stream, t, v)
        if self._convert:
            v = np.column_stack([self._convert(v[:, 0]), v[:, 1:]])
        if self.stream.signal == "ibi":
            t, v = self._keep(t, v, is_interval(v[:, 0]))
        return self._finish(*self._retimer.push(*self._judge.push(t, v)))

    def flush(self) -> Chunk:
        parts = [self._retimer.push(*self._judge.flush()), self._retimer.flush()]
        parts = [part for part in parts if len(part[0])] or parts[:1]
        return self._finish(np.concatenate([t for t, _ in parts]), np.concatenate([v for _, v in parts]))

    def summary(self) -> StreamSummary:
        pauses_s = [hole.size_s for hole in self.holes if self._sampled and hole.size_s > MIN_PAUSE_S]
        stream, seconds = self.stream, self.end - self.start - sum(pauses_s)
        return StreamSummary(
            device=stream.device,
            signal=stream.signal,
            part=stream.part,
            algorithm=stream.algorithm,
            channels=stream.channels,
            unit=stream.unit,
            clock=stream.clock,
            samples=self.samples,
            rate_hz=round((self.samples - 1) / seconds, 3) if seconds > 0 else None,
            start=self.start if self.samples else None,
            end=self.end if self.samples else None,
            lost=self.lost,
            late=self.late,
        )

    def _keep(self, t: Floats, v: NDArray[Any], usable: NDArray[np.bool_]) -> tuple[Floats, NDArray[Any]]:
        if usable.all():
            return t, v
        self._impossible += int((~usable).sum())
        return t[usable], v.compress(usable, axis=0)

    def _finish(self, t: Floats, v: NDArray[Any]) -> Chunk:
        # Bad values go only now, since the retimer counts every sample, whatever its value.
        if not self.text and len(t):
            used = v if self.stream.signal == "acc" else v[:, :1]
            if not np.abs(used).max() < MAX_VALUE:
                # A row with no value at all stands for a sample that a counter showed to be lost.
                usable = np.logical_and.reduce([np.abs(column) < MAX_VALUE for column in used.T])
                blanks = int(np.isnan(v[~usable]).all(axis=1).sum()) * self._retimer.active
                self._blanks, self._impossible = self._blanks + blanks, self._impossible - blanks
                t, v = self._keep(t, v, usable)
        if len(t):
            if self._sampled or self.stream.signal == "ibi":
                self._find_holes(t, v)
            self.start, self.end = min(self.start, t.item(0)), t.item(-1)
            self.samples += len(t) - self._marks(v)
        return Chunk(self.stream, t, v)

    def _marks(self, v: NDArray[Any]) -> int:
        """Counts the values with which a device says that it has no reading."""
        low, high = signal_named(self.stream.signal).valid
        return 0 if math.isinf(low) else int(np.count_nonzero((v[:, 0] <= low) | (v[:, 0] > high)))

    def _find_holes(self, t: Floats, v: Floats) -> None:
        overlaps = self._judge.overlaps
        while overlaps and overlaps[0].end < t[-1]:
            insort(self.holes, overlaps.pop(0))
        excess_s = t - np.concatenate([[self.end if self.samples else t[0]], t[:-1]])
        pace_s = 1 / (self.stream.rate_hz or math.inf)
        if self.stream.signal == "ibi":
            excess_s, pace_s = excess_s - v[:, 0] / 1e3, 0.0
        for k in np.flatnonzero(excess_s > max(HOLE_S, LONG_HOLE_PACES * pace_s)).tolist():
            insort(self.holes, Hole(t.item(k), excess_s.item(k) - pace_s))


def losses(intakes: Sequence[Intake]) -> Iterator[Notice]:
    """Says once for each device and cause how many samples are missing, and from which streams."""
    for device in dict.fromkeys(each.stream.device for each in intakes):
        for counter, what, code in (
            ("late", "came late or twice, and were left out", "late-samples"),
            ("unusable", "had an impossible time or value, and were left out", "impossible-samples"),
            ("lost", "were lost on the way", "lost-samples"),
        ):
            own = [each for each in intakes if each.stream.device == device and getattr(each, counter)]
            if count := sum(getattr(each, counter) for each in own):
                titles = ", ".join(dict.fromkeys(signal_named(each.stream.signal).title for each in own))
                yield Notice(f"{count:,} samples of {device} ({titles}) {what}.", "warning", device, code)
