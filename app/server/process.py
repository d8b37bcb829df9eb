"""Set the process up for serving."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress

TRIM_SECONDS = 2
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def allow_many_sockets() -> None:
    """Each open stream takes two, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2**16 if hard < 0 else min(hard, 2**16)), hard))


def share_one_heap() -> None:
    """By default glibc keeps a heap for each thread, and each of them keeps its peak."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


async def return_freed_memory() -> None:
    """Or the process would stay as large as a refit or a large body once made it."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def spare_the_collector() -> None:
    """What start-up built lives for good, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(10_000)
