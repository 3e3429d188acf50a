"""What a command does to its process before its slow imports. Importing this does none of it."""

import gc
import os
import signal
import sys
import tempfile
from pathlib import Path

# A CPU step allocates and frees one huge aligned block, whose trimmings glibc would cache, so that
# it never fits its own hole again and the heap grows.
_ALLOCATOR = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1"
_prepared = False  # whether this process was started as a command


def commands() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).parents[1].glob("[a-z]*.py"))}


def is_command(module: str) -> bool:
    return module in {f"experiments.{name}" for name in commands()}


def prepare_process() -> None:
    global _prepared
    _prepared = True
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)
    if sys.platform == "linux":  # a restart holds it back
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    # Importing and tracing JAX makes millions of objects that live on, and Python's default has
    # the collector walk them again and again.
    gc.set_threshold(200_000)
    try:
        tempfile.gettempdir()  # some libraries ask for it while they are imported
    except FileNotFoundError:
        sys.exit("Error: No temporary folder can be written. Make room on the disk, or set TMPDIR.")


def _leave(number: int, frame: object) -> None:
    """An import would turn `KeyboardInterrupt` into another error, or swallow it."""
    os._exit(128 + number)


def imports_done() -> None:
    """From here on there may be something to tidy, so Ctrl-C raises again."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def restart_for_training() -> None:
    """Start this command again with settings that glibc reads only as a process starts."""
    if _prepared and sys.platform == "linux" and "GLIBC_TUNABLES" not in os.environ:
        # Until the new process is prepared, Ctrl-C would print a traceback.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        restarted = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, restarted, os.environ | {"GLIBC_TUNABLES": _ALLOCATOR})
