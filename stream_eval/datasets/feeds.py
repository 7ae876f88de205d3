"""Joins a device's files into feeds: parts in time order, every stream under a name of its own."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np

from stream_eval.datasets.contents import Item
from stream_eval.datasets.dataset import Dataset, Feed
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Gap, Notice, Packets, Stream, chunk
from stream_eval.formats.base import Clock, Skips, condensed, listed
from stream_eval.formats.emotibit.tags import PARSED_LAYOUT, RAW_LAYOUT, TAGS, TEXT_TAGS
from stream_eval.formats.table.columns import own_name, parse_name
from stream_eval.formats.table.dates import DAY_S
from stream_eval.signals import TEXT_SIGNALS

ALIKE_ROWS = 100  # files whose first samples agree this far are copies
NEAR_ZERO_S = 60.0  # relative times that start later than this do not count from the device's first sample


class Start(NamedTuple):
    t: float
    clock: Clock


@dataclass(frozen=True, slots=True)
class Placed:
    """A file's data, and what must be done to it to put it on its clock."""

    item: Item
    shift_s: float = 0.0
    clock: Clock | None = None
    moved: Mapping[str, str] = field(default_factory=dict)
    """The reference that each of these signals goes to, where the file holds both sides."""


def first_sample(events: Iterable[Event]) -> Start | None:
    """The time and clock of the first chunk that has samples, a sensor's if there is one near the start."""
    text = None
    for event in events:
        if isinstance(event, Chunk) and len(event.t):
            if event.stream.signal not in TEXT_SIGNALS:
                return Start(float(event.t[0]), event.stream.clock)
            text = text or Start(float(event.t[0]), event.stream.clock)
    return text


def start_of(sources: Iterable[Iterable[Event]]) -> Start | None:
    """When a device began to record, by its absolute times if it has any."""
    starts = filter(None, map(first_sample, sources))
    return min(starts, key=lambda start: (start.clock != "unix", start.t), default=None)


def start_in(dataset: Dataset, device: str) -> Start | None:
    """When one device of an opened dataset began to record."""

    def own(feed: Feed) -> Iterator[Event]:
        for event in feed():
            if isinstance(event, Chunk) and event.stream.device == device:
                yield event
            elif isinstance(event, Chunk) and len(event.t) and not mixed(event.stream):
                return

    def mixed(stream: Stream) -> bool:
        """Only a journal mixes devices in one feed, and a file that holds both sides."""
        return bool(dataset.recorded) or stream.clock == "shared"

    return start_of(map(own, dataset.feeds))


def place(item: Item, start: Start | None, zone: tzinfo | None) -> Placed:
    """Put relative times after a device's `start`, and times of day on the day that is nearest to it."""
    if start is None or item.reading.origin == "fixed":
        return Placed(item)
    first = (first_sample(item.reading.events()) or start).t
    if item.reading.origin != "midnight":
        # A device with relative times counts from about zero, or else these may be on its clock already.
        counted = start.clock == "unix" or (start.t > NEAR_ZERO_S and first < start.t - NEAR_ZERO_S)
        return Placed(item, start.t if counted else 0.0, start.clock)
    if start.clock != "unix":
        return Placed(item)
    today = datetime.combine(datetime.fromtimestamp(start.t, zone or UTC).date(), time(), zone or UTC)
    starts = [(today + timedelta(days, first % DAY_S)).timestamp() for days in (-1, 0, 1)]
    return Placed(item, round(min(starts, key=lambda each: abs(each - start.t)) - first), "unix")


def without_parsed_copies(items: list[Item], notices: list[Notice]) -> list[Item]:
    """Raw packets hold all that the DataParser's files do, and the gaps that those smear over."""
    parsed = [item for item in items if item.reading.layout.startswith(PARSED_LAYOUT)]
    if any(item.reading.layout == RAW_LAYOUT for item in items):
        dropped, why = parsed, "the raw EmotiBit file has the same data"
    else:
        dropped = [item for item in parsed if item.reading.layout == PARSED_LAYOUT]
        why = "they hold status messages and no samples"
    if dropped:
        notices.append(
            Notice(
                f"Not read, as {why}: {listed([item.file.name for item in dropped])}.", code="copies-unread"
            )
        )
    return [item for item in items if item not in dropped]


def device_feeds(
    device: str, files: Sequence[Placed], notices: list[Notice], algorithm: str = ""
) -> list[Feed]:
    recordings: dict[str, list[Placed]] = {}
    for each in sorted(files, key=lambda each: each.item.reading.layout != RAW_LAYOUT):
        recordings.setdefault(each.item.reading.layout or each.item.file.name, []).append(each)
    taken: dict[tuple[str, str], str] = {}
    feeds = []
    for layout, parts in recordings.items():
        file, signals = parts[0].item.file, {}
        held = [(s.signal, s.part) for part in parts for s in part.item.reading.streams]
        if layout == RAW_LAYOUT:
            held = [(tag.signal, tag.part) for tag in (*TAGS.values(), *TEXT_TAGS.values())]
        for signal, part in dict.fromkeys(held):
            if other := taken.get((signal, part)):
                signals[signal, part] = _spare_name(signal, part, own_name(parse_name(file.path.stem)), taken)
                kept = "/".join(filter(None, signals[signal, part]))
                text = f"{file.name}: {device} already has {signal} from {other}, so this is kept as {kept}."
                notices.append(Notice(text, device=device, code="signal-doubled"))
            taken[signals.get((signal, part), (signal, part))] = file.name
        if len(parts) > 1:
            parts = _in_time_order(parts)
        if held:
            feeds.append(_Chain(device, algorithm, tuple(parts), signals).events)
    return feeds


def _in_time_order(parts: Sequence[Placed]) -> list[Placed]:
    """Files that start at the very same time are copies, or else recordings whose start was anonymised."""
    starts, by_start = [], dict[tuple[str, float], tuple[str, Any]]()
    for part in parts:
        file, chunks = part.item.file.name, (e for e in part.item.reading.events() if isinstance(e, Chunk))
        first = next(
            (each for each in chunks if len(each.t) and each.stream.signal not in TEXT_SIGNALS), None
        )
        start = first.t[0] if first else (first_sample(part.item.reading.events()) or (math.inf,))[0]
        starts.append(start + part.shift_s)
        if first:
            other, values = by_start.setdefault((first.stream.name, starts[-1]), (file, first.v[:ALIKE_ROWS]))
            if not np.array_equal(values[: len(first.v)], first.v[: len(values)], equal_nan=True):
                raise InputError(
                    f"{other} and {file} start at the same time with different samples, so they are two "
                    "recordings. Give one at a time, or put each device's in a <name>-data folder."
                )
    return [parts[i] for i in np.argsort(starts, kind="stable")]


def _spare_name(signal: str, part: str, stem: str, taken: dict[tuple[str, str], str]) -> tuple[str, str]:
    # Text must keep its signal to be known as text. Numbers lose theirs, so that they are not scored as it.
    name = (signal, stem) if signal in TEXT_SIGNALS else (f"{signal}_{stem}", part)
    return _spare_name(signal, part, f"{stem}_{len(taken)}", taken) if name in taken else name


@dataclass(frozen=True, slots=True)
class _Chain:
    device: str
    algorithm: str
    parts: tuple[Placed, ...]
    names: dict[tuple[str, str], tuple[str, str]]

    def events(self) -> Iterator[Event]:
        streams: dict[tuple[str, str], Stream] = {}

        def final(stream: Stream, part: Placed) -> Stream:
            """Later parts carry on the stream as the first part described it."""
            key = (stream.signal, stream.part)
            if key not in streams:
                changes: dict[str, Any] = dict(zip(("signal", "part"), self.names.get(key, key), strict=True))
                changes["clock"] = part.clock or stream.clock
                changes["device"] = self.device
                if changes["signal"] in part.moved:
                    changes |= {"device": part.moved[changes["signal"]], "clock": "shared"}
                streams[key] = replace(stream, algorithm=self.algorithm, **changes)
            return streams[key]

        announced = {final(stream, part): None for part in self.parts for stream in part.item.reading.streams}
        yield from map(chunk, announced)
        ends: dict[Stream, float] = {}
        widths: dict[Stream, int] = {}
        labels: set[str] = set()
        notices: list[Notice] = []
        for part in self.parts:
            file, earlier = part.item.file, dict(ends)
            skips = Skips(file.name)
            for event in part.item.reading.events():
                if isinstance(event, Chunk):
                    stream = final(event.stream, part)
                    samples = Chunk(
                        stream, event.t + part.shift_s if part.shift_s else event.t, event.v, event.raw_t
                    )
                    if len(samples.t) and widths.setdefault(stream, event.v.shape[1]) != event.v.shape[1]:
                        skips.add(
                            "sample(s) with other channels than the file before", len(event.t), stream.name
                        )
                        continue
                    if stream in earlier and not (new := samples.t > earlier[stream]).all():
                        why = "if it is another device's, put it in a <name>-data folder of its own"
                        skips.add("sample(s) of a time that an earlier file covers", int((~new).sum()), why)
                        samples = samples[new]
                    if len(samples.t):
                        ends[stream] = float(samples.t[-1])
                    if stream.signal == "labels":
                        labels.update(samples.v[:, 0])
                    yield samples
                elif isinstance(event, Gap):
                    yield Gap(final(event.stream, part), event.lost)
                elif isinstance(event, Notice):
                    notices.append(event)
                else:
                    yield replace(event, device=self.device) if isinstance(event, Packets) else event
            notices += skips.notices()
            file.done = file.size
        if alike := _look_alikes(labels):
            text = f"{file.name}: the labels {alike} count as different. If they are one, spell them alike."
            notices.append(Notice(text, "warning", code="labels-alike"))
        # A column of markers or notes is often empty, and no harm done.
        if empty := [
            each.signal for each in announced if each not in ends and each.signal not in TEXT_SIGNALS
        ]:
            text = f"{file.name} gave no usable samples of {listed(empty)}."
            notices.append(Notice(text, "warning", code="stream-empty"))
        yield from (replace(notice, device=self.device) for notice in condensed(notices))


def _look_alikes(labels: set[str]) -> str:
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(key, label)) != label:
            return f"{other!r} and {label!r}"
    return ""
