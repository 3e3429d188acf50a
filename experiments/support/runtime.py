"""Settings of the whole process, which are a command's to make and not the library's."""

import ctypes
import platform
import threading
import time

import jax

from ulda_jax.files import cache_dir

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Otherwise every CPU step faults its buffers in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            libc.mallopt(option, value)
        threading.Thread(target=_trim_at_new_peaks, args=(libc,), daemon=True).start()


def _trim_at_new_peaks(libc: ctypes.CDLL) -> None:
    """An aligned block can miss fitting its own hole by a few bytes, and the heap then doubles.

    Giving free pages back whenever the peak rises by 30% bounds that, and is free once steady.
    """
    trimmed_at = 0
    while True:
        time.sleep(0.1)
        if peak_memory() > 1.3 * trimmed_at:
            trimmed_at = peak_memory()
            libc.malloc_trim(0)


def peak_memory() -> int:
    """The most that this process has had resident, in bytes."""
    import resource  # Unix only

    unit = 1 if platform.system() == "Darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def cache_compilations() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
