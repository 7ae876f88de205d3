"""What an algorithm returns, checked and turned into streams of the device."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from stream_eval.events import Chunk, End, Event, Notice, Progress, Stream, chunk
from stream_eval.plugins.window import Window
from stream_eval.signals import BEAT_INTERVAL_S, SIGNALS, TEXT_SIGNALS

# Windows overlap, so the same event is found again, a little moved. Real ones are further apart than this.
SAME_EVENT_S = {"beats": BEAT_INTERVAL_S[0], "ibi": BEAT_INTERVAL_S[0], "scr": 1.0}
_NEEDS_TIMES = {
    "ibi": "(the times of the beats that end the intervals, the intervals in ms)",
    "scr": "(the times of the peaks, the amplitudes in µS)",
}
_Samples: TypeAlias = list[tuple[float, Any]]


@dataclass(slots=True)
class _Output:
    stream: Stream
    last: float = -math.inf
    backdates_s: float = 0.0
    """How far before a window's end it may still report something."""
    waiting: list[tuple[float, Any, float]] = field(default_factory=list)
    """Each sample's time and value, and the end of the window that gave it."""


def _samples(signal: str, value: Any, window: Window) -> _Samples:
    text = signal in TEXT_SIGNALS
    if signal == "beats":
        times = np.atleast_1d(np.asarray(value, dtype=np.float64))
        values = np.ones(times.shape)
    elif isinstance(value, tuple) and len(value) == 2:
        times = np.atleast_1d(np.asarray(value[0], dtype=np.float64))
        values = np.atleast_1d(np.asarray(value[1], dtype=object if text else np.float64))
    elif signal in _NEEDS_TIMES:
        raise ValueError(f"{signal} must be a tuple: {_NEEDS_TIMES[signal]}")
    elif isinstance(value, float | int | str):
        return [(window.end, value if text else float(value))]
    else:
        times = np.array([window.end])
        values = np.atleast_1d(np.asarray(value, dtype=object if text else np.float64))
    if times.ndim != 1 or values.shape not in (times.shape, (*times.shape, 1)):
        raise ValueError(f"{signal} must be one value, or a tuple of times and as many values")
    if ((times > window.end) | (times < window.start)).any():
        raise ValueError(f"the times of {signal} must lie in the window, on the clock of its signals")
    order = np.argsort(times, kind="stable")
    return list(zip(times[order].tolist(), values.ravel()[order].tolist(), strict=True))


class Outputs:
    """The streams of one algorithm. A sample that an earlier window gave already is dropped."""

    def __init__(self, algorithm: str, window_s: float) -> None:
        self._algorithm, self._window_s = algorithm, window_s
        self._outputs: dict[str, _Output] = {}
        self._left_out: set[str] = set()
        self._notices: list[Notice] = []

    def __bool__(self) -> bool:
        return bool(self._outputs)

    def add(self, answer: object, window: Window, like: Stream) -> None:
        """`like` is any stream of the device. Raises, and keeps nothing of it, if the answer is malformed."""
        if answer is None:
            return
        if not isinstance(answer, Mapping):
            raise TypeError(f"it returned {type(answer).__name__}, and not a dict such as {{'hr': 72.0}}")
        for signal, samples, timed in self._read(answer, window):
            if signal not in self._outputs:
                stream = Stream(
                    like.device, signal, algorithm=self._algorithm, clock=like.clock, window_s=self._window_s
                )
                self._outputs[signal] = _Output(stream)
            output = self._outputs[signal]
            seen_until = output.last + SAME_EVENT_S.get(signal, 0.0)
            if fresh := [(t, value, window.end) for t, value in samples if t > seen_until]:
                output.waiting += fresh
                output.last = fresh[-1][0]
            output.backdates_s = window.end - window.start if timed else 0.0

    def _read(self, answer: Mapping[Any, Any], window: Window) -> list[tuple[str, _Samples, bool]]:
        read = []
        for key, value in answer.items():
            if value is None:
                continue
            signal = str(key).lower()
            signal = "labels" if signal == "label" else signal
            try:
                samples = _samples(signal, value, window)
            except (TypeError, ValueError):
                if signal in SIGNALS:
                    raise
                self._leave_out(signal)
            else:
                read.append((signal, samples, signal == "beats" or isinstance(value, tuple)))
        return read

    def _leave_out(self, signal: str) -> None:
        if signal not in self._left_out:
            self._left_out.add(signal)
            text = (
                f"The value {signal} of the algorithm {self._algorithm} is left out: it is neither a number "
                "nor a tuple of times in the window and as many numbers."
            )
            self._notices.append(Notice(text, "warning", code="algorithm-value-left-out"))

    def take(self, done_until: float) -> list[Event]:
        """Gives all that was added since the last call, as one chunk for each stream."""
        events: list[Event] = [*self._notices]
        self._notices = []
        for output in self._outputs.values():
            if output.waiting:
                t, v, known = zip(*output.waiting, strict=True)
                made = chunk(output.stream, t, v)
                events.append(Chunk(made.stream, made.t, made.v, np.array(known)))
                output.waiting = []
        return events + [Progress(o.stream, done_until - o.backdates_s) for o in self._outputs.values()]

    def ends(self) -> list[Event]:
        return [End(output.stream) for output in self._outputs.values()]
