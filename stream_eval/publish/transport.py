"""What a transport is given to publish, and what it must be able to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from stream_eval.events import OPERATOR, Chunk, Stream
from stream_eval.formats.messages.shapes import slug

NEAR_S = 60.0  # A stream that starts further from the device's start is on another clock.


@dataclass(frozen=True, slots=True)
class Programme:
    """It names the device under test, and has the first sample of each stream that will be sent."""

    device: str
    firsts: tuple[Chunk, ...]

    @property
    def names(self) -> dict[str, str]:
        """The name that each device goes by on the network, with the one under test first."""
        names: dict[str, str] = {}
        for device in dict.fromkeys([self.device, *(first.stream.device for first in self.firsts)]):
            name = "recorded-operator" if device == OPERATOR else slug(device)  # A live run has its own.
            names[device] = f"{name}-{len(names)}" if name in names.values() else name
        return names

    @property
    def start(self) -> float:
        """The stamp that is to be the present when the publishing starts."""
        own = min(float(first.t[0]) for first in self.firsts if first.stream.device == self.device)
        return min(float(first.t[0]) for first in self.firsts if first.t[0] > own - NEAR_S)

    def is_emotibit(self, stream: Stream) -> bool:
        """Whether the stream may go out as an EmotiBit's would, which has no way to describe itself."""
        plain = stream.clock == "unix" and stream.stamps == "sample" and not stream.algorithm
        named = stream.device == self.device and "emotibit" in slug(self.device)
        return named and plain and (stream.signal != "hr" or stream.per_beat)


class Transport(Protocol):
    addresses: Mapping[str, str]
    """The address that receives each device, by its name on the network."""

    async def heard(self) -> None:
        """Returns once receivers that are already looking have had the time to connect."""

    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        """The chunks are on Unix time, and the device under test has reached `now`."""

    async def finish(self) -> None:
        """Send what is held back."""
