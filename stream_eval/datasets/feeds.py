"""Joins a device's files into feeds: parts in time order, every stream under a name of its own."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from stream_eval.datasets.contents import Item
from stream_eval.datasets.dataset import Dataset, Feed
from stream_eval.datasets.devices import require_one_source, senses
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Chunk, Event, Gap, Notice, Packets, Stream, chunk
from stream_eval.formats.base import Clock, Skips, condensed, listed
from stream_eval.formats.emotibit.tags import PARSED_LAYOUT, RAW_LAYOUT, TAGS, TEXT_TAGS
from stream_eval.formats.table.columns import own_name, parse_name
from stream_eval.formats.table.dates import DAY_S
from stream_eval.signals import TEXT_SIGNALS
from stream_eval.streams.intake import MIN_WAVEFORM_HZ, is_waveform

_Name = tuple[str, str]  # the signal and the part name a stream within its device
ALIKE_ROWS = 100  # files whose first samples agree this far are copies
NEAR_ZERO_S = 60.0  # relative times that start later than this do not count from the device's first sample


class Start(NamedTuple):
    t: float
    clock: Clock


def _first_chunk(events: Iterable[Event]) -> Chunk | None:
    """Find the first chunk that has samples: a sensor's, if there is one."""
    text = None
    for event in events:
        if isinstance(event, Chunk) and len(event.t):
            if event.stream.signal not in TEXT_SIGNALS:
                return event
            text = text or event
    return text


def start_of(sources: Iterable[Iterable[Event]]) -> Start | None:
    """Find when a device began to record, by its absolute times if it has any."""
    starts = (Start(float(each.t[0]), each.stream.clock) for each in map(_first_chunk, sources) if each)
    return min(starts, key=lambda start: (start.clock != "unix", start.t), default=None)


def start_in(dataset: Dataset, device: str) -> Start | None:
    """Find when one device of an opened dataset began to record."""

    def own(feed: Feed) -> Iterator[Event]:
        for each in (event for event in feed() if isinstance(event, Chunk)):
            if each.stream.device == device:
                yield each
            elif len(each.t) and not dataset.recorded and each.stream.clock != "shared":
                return  # only a journal mixes devices in one feed, and a file that holds both sides

    return start_of(map(own, dataset.feeds))


def place(item: Item, start: Start | None, zone: tzinfo | None) -> Item:
    """Put relative times after a device's `start`, and times of day on the day that is nearest to it."""
    if start is None or item.reading.origin == "fixed":
        return item
    first = (start_of([item.reading.events()]) or start).t
    if item.reading.origin != "midnight":
        # A device with relative times counts from about zero, or else these may be on its clock already.
        counted = start.clock == "unix" or (start.t > NEAR_ZERO_S and first < start.t - NEAR_ZERO_S)
        return replace(item, shift_s=start.t if counted else 0.0, clock=start.clock)
    if start.clock != "unix":
        return item
    today = datetime.combine(datetime.fromtimestamp(start.t, zone or UTC).date(), time(), zone or UTC)
    starts = [(today + timedelta(days, first % DAY_S)).timestamp() for days in (-1, 0, 1)]
    return replace(
        item, shift_s=round(min(starts, key=lambda each: abs(each - start.t)) - first), clock="unix"
    )


def without_parsed_copies(items: list[Item], notices: list[Notice]) -> list[Item]:
    """Raw packets hold all that the DataParser's files do, and the gaps that those smear over."""
    parsed = [item for item in items if item.reading.layout.startswith(PARSED_LAYOUT)]
    if any(item.reading.layout == RAW_LAYOUT for item in items):
        dropped, why = parsed, "the raw EmotiBit file has the same data"
    else:
        dropped = [item for item in parsed if item.reading.layout == PARSED_LAYOUT]
        why = "they hold status messages and no samples"
    if dropped:
        text = f"Not read, as {why}: {listed([item.file.name for item in dropped])}."
        notices.append(Notice(text, code="copies-unread"))
    return [item for item in items if item not in dropped]


def device_feeds(
    device: str, files: Sequence[Item], notices: list[Notice], algorithm: str = ""
) -> list[Feed]:
    recordings: dict[str, list[Item]] = {}
    for each in sorted(files, key=lambda each: each.reading.layout != RAW_LAYOUT):
        recordings.setdefault(each.reading.layout or each.file.name, []).append(each)
    taken: dict[_Name, str] = {}
    feeds: list[Feed] = []
    for layout, parts in recordings.items():
        file, signals = parts[0].file, {}
        held = [(s.signal, s.part) for part in parts for s in part.reading.streams]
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
            feeds.append(partial(_joined, device, algorithm, parts, signals))
    return feeds


def _in_time_order(parts: Sequence[Item]) -> list[Item]:
    """Files that start at the very same time are copies, or else recordings whose start was anonymised."""
    starts, by_start = [], dict[tuple[str, float], tuple[str, Any]]()
    for part in parts:
        file, first = part.file.name, _first_chunk(part.reading.events())
        starts.append((first.t[0] if first else math.inf) + part.shift_s)
        if first and first.stream.signal not in TEXT_SIGNALS:
            other, values = by_start.setdefault((first.stream.name, starts[-1]), (file, first.v[:ALIKE_ROWS]))
            if not np.array_equal(values[: len(first.v)], first.v[: len(values)], equal_nan=True):
                raise InputError(
                    f"{other} and {file} start at the same time with different samples, so they are two "
                    "recordings. Give one at a time, or put each device's in a <name>-data folder."
                )
    return [parts[i] for i in np.argsort(starts, kind="stable")]


def _spare_name(signal: str, part: str, stem: str, taken: dict[_Name, str]) -> _Name:
    # Text must keep its signal to be known as text. Numbers lose theirs, so that they are not scored as it.
    name = (signal, stem) if signal in TEXT_SIGNALS else (f"{signal}_{stem}", part)
    return _spare_name(signal, part, f"{stem}_{len(taken)}", taken) if name in taken else name


def _joined(device: str, algorithm: str, parts: Sequence[Item], names: dict[_Name, _Name]) -> Iterator[Event]:
    """Read the parts of one recording in turn. `names` has the streams that must take another name."""
    streams: dict[_Name, Stream] = {}

    def final(stream: Stream, item: Item) -> Stream:
        """Later parts carry on the stream as the first part described it."""
        key = (stream.signal, stream.part)
        if key not in streams:
            signal, part = names.get(key, key)
            owner, clock = item.moved.get(signal, device), item.clock or stream.clock
            stream = replace(stream, device=owner, algorithm=algorithm, signal=signal, part=part)
            streams[key] = replace(stream, clock="shared" if signal in item.moved else clock)
        return streams[key]

    announced = {final(stream, part): None for part in parts for stream in part.reading.streams}
    yield from map(chunk, announced)
    ends: dict[Stream, float] = {}
    widths: dict[Stream, int] = {}
    labels: set[str] = set()
    notices: list[Notice] = []
    for part in parts:
        file, earlier, skips = part.file, dict(ends), Skips(part.file.name)
        for event in part.reading.events():
            if isinstance(event, Chunk):
                stream, t = final(event.stream, part), event.t + part.shift_s if part.shift_s else event.t
                samples = Chunk(stream, t, event.v, event.raw_t)
                if len(t) and widths.setdefault(stream, event.v.shape[1]) != event.v.shape[1]:
                    skips.add("sample(s) with other channels than the file before", len(t), stream.name)
                    continue
                if stream in earlier and not (new := t > earlier[stream]).all():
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
                yield replace(event, device=device) if isinstance(event, Packets) else event
        notices += skips.notices()
        file.done = file.size
    if alike := _look_alikes(labels):
        text = f"the labels {alike} count as different. If they are one, spell them alike."
        notices.append(file.notice(text, "labels-alike", "warning"))
    # A column of markers or notes is often empty, and no harm done.
    if empty := [each.signal for each in announced if each not in ends and each.signal not in TEXT_SIGNALS]:
        text = f"{file.name} gave no usable samples of {listed(empty)}."
        notices.append(Notice(text, "warning", code="stream-empty"))
    yield from (replace(notice, device=device) for notice in condensed(notices))


def _look_alikes(labels: set[str]) -> str:
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(key, label)) != label:
            return f"{other!r} and {label!r}"
    return ""


def began(items: Sequence[Item]) -> Start | None:
    """Find when these files began, going by the files whose times do not depend on another's."""
    items = [item for item in items if item.reading.origin != "midnight"]
    sensors = [item for item in items if item.reading.origin != "recording" and senses([item])]
    sensors = sensors or [item for item in items if item.reading.origin != "recording"]
    first = start_of(item.reading.events() for item in sensors)
    return first or (Start(0.0, "own") if items else None)


def said_of(item: Item) -> list[Notice]:
    guesses = [each.notice(item.file.name) for each in item.reading.inferences if each.from_values]
    text = f"skin conductance comes at under {MIN_WAVEFORM_HZ:g} Hz, so only its level can be scored"
    slow = any(stream.signal == "eda" and not is_waveform(stream) for stream in item.reading.streams)
    levels = [item.file.notice(f"{text}, and no responses.", "eda-slow")] if slow else []
    return [*item.reading.notices, *guesses, *levels]


def placed_files(
    devices: dict[str, list[Item]], device: str, zone: tzinfo | None, notices: list[Notice]
) -> dict[str, list[Item]]:
    """Put each device's files on its clock, and add what there is to say of them to `notices`."""
    for owner, items in devices.items():
        devices[owner] = without_parsed_copies(items, notices)
        said = (each for item in devices[owner] for each in said_of(item))
        notices += condensed(replace(each, device=owner) for each in said)
    require_one_source(devices)

    @cache
    def start(*owners: str) -> Start | None:
        return began([item for owner in owners for item in devices[owner]])

    tested = {item.file for item in devices[device]}

    def placed(owner: str, item: Item) -> Item:
        reading = item.reading
        if reading.origin == "midnight":
            return place(item, start(*devices), zone)
        if reading.origin == "recording" or (reading.origin == "own" and not senses([item])):
            counted_from = device if reading.origin == "recording" else owner
            item = place(item, start(counted_from), zone)
            if item.shift_s:
                text = f"{item.file.name}: its times count from the first sample of {counted_from}."
                notices.append(Notice(text, code="times-placed"))
            return item if owner == counted_from else replace(item, clock="shared")
        # A record's annotations share a clock with that record alone.
        if reading.streams and reading.streams[0].clock == "shared" and item.file not in tested:
            record = next(i for items in devices.values() for i in items if i.file is item.file)
            return replace(item, clock="unix" if record.reading.local_time else "own")
        return item

    found = {owner: [placed(owner, item) for item in items] for owner, items in devices.items()}
    if OPERATOR in found:
        found[OPERATOR] = [replace(each, clock="shared") for each in found[OPERATOR]]
    return found
