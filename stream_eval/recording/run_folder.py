"""The folder of one run: its loose journal, and the lock that says that a process is at work on it."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

LOOSE_JOURNAL = "run.journal"
LOCK = "run.lock"
RESERVE = "run.reserve"  # keeps room free, so that the journal on a full disk can say what it lost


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

    def release(self) -> None:
        self._file.close()
        # While there is a journal the file stays, or two processes could each lock a file of this name.
        if not self._path.with_name(LOOSE_JOURNAL).exists():
            with suppress(OSError):
                self._path.unlink()


def in_use(directory: Path) -> bool:
    try:
        if (directory / LOCK).exists():
            Lock(directory).release()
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
