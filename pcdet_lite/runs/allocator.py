"""Keep freed memory for the next step."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT_BLOCK, MOST_KEPT = 256 << 20, (2 << 30) - 1  # bytes


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so a CPU step would page all its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
