"""`run.json`: which run a release zip holds, how its clocks relate, its result and its checksums."""

import codecs
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import Struct

from stream_eval.errors import InputError
from stream_eval.formats.files import File
from stream_eval.recording.journal import check_version
from stream_eval.recording.stored import MANIFEST, checksum, files_of
from stream_eval.results import Result, RunInfo

FORMAT = "stream-eval recording"
MAX_MANIFEST_BYTES = 256 << 20  # a day's result takes about 10 MB
VERIFYING_THREADS = 4  # inflating and hashing release the GIL
# Format 1 had no codes, so this notice of its results is known by its words.
FORMAT_1_UNFINISHED = "No verdict is given, as the procedure was stopped before its end."


class Synchronisation(Struct, frozen=True, kw_only=True):
    """How the reference's `LocalTimestamp` was made."""

    synchronised: bool
    """False if the clocks were never aligned, or if their alignment is in doubt."""
    note: str
    includes_beat_delay: bool = False
    model: list[tuple[float, float]] = []
    """Device time and offset (reference minus device): straight between the points, constant beyond them."""


class Manifest(RunInfo, frozen=True, kw_only=True):
    format: str = FORMAT
    format_version: int
    software: str
    complete: bool
    """False if the run was interrupted or part of it was lost."""
    device: str
    reference: str
    devices: list[str]
    """All that have data in this zip. A reference that was read from notes has none."""
    clock: Synchronisation
    files: dict[str, str]
    """The stream that each CSV file holds."""
    checksums: dict[str, str]
    """SHA-256 of every other file."""
    result: msgspec.Raw
    """Left undecoded, so that a recording opens whatever becomes of the result's fields."""


class _Identity(Struct):
    format: str
    format_version: int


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
    """Those that are missing, unreadable or not as they were written."""

    def intact(name: str) -> bool:
        try:
            return name in files and checksum(files[name]) == manifest.checksums[name]
        except InputError:
            return False

    with ThreadPoolExecutor(VERIFYING_THREADS) as pool:
        return [
            name
            for name, ok in zip(manifest.checksums, pool.map(intact, manifest.checksums), strict=True)
            if not ok
        ]


def read_manifest(path: Path) -> Manifest | None:
    """Of a release zip, packed or unpacked. None if stream-eval did not record it."""
    return manifest_of(files_of(path), path)


def read_result(path: Path) -> Result | None:
    """The result stored in a release zip. None if there is none: replay the zip to get one."""
    manifest = read_manifest(path)
    if manifest is None or bytes(manifest.result) == b"null":
        return None
    try:
        result = msgspec.json.decode(manifest.result, type=Result)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path}: its stored result cannot be read ({error}). Replay it to get one."
        ) from error
    return _with_codes(result) if manifest.format_version == 1 else result


def _with_codes(result: Result) -> Result:
    notices = [
        replace(notice, code="procedure-incomplete") if notice.text == FORMAT_1_UNFINISHED else notice
        for notice in result.notices
    ]
    return msgspec.structs.replace(result, notices=notices)
