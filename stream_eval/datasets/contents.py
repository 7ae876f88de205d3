"""Opens each file of a dataset, and works out the zone of the times that name none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stream_eval.datasets.dataset import ReadOptions
from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats import registry
from stream_eval.formats.base import Context, Reading, squash
from stream_eval.formats.files import File, Unrecognised

_DOCUMENT = re.compile(
    r"(?i)(\.(md|pdf|docx?|html?|png|jpe?g|py|ipynb)|(^|/)(readme|licen[cs]e)[^/]*|_info\.json)$"
)


@dataclass(frozen=True, slots=True)
class Item:
    file: File
    reading: Reading


@dataclass(frozen=True, slots=True)
class Contents:
    items: list[Item]
    refused: dict[str, str]
    """Why each file that could not be placed was not, by its name."""
    zone: tzinfo | None
    notices: list[Notice]
    unmatched: list[Notice]
    """About `--read` answers for columns that none of these files has."""


def zone_named(name: str | None) -> tzinfo | None:
    """An IANA zone, or an offset such as `+02:00`."""
    if not name:
        return None
    if found := re.fullmatch(r"(?i)(?:utc)?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name):
        return timezone(int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)))
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(
            f"--timezone {name}: no such zone. Give one such as Europe/Berlin, or +02:00."
        ) from error


def open_files(files: Sequence[File], options: ReadOptions, zone: tzinfo | None) -> Contents:
    base = Context(zone, options.signals, options.packets)
    readings: dict[File, list[Reading]] = {}
    refused, documents, accounted = {}, [], set[str]()
    for file in files:
        if _DOCUMENT.search(file.name):
            documents.append(file.name)
        elif file.name not in accounted:
            try:
                readings[file] = registry.read(file, base.answering(options.hints, file.name))
            except Unrecognised as error:
                refused[file.name] = str(error)
            else:
                accounted.update(name for each in readings[file] for name in each.companions)
    refused = {name: why for name, why in refused.items() if name not in accounted}
    notices = [Notice(f"Not read: {why}", "warning") for why in refused.values()]
    if documents:
        notices.append(Notice(f"Not read, as they hold no samples: {listed(documents)}."))
    local = [file for file, found in readings.items() if any(each.local_time for each in found)]
    if zone is None and local:
        shown = {each.utc_offset_s: file for file, found in readings.items() for each in found}
        offsets = [offset for offset in shown if offset is not None]
        source = "Give --timezone to change that"
        if len(offsets) == 1:
            zone = timezone(timedelta(seconds=offsets[0]))
            source = f"That is the zone that {shown[offsets[0]].name} shows"
            for file in local:
                readings[file] = registry.read(
                    file, replace(base, zone=zone).answering(options.hints, file.name)
                )
        names = listed([file.name for file in local])
        notices.append(
            Notice(f"The times in {names} name no zone and are read as {zone or 'UTC'}. {source}.")
        )
    unmatched = []
    for key in base.answering(
        {key.rpartition(":")[2]: value for key, value in options.hints.items()}, ""
    ).names:
        if key not in base.matched:
            spelled = next(each for each in options.hints if squash(each).endswith(key))
            unmatched.append(Notice(f"--read {spelled}: the dataset has no column of that name.", "warning"))
    return Contents(
        [Item(file, each) for file in readings for each in readings[file]], refused, zone, notices, unmatched
    )


def listed(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
