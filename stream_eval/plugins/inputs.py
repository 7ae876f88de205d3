"""The device's recent samples, kept for one algorithm and cut into its windows."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from stream_eval.events import Chunk, Event, Floats, Progress, Stream
from stream_eval.plugins.window import PPG, Cutter, WindowSignal
from stream_eval.signals import PPG_SIGNALS
from stream_eval.streams.intake import Intake

STRAGGLER_S = 10.0  # a stream this far behind the others is not waited for


def _key(stream: Stream) -> str:
    """The name that a stream has in a window."""
    return f"{stream.algorithm}.{stream.signal}" if stream.algorithm else stream.signal


def visible(
    events: Iterable[Event], device: str, algorithm: str, signals: frozenset[str] | None
) -> list[Chunk | Progress]:
    """The events that an algorithm may see. Notes are kept from it, as they may hold reference readings."""
    if signals and PPG in signals:
        signals = signals.union(PPG_SIGNALS)

    def sees(stream: Stream) -> bool:
        if stream.device != device or stream.signal == "notes" or stream.algorithm == algorithm:
            return False
        return not stream.algorithm if signals is None else _key(stream) in signals

    return [event for event in events if isinstance(event, Chunk | Progress) and sees(event.stream)]


class _Kept:
    """The samples of one stream that a window may still need."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.intake = stream, Intake(stream)
        self.t: Floats = np.empty(0)
        self.v = np.empty((0, 0))
        self.known: Floats = np.empty(0)
        """When each sample became known. An algorithm may report something that lies further back."""
        self.reach = -math.inf
        """The stream is complete up to this time."""

    def add(self, clean: Chunk, since: float) -> None:
        if not len(clean.t):
            return
        known = clean.raw_t if self.stream.algorithm and clean.raw_t is not None else clean.t
        first = int(self.t.searchsorted(since))
        self.v = np.concatenate([self.v[first:], clean.v]) if len(self.t) else clean.v
        self.t = np.concatenate([self.t[first:], clean.t])
        self.known = np.concatenate([self.known[first:], known])
        self.reach = max(self.reach, float(known[-1]))

    def rows(self, start: float, end: float) -> slice:
        return slice(self.t.searchsorted(start, "right"), self.known.searchsorted(end, "right"))


def _cut(axes: list[_Kept], start: float, end: float) -> WindowSignal:
    """Axes that came as separate streams are joined, on the times of the first."""
    first, *others = axes
    rows = first.rows(start, end)
    t, v = first.t[rows].copy(), first.v[rows].copy()
    if first.stream.signal == "markers" and not first.stream.algorithm:
        v[:] = ""  # when a trial began may be known, but not what it was
    elif others and v.dtype != object:
        v = np.column_stack([v, *(_resampled(other, t, start, end) for other in others)])
    seconds = float(t[-1] - t[0]) if len(t) else 0.0
    return WindowSignal(t, v[:, 0] if v.shape[1] == 1 else v, (len(t) - 1) / seconds if seconds else 0.0)


def _resampled(axis: _Kept, t: Floats, start: float, end: float) -> Floats:
    rows = axis.rows(start, end)
    if not len(axis.t[rows]):
        return np.full(len(t), np.nan)
    return np.asarray(np.interp(t, axis.t[rows], axis.v[rows, 0]))


class History:
    """All the streams that one algorithm may see."""

    def __init__(self) -> None:
        self._streams: dict[str, _Kept] = {}

    def add(self, events: Iterable[Chunk | Progress], since: float) -> None:
        """Samples from before `since` are let go."""
        for event in events:
            stream = event.stream
            if stream.name not in self._streams:
                self._streams[stream.name] = _Kept(stream)
            kept = self._streams[stream.name]
            if isinstance(event, Chunk):
                kept.add(event if stream.algorithm else kept.intake.push(event), since)
            elif stream.algorithm:
                kept.reach = max(kept.reach, event.t)

    def flush(self) -> None:
        for kept in self._streams.values():
            kept.add(kept.intake.flush(), -math.inf)

    def any_stream(self) -> Stream:
        return next(iter(self._streams.values())).stream

    def latest(self) -> float:
        return max((kept.reach for kept in self._streams.values()), default=-math.inf)

    def complete_until(self) -> float:
        """Only streams that flow steadily are waited for: a reading may be long in coming."""
        steady = [k.reach for k in self._streams.values() if k.intake.waveform or k.stream.algorithm]
        if not steady:
            return self.latest()
        return min(reach for reach in steady if reach >= max(steady) - STRAGGLER_S)

    def first_after(self, t: float, soon_enough: float = -math.inf) -> float:
        """When the next sample after `t` became known. The search ends at one that is `soon_enough`."""
        first = math.inf
        for kept in self._streams.values():
            if (row := kept.known.searchsorted(t, "right")) < len(kept.known):
                first = min(first, float(kept.known[row]))
                if first <= soon_enough:
                    break
        return first

    def cutters(self) -> dict[str, Cutter]:
        """Gives a cutter for each signal that has had samples."""
        axes: dict[str, list[_Kept]] = {}
        for _, kept in sorted(self._streams.items()):
            if len(kept.t):
                axes.setdefault(_key(kept.stream), []).append(kept)
        return {name: partial(_cut, each) for name, each in axes.items()}
