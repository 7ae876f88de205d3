"""The files in a zip or a folder. Nothing is unpacked, so a member's name is only ever a label."""

import os
import posixpath
import re
import zipfile
from functools import partial
from pathlib import Path

from stream_eval.errors import InputError
from stream_eval.formats.files import File, disk_file, inflated
from stream_eval.formats.inflate import open_member
from stream_eval.formats.limits import (
    EXPANSION_FREE_BYTES,
    MAX_EXPANDED_BYTES,
    MAX_EXPANSION,
    MAX_FILES,
    MAX_PATH_CHARS,
)

_CLUTTER = re.compile(r"(?i)(^|/)(__MACOSX/|\.[^./]|~\$|thumbs\.db$|desktop\.ini$)")
_ENCRYPTED = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # Python inflates the others with no bound on memory


def members(path: Path) -> list[File]:
    """Gives the files in natural order, without what operating systems leave behind."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a dataset's zip, its folder or one of its files.")
    if path.is_dir():
        files = _in_folder(path)
    elif path.suffix.lower() == ".zip" and path.is_file():
        files = _in_zip(path)
    else:
        return [disk_file(path)]
    if not files:
        raise InputError(f"{path} is empty. Give a dataset's zip, its folder or one of its files.")
    for file in files:
        file.alone = len(files) == 1
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def _too_many(path: Path) -> InputError:
    return InputError(f"{path} holds over {MAX_FILES:,} files, which is the limit. Give one dataset.")


def _in_folder(root: Path) -> list[File]:
    files = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _CLUTTER.search(f"{name}/")]
        for path in (Path(folder, name) for name in names if not _CLUTTER.search(name)):
            if path.is_file():
                files.append(disk_file(path, path.relative_to(root).as_posix()))
            if len(files) > MAX_FILES:
                raise _too_many(root)
    return files


def _in_zip(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)  # shared by the feeds, and closed when they are gone
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        start = disk_file(path).read(2)
        cause = "is cut short or damaged" if start == b"PK" else "is not a zip" if start else "is empty"
        raise InputError(f"{path} {cause}. Copy or download it again.") from error
    entries = archive.infolist()
    if len(entries) > MAX_FILES:
        raise _too_many(path)
    expanded = sum(entry.file_size for entry in entries)
    if expanded > min(MAX_EXPANDED_BYTES, EXPANSION_FREE_BYTES + MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path} expands to {expanded:,} bytes. The limit is {MAX_EXPANSION} times its size, and 1 TB. "
            "If you trust it, unpack it and give the folder."
        )
    files: dict[str, File] = {}

    def beside(folder: str, other: str) -> File | None:
        return files.get(posixpath.normpath(posixpath.join(folder, other)))

    for entry in entries:
        if len(entry.filename) > MAX_PATH_CHARS:
            raise InputError(f"{path} has a file name of over {MAX_PATH_CHARS:,} characters. Shorten it.")
        name = posixpath.normpath(entry.filename.replace("\\", "/")).lstrip("/")
        if entry.filename.endswith(("/", "\\")) or _CLUTTER.search(name):
            continue
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
            raise InputError(
                f"{path}: {name} is encrypted or packed in a rare way. Unpack it and give the folder."
            )
        if name in files:
            raise InputError(f"{path} holds {name} twice. Keep one of them.")
        file = File(
            name,
            entry.file_size,
            partial(open_member, archive, entry),
            partial(beside, posixpath.dirname(name)),
        )
        files[name] = inflated(file)
    return list(files.values())
