"""The files of a recording by name, in a zip or a folder alike."""

import hashlib
import posixpath
import zipfile
from dataclasses import replace
from pathlib import Path

from stream_eval.formats.files import BLOCK_BYTES, File
from stream_eval.formats.inflate import as_stored
from stream_eval.formats.members import members
from stream_eval.recording.run_folder import LOOSE_JOURNAL

MANIFEST = "run.json"
JOURNAL = "journal/events.journal"


def files_of(path: Path) -> dict[str, File]:
    """The recording may sit in a top folder, as it does after being unpacked and zipped again."""
    files = members(path)
    if path.is_file() and path.suffix == Path(LOOSE_JOURNAL).suffix:
        return {LOOSE_JOURNAL: files[0]}
    top = posixpath.commonpath([posixpath.dirname(file.name.removesuffix(JOURNAL)) for file in files])
    return {file.name.removeprefix(f"{top}/"): file for file in files}


def without_crc(file: File, path: Path) -> File:
    """The journal in the zip at `path`, to be read to its end although the zip's CRC may be wrong.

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
    with file.open() as stream:
        while block := stream.read(BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
