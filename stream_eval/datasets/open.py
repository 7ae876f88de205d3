"""Opens a zip, a folder or one file as a dataset, be it a device's files or what stream-eval recorded."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from stream_eval.datasets import feeds, steps
from stream_eval.datasets.contents import nothing_read, open_file, open_files, zone_named
from stream_eval.datasets.dataset import Dataset, Feed, ReadOptions
from stream_eval.datasets.devices import (
    OWN_ECG,
    assign,
    data_folder,
    device_named,
    device_of,
    made_from_the_ecg,
    references_of,
    shared_signals,
    under_test,
    with_own_ecg,
)
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Event, Notice, Packets
from stream_eval.formats.base import ANNOTATIONS, RAW_SIGNALS, condensed, listed
from stream_eval.formats.emotibit.tags import ALWAYS_READ, RAW_LAYOUT, TAGS
from stream_eval.formats.files import File, members
from stream_eval.recording.journal import Reader
from stream_eval.recording.manifest import (
    JOURNAL,
    MANIFEST,
    changed_files,
    files_of,
    manifest_of,
    read_manifest,
    without_crc,
)
from stream_eval.recording.names import ReleaseName, parse_release_name
from stream_eval.recording.run_folder import LOOSE_JOURNAL
from stream_eval.results import RunInfo

DEFAULTS = ReadOptions()
_OF_A_RUN = re.compile(r".*\.(zip|log|html|png)|result\.json|(epochs|beats|intervals|responses|labels)\.csv")
# EEG is not light: a reference's board often carries its many channels unused, and they are slow to parse.
LIGHT_SIGNALS = frozenset({*RAW_SIGNALS, *(tag.signal for tag in TAGS.values())} - {"eeg"})
_OPTIONAL_SIGNALS = RAW_SIGNALS | {tag.signal for tag in TAGS.values()} - ALWAYS_READ


def open_dataset(path: Path, options: ReadOptions = DEFAULTS, *, any_device: bool = False) -> Dataset:
    """Open a dataset. With `any_device`, the first device is under test where there is doubt."""
    files, zone = members(path), zone_named(options.timezone)
    if recorded := open_recorded(path, options):
        return recorded
    if options.whole_device and options.signals is not None:
        options = replace(options, signals=options.signals | LIGHT_SIGNALS)
    contents = open_files(files, options, zone)
    if not contents.items:
        raise nothing_read(path, contents)
    name = path.resolve().name
    release = parse_release_name(name) or ReleaseName("", "")
    devices = assign(contents.items, release.reference)
    # Signals that were not asked for are read all the same if two devices have them, and so can be compared.
    more = shared_signals(devices) & _OPTIONAL_SIGNALS
    if options.whole_device and (tested := under_test(devices, options, release.reference)):
        more = more.union(*(item.passed_over for item in devices[tested]))
    if options.signals is not None and more - options.signals:
        contents = open_files(files, replace(options, signals=options.signals | more), zone)
        devices = assign(contents.items, release.reference)
    for file_name, why in contents.refused.items():
        if (folder := data_folder(file_name)) and device_of(folder) not in devices and len(devices) == 1:
            raise InputError(why)  # it is why there is nothing to compare
    device = under_test(devices, options, release.reference)
    records = [item.file.name for item in contents.items if item.reading.role == "device"]
    if len(records) > 1 and not any_device:
        raise InputError(f"{path} holds several records: {listed(records)}. Give one, or use `bench`.")
    if device is None and not any_device:
        raise InputError(
            f"{path} holds {listed(list(devices), 20)}. Say which is under test with --device NAME."
        )
    device = device or next(iter(devices))
    notices = contents.notices + contents.unmatched
    references = references_of(devices, device, options, notices)
    told = options.told("steps_clock")
    notices += steps.refile(devices, device, references, told)
    kept = (device, *references, OPERATOR, ANNOTATIONS)
    devices = {name: items for name, items in devices.items() if name in kept}
    placed = feeds.placed_files(devices, device, contents.zone, notices)
    references = [owner for owner in devices if owner not in (device, OPERATOR)]
    if both := with_own_ecg(devices, device):
        ecg = next(name for name in (OWN_ECG, f"{device}_{OWN_ECG}") if name not in devices)
        # `inspect` scores nothing, so it need not ask.
        told = options.told("hr_from") or ("pulse" if any_device else None)
        moved = dict.fromkeys(made_from_the_ecg(devices[device], told), ecg)
        placed[device] = [replace(each, moved=moved) for each in placed[device]]
        references.append(ecg)
        text = f"{both.file.name} holds a pulse and an ECG on one clock, so the ECG is the reference."
        notices.append(Notice(text, code="own-ecg"))
    found = tuple(feed for owner in placed for feed in feeds.device_feeds(owner, placed[owner], notices))
    if not found and options.signals is None:
        raise InputError(f"{path} holds no samples. {' '.join(notice.text for notice in notices[-1:])}")
    # Raw packets are read although their streams are not known beforehand.
    items = list(chain(*devices.values()))
    used = {item.file for item in items if item.reading.streams or item.reading.layout == RAW_LAYOUT}
    total = max(1, sum(file.size for file in used))
    for file in used:
        file.done = 0
    info = RunInfo(
        dataset=name,
        procedure=release.procedure,
        version=release.version,
        subject=_folder_value(path, "sub"),
        session=_folder_value(path, "ses"),
        zone=options.timezone or str(contents.zone or ""),
        simulated=any(f.name.endswith("SIMULATED.md") for f in files),
    )
    return Dataset(
        device,
        tuple(references),
        found,
        lambda: sum(file.done for file in used) / total,
        info,
        tuple(condensed(notices)),
        release.reference,
        inferences=tuple((item.file.name, each) for item in items for each in item.reading.inferences),
    )


def read_file(
    path: Path,
    device: str,
    options: ReadOptions = DEFAULTS,
    *,
    algorithm: str = "",
    beside: Dataset | None = None,
) -> Feed:
    """Read one file, such as an algorithm's predictions, as streams of `device`.

    Given the dataset that it belongs `beside`, relative times count from the first sample of that
    dataset's device, and local times are in its zone.
    """
    contents = open_file(path, options, beside)
    unplaced = any(item.reading.origin != "fixed" for item in contents.items)
    start = feeds.start_in(beside, beside.device) if beside and unplaced else None
    files = [feeds.place(item, start, contents.zone) for item in contents.items]
    notices = [*contents.notices, *(each for item in contents.items for each in feeds.said_of(item))]
    found = feeds.device_feeds(device, files, notices, algorithm)
    return lambda: chain(*(feed() for feed in found), notices)


def _folder_value(path: Path, key: str) -> str:
    """Find the subject or the session in the nearest folder that is named like `sub-01`."""
    found = (re.fullmatch(rf"{key}-([^_]+)", part) for part in reversed(path.resolve().parts))
    return next((each[1] for each in found if each), "")


def open_recorded(path: Path, options: ReadOptions = DEFAULTS) -> Dataset | None:
    """Open a release zip, packed or unpacked, a run's folder or its journal. With no journal, give None.

    Replay is exact because it reads the journal, never the CSV files.
    `options.signals` has no effect, since the run's result describes every stream.
    """
    files = files_of(path)
    file = files.get(JOURNAL) or files.get(LOOSE_JOURNAL)
    if file is None:
        packed = _zip_of_run(path, files)
        return open_recorded(packed, options) if packed else None
    if file.on_disk is None and path.is_file():
        # Frames have their own checksums. The zip's would end a salvage before the last intact ones.
        file = without_crc(file, path)
    manifest = manifest_of(files, path)
    notices = [_changed(name, path, options) for name in changed_files(files, manifest)] if manifest else []
    called = str(path) if file.on_disk == path else f"{path}: {file.name}"
    with file.open() as stream:
        reader = Reader(stream, called)
        recorded = reader.read_settings()
    if manifest:
        devices = manifest.devices
    else:
        with file.open() as stream:
            frames = Reader(stream, called).frames()
            devices = list(dict.fromkeys(device for frame, _ in frames for device in frame.devices()))
    device = options.device or recorded.device
    if device not in (*devices, recorded.device):
        raise InputError(f"{path} has no device {device}. Give --device one of: {', '.join(devices)}.")
    if options.timezone not in (None, reader.info.zone):
        text = "The time zone given has no effect: a recording holds Unix times."
        notices.append(Notice(text, "warning", code="time-zone-unused"))
    others = [name for name in devices if name not in (device, OPERATOR)]
    references = [device_named(others, options.reference, "--reference ")] if options.reference else others
    return Dataset(
        device=device,
        references=tuple(references),
        feeds=(lambda: _events(file, called, options.packets, set(others) - set(references)),),
        progress=lambda: file.done / file.size,
        info=reader.info,
        notices=tuple(notices),
        named_reference=manifest.reference if manifest else "",
        recorded=replace(recorded, device=device),
    )


def _zip_of_run(path: Path, files: Mapping[str, File]) -> Path | None:
    """Finds the zip in a finished run's folder, where all else is the report and the links' logs."""
    if not path.is_dir() or not all(_OF_A_RUN.fullmatch(file.path.name) for file in files.values()):
        return None
    zips = [
        f.on_disk for f in files.values() if f.suffix == ".zip" and f.on_disk and read_manifest(f.on_disk)
    ]
    if len(zips) > 1:
        names = listed([str(each) for each in zips], 20)
        raise InputError(f"{path} holds several recordings: {names}. Give one of them.")
    return next(iter(zips), None)


def _changed(name: str, path: Path, options: ReadOptions) -> Notice:
    if name != JOURNAL:
        text = f"{name} is missing or changed. That changes no score: only the journal is read."
        return Notice(text, "warning", code="file-changed")
    if options.hints.get("damaged") != "salvage":
        raise InputError(
            f"{path}: {JOURNAL} does not match its checksum in {MANIFEST}, so it was damaged or altered. "
            "Use another copy, or add --read damaged=salvage to read what is intact."
        )
    text = f"{name} does not match its checksum. The result may not be the run's."
    return Notice(text, "error", code="journal-changed")


def _events(file: File, called: str, packets: bool, unused: set[str]) -> Iterator[Event]:
    with file.open() as stream:
        reader = Reader(stream, called)
        for event in reader.events():
            file.done = reader.position
            device = getattr(getattr(event, "stream", event), "device", "")
            if device not in unused and (packets or not isinstance(event, Packets)):
                yield event
        file.done = file.size
