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
import psutil

_ERROR = re.compile(r"^(?:[\w.]*(?:Error|Exception))\b.*", re.MULTILINE)
_SEARCH_SECONDS = 1.0  # between searches for a job's workers


def command_line(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"experiments.{name}", *arguments]


class Job:
    """Runs in a process group of its own, so that Ctrl-C reaches it only as `stop`."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        # JAX would take three quarters of a GPU, and leave none for PyTorch.
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if cache := jax.config.values["jax_compilation_cache_dir"]:
            environment["JAX_COMPILATION_CACHE_DIR"] = cache
        self._log, self.started = log, time.monotonic()
        self._workers: set[psutil.Process] = set()
        self._searched = self.started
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
        if time.monotonic() - self._searched > _SEARCH_SECONDS:
            self._note_workers()
        return self._process.poll()

    def _note_workers(self) -> None:
        """While it runs, since nothing leads from a process that has crashed to its children."""
        self._searched = time.monotonic()
        if self._process.poll() is None:
            with suppress(psutil.Error):
                self._workers.update(psutil.Process(self._process.pid).children(recursive=True))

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
        self._note_workers()
        if patience > 0 and self.status is None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        self._process.kill()
        for worker in self._workers:
            with suppress(psutil.Error):  # psutil knows a number that another process has taken
                worker.kill()
        self._process.wait()
