"""What the host sends to the device to be logged: time syncs, notes and LSL markers.

In a time sync the device asks (RD), and the host gives its local time (TL) and names the request (AK).
"""

import math
import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from stream_eval.formats.base import Repeats
from stream_eval.formats.emotibit.lines import BREAK_MS, MS_WRAP, split, tag_id, tag_table
from stream_eval.formats.emotibit.tags import TEXT_TAGS, Tag

GOOD_TRIP_S = 0.02  # a round trip on a quiet network takes about this long
MAX_TRIP_S = 0.2  # the device listens for 0.1 s; a later answer is read 5 s on, with the next request
UNREAD_AFTER_S, UNREAD_SD_S = 0.05, 0.12  # the host wrote such an answer about this long after the request
ANSWER_S = 0.05  # TL and AK are sent together and logged within a few ms
KEPT_REQUESTS = 4  # an answer comes by the next request or never
SYNC_TAGS = {tag_id(code): code for code in ("RD", "TL", "AK")}

HOST_TIME_FORMAT = "%Y-%m-%d_%H-%M-%S-%f"
_HOST_TIME = re.compile(r"([12]\d{3})-(\d\d)-(\d\d)_(\d\d)-(\d\d)-(\d\d)-(\d{1,12})")
_PACKET_NUMBER = re.compile(r"[0-9]{1,5}")
_FIRST_STAMP = re.compile(rb"(?m)^(\d{1,10}),")
_NO_TAGS, _SYNC_TABLE = tag_table(()), tag_table(SYNC_TAGS.values())
ZONE_GRID_S = 900  # every time zone is a whole number of quarter hours from UTC
MAX_RELAY_S = 10.0  # no note or marker takes this long from the host to the device
KEPT_TEXTS = 256  # so many recent notes and markers are kept, to know repeats by


def host_time(text: str, zone: tzinfo, near: float | None = None) -> float | None:
    """Read the host's time as Unix seconds. In an hour that comes twice, take the one closer to `near`."""
    if not (match := _HOST_TIME.fullmatch(text.strip())):
        return None
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    try:
        local = datetime(year, month, day, hour, minute, second, tzinfo=zone)
        readings = [local.replace(fold=fold).timestamp() for fold in ((0,) if near is None else (0, 1))]
    except (ValueError, OverflowError):
        return None
    return min(readings, key=lambda each: abs(each - (near or 0))) + float(f"0.{match[7]}")


class Sync(NamedTuple):
    at_s: float
    """The sync took place at this time on the device's counter."""
    offset_s: float
    """The offset is the host's time minus `at_s`."""
    trip_s: float

    @property
    def variance(self) -> float:
        """Slow trips are lopsided the same way, so they count for less than their length suggests."""
        return min(0.001 + self.trip_s / 4 * max(1.0, self.trip_s / GOOD_TRIP_S), UNREAD_SD_S) ** 2

    @property
    def slack_s(self) -> float:
        """Give how far off the offset can be, unless the host stalled."""
        return min(self.trip_s / 2, UNREAD_SD_S)


class Exchanges:
    """Pairs requests with their answers. `zone` is the host's; None means UTC."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone or UTC
        self._requests: dict[int, float] = {}
        self._answer: tuple[float, str] | None = None
        self._last: Sync | None = None

    @property
    def unanswered(self) -> bool:
        return bool(self._requests)

    def read(self, code: str, at_s: float, number: int, fields: list[str]) -> Sync | None:
        """Take one packet. An acknowledgement may complete a sync."""
        match code, fields:
            case "RD", _ if "TL" in fields:
                self._requests[number] = at_s
                if len(self._requests) > KEPT_REQUESTS:
                    del self._requests[next(iter(self._requests))]
            case "TL", [text, *_]:
                self._answer = (at_s, text)
            case "AK", [request, "RD", *_] if _PACKET_NUMBER.fullmatch(request):
                return self._acknowledge(int(request), at_s)
        return None

    def restart(self) -> None:
        self._requests.clear()
        self._answer = None

    def _acknowledge(self, number: int, at_s: float) -> Sync | None:
        answer, self._answer = self._answer, None
        if answer is None or number not in self._requests or abs(at_s - answer[0]) > ANSWER_S:
            return None
        asked_s = self._requests.pop(number)
        trip_s, last = answer[0] - asked_s, self._last
        host = host_time(answer[1], self._zone, last.offset_s + max(asked_s, last.at_s) if last else None)
        if host is None or trip_s < 0:
            return None
        # A slow answer spent its time lying unread on the device, not on the way to the host.
        at_s = asked_s + (trip_s / 2 if trip_s <= MAX_TRIP_S else UNREAD_AFTER_S)
        self._last = Sync(at_s, host - at_s, trip_s)
        return self._last


def syncs_ahead(blocks: Iterable[bytes], exchanges: Exchanges, now_s: float) -> Iterator[list[Sync]]:
    """Give the syncs of each block of lines that follows, until the device restarts.

    A block with no acknowledgement in it is not parsed.
    """
    exchanges, now_ms = deepcopy(exchanges), round(now_s * 1000)

    def follows(stamp: int) -> bool:
        nonlocal now_ms
        leap_ms = (stamp - now_ms + MS_WRAP // 2) % MS_WRAP - MS_WRAP // 2
        now_ms += leap_ms
        return leap_ms > -BREAK_MS

    for block in blocks:
        if (first := _FIRST_STAMP.search(block)) and not follows(int(first[1])):
            return
        if b"AK," not in block:
            continue
        lines = split(block, _NO_TAGS, _SYNC_TABLE)
        syncs: list[Sync] = []
        for row, (tag, stamp) in enumerate(zip(lines.tag.tolist(), lines.ms.tolist(), strict=True)):
            if not follows(stamp):
                yield syncs
                return
            number, fields = int(lines.number[row]), lines.fields(row)
            if sync := exchanges.read(SYNC_TAGS[tag], now_ms / 1000, number, fields):
                syncs.append(sync)
        yield syncs


@dataclass(frozen=True, slots=True)
class Text:
    tag: Tag
    text: str
    device_s: float
    """The device logged the text at this time."""
    local_s: float | None
    """The text was written at this time by the host's clock, whatever its zone."""

    def happened(self, logged: float) -> float:
        """Work out when the text was written, in Unix seconds, from when it was logged."""
        if self.local_s is None or not math.isfinite(self.local_s):
            return logged
        relay_s = math.remainder(logged - self.local_s, ZONE_GRID_S)
        return logged - relay_s if abs(relay_s) < MAX_RELAY_S else logged


class Texts:
    def __init__(self) -> None:
        self._whole: list[Text] = []
        self._repeats = Repeats(KEPT_TEXTS)
        self._marker: tuple[Text, float] | None = None

    def read(self, code: str, at_s: float, number: int, fields: list[str]) -> None:
        match code, fields:
            case "UN", [when, *words] if words and not self._repeats.seen((at_s, number)):
                self._whole.append(Text(TEXT_TAGS["UN"], ",".join(words), at_s, host_time(when, UTC)))
            case "LM", ["LR", stamp, "LM", _, "LC", _, "LD", *words] if not self._repeats.seen(
                (at_s, number)
            ):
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


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
