"""Following a process's resident memory, to report its peak or to keep it from growing."""

import ctypes
import platform
import threading
from contextlib import suppress

import psutil

__all__ = ["MemoryWatch"]

_SAMPLE_SECONDS = 0.03
_NEVER_TRIMMED = 900_000_000  # bytes: a small job would only fault its pages in again
_SLACK = 1.08


class MemoryWatch:
    """Samples a process, by default this one, in a thread until it ends or this is closed.

    `trim` is for training on a CPU while glibc keeps freed memory, as it does in the commands. A
    step's scratch block can then miss fitting its own hole by a few bytes, and the heap doubles. So
    free pages are given back whenever the process holds more than it has been seen to need. That is
    free once steady.
    """

    def __init__(self, pid: int | None = None, trim: bool = False) -> None:
        self.peak = 0  # bytes
        self._process, self._closed = psutil.Process(pid), threading.Event()
        self._libc = ctypes.CDLL(None) if trim and platform.libc_ver()[0] == "glibc" else None
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _sample(self) -> int:
        resident = self._process.memory_info().rss
        self.peak = max(self.peak, resident)
        return resident

    def _watch(self) -> None:
        needed = _NEVER_TRIMMED
        with suppress(psutil.Error):
            while not self._closed.wait(_SAMPLE_SECONDS):
                if self._sample() > _SLACK * needed and self._libc:
                    self._libc.malloc_trim(0)
                    needed = max(needed, self._sample())
