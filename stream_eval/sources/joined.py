"""One device that is reached through several addresses."""

import contextlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any

from stream_eval.events import Chunk, End, Event, Gap, Mark, Notice, Progress, Stream
from stream_eval.sources.base import Source


class JoinedSource:
    """One of a device's sources. A stream belongs to the first that sends it, so samples are never mixed."""

    def __init__(self, source: Source, number: int, owners: dict[str, int]) -> None:
        self._source, self._number, self._owners = source, number, owners
        self._renamed: dict[Stream, Stream] = {}

    def __getattr__(self, name: str) -> Any:
        """It has whatever else its source has, such as `note`."""
        return getattr(self._source, name)

    async def events(self) -> AsyncGenerator[Sequence[Event], None]:
        async with contextlib.aclosing(self._source.events()) as batches:
            async for events in batches:
                yield self._kept_apart(events)

    def flush(self) -> list[Event]:
        return self._kept_apart(getattr(self._source, "flush", list)())

    def _kept_apart(self, events: Sequence[Event]) -> list[Event]:
        kept: list[Event] = []
        for event in events:
            if isinstance(event, Chunk | Gap | Progress | End | Mark) and not self._owns(event.stream):
                if event.stream not in self._renamed:
                    kept.append(self._rename(event.stream))
                event = replace(event, stream=self._renamed[event.stream])
            kept.append(event)
        return kept

    def _owns(self, stream: Stream) -> bool:
        return self._owners.setdefault(stream.name, self._number) == self._number

    def _rename(self, stream: Stream) -> Notice:
        part = "_".join(filter(None, (stream.part, f"link{self._number}")))
        renamed = self._renamed[stream] = replace(stream, part=part)
        text = (
            f"Two addresses of {stream.device} send {stream.signal}, so one is kept as {renamed.name}. "
            "If they are two devices, give each a name of its own."
        )
        return Notice(text, "warning", stream.device, "signal-twice")
