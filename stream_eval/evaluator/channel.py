"""A channel gathers the chunks of one stream into blocks, cleans them, and keeps them as a series."""

import math
import re
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Stream
from stream_eval.signals import PPG_SIGNALS, SILENCE_S, Kind, signal_named
from stream_eval.streams.intake import Intake
from stream_eval.streams.series import RecentSeries, Series, Spill
from stream_eval.text import label_text

BLOCK_S = 0.5  # fast streams are worked on when their stamps cross this grid
MAX_PENDING = 2000  # this many chunks are worked on even if their stamps stand still
BLOCKED_HZ = 4.0  # readings that come this fast are gathered into blocks too
RISING_PULSE = re.compile("pleth|bvp", re.IGNORECASE)  # blood volume rises where raw light falls
# Stages may be planned late, when a reference turns up, so slow waveforms are kept whole. Fast ones are not.
KEPT_WHOLE, KEPT_BRIEFLY = (*PPG_SIGNALS, "eda"), ("ecg", "acc")
SILENT_PACES = 3  # a stream may miss two of its deliveries before it is called silent
PACE_WAITS = 16  # its pace is judged from this many of the latest waits between deliveries


class Channel:
    def __init__(self, stream: Stream, is_reference: bool, spill: Spill | None, wall: float | None) -> None:
        self.stream, self.intake = stream, Intake(stream)
        self._signal = signal = signal_named(stream.signal)
        self._limits = signal.valid
        if is_reference and signal.plausible[0] > -math.inf:
            self._limits = signal.plausible
        described = " ".join((stream.origin, *stream.channels[:1]))
        self._rises = stream.signal in PPG_SIGNALS and bool(RISING_PULSE.search(described))
        self._in_blocks = self.intake.waveform or (
            signal.kind is Kind.READING and stream.rate_hz > BLOCKED_HZ
        )
        self._pending: list[Chunk] = []
        self._due = -math.inf
        self.kept = not self.intake.waveform or stream.signal in KEPT_WHOLE + KEPT_BRIEFLY
        self.series = RecentSeries() if stream.signal in KEPT_BRIEFLY else Series(spill)
        self.series.lookahead_s, self.series.holes = self.intake.lookahead_s, self.intake.holes
        self.series.rebuilt = stream.signal == "ibi" and stream.stamps == "arrival"
        self.lookaheads_s = Series(spill)
        """This series holds how much later data each value of a user's algorithm had."""
        self.opened = wall
        self.heard: float | None = None
        """In a live run, these are the ticks before the stream's first event and its latest samples."""
        self._waits_s: deque[float] = deque(maxlen=PACE_WAITS)
        self.stamp = -math.inf
        """This is the stream's latest stamp, before any checks."""
        self.has_data = self.ended = self.stalled = False

    def push(self, chunk: Chunk) -> bool:
        """Takes a chunk, and tells whether the series may have moved on."""
        self._pending.append(chunk)
        if (lookahead_s := chunk.lookahead_s) is not None:
            self.lookaheads_s.extend(chunk.t, lookahead_s)
        self.stamp, self.has_data = chunk.t.item(-1), True
        in_block = self._in_blocks and self._due - 2 * BLOCK_S < self.stamp < self._due
        if in_block and len(self._pending) < MAX_PENDING:
            return False
        self._due = self.stamp - self.stamp % BLOCK_S + BLOCK_S
        self._work()
        return self.kept

    def hear(self, wall: float | None) -> None:
        """Notes that samples came at this tick of a live run."""
        if wall is not None and self.heard is not None and wall > self.heard:
            self._waits_s.append(wall - self.heard)
        self.heard = wall

    def is_silent(self, wall: float) -> bool:
        """Tells whether the stream is well past its pace of arrival, which may be in batches."""
        stream, signal = self.stream, self._signal
        if self.heard is None or wall - self.heard <= (SILENCE_S if self.intake.waveform else signal.hold_s):
            return False
        regular = (signal.kind is Kind.READING and signal.scored) or stream.signal in ("beats", "ibi", "eda")
        if not self.intake.waveform and (not regular or stream.algorithm or stream.part == "notes"):
            return False  # labels, skin responses and typed readings come when they come
        # One long wait was an outage, but two are a habit.
        waits_s = sorted(self._waits_s)[-2:] or [1 / stream.rate_hz if stream.rate_hz else math.inf]
        return wall - self.heard > SILENT_PACES * min(waits_s[0], signal.slowest_pace_s)

    def latest(self) -> float:
        """Gives the latest of the stream's times that can be believed."""
        return self.intake.believed(self.stamp, within_s=4 * BLOCK_S)

    def promise(self, stamp: float) -> None:
        """Notes that nothing more will come up to this stamp."""
        if not (self._in_blocks or self.intake.lookahead_s):
            self.series.frontier = max(self.series.frontier, self.intake.settled(stamp))

    def end(self) -> None:
        self._work()
        self._keep(self.intake.flush())
        self.ended, self.series.frontier = True, math.inf

    def _work(self) -> None:
        chunks, self._pending = self._pending, []
        if len(chunks) > 1 and len({chunk.v.shape[1] for chunk in chunks}) == 1:
            t, v = np.concatenate([c.t for c in chunks]), np.concatenate([c.v for c in chunks])
            chunks = [Chunk(self.stream, t, v)]
        for chunk in chunks:
            self._keep(self.intake.push(chunk))

    def _keep(self, clean: Chunk) -> None:
        if not (self.kept and len(clean.t)):
            return
        self.series.extend(clean.t, self._values(clean.v))
        # Text may repeat a stamp, so its latest one is still open.
        reached = math.nextafter(clean.t[-1], -math.inf) if self.intake.text else clean.t.item(-1)
        self.series.frontier = max(self.series.frontier, reached)

    def _values(self, v: NDArray[Any]) -> NDArray[Any]:
        if self.stream.signal in ("labels", "markers"):
            return np.array([label_text(label).lower() for label in v[:, 0]], dtype=object)
        if self.intake.text:
            return v[:, 0].astype(object)
        if self.stream.signal == "acc":
            return np.asarray(v, float)
        values = np.asarray(v[:, 0], float)
        if self._signal.kind is Kind.READING:
            return np.where((values > self._limits[0]) & (values <= self._limits[1]), values, np.nan)
        return -values if self._rises else values
