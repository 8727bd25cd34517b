"""Tell glibc that the same large buffers will be wanted again."""

import ctypes
import platform
from functools import cache

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # glibc's names for its settings


@cache
def keep_freed_memory() -> None:
    """Otherwise each step's tensors go back to the system, and a third of the time is spent on fetching their pages."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(TRIM_THRESHOLD, 512 * 2**20)
