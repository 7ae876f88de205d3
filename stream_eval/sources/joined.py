"""One device that is reached through several addresses."""

from dataclasses import replace

from stream_eval.events import Chunk, End, Event, Gap, Mark, Notice, Progress, Stream


class Share:
    """A stream belongs to the first link that sends it, and another's is renamed, so they never mix."""

    def __init__(self, number: int, owners: dict[str, int]) -> None:
        self._number, self._owners = number, owners
        self._renamed: dict[Stream, Stream] = {}

    def kept_apart(self, events: list[Event]) -> list[Event]:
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
