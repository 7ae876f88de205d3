"""What the engine asks of a source."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from stream_eval.events import Event


class Source(Protocol):
    def events(self) -> AsyncGenerator[Sequence[Event], None]:
        """Batches of events, until the source is exhausted or the engine cancels it.

        It never blocks the event loop, and reports trouble that it can outlive as a `Notice`.
        """
        ...
