"""The way in for each stream: drops what cannot be used, converts and retimes the rest, and counts it all."""

import math
from bisect import insort
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Floats, Stream
from stream_eval.results import StreamSummary
from stream_eval.signals import PROCEDURE, SIGNALS, Kind, signal_named
from stream_eval.streams.retime import Retimer
from stream_eval.streams.sequence import Habits, Sequencer, Shift
from stream_eval.streams.series import Hole
from stream_eval.units import converter

MIN_WAVEFORM_HZ = 2.0  # a skin conductance that is logged more slowly is a list of readings
MAX_READING_HZ = 10.0  # an unknown signal that comes faster is recorded, but not kept for scoring
WAVEFORM_JUMP_S, HEART_JUMP_S, OTHER_JUMP_S = 1.0, 60.0, 86400.0
MAX_VALUE = 1e15  # beyond any sensor, and small enough to square
MIN_INTERVAL_MS = 10.0  # less is a list in seconds that does not say so
HOLE_STEPS, HOLE_S = 5, 0.25  # a longer pause is a hole
MIN_PAUSE_S = 1.0  # a longer hole in a stream with a steady rate is left out of the rate measured


def is_waveform(stream: Stream) -> bool:
    if stream.signal not in SIGNALS:
        return stream.rate_hz > MAX_READING_HZ
    if stream.signal == "eda" and (stream.algorithm or 0 < stream.rate_hz < MIN_WAVEFORM_HZ):
        return False
    return SIGNALS[stream.signal].kind is Kind.WAVEFORM


def _habits(stream: Stream, retimed: bool) -> Habits:
    if signal_named(stream.signal).kind is Kind.TEXT or stream.signal == PROCEDURE:
        return Habits(OTHER_JUMP_S, may_repeat=True, steady=False)
    jump_s = OTHER_JUMP_S
    if is_waveform(stream):
        jump_s = WAVEFORM_JUMP_S
    elif stream.signal in ("hr", "ibi", "beats", "spo2"):
        jump_s = HEART_JUMP_S
    return Habits(
        jump_s,
        may_repeat=stream.stamps == "arrival",
        may_overlap=retimed,
        sampled=is_waveform(stream),
        states_intervals=stream.signal == "ibi",
    )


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
        self._sequencer = Sequencer(_habits(stream, self._retimer.active))
        self.lookahead_s = self._retimer.lookahead_s
        self._width = 0
        self.start, self.end = math.inf, -math.inf
        self.samples = self.lost = self._after_end = self._impossible = 0
        self.holes: list[Hole] = []

    @property
    def late(self) -> int:
        return self._sequencer.late + self._after_end

    @property
    def unusable(self) -> int:
        return self._sequencer.wild + self._impossible

    @property
    def shifts(self) -> list[Shift]:
        """What was added to its stamps to undo steps of its clock."""
        return self._sequencer.shifts

    def believed(self, stamp: float, within_s: float) -> float:
        """A stamp that is still on its way in, unless it leaps: then the latest that was let in."""
        latest, t = self._sequencer.latest, stamp + self._sequencer.shift_s
        return t if 0 < t - latest < within_s else latest

    def settled(self, stamp: float) -> float:
        """The time up to which its output is complete, if nothing more comes up to this stamp."""
        sequencer = self._sequencer
        return min(stamp + sequencer.shift_s, sequencer.latest if sequencer.holding else math.inf)

    def refuse(self, chunk: Chunk) -> None:
        """Count samples that came after the stream's end."""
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
            t, v = self._keep(t, v, (v[:, 0] > MIN_INTERVAL_MS) & (v[:, 0] < SIGNALS["ibi"].valid[1]))
        return self._finish(*self._retimer.push(*self._sequencer.push(t, v)))

    def flush(self) -> Chunk:
        parts = [self._retimer.push(*self._sequencer.flush()), self._retimer.flush()]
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
        return t[usable], v[usable]

    def _finish(self, t: Floats, v: NDArray[Any]) -> Chunk:
        # Bad values go only now, since the retimer counts every sample, whatever its value.
        if not self.text and len(t):
            used = v if self.stream.signal == "acc" else v[:, :1]
            if not np.abs(used).max() < MAX_VALUE:
                t, v = self._keep(t, v, (np.abs(used) < MAX_VALUE).all(axis=1))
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
        overlaps = self._sequencer.overlaps
        while overlaps and overlaps[0].end < t[-1]:
            insort(self.holes, overlaps.pop(0))
        excess_s = t - np.concatenate([[self.end if self.samples else t[0]], t[:-1]])
        pace_s = 1 / (self.stream.rate_hz or math.inf)
        if self.stream.signal == "ibi":
            excess_s, pace_s = excess_s - v[:, 0] / 1e3, 0.0
        for k in np.flatnonzero(excess_s > max(HOLE_S, HOLE_STEPS * pace_s)).tolist():
            insort(self.holes, Hole(t.item(k), excess_s.item(k) - pace_s))
