"""Opens what stream-eval recorded. Replay is exact because it reads the journal, never the CSV files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from stream_eval.datasets.dataset import Dataset, ReadOptions
from stream_eval.datasets.devices import device_named
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Event, Notice, Packets
from stream_eval.formats.files import File
from stream_eval.recording.journal import Reader
from stream_eval.recording.manifest import (
    JOURNAL,
    MANIFEST,
    changed_files,
    files_of,
    manifest_of,
    without_crc,
)
from stream_eval.recording.run_folder import LOOSE_JOURNAL


def open_recorded(path: Path, options: ReadOptions = ReadOptions()) -> Dataset | None:  # noqa: B008 (frozen)
    """A release zip, packed or unpacked, a run's folder, or its journal. None if there is no journal.

    `options.signals` has no effect, since the run's result describes every stream.
    """
    files = files_of(path)
    file = files.get(JOURNAL) or files.get(LOOSE_JOURNAL)
    if file is None:
        return None
    if file.on_disk is None and path.is_file():
        # Frames have their own checksums. The zip's would end a salvage before the last intact ones.
        file = without_crc(file, path)
    manifest = manifest_of(files, path)
    notices = _changes(path, changed_files(files, manifest), options) if manifest else []
    with _reading(file, path) as reader:
        recorded = reader.read_settings()
    devices = manifest.devices if manifest else _devices(file, path)
    settings = replace(recorded, device=options.device or recorded.device)
    if settings.device not in (*devices, recorded.device):
        raise InputError(
            f"{path} has no device {settings.device}. Give --device one of: {', '.join(devices)}."
        )
    if options.timezone not in (None, reader.info.zone):
        text = "The time zone given has no effect: a recording holds Unix times."
        notices.append(Notice(text, "warning", code="time-zone-unused"))
    references = [device for device in devices if device not in (settings.device, OPERATOR)]
    chosen = (
        [device_named(references, options.reference, "--reference ")] if options.reference else references
    )
    return Dataset(
        device=settings.device,
        references=tuple(chosen),
        feeds=(lambda: _events(file, path, options.packets, set(references) - set(chosen)),),
        progress=lambda: file.done / file.size,
        info=reader.info,
        notices=tuple(notices),
        named_reference=manifest.reference if manifest else "",
        recorded=settings,
    )


def _changes(path: Path, changed: list[str], options: ReadOptions) -> list[Notice]:
    if JOURNAL in changed and options.hints.get("damaged") != "salvage":
        raise InputError(
            f"{path}: {JOURNAL} does not match its checksum in {MANIFEST}, so it was damaged or altered. "
            "Use another copy, or add --read damaged=salvage to read what is intact."
        )
    return [_changed(name) for name in changed]


def _changed(name: str) -> Notice:
    if name == JOURNAL:
        text = f"{name} does not match its checksum. The result may not be the run's."
        return Notice(text, "error", code="journal-changed")
    text = f"{name} is missing or changed. That changes no score: only the journal is read."
    return Notice(text, "warning", code="file-changed")


def _devices(file: File, path: Path) -> list[str]:
    with _reading(file, path) as reader:
        return list(dict.fromkeys(device for frame, _ in reader.frames() for device in frame.devices()))


@contextmanager
def _reading(file: File, path: Path) -> Iterator[Reader]:
    with file.open() as stream:
        yield Reader(stream, str(path) if file.on_disk == path else f"{path}: {file.name}")


def _events(file: File, path: Path, packets: bool, unused: set[str]) -> Iterator[Event]:
    with _reading(file, path) as reader:
        for event in reader.events():
            file.done = reader.position
            device = getattr(getattr(event, "stream", event), "device", "")
            if device not in unused and (packets or not isinstance(event, Packets)):
                yield event
        file.done = file.size
