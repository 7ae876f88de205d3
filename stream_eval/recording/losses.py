"""An exact account of the events that a recording could not keep."""

import math
from collections import Counter
from collections.abc import Iterator

from stream_eval.events import Chunk, Event, Gap, Notice, Packets, Stream


class Losses:
    def __init__(self) -> None:
        self.events = 0
        self._samples: Counter[Stream] = Counter()
        self._spans: dict[Stream, tuple[float, float]] = {}
        self._gaps: Counter[Stream] = Counter()
        self._packets: Counter[str] = Counter()
        self._notices: list[Notice] = []

    def add(self, event: Event) -> None:
        self.events += 1
        if isinstance(event, Chunk) and len(event.t):
            start, end = self._spans.get(event.stream, (math.inf, -math.inf))
            self._spans[event.stream] = min(start, event.t.item(0)), max(end, event.t.item(-1))
            self._samples[event.stream] += len(event.t)
        elif isinstance(event, Gap):
            self._gaps[event.stream] += event.lost
        elif isinstance(event, Packets):
            self._packets[event.device] += event.lines.count(b"\n")
        elif isinstance(event, Notice) and event.code == "recording-lost":
            self._notices.append(event)  # an earlier loss, whose account never reached the disk either

    def gaps(self) -> list[Gap]:
        return [Gap(stream, lost) for stream, lost in (self._samples + self._gaps).items()]

    def notices(self, cause: str) -> list[Notice]:
        """There is one notice for each device, since a zip tells nothing of the other references."""
        if not self.events:
            return []
        devices = dict.fromkeys([*(stream.device for stream in self._samples), *self._packets])
        told = {device: f"{' and '.join(self._amounts(device))} of {device}" for device in devices}
        return self._notices + [
            Notice(f"Missing from the recording, as {cause}: {what}.", "error", device, "recording-lost")
            for device, what in (told or {"": f"{self.events:,} events with no samples"}).items()
        ]

    def _amounts(self, device: str) -> Iterator[str]:
        if streams := [stream for stream in self._samples if stream.device == device]:
            seconds = max(max(0.0, self._spans[stream][1] - self._spans[stream][0]) for stream in streams)
            yield f"{seconds:.1f} s ({sum(self._samples[stream] for stream in streams):,} samples)"
        if self._packets[device]:
            yield f"{self._packets[device]:,} raw packets"
