"""A part's process. When it ends it frees the device's memory, and its crash harms no other."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import jax

_ERROR = re.compile(r"^(?:[\w.]*(?:Error|Exception))\b.*", re.MULTILINE)


def command_line(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"experiments.{name}", *arguments]


def _compilation_cache() -> str | None:
    return jax.config.values["jax_compilation_cache_dir"]


class Job:
    """Runs in a process group of its own, so that its workers can be stopped with it."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        # JAX would take three quarters of a GPU, and leave none for a second job or for PyTorch.
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if cache := _compilation_cache():
            environment["JAX_COMPILATION_CACHE_DIR"] = cache
        self._log, self.started = log, time.monotonic()
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    @property
    def status(self) -> int | None:
        """Its exit status, or None while it runs."""
        return self._process.poll()

    @property
    def silent_seconds(self) -> float:
        return time.time() - self._log.stat().st_mtime

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8", "replace")

    @property
    def error(self) -> str:
        """Why it failed, in a line."""
        if errors := _ERROR.findall(self.output):
            return errors[-1].removeprefix("Error: ")[:400]
        if (status := self.status or 0) < 0:
            return f"It was ended by {signal.Signals(-status).name}."
        return f"It exited with status {status}."

    def stop(self, patience: float = 0.0) -> None:
        """End it and its workers. It has `patience` seconds in which to save."""
        if patience > 0 and self.status is None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of the dead
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
