"""Settings of the whole process, which are a command's to make and not the library's."""

import ctypes
import os
import platform
import threading
import time
from contextlib import suppress
from pathlib import Path

import jax

from ulda_jax.files import cache_dir

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER_TRIMMED = 900_000_000  # bytes: a small job would only fault its pages in again


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Otherwise every CPU step faults its buffers in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            libc.mallopt(option, value)
        threading.Thread(target=_trim_spare_pages, args=(libc,), daemon=True).start()


def _trim_spare_pages(libc: ctypes.CDLL) -> None:
    """An aligned block can miss fitting its own hole by a few bytes, and the heap then doubles.

    So free pages are given back whenever the process holds 8% more than it has ever been seen to
    need. That is free once steady.
    """
    needed = _NEVER_TRIMMED
    with suppress(OSError), Path("/proc/self/statm").open("rb", buffering=0) as sizes:

        def resident() -> int:
            return int(os.pread(sizes.fileno(), 64, 0).split()[1]) * os.sysconf("SC_PAGE_SIZE")

        while True:
            time.sleep(0.03)
            if resident() > 1.08 * needed:
                libc.malloc_trim(0)
                needed = max(needed, resident())


def peak_memory() -> int:
    """The most that this process has had resident, in bytes."""
    import resource  # Unix only

    unit = 1 if platform.system() == "Darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def cache_compilations() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
