"""The folder of one run: its loose journal, on a disk that may fill or fail, and the lock on them."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from stream_eval.formats.files import BLOCK_BYTES

LOOSE_JOURNAL = "run.journal"
LOCK = "run.lock"
RESERVE = "run.reserve"  # this file keeps room, so that the journal on a full disk can say what it lost

RESERVE_BYTES = 64 << 10  # the account of a loss takes about 30 bytes for each stream
FIRST_PART = "first-part.journal"
FORWARDING_NOTE = "saved-elsewhere.txt"


class InUse(Exception):
    """Another process is recording or packing this run."""


class Lock:
    """The operating system holds the lock, and lets go of it however the process ends."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / LOCK
        self._file = self._path.open("ab")
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self._file.close()
            if isinstance(error, BlockingIOError | PermissionError):
                raise InUse from error
            raise

    def close(self) -> None:
        self._file.close()
        # While there is a journal the file stays, or two processes could each lock a file of this name.
        if not self._path.with_name(LOOSE_JOURNAL).exists():
            with suppress(OSError):
                self._path.unlink()


def in_use(directory: Path) -> bool:
    try:
        if (directory / LOCK).exists():
            Lock(directory).close()
    except InUse:
        return True
    except OSError:  # a folder that cannot be written to is not being recorded to by this user
        pass
    return False


def sync(file: IO[bytes]) -> None:
    file.flush()
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's cache. Some file systems, such as SMB, have only fsync.
        try:
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(file.fileno())


def sync_folder(directory: Path) -> None:
    """Makes the names in a folder survive a power cut, where the file system needs and allows that."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class JournalFile:
    """The file appears under its name only once it can be read. It holds its folder's lock until closed."""

    def __init__(self, directory: Path, content: Iterator[bytes]) -> None:
        self.directory = directory
        self._synced_bytes = 0
        self._create(content)

    def append(self, frames: Sequence[bytes]) -> tuple[int, OSError | None]:
        """Returns how many of the frames are now safe on the disk, and what stopped the rest.

        After a failure the same bytes go to the same place again: a failed sync may have lost them.
        """
        written, end, failure = 0, self._synced_bytes, None
        try:
            self._restore_if_deleted()
            self._file.seek(end)
            for frame in frames:
                _write_all(self._file, frame)
                written, end = written + 1, end + len(frame)
        except OSError as error:
            failure = error
        try:
            if written:
                sync(self._file)
        except OSError as error:
            return 0, error
        self._synced_bytes = end
        return written, failure

    def content(self) -> Iterator[bytes]:
        """Gives all that was synced."""
        self._file.seek(0)
        for start in range(0, self._synced_bytes, BLOCK_BYTES):
            wanted = min(BLOCK_BYTES, self._synced_bytes - start)
            if len(block := self._file.read(wanted)) < wanted:
                raise OSError(0, "the journal was cut short")
            yield block

    def free_reserve(self) -> None:
        """Gives the reserved room back, and cuts off what was written but never synced."""
        with suppress(OSError):
            (self.directory / RESERVE).unlink(missing_ok=True)
            self._file.truncate(self._synced_bytes)

    def close(self, moved_to: Path | None = None, superseded: bool = False) -> None:
        """A `superseded` journal stays as a spare, under a name that `recover` leaves alone."""
        self.free_reserve()
        with suppress(OSError):
            self._file.close()
            if superseded:
                (self.directory / LOOSE_JOURNAL).rename(self.directory / FIRST_PART)
            if moved_to:
                note = b"This run went on in %b\n" % os.fsencode(moved_to)
                (self.directory / FORWARDING_NOTE).write_bytes(note)
        self._lock.close()

    def _create(self, content: Iterator[bytes]) -> None:
        lock = Lock(self.directory)
        path, draft = self.directory / LOOSE_JOURNAL, self.directory / f"{LOOSE_JOURNAL}.new"
        try:
            with draft.open("wb") as file:
                file.writelines(content)
                sync(file)
                size = file.tell()
            draft.rename(path)
            self._file = path.open("r+b", buffering=0)
        except OSError:
            lock.close()
            draft.unlink(missing_ok=True)
            raise
        with suppress(OSError):  # the bytes are random, since a file system may compress
            (self.directory / RESERVE).write_bytes(os.urandom(RESERVE_BYTES))
        sync_folder(self.directory)
        sync_folder(self.directory.parent)
        self._lock, self._synced_bytes = lock, size

    def _restore_if_deleted(self) -> None:
        """POSIX lets writes to a deleted file succeed, and would discard the whole run at the end."""
        if os.fstat(self._file.fileno()).st_nlink or (self.directory / LOOSE_JOURNAL).exists():
            return
        deleted = self._file
        self.directory.mkdir(parents=True, exist_ok=True)
        self._lock.close()
        self._create(self.content())
        deleted.close()


def _write_all(file: IO[bytes], data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def in_private_folder(place: Path, name: str, content: Iterator[bytes]) -> JournalFile:
    """Makes a journal in a new folder that only this user can open. A failure leaves nothing behind."""
    directory = Path(tempfile.mkdtemp(prefix=f"stream-eval_{name}_", dir=place))
    try:
        return JournalFile(directory, content)
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)
        raise
