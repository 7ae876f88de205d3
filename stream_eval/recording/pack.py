"""Turns a run's loose journal into one release zip for each reference.

The journal is removed last, after every zip is in place and has been read back. So packing can be cut
off at any moment and done again.
"""

import os
import shutil
import zipfile
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec

from stream_eval.align.model import Points
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Settings
from stream_eval.formats.files import BLOCK_BYTES, File
from stream_eval.formats.inflate import open_member
from stream_eval.recording import journal
from stream_eval.recording.archive import Member, write_zip
from stream_eval.recording.manifest import Manifest, manifest_of
from stream_eval.recording.names import release_name
from stream_eval.recording.run_folder import LOOSE_JOURNAL, RESERVE, InUse, Lock, in_use, sync, sync_folder
from stream_eval.recording.signal_files import CsvFile, SignalFiles, numbered
from stream_eval.recording.stored import JOURNAL, MANIFEST, checksum
from stream_eval.recording.synchronisation import synchronisation
from stream_eval.results import Result, RunInfo

FREEFORM = "freeform", "0.0.0"
NO_REFERENCE = "no-reference"
SCRATCH = ".packing"
DAMAGED_JOURNAL = "damaged"
THREADS = 3  # formatting, deflating and hashing release the GIL; more would wait for the one that reads
# A NumPy number in a result is no reason to fail.
_json = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode


@dataclass(frozen=True, slots=True)
class _Run:
    """The loose journal, read through."""

    settings: Settings
    info: RunInfo
    devices: list[str]
    files: list[CsvFile]
    journal: Member
    """A copy with only the intact frames, closed. It is not deflated, so each can be salvaged alone."""
    whole: bool
    damaged: bool


def unrecovered(folder: Path) -> list[Path]:
    """The folders of the interrupted runs in or under `folder`. A run in progress is not one."""
    found = (Path(directory) for directory, _, names in os.walk(folder) if LOOSE_JOURNAL in names)
    return sorted(directory for directory in found if not in_use(directory))


def pack(directory: Path, result: Result | None = None) -> list[Path]:
    """With no result there are no scores and no clock model, and the data is kept all the same."""
    scratch, loose = directory / SCRATCH, directory / LOOSE_JOURNAL
    if not loose.exists():
        raise InputError(
            f"{loose} is gone: it was packed or moved. If it was moved, run recover on it there."
        )
    try:
        lock = Lock(directory)
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            (directory / RESERVE).unlink(missing_ok=True)
            with ThreadPoolExecutor(THREADS) as pool:
                run = _read(loose, scratch, result, pool)
                zips = [_release(run, name, result, directory, pool) for name in _references(run, result)]
            sync_folder(directory)
            shutil.rmtree(scratch)
            if run.damaged:  # what could not be read here is not ours to destroy
                names = (directory / f"{name}.journal" for name in numbered(DAMAGED_JOURNAL))
                loose.rename(next(path for path in names if not os.path.lexists(path)))
            else:
                loose.unlink()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.release()
    except InUse:
        raise InputError(f"Another process is recording or packing {directory}. Let it finish.") from None
    except OSError as error:
        raise InputError(
            f"Cannot pack {directory}: {error.strerror or error}. The journal is kept. Put that right or "
            f'move the folder, then run: stream-eval recover "{directory}"'
        ) from error
    return zips


def _read(loose: Path, scratch: Path, result: Result | None, pool: Executor) -> _Run:
    models: dict[str, Points] | None = None
    if result and result.streams:  # with none, scoring failed, and retiming is part of scoring
        models = {each.reference: synchronisation(result, each.reference).model for each in result.pairings}
    settings = journal.settings_in(loose)
    files = SignalFiles(scratch, settings.device, models, pool)
    copy = Member(JOURNAL, scratch / "journal", deflated=False)
    devices: dict[str, None] = {}
    with loose.open("rb") as source:
        reader = journal.Reader(source, str(loose))
        copy.append(journal.opening(settings, reader.info))
        for frame, stored in reader.frames():
            copy.append(stored)
            files.add(frame)
            devices |= dict.fromkeys(frame.devices())
    files.finish()
    copy.append(journal.closing(reader.whole))
    return _Run(
        settings, reader.info, list(devices), files.files, copy, reader.whole, bool(reader.damaged_bytes)
    )


def _references(run: _Run, result: Result | None) -> list[str]:
    """Those with data of their own. Notes and labels are in every zip, and name one if no device does."""
    recorded = [device for device in run.devices if device not in (run.settings.device, OPERATOR)]
    derived = [pairing.reference for pairing in result.pairings] if result else []
    return recorded or sorted(derived, key=lambda name: name == OPERATOR)[:1] or [NO_REFERENCE]


def _release(run: _Run, reference: str, result: Result | None, directory: Path, pool: Executor) -> Path:
    scratch = directory / SCRATCH
    others = set(run.devices) - {run.settings.device, OPERATOR, reference}
    files = [file for file in run.files if file.device not in others]
    members = [file.member for file in files]
    members.append(_journal_without(run, others, scratch) if others else run.journal)
    manifest = _manifest(run, reference, others, result, files, members)
    members.append(Member(MANIFEST, scratch / "manifest"))
    members[-1].append(msgspec.json.format(_json(manifest), indent=1) + b"\n")
    draft = scratch / "draft"
    with draft.open("wb") as file:
        write_zip(file, members)
        sync(file)
    if not _holds(draft, manifest, pool):
        raise OSError("a zip did not read back as it was written")
    # Case is ignored, so that the folder can be copied to any file system.
    present = {path.name.casefold(): path for path in directory.iterdir()}
    for name in numbered(Path(release_name(manifest.procedure, manifest.version, reference)).stem):
        target = present.get(f"{name}.zip".casefold(), directory / f"{name}.zip")
        if not os.path.lexists(target):  # the lock keeps it so; a hard link would fail on FAT
            draft.rename(target)
            break
        if _holds(target, manifest, pool):  # from an attempt that was cut off
            break
    return target


def _holds(path: Path, wanted: Manifest, pool: Executor) -> bool:
    """Whether the zip has the same events, and every other file of its manifest passes the zip's own CRC."""
    try:
        with zipfile.ZipFile(path) as archive:  # closed at once: Windows renames no open file
            files = {
                entry.filename: File(entry.filename, entry.file_size, partial(open_member, archive, entry))
                for entry in archive.infolist()
            }
            found = manifest_of(files, path)
            if found is None or found.reference != wanted.reference or {JOURNAL, *found.files} - files.keys():
                return False
            read_through = pool.map(_read_through, [files[name] for name in found.files])
            try:
                return checksum(files[JOURNAL]) == wanted.checksums[JOURNAL]
            finally:
                list(read_through)
    except (InputError, zipfile.BadZipFile, OSError):
        return False


def _read_through(file: File) -> None:
    with file.open() as stream:
        while stream.read(BLOCK_BYTES):
            pass


def _journal_without(run: _Run, others: set[str], scratch: Path) -> Member:
    member = Member(JOURNAL, scratch / "journal-of-one-reference", deflated=False)
    member.append(journal.opening(run.settings, run.info))
    with run.journal.path.open("rb") as file:
        for frame, stored in journal.Reader(file, str(run.journal.path)).frames():
            member.append(journal.without(frame, stored, others))
    member.append(journal.closing(run.whole))
    return member


def _manifest(
    run: _Run,
    reference: str,
    others: set[str],
    result: Result | None,
    files: list[CsvFile],
    members: list[Member],
) -> Manifest:
    info = run.info
    if result is not None:
        result = msgspec.structs.replace(
            result,
            pairings=[pairing for pairing in result.pairings if pairing.reference not in others],
            streams=[stream for stream in result.streams if stream.device not in others],
            notices=[notice for notice in result.notices if notice.device not in others],
            run=info,
        )
    info = msgspec.structs.replace(
        info, procedure=info.procedure or FREEFORM[0], version=info.version or FREEFORM[1]
    )
    return Manifest(
        **msgspec.structs.asdict(info),
        format_version=journal.VERSION,
        software=f"stream-eval {version('stream-eval')}",
        complete=run.whole,
        device=run.settings.device,
        reference=reference,
        devices=[device for device in run.devices if device not in others],
        clock=synchronisation(result, reference),
        files={file.member.name: file.holds for file in files},
        checksums={member.name: member.sha256.hexdigest() for member in members},
        result=msgspec.Raw(_json(result)),
    )
