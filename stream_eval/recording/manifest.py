"""`run.json`: which run a release zip holds, how its clocks relate, its result and its checksums.

A recording is read in the same way from its zip and from the folder that it was unpacked to.
"""

import codecs
import hashlib
import posixpath
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path

import msgspec
from msgspec import Struct

from stream_eval.errors import InputError
from stream_eval.formats.files import File, members
from stream_eval.formats.inflate import as_stored
from stream_eval.recording.journal import check_version
from stream_eval.recording.run_folder import LOOSE_JOURNAL
from stream_eval.results import Result, RunInfo

MANIFEST = "run.json"
JOURNAL = "journal/events.journal"
FORMAT = "stream-eval recording"
MAX_MANIFEST_BYTES = 256 << 20  # a day's result takes about 10 MB
VERIFYING_THREADS = 4  # inflating and hashing release the GIL


class Synchronisation(Struct, frozen=True, kw_only=True):
    """How the reference's `LocalTimestamp` was made."""

    synchronised: bool
    """The clocks are not synchronised if they were never aligned, or if their alignment is in doubt."""
    note: str
    includes_beat_delay: bool = False
    model: list[tuple[float, float]] = []
    """The model is points of device time and offset (reference minus device), joined by straight lines."""


class Manifest(RunInfo, frozen=True, kw_only=True):
    format: str = FORMAT
    format_version: int
    software: str
    complete: bool
    """A run is not complete if it was interrupted or part of it was lost."""
    device: str
    reference: str
    devices: list[str]
    """These devices have data in this zip. A reference that was read from notes has none."""
    clock: Synchronisation
    files: dict[str, str]
    """This maps each CSV file to the stream that it holds."""
    checksums: dict[str, str]
    """Every other file of the zip has its SHA-256 here."""
    result: msgspec.Raw
    """The result is left undecoded, so that a recording opens whatever becomes of the result's fields."""


class _Identity(Struct):
    format: str
    format_version: int


def files_of(path: Path) -> dict[str, File]:
    """Gives a recording's files by name. They may sit in a top folder, as in a zip that was made anew."""
    files = members(path)
    if path.is_file() and path.suffix == Path(LOOSE_JOURNAL).suffix:
        return {LOOSE_JOURNAL: files[0]}
    top = posixpath.commonpath([posixpath.dirname(file.name.removesuffix(JOURNAL)) for file in files])
    return {file.name.removeprefix(f"{top}/"): file for file in files}


def without_crc(file: File, path: Path) -> File:
    """Gives the journal in the zip at `path`, to be read to its end although the zip's CRC may be wrong.

    A damaged file's last piece is otherwise withheld, which would cost a salvage its last intact frames.
    """
    if not zipfile.is_zipfile(path):
        return file
    archive = zipfile.ZipFile(path)  # closed when the file that is returned is gone
    entry = next((each for each in archive.infolist() if each.filename == file.name), None)
    if entry is None or entry.compress_type != zipfile.ZIP_STORED:
        return file
    return replace(file, opener=lambda: as_stored(archive, entry))


def checksum(file: File) -> str:
    digest = hashlib.sha256()
    for piece in file.pieces():
        digest.update(piece)
    return digest.hexdigest()


def manifest_of(files: Mapping[str, File], path: Path) -> Manifest | None:
    file = files.get(MANIFEST)
    if file is None:
        return None
    name, text = f"{path}: {MANIFEST}", file.read(MAX_MANIFEST_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if FORMAT.encode() not in text:  # another program's file of the same name
        return None
    if len(text) > MAX_MANIFEST_BYTES:
        raise InputError(f"{name} is larger than {MAX_MANIFEST_BYTES >> 20} MiB, so it is not a manifest.")
    try:
        check_version(msgspec.json.decode(text, type=_Identity).format_version, name)
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{name} is damaged ({error}). Restore it, or delete it to read the rest."
        ) from error


def changed_files(files: Mapping[str, File], manifest: Manifest) -> list[str]:
    """Names the files that are missing, unreadable or not as they were written."""

    def is_changed(name: str) -> bool:
        try:
            return name not in files or checksum(files[name]) != manifest.checksums[name]
        except InputError:
            return True

    with ThreadPoolExecutor(VERIFYING_THREADS) as pool:
        return list(compress(manifest.checksums, pool.map(is_changed, manifest.checksums)))


def read_manifest(path: Path) -> Manifest | None:
    """Reads the manifest of a release zip, packed or unpacked, or None if stream-eval did not record it."""
    return manifest_of(files_of(path), path)


def read_result(path: Path) -> Result | None:
    """Reads the result stored in a release zip. If that is None, replay the zip to get one."""
    manifest = read_manifest(path)
    if manifest is None or bytes(manifest.result) == b"null":
        return None
    try:
        return msgspec.json.decode(manifest.result, type=Result)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path}: its stored result cannot be read ({error}). Replay it to get one."
        ) from error
