"""Calls one user's algorithm on each window, turns its answers into streams, and reports how it fared."""

import math
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from stream_eval.events import Chunk, Cost, End, Event, Notice, Progress, Stream, chunk
from stream_eval.plugins.loader import Algorithm, exit_refused
from stream_eval.plugins.window import History, MissingSignal, Window, lack, missing, visible
from stream_eval.signals import BEAT_INTERVAL_S, SIGNALS, TEXT_SIGNALS
from stream_eval.text import without_folders

# Windows overlap, so the same event is found again, a little moved. Real ones are further apart than this.
SAME_EVENT_S = {"beats": BEAT_INTERVAL_S[0], "ibi": BEAT_INTERVAL_S[0], "scr": 1.0}
_NEEDS_TIMES = {
    "ibi": "(the times of the beats that end the intervals, the intervals in ms)",
    "scr": "(the times of the peaks, the amplitudes in µS)",
}
_Samples: TypeAlias = list[tuple[float, Any]]

GIVE_UP_AFTER = 100  # an algorithm is stopped after this many failures in a row
COST_EVERY_S = 5.0  # the cost is told this often, so that a killed run's journal has a recent figure


@dataclass(slots=True)
class _Output:
    stream: Stream
    last: float = -math.inf
    backdates_s: float = 0.0
    """The algorithm may still report something this far before a window's end."""
    waiting: list[tuple[float, Any, float]] = field(default_factory=list)
    """Each waiting sample has its time, its value, and the end of the window that gave it."""


def _samples(signal: str, value: Any, window: Window) -> _Samples:
    text = signal in TEXT_SIGNALS
    if signal == "beats":
        times, values = value, np.ones(np.shape(value))
    elif isinstance(value, tuple) and len(value) == 2:
        times, values = value
    elif signal in _NEEDS_TIMES:
        raise ValueError(f"{signal} must be a tuple: {_NEEDS_TIMES[signal]}")
    elif isinstance(value, float | int | str):
        return [(window.end, value if text else float(value))]
    else:
        times, values = window.end, value
    times = np.array(times, np.float64, ndmin=1)
    values = np.array(values, object if text else np.float64, ndmin=1)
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


class Runner:
    def __init__(self, algorithm: Algorithm) -> None:
        self.name, self.signals = algorithm.name, algorithm.signals
        self._needs = set(algorithm.signals or ())
        """The algorithm is not called while one of these is missing. One that it sought in vain is added."""
        self._algorithm = algorithm
        self._device, self._patience_s = "", math.inf
        self._inputs, self._outputs = History(), Outputs(algorithm.name, algorithm.window_s)
        self._tick: int | None = None
        """The next window ends at this multiple of the algorithm's `step_s`."""
        self._behind = self._has_skipped = False
        self._compute_s, self._calls, self._failures, self._failures_in_a_row = 0.0, 0, 0, 0
        self._cost_due = 0.0

    def begin(self, device: str, patience_s: float) -> None:
        """After `patience_s` of computing in one push, it skips to the newest window, and so keeps up."""
        self._device, self._patience_s = device, patience_s

    def push(self, events: Sequence[Event]) -> list[Event]:
        if self._failures_in_a_row >= GIVE_UP_AFTER:
            return []
        algorithm = self._algorithm
        since = -math.inf if self._tick is None else self._tick * algorithm.step_s - algorithm.window_s
        self._inputs.add(visible(events, self._device, self.name, self.signals), since)
        out = self._run(self._inputs.complete_until())
        if self._behind or time.monotonic() >= self._cost_due:
            self._cost_due = time.monotonic() + COST_EVERY_S
            out.append(self._cost())
        return out

    def flush(self) -> list[Event]:
        self._inputs.flush()
        out = self._run(self._inputs.latest())
        if not self._outputs and not self._failures:
            present = self._inputs.cutters()
            lacking = missing(self._needs, present)
            cause = lack(self._device, lacking, present) if lacking else f"it was called {self._calls} times."
            out.append(self._error(f"gave no output: {cause}", "algorithm-silent"))
        return [*out, *self._outputs.ends(), self._cost()]

    def close(self, wait_s: float = 0.0) -> None:
        """There is nothing to end in this process."""

    def _cost(self) -> Cost:
        return Cost(self.name, self._compute_s, self._calls, self._failures, self._algorithm.code)

    def _error(self, what: str, code: str) -> Notice:
        return Notice(f"The algorithm {self.name} {what}", "error", code=code)

    def _run(self, until: float) -> list[Event]:
        """Calls the algorithm on every window that ends by `until`, or on as many as patience allows."""
        window_s, step_s = self._algorithm.window_s, self._algorithm.step_s
        cutters = self._inputs.cutters()
        if not cutters or until == -math.inf:
            return []
        out: list[Event] = []
        if self._tick is None:
            self._tick = math.ceil((self._inputs.first_after(-math.inf) + window_s) / step_s)
        if self._behind and (newest := math.floor(until / step_s)) > self._tick:
            if not self._has_skipped:
                text = f"The algorithm {self.name} is too slow for real time: it skips windows."
                out.append(Notice(text, "warning", code="algorithm-slow"))
            self._tick, self._has_skipped = newest, True
        self._behind, began_s = False, self._compute_s
        with exit_refused():
            while (end := self._tick * step_s) <= until and self._failures_in_a_row < GIVE_UP_AFTER:
                first = self._inputs.first_after(end - window_s, soon_enough=end)
                # Time with no samples at all is skipped.
                self._tick = max(self._tick + 1, math.ceil(min(first, until) / step_s))
                if first <= end and not missing(self._needs, cutters):
                    out += self._call(Window(end - window_s, end, cutters))
                if self._compute_s - began_s > self._patience_s:
                    self._behind = True
                    break
        return out + self._outputs.take(min((self._tick - 1) * step_s, until))

    def _call(self, window: Window) -> list[Notice]:
        began = time.perf_counter()
        self._calls += 1
        try:
            self._outputs.add(self._algorithm.call(window), window, self._inputs.any_stream())
        except (Exception, SystemExit) as error:
            return self._failed(error, window)
        finally:
            self._compute_s += time.perf_counter() - began
        self._failures_in_a_row = 0
        return []

    def _failed(self, error: BaseException, window: Window) -> list[Notice]:
        self._failures += 1
        self._failures_in_a_row += 1
        cause = f"{type(error).__name__}: {without_folders(str(error))}"
        if isinstance(error, MissingSignal):
            name = str(error.args[0])
            self._needs.add(name)
            cause = lack(self._device, [name], window)
            if self.signals is not None and name not in self.signals:
                cause = f"{name} is not among the signals that it asks for."
        if self._failures_in_a_row == GIVE_UP_AFTER:
            return [
                self._error(f"failed {GIVE_UP_AFTER} times in a row, and was stopped.", "algorithm-stopped")
            ]
        if self._failures > 1:
            return []
        return [self._error(f"failed{_place(error)}: {cause}", "algorithm-failed")]


def _place(error: BaseException) -> str:
    """Says where in the user's own function the error was raised, if it was raised there."""
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).parent != Path(__file__).parent:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""
