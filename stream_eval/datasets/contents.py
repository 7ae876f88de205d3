"""Opens each file of a dataset, and works out the zone of the times that name none."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stream_eval.datasets.dataset import Dataset, ReadOptions
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Notice
from stream_eval.formats import registry
from stream_eval.formats.base import Clock, Context, During, Reading, Span, listed
from stream_eval.formats.files import File, Unrecognised, disk_file
from stream_eval.formats.table.binary_tables import as_text
from stream_eval.signals import TEXT_SIGNALS

_DOCUMENT = re.compile(
    r"(?i)(\.(md|pdf|docx?|html?|png|jpe?g|py|ipynb)|(^|/)(readme|licen[cs]e)[^/]*|_info\.json)$"
)
LOG_MARGIN_S = 30.0  # this allows for two clocks to differ; any more would count as time left unscored


@dataclass(frozen=True, slots=True)
class Item:
    """One device's data in one file, and what must be done to it to put it on its clock."""

    file: File
    reading: Reading
    passed_over: frozenset[str] = frozenset()
    """The file holds these signals too, though they are not among the reading's streams."""
    shift_s: float = 0.0
    clock: Clock | None = None
    moved: Mapping[str, str] = field(default_factory=dict)
    """Each of these signals goes to a reference, where the file holds both sides."""


@dataclass(frozen=True, slots=True)
class Contents:
    items: list[Item]
    refused: dict[str, str]
    """This maps the name of each file that no reader took to the reason."""
    zone: tzinfo | None
    notices: list[Notice]
    unmatched: list[Notice]
    """These notices are about `--read` answers for columns that none of the files has."""


def zone_named(name: str | None) -> tzinfo | None:
    """Find the zone that the user names: an IANA zone, or an offset such as `+02:00`."""
    if not name:
        return None
    if found := re.fullmatch(r"(?i)(?:utc)?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name):
        return timezone(int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)))
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        way = "Give one such as Europe/Berlin, or +02:00."
        raise InputError(f"--timezone {name}: no such zone. {way}") from error


def open_files(
    files: Sequence[File], options: ReadOptions, zone: tzinfo | None, others: Sequence[Item] = ()
) -> Contents:
    """Open the files. An all-day log is cut to the time of the rest, and of `others`, which are open."""
    base = Context(zone, options.signals, options.packets, options.first_eeg_channel)
    readings: dict[File, list[Item]] = {}
    refused, documents = {}, []
    claims: dict[str, File] = {}

    def read(file: File, zone: tzinfo | None) -> list[Item]:
        context = replace(base, zone=zone).answering(options.hints, file.name)
        found = registry.read(file, context)
        return [Item(file, reading, frozenset(context.passed_over)) for reading in found]

    def tables(file: File) -> list[File]:
        try:
            return as_text(file)
        except Unrecognised as error:
            refused[file.name] = str(error)
            return []

    personal = [file.name for file in files if registry.NOT_RECORDINGS.search(file.name)]
    for file in (table for each in files if each.name not in personal for table in tables(each)):
        if _DOCUMENT.search(file.name):
            documents.append(file.name)
        elif file.name not in claims:
            try:
                readings[file] = read(file, zone)
            except Unrecognised as error:
                refused[file.name] = str(error)
            else:
                claims |= {name: file for item in readings[file] for name in item.reading.companions}
    # A record's segment can be read alone, and may have been before the record claimed it.
    readings = {file: items for file, items in readings.items() if not _is_a_part(items, claims, readings)}
    refused = {name: why for name, why in refused.items() if name not in claims}
    notices = [Notice(f"Not read: {why}", "warning", code="file-unread") for why in refused.values()]
    if personal:
        text = f"Not opened, as they are an account's routes, profile and other records: {listed(personal)}."
        notices.append(Notice(text, code="account-files"))
    if documents:
        text = f"Not read, as they hold no samples: {listed(documents)}."
        notices.append(Notice(text, code="documents-unread"))
    local = [file for file, found in readings.items() if any(each.reading.local_time for each in found)]
    if zone is None and local:
        shown = {each.reading.utc_offset_s: file for file, found in readings.items() for each in found}
        offsets = [offset for offset in shown if offset is not None]
        source = "Give --timezone to change that"
        if len(offsets) == 1:
            zone = timezone(timedelta(seconds=offsets[0]))
            source = f"That is the zone that {shown[offsets[0]].name} shows"
            for file in local:
                readings[file] = read(file, zone)
        names = listed([file.name for file in local])
        text = f"The times in {names} name no zone and are read as {zone or 'UTC'}. {source}."
        notices.append(Notice(text, code="zone-assumed"))
    known = {item.file: [each for each in others if each.file is item.file] for item in others} | readings
    cut, said = narrow({file: [item.reading for item in items] for file, items in known.items()})
    readings |= {file: [Item(file, each) for each in found] for file, found in cut.items()}
    notices += said
    unmatched = [
        Notice(f"--read {key}: the dataset has no column of that name.", "warning", code="answer-unused")
        for key, value in options.hints.items()
        if base.answering({key.rpartition(":")[2]: value}, "").names.keys() - base.matched
    ]
    return Contents(list(chain(*readings.values())), refused, zone, notices, unmatched)


def open_file(path: Path, options: ReadOptions, beside: Dataset | None) -> Contents:
    """Open one file that belongs `beside` a dataset, and so has that dataset's zone."""
    zone = zone_named(options.timezone or (beside.info.zone if beside else None))
    contents = open_files([disk_file(path, str(path))], replace(options, signals=None), zone)
    if not contents.items:
        raise nothing_read(path, contents)
    return contents


def nothing_read(path: Path, contents: Contents) -> InputError:
    reasons = list(contents.refused.values()) or [each.text for each in contents.notices]
    if path.name in contents.refused or str(path) in contents.refused:
        return InputError(reasons[0])
    more = [f"And so for {len(reasons) - 5} more files."] if len(reasons) > 5 else []
    return InputError("\n".join([f"{path} holds no recording that can be read.", *reasons[:5], *more]))


def _is_a_part(items: list[Item], claims: dict[str, File], readings: dict[File, list[Item]]) -> bool:
    """Tell whether another file accounts for these readings' file, and for all that they account for."""
    if not items or (whole := claims.get(items[0].file.name, items[0].file)) is items[0].file:
        return False
    claimed = {name for item in readings[whole] for name in item.reading.companions}
    return all(claimed.issuperset(i.reading.companions) for i in items if i.reading.role != "reference")


def narrow(readings: Mapping[File, list[Reading]]) -> tuple[dict[File, list[Reading]], list[Notice]]:
    """Cut each watch's all-day log down to the time in which the other devices recorded.

    The samples are to be put in the place of the reading that stood in for them.
    """
    logs: dict[str, dict[File, During]] = {}
    for file in sorted(readings, key=lambda file: file.size):
        for each in readings[file]:
            if each.during:
                logs.setdefault(each.device, {})[file] = each.during
    cut: dict[File, list[Reading]] = {}
    notices, span = [], None
    # Where there are only logs, the shortest is read whole and sets the span for the others.
    for device, files in logs.items():
        span = span or _span(each for found in {**readings, **cut}.values() for each in found)
        found = {file: during(span) for file, during in files.items()}
        if span and any(found.values()):
            text = f"Of {device}'s log only {_in_words(span)} is read, when the other files were recorded."
            notices.append(Notice(text, code="log-narrowed"))
        elif span:
            text = f"{device}'s log has nothing from {_in_words(span)}, when the other files were recorded."
            notices.append(Notice(f"{text} Check --timezone.", "warning", code="log-elsewhere"))
            found = {file: during(None) for file, during in files.items()}
        if not any(found.values()):
            raise InputError(f"{next(iter(files)).name} has no heart rates. Export it again, or take it out.")
        cut |= found
    return cut, notices


def _span(readings: Iterable[Reading]) -> Span | None:
    first, last = math.inf, -math.inf
    chunks = (event for each in readings for event in each.events() if isinstance(event, Chunk))
    for each in chunks:
        if len(each.t) and each.stream.clock == "unix" and each.stream.signal not in TEXT_SIGNALS:
            first, last = min(first, float(each.t.min())), max(last, float(each.t.max()))
    return (first - LOG_MARGIN_S, last + LOG_MARGIN_S) if first <= last else None


def _in_words(span: Span) -> str:
    first, last = (datetime.fromtimestamp(each, UTC) for each in span)
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
