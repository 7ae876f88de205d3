"""Settings of glibc's allocator, for the processes that this program owns. A user's Python keeps its own."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # as malloc.h numbers them
KEPT_BYTES = 32 << 20


def use_one_heap() -> None:
    """With a heap for each of a replay's threads, a process doubles in size over many runs.

    A file's blocks are also kept for reuse. Handing each back to the system costs a replay 4% of its time.
    """
    if platform.libc_ver()[0] == "glibc":
        for key, value in ((M_ARENA_MAX, 1), (M_MMAP_THRESHOLD, KEPT_BYTES), (M_TRIM_THRESHOLD, KEPT_BYTES)):
            ctypes.CDLL(None).mallopt(key, value)
