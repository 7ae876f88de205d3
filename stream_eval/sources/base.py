"""What the engine asks of a source."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from stream_eval.events import Event


class Source(Protocol):
    """A source may also have these methods, which are used where they exist:

    - `flush() -> list[Event]` gives what the source still holds, once `events` has ended.
    - `held() -> list[Chunk]` gives samples that have come but cannot be timed yet. They are only shown.
    - `note(text)` is given each note that the operator types. It must not block.

    Events are journalled and published, so none may hold a host, a user name, a topic or a device's address.
    """

    def events(self) -> AsyncGenerator[Sequence[Event], None]:
        """Gives batches of events, until the source is exhausted or the engine cancels it.

        It never blocks the event loop, and reports trouble that it can outlive as a `Notice`.
        """
        ...
