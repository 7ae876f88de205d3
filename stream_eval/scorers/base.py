"""What every scorer offers, and the recent-window view of any of them."""

from collections import deque
from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

from stream_eval.results import Score


class Scorer(Protocol):
    """Each scorer also has an `update` that takes its own kind of arrays."""

    def merge(self, other: Self) -> None:
        """Takes in all that `other` has seen, as if it had come after."""

    def running(self) -> dict[str, float | None]:
        """Gives the headline figures, if there is data, at a cost that does not grow with the run."""

    def result(self) -> Score | None:
        """Gives every figure, or None if there is no data."""


S = TypeVar("S", bound=Scorer)


class Windowed(Generic[S]):
    """A scorer's cumulative state, beside its state over the last `size` parts added."""

    def __init__(self, empty: Callable[[], S], size: int) -> None:
        self._empty = empty
        self._parts: deque[S] = deque(maxlen=size)
        self.total = empty()

    def add(self, part: S) -> None:
        self.total.merge(part)
        self._parts.append(part)

    def recent(self) -> S:
        merged = self._empty()
        for part in self._parts:
            merged.merge(part)
        return merged
