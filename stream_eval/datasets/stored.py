"""Finds a recording's files, in a zip or a folder alike."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TypeAlias

from stream_eval.datasets.run_folder import LOOSE_JOURNAL
from stream_eval.errors import InputError
from stream_eval.formats.files import BLOCK_BYTES, File, disk_file
from stream_eval.formats.limits import EXPANSION_FREE_BYTES, MAX_EXPANSION

MANIFEST = "run.json"
JOURNAL = "journal/events.journal"

Find: TypeAlias = Callable[[str], File | None]
"""The file of this name in the recording, if there is one."""


def files_of(path: Path) -> Find:
    """The recording may sit in a top folder, as it does after being unpacked and zipped again."""
    if path.is_dir():
        entries = [entry for entry in path.iterdir() if not _clutter(entry.name)]
        inner = len(entries) == 1 and entries[0].is_dir() and not (path / JOURNAL).exists()
        return partial(_in_folder, entries[0] if inner else path)
    if path.suffix == Path(LOOSE_JOURNAL).suffix:
        return lambda name: disk_file(path, str(path)) if name == LOOSE_JOURNAL else None
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename.replace("\\", "/"): info for info in archive.infolist()}
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        members = {}  # the other readers say what is wrong with it
    tops = {top for name in members if not _clutter(top := name.partition("/")[0])}
    root = (
        f"{tops.pop()}/" if len(tops) == 1 and not members.keys() & {JOURNAL, LOOSE_JOURNAL, MANIFEST} else ""
    )
    return lambda name: _in_zip(path, members.get(root + name))


def checksum(file: File) -> str:
    digest = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _in_folder(root: Path, name: str) -> File | None:
    path = root / name
    inside = path.is_relative_to(root) and ".." not in PurePosixPath(name).parts
    return disk_file(path, str(path)) if inside and os.path.isfile(path) else None  # noqa: PTH113 (never raises)


def _in_zip(path: Path, info: zipfile.ZipInfo | None) -> File | None:
    if info is None or info.flag_bits & 1:  # the other readers refuse an encrypted zip
        return None
    name = f"{path}: {info.filename}"
    if info.file_size > max(EXPANSION_FREE_BYTES, MAX_EXPANSION * info.compress_size):
        raise InputError(f"{name} expands over {MAX_EXPANSION} times, which is the limit. Unpack it first.")
    if info.filename.endswith(JOURNAL):
        # It has checksums of its own. The zip's would stop a salvage short of the intact frames at the end.
        info = copy(info)
        del info.CRC

    def opener() -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # the member keeps the file open
            return archive.open(info)

    return File(name, info.file_size, opener, lambda _: None)
