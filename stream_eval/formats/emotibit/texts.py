"""Notes and LSL markers, which the host sends to the device to be logged."""

import math
from dataclasses import dataclass, replace
from datetime import UTC

from stream_eval.formats.emotibit.sync import host_time
from stream_eval.formats.emotibit.tags import TEXT_TAGS, Tag

ZONE_GRID_S = 900  # every time zone is a whole number of quarter hours from UTC
MAX_RELAY_S = 10.0  # longer than a note or a marker takes from the host to the device
KEPT_TEXTS = 256  # recent notes and markers, by which repeats are known


@dataclass(frozen=True, slots=True)
class Text:
    tag: Tag
    text: str
    device_s: float
    """When the device logged it."""
    local_s: float | None
    """When it happened by the host's clock, whatever its zone."""

    def happened(self, logged: float) -> float:
        """Work out when the text was written, in Unix seconds, from when it was logged."""
        if self.local_s is None or not math.isfinite(self.local_s):
            return logged
        relay_s = math.remainder(logged - self.local_s, ZONE_GRID_S)
        return logged - relay_s if abs(relay_s) < MAX_RELAY_S else logged


class Texts:
    def __init__(self) -> None:
        self._whole: list[Text] = []
        self._seen: dict[tuple[float, int], None] = {}
        self._marker: tuple[Text, float] | None = None

    def read(self, code: str, at_s: float, number: int, fields: list[str]) -> None:
        match code, fields:
            case "UN", [when, *words] if words and self._is_new(at_s, number):
                self._whole.append(Text(TEXT_TAGS["UN"], ",".join(words), at_s, host_time(when, UTC)))
            case "LM", ["LR", stamp, "LM", _, "LC", _, "LD", *words] if self._is_new(at_s, number):
                self.end_marker()
                self._marker = (Text(TEXT_TAGS["LM"], ",".join(words), at_s, None), _number(stamp))
            case "TX", ["TL", when, "LC", stamp, *_] if self._marker:
                # This pair follows each marker and ties the host's LSL clock to its wall clock.
                local_s = host_time(when, UTC)
                self.end_marker(None if local_s is None else local_s + self._marker[1] - _number(stamp))

    def end_marker(self, local_s: float | None = None) -> None:
        if self._marker:
            self._whole.append(replace(self._marker[0], local_s=local_s))
        self._marker = None

    def pop(self, until_s: float) -> list[Text]:
        count = next((i for i, text in enumerate(self._whole) if text.device_s > until_s), len(self._whole))
        due, self._whole = self._whole[:count], self._whole[count:]
        return due

    def _is_new(self, at_s: float, number: int) -> bool:
        new = (at_s, number) not in self._seen
        self._seen[at_s, number] = None
        if len(self._seen) > KEPT_TEXTS:
            del self._seen[next(iter(self._seen))]
        return new


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
