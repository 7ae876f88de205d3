"""Turns a run's loose journal into one release zip for each reference.

The journal is removed last, after every zip is in place and has been read back. So packing can be cut
off at any moment and done again.
"""

import os
import shutil
import zipfile
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from stream_eval.align.model import Points
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR
from stream_eval.formats.files import File
from stream_eval.formats.inflate import open_member
from stream_eval.recording import journal
from stream_eval.recording.archive import Member, write_zip
from stream_eval.recording.manifest import JOURNAL, MANIFEST, Manifest, Synchronisation, checksum, manifest_of
from stream_eval.recording.names import release_name
from stream_eval.recording.run_folder import LOOSE_JOURNAL, RESERVE, InUse, Lock, in_use, sync, sync_folder
from stream_eval.recording.signal_files import SignalFiles
from stream_eval.results import Result
from stream_eval.text import numbered

FREEFORM = "freeform", "0.0.0"
NO_REFERENCE = "no-reference"
SCRATCH = ".packing"
DAMAGED_JOURNAL = "damaged"
THREADS = 3  # formatting, deflating and hashing release the GIL; more would wait for the one that reads
# A NumPy number in a result is no reason to fail.
_json = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode

CLOCK_DOUBTS = frozenset({"never-locked", "offset-contradicted", "streams-out-of-step", "step-suspected"})
"""The evaluator doubts a clock in notices that have these codes."""
NEVER = Synchronisation(
    synchronised=False, note="Never synchronised: the reference's LocalTimestamp is on its own clock."
)


def unrecovered(folder: Path) -> list[Path]:
    """Lists the folders of interrupted runs in or under `folder`. A run in progress is not one."""
    found = (Path(directory) for directory, _, names in os.walk(folder) if LOOSE_JOURNAL in names)
    return sorted(directory for directory in found if not in_use(directory))


def pack(directory: Path, result: Result | None = None) -> list[Path]:
    """Gives the zips. With no result they have no scores and no clock model, but all the data."""
    scratch, loose = directory / SCRATCH, directory / LOOSE_JOURNAL
    if not loose.exists():
        raise InputError(
            f"{loose} is gone: it was packed or moved. If it was moved, run recover on it there."
        )
    try:
        with closing(Lock(directory)), ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            (directory / RESERVE).unlink(missing_ok=True)
            with ThreadPoolExecutor(THREADS) as pool:
                run = _Run(directory, result, pool)
                zips = [run.release(reference) for reference in run.references()]
            sync_folder(directory)
            shutil.rmtree(scratch)
            if run.damaged:  # what could not be read here is not ours to destroy
                names = (directory / f"{name}.journal" for name in numbered(DAMAGED_JOURNAL))
                loose.rename(next(path for path in names if not os.path.lexists(path)))
            else:
                loose.unlink()
    except InUse:
        raise InputError(f"Another process is recording or packing {directory}. Let it finish.") from None
    except OSError as error:
        raise InputError(
            f"Cannot pack {directory}: {error.strerror or error}. The journal is kept. Put that right or "
            f'move the folder, then run: stream-eval recover "{directory}"'
        ) from error
    return zips


class _Run:
    """The loose journal, read through into the files that the zips are made from."""

    def __init__(self, directory: Path, result: Result | None, pool: Executor) -> None:
        self._directory, self._result, self._pool = directory, result, pool
        self._scratch, loose = directory / SCRATCH, directory / LOOSE_JOURNAL
        self._settings = journal.settings_in(loose)
        models: dict[str, Points] | None = None
        if result and result.streams:  # with no streams scoring failed, and retiming is part of scoring
            models = {
                each.reference: synchronisation(result, each.reference).model for each in result.pairings
            }
        self._tables = SignalFiles(self._scratch, self._settings.device, models, pool)
        # This copy has only the intact frames. It is not deflated, so that each can be salvaged alone.
        self._journal = Member(JOURNAL, self._scratch / "journal", deflated=False)
        self._devices: dict[str, None] = {}
        with loose.open("rb") as source:
            reader = journal.Reader(source, str(loose))
            self._journal.append(journal.opening(self._settings, reader.info))
            for frame, stored in reader.frames():
                self._journal.append(stored)
                self._tables.add(frame)
                self._devices |= dict.fromkeys(frame.devices())
        self._tables.finish()
        self._journal.append(journal.closing(reader.whole))
        self._info, self._whole, self.damaged = reader.info, reader.whole, bool(reader.damaged_bytes)

    def references(self) -> list[str]:
        """Each reference with data of its own gets a zip. If there is none, notes or labels name the zip."""
        recorded = [device for device in self._devices if device not in (self._settings.device, OPERATOR)]
        derived = [pairing.reference for pairing in self._result.pairings] if self._result else []
        return recorded or sorted(derived, key=lambda name: name == OPERATOR)[:1] or [NO_REFERENCE]

    def release(self, reference: str) -> Path:
        others = self._devices.keys() - {self._settings.device, OPERATOR, reference}
        members = [member for member, (device, _) in self._tables.files.items() if device not in others]
        members.append(self._journal_without(others) if others else self._journal)
        manifest = self._manifest(reference, others, members)
        members.append(Member(MANIFEST, self._scratch / "manifest"))
        members[-1].append(msgspec.json.format(_json(manifest), indent=1) + b"\n")
        draft = self._scratch / "draft"
        with draft.open("wb") as file:
            write_zip(file, members)
            sync(file)
        if not _holds(draft, manifest, self._pool):
            raise OSError("a zip did not read back as it was written")
        # Case is ignored, so that the folder can be copied to any file system.
        present = {path.name.casefold(): path for path in self._directory.iterdir()}
        for name in numbered(Path(release_name(manifest.procedure, manifest.version, reference)).stem):
            target = present.get(f"{name}.zip".casefold(), self._directory / f"{name}.zip")
            if not os.path.lexists(target):  # the lock keeps it so; a hard link would fail on FAT
                draft.rename(target)
                break
            if _holds(target, manifest, self._pool):  # an attempt that was cut off has made it already
                break
        return target

    def _journal_without(self, others: set[str]) -> Member:
        member = Member(JOURNAL, self._scratch / "journal-of-one-reference", deflated=False)
        member.append(journal.opening(self._settings, self._info))
        with self._journal.path.open("rb") as file:
            for frame, stored in journal.Reader(file, str(self._journal.path)).frames():
                member.append(journal.without(frame, stored, others))
        member.append(journal.closing(self._whole))
        return member

    def _manifest(self, reference: str, others: set[str], members: list[Member]) -> Manifest:
        info, result = self._info, self._result
        if result is not None:
            result = replace(
                result,
                pairings=[pairing for pairing in result.pairings if pairing.reference not in others],
                streams=[stream for stream in result.streams if stream.device not in others],
                notices=[notice for notice in result.notices if notice.device not in others],
                run=info,
            )
        info = replace(info, procedure=info.procedure or FREEFORM[0], version=info.version or FREEFORM[1])
        return Manifest(
            **asdict(info),
            format_version=journal.VERSION,
            software=f"stream-eval {version('stream-eval')}",
            complete=self._whole,
            device=self._settings.device,
            reference=reference,
            devices=[device for device in self._devices if device not in others],
            clock=synchronisation(result, reference),
            files={each.name: holds for each, (_, holds) in self._tables.files.items() if each in members},
            checksums={member.name: member.sha256.hexdigest() for member in members},
            result=msgspec.Raw(_json(result)),
        )


def _holds(path: Path, wanted: Manifest, pool: Executor) -> bool:
    """Tells whether the zip has the same events, and every other file of its manifest passes its CRC."""
    try:
        with zipfile.ZipFile(path) as archive:  # closed at once: Windows renames no open file
            files = {
                entry.filename: File(entry.filename, entry.file_size, partial(open_member, archive, entry))
                for entry in archive.infolist()
            }
            found = manifest_of(files, path)
            if found is None or found.reference != wanted.reference or {JOURNAL, *found.files} - files.keys():
                return False
            read_through = pool.map(lambda name: sum(map(len, files[name].pieces())), found.files)
            try:
                return checksum(files[JOURNAL]) == wanted.checksums[JOURNAL]
            finally:
                list(read_through)
    except (InputError, zipfile.BadZipFile, OSError):
        return False


def synchronisation(result: Result | None, reference: str) -> Synchronisation:
    """Says what a release zip may claim about its clocks."""
    if result is None:
        return NEVER
    pairing = next((each for each in result.pairings if each.reference == reference), None)
    if pairing is None or pairing.alignment.basis is None or pairing.alignment.offset_s is None:
        return NEVER
    alignment = pairing.alignment
    doubts = [
        notice.text
        for notice in result.notices
        if notice.code in CLOCK_DOUBTS and notice.device in (reference, pairing.device)
    ]
    if doubts:
        note = "In doubt: the reference's LocalTimestamp was moved by the model, which may be wrong. "
        note += " ".join(dict.fromkeys(doubts))
    else:
        note = f"The reference's LocalTimestamp is on the device's clock (basis: {alignment.basis})."
    if alignment.includes_beat_delay:
        note += " The offset includes the delay of the device's beats, so beats line up in the files."
    return Synchronisation(
        synchronised=not doubts,
        note=note,
        includes_beat_delay=alignment.includes_beat_delay,
        model=alignment.applied_model or alignment.model or [(0.0, pairing.alignment.offset_s)],
    )
