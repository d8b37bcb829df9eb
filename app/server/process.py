"""Set the process up for serving."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress

# Parameters of glibc's mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def allow_many_sockets() -> None:
    """Each open stream takes two, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2**16 if hard < 0 else min(hard, 2**16)), hard))


def return_freed_memory() -> None:
    """By default glibc keeps the peak of every refit and large body, once for each thread."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 2**20), (_M_TRIM_THRESHOLD, 4 * 2**20)):
            ctypes.CDLL(None).mallopt(parameter, value)


def spare_the_collector() -> None:
    """What start-up built lives for good, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(10_000)
