"""What a user's algorithm is given: the recent past of the device, and nothing else."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.signals import PPG_SIGNALS

F = TypeVar("F")

WINDOW_S, STEP_S = 10.0, 1.0  # unless an algorithm asks for others: enough beats for a rate, once a second
PPG = "ppg"  # the name by which an algorithm asks for the best light that the device has


@dataclass(frozen=True, slots=True)
class WindowSignal:
    t: Floats
    """Seconds on the device's clock."""
    v: NDArray[Any]
    """Shape (n,), or (n, channels) where there are several."""
    rate_hz: float
    """The rate over this window, or 0 with fewer than two samples."""


Cutter: TypeAlias = Callable[[float, float], WindowSignal]
"""A cutter gives one signal between two times. A signal is cut only if the algorithm asks for it."""


class MissingSignal(KeyError):
    """An algorithm looked in its window for a signal that is not there."""


class Window(Mapping[str, WindowSignal]):
    """Samples after `start`, up to and including `end`. Another algorithm's output is `NAME.QUANTITY`."""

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
    """The wanted signals without which an algorithm cannot be called. It is called without markers."""
    lights = {PPG} if any(light in present for light in PPG_SIGNALS) else set()
    return sorted(set(wanted) - {*present, *lights, "markers"})


def lack(device: str, lacking: Sequence[str], present: Collection[str]) -> str:
    """The end of a sentence that says what the device lacks, and what there is to ask for."""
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
