"""A file on disk or in a zip, and the one way in which its bytes become lines of text.

A zip is never unpacked, so a member's name is only ever a label.
"""

import codecs
import os
import posixpath
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal
from zipfile import BadZipFile

from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats import limits
from stream_eval.formats.inflate import Pieces, gunzipped, open_member, stream_of, zlib
from stream_eval.formats.limits import MAX_EXPANSION, MAX_FILES, MAX_PATH_CHARS, require_at_most

BLOCK_BYTES = 2**22  # a block is large enough to hide a call's cost, and small enough for the cache
HEAD_BYTES = 2**18  # a format is recognised from this much of a file
USUAL_EXPANSION = 4  # a packed table's true size is known only once it is read
_NOT_ASCII = bytes(range(128, 256))
_CLUTTER = re.compile(r"(?i)(^|/)(__MACOSX/|\.[^./]|~\$|thumbs\.db$|desktop\.ini$)")
_ENCRYPTED = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # Python inflates the others with no bound on memory


class Unrecognised(InputError):
    """The file is no recording that we know. Among other files it is reported and left out."""


@dataclass(eq=False)
class File:
    name: str
    """The name is the file's path within the dataset, with forward slashes."""
    size: int
    opener: Callable[[], IO[bytes]]
    beside: Callable[[str], "File | None"] = lambda _: None
    """This finds another file by its path from this one's folder."""
    on_disk: Path | None = None
    encoding: str = ""
    """The encoding is set only if the user named one."""
    done: int = 0
    """This many of the file's bytes have been read."""
    alone: bool = True
    """No other file is read with this one, so a `--read` answer need not name it."""

    @property
    def path(self) -> PurePosixPath:
        """Give the path of the file's contents, which has no `.gz`."""
        return PurePosixPath(re.sub(r"(?i)(?<=[^/])\.gz$", "", self.name))

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def answer(self, key: str, value: str) -> str:
        """Write the `--read` option that settles something for this file alone, ready to paste in a shell."""
        # Columns are compared by their letters and digits, so what a shell would act on can go.
        key, value = (without_shell_marks(text.replace("=", " ")) for text in (key.replace(":", " "), value))
        scope = "" if self.alone else without_shell_marks(self.name) + ":"
        answer = f"{scope}{key}={value}"
        return f"--read {answer}" if re.fullmatch(r"[\w./:=-]+", answer) else f'--read "{answer}"'

    def notice(self, text: str, code: str, level: Literal["info", "warning"] = "info") -> Notice:
        return Notice(f"{self.name}: {text}", level, code=code)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except (BadZipFile, zlib.error, EOFError, OSError, UnicodeError) as error:
            raise InputError(f"{self.name} cannot be read ({error}). Copy or download it again.") from error

    def read(self, limit: int) -> bytes:
        with self.open() as stream:
            return stream.read(limit)

    def pieces(self) -> Iterator[bytes]:
        """Gives the bytes as they are, a block at a time."""
        with self.open() as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """Gives whole lines as UTF-8, each ending in a line feed. A last line with no end comes alone."""
        encoding = self.encoding or encoding_of(self.read(HEAD_BYTES))
        try:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
        except LookupError as error:
            raise InputError(
                f"--read encoding={encoding}: no such encoding. Try one such as cp1251."
            ) from error
        rest = b""
        with self.open() as stream:
            self.done = 0
            read = stream.read
            while data := read(size):
                # After the start, whatever is at hand will do, which spares an inflated file a copy.
                read = getattr(stream, "read1", read)
                self.done = min(self.done + len(data), self.size)
                if encoding != "utf-8":
                    data = decoder.decode(data).encode()
                # A carriage return at the very end may be half of a line end.
                cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
                before, rest = rest, self._short(data[cut:] if cut else rest + data)
                if cut:
                    yield self._lines(b"".join((before, memoryview(data)[:cut])))
        whole, end, unfinished = self._lines(rest).rpartition(b"\n")
        yield from filter(None, (whole + end, unfinished))

    def head(self) -> tuple[bytes, bool]:
        """Give the first lines, and whether they are the whole file."""
        if len(self.read(HEAD_BYTES + 1)) <= HEAD_BYTES:
            return b"".join(self.blocks()), True
        return next(self.blocks(HEAD_BYTES), b""), False

    def _lines(self, data: bytes) -> bytes:
        return self._short(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)

    def _short(self, data: bytes) -> bytes:
        start = 0
        while len(data) - start > limits.MAX_LINE_BYTES:
            start = data.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1) + 1
            if not start:
                raise Unrecognised(
                    f"{self.name} has a line of over {limits.MAX_LINE_BYTES:,} bytes, which is the limit. "
                    "Save it as text with one sample on each line."
                )
        return data


def without_shell_marks(text: str) -> str:
    """Removes the characters that a shell acts on even between double quotes."""
    return re.sub(r'["$`!\\]', "", text).strip()


def encoding_of(head: bytes) -> str:
    if head.isascii():  # spares nearly every file the import
        return "utf-8"
    from charset_normalizer import from_bytes

    whole = head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n") // 2 * 2 + 2].rstrip(_NOT_ASCII)
    # Odd-looking text is no reason to turn an encoding down, hence the threshold.
    best = from_bytes(whole, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    return best.encoding if best and best.encoding != "utf_8" else "utf-8-sig"


def disk_file(path: Path, name: str = "") -> File:
    def beside(other: str) -> File | None:
        found, label = path.parent / other, posixpath.normpath(PurePosixPath(name).parent / other)
        return disk_file(found, label) if found.is_file() else None

    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    return inflated(File(name or path.name, path.stat().st_size, lambda: path.open("rb"), beside, path))


def inflated(file: File) -> File:
    """Give the contents of a `.gz` file as a file. Any other file is returned as it is."""
    if not file.name.lower().endswith(".gz"):
        return file
    return expanded(file, lambda: gunzipped(file.opener()))


def expanded(file: File, contents: Callable[[], Pieces]) -> File:
    """Give what a packed file holds, under the same name. Reading fails once it outgrows the limit."""

    def within_limit() -> Pieces:
        left = limits.EXPANSION_FREE_BYTES + MAX_EXPANSION * file.size
        for piece in contents():
            if (left := left - len(piece)) < 0:
                raise InputError(
                    f"{file.name} expands to over {MAX_EXPANSION} times its size, which is the limit. "
                    "If you trust it, unpack it and give the table as text."
                )
            yield piece

    size = USUAL_EXPANSION * file.size
    return replace(file, size=size, opener=lambda: stream_of(within_limit()), on_disk=None)


@contextmanager
def unpacked(file: File, *others: File) -> Iterator[Path]:
    """Give a real path to the file, with the others next to it, for libraries that need one."""
    if file.on_disk:
        yield file.on_disk.absolute()
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # A drive letter would lead out of the folder on Windows.
        paths = {each: Path(folder, each.path.name.replace(":", "-")) for each in (file, *others)}
        for each, path in paths.items():
            with each.open() as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
        yield paths[file]


@contextmanager
def blamed(file: File, kind: str) -> Iterator[None]:
    """Turns any error into bad input, since other people's parsers raise anything on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{file.name} is not a readable {kind} ({type(error).__name__}: {error}). Export it again."
        ) from error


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


def _in_folder(root: Path) -> list[File]:
    files = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _CLUTTER.search(f"{name}/")]
        for path in (Path(folder, name) for name in names if not _CLUTTER.search(name)):
            if path.is_file():
                files.append(disk_file(path, path.relative_to(root).as_posix()))
            require_at_most(MAX_FILES, len(files), "files", root, "Give one dataset.")
    return files


def _in_zip(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)  # shared by the feeds, and closed when they are gone
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        start = disk_file(path).read(2)
        cause = "is cut short or damaged" if start == b"PK" else "is not a zip" if start else "is empty"
        raise InputError(f"{path} {cause}. Copy or download it again.") from error
    entries = archive.infolist()
    require_at_most(MAX_FILES, len(entries), "files", path, "Give one dataset.")
    size = sum(entry.file_size for entry in entries)
    if size > min(
        limits.MAX_EXPANDED_BYTES, limits.EXPANSION_FREE_BYTES + MAX_EXPANSION * path.stat().st_size
    ):
        raise InputError(
            f"{path} expands to {size:,} bytes. The limit is {MAX_EXPANSION} times its size, and 1 TB. "
            "If you trust it, unpack it and give the folder."
        )
    files: dict[str, File] = {}

    def beside(folder: str, other: str) -> File | None:
        return files.get(posixpath.normpath(posixpath.join(folder, other)))

    for entry in entries:
        require_at_most(MAX_PATH_CHARS, len(entry.filename), "characters in a file name", path, "Shorten it.")
        name = posixpath.normpath(entry.filename.replace("\\", "/")).lstrip("/")
        if entry.filename.endswith(("/", "\\")) or _CLUTTER.search(name):
            continue
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
            raise InputError(
                f"{path}: {name} is encrypted or packed in a rare way. Unpack it and give the folder."
            )
        if name in files:
            raise InputError(f"{path} holds {name} twice. Keep one of them.")
        finder = partial(beside, posixpath.dirname(name))
        files[name] = inflated(File(name, entry.file_size, partial(open_member, archive, entry), finder))
    return list(files.values())


def require_within(file: File, limit_bytes: int, kind: str) -> None:
    """Refuse a file that is too large for a format which is loaded whole."""
    if file.size > limit_bytes:
        limit = f"{limit_bytes >> 30} GiB" if limit_bytes >> 30 else f"{limit_bytes >> 20} MiB"
        raise InputError(f"{file.name} is over {limit}, the limit for {kind}. Split it.")
