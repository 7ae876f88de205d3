"""What a user's algorithm is given: the recent past of the device, cut into windows, and nothing else."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Event, Floats, Progress, Stream
from stream_eval.signals import PPG_SIGNALS
from stream_eval.streams.intake import Intake

F = TypeVar("F")

WINDOW_S, STEP_S = 10.0, 1.0  # by default a window holds enough beats for a rate, once a second
PPG = "ppg"  # the name by which an algorithm asks for the best light that the device has

STRAGGLER_S = 10.0  # a stream this far behind the others is not waited for


@dataclass(frozen=True, slots=True)
class WindowSignal:
    t: Floats
    """The times are seconds on the device's clock."""
    v: NDArray[Any]
    """The values have the shape (n,), or (n, channels) where there are several channels."""
    rate_hz: float
    """The rate is measured over this window. It is 0 with fewer than two samples."""


Cutter: TypeAlias = Callable[[float, float], WindowSignal]
"""A cutter gives one signal between two times. A signal is cut only if the algorithm asks for it."""


class MissingSignal(KeyError):
    """An algorithm looked in its window for a signal that is not there."""


class Window(Mapping[str, WindowSignal]):
    """A window has samples after `start`, up to and at `end`. An algorithm's output is `NAME.QUANTITY`."""

    def __init__(self, start: float, end: float, signals: Mapping[str, Cutter]) -> None:
        self.start, self.end, self._signals = start, end, signals

    def __getitem__(self, name: str) -> WindowSignal:
        if name in self._signals:
            return self._signals[name](self.start, self.end)
        if name not in self:
            raise MissingSignal(name)
        # The best light is the first in order of preference that is not switched off, saturated or absent.
        lights = [self[light] for light in PPG_SIGNALS if light in self._signals]
        return next((light for light in lights if (light.v != light.v[:1]).any()), lights[0])

    def __contains__(self, name: object) -> bool:
        return name in self._signals or (name == PPG and not self._signals.keys().isdisjoint(PPG_SIGNALS))

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self._signals)


def missing(wanted: Iterable[str], present: Collection[str]) -> list[str]:
    """Lists the wanted signals without which an algorithm cannot be called. It is called without markers."""
    lights = {PPG} if any(light in present for light in PPG_SIGNALS) else set()
    return sorted(set(wanted) - {*present, *lights, "markers"})


def lack(device: str, lacking: Sequence[str], present: Collection[str]) -> str:
    """Gives the end of a sentence that says what the device lacks, and what there is to ask for."""
    text = f"{device} has no {', '.join(lacking)}."
    if present:
        text += f" There is: {', '.join(sorted(present))}."
    if not set(lacking).isdisjoint(PPG_SIGNALS) and not missing([PPG], present):
        text += f' Ask for "{PPG}" to get the best light of any device.'
    return text


def algorithm(
    *, signals: Sequence[str] | None = None, window_s: float = WINDOW_S, step_s: float = STEP_S
) -> Callable[[F], F]:
    """Say what a function or class needs. Without this it gets 10 s of every signal, once a second."""

    def mark(target: F) -> F:
        for name, value in (("signals", signals), ("window_s", window_s), ("step_s", step_s)):
            setattr(target, name, value)
        return target

    return mark


def _key(stream: Stream) -> str:
    """Gives the name that a stream has in a window."""
    return f"{stream.algorithm}.{stream.signal}" if stream.algorithm else stream.signal


def visible(
    events: Iterable[Event], device: str, algorithm: str, signals: frozenset[str] | None
) -> list[Chunk | Progress]:
    """Gives the events that an algorithm may see. It sees no notes, as they may hold reference readings."""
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
        """Each sample became known at this time. An algorithm may report what lies further back."""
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
        """Says when the next sample after `t` became known. The search ends at one that is `soon_enough`."""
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
