"""Compiling ahead, on cores that would be idle while the device is checked.

Each recipe runs for a few steps in a scratch folder, all at once. That decodes its data, and leaves
in JAX's cache the very programs that the real run needs, since none depends on a run's length.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from experiments.reproduction import jobs
from experiments.reproduction.jobs import Job
from experiments.reproduction.parts import Part, Settings, as_flags, config_of
from ulda_jax import Config

_DISPATCH = 25  # `train`'s default on an accelerator


def brief(config: Config, platform: str) -> dict[str, int]:
    """The least lengths that meet each size of dispatch, and of view, that the whole run has."""
    size = config.steps_per_dispatch or (1 if platform == "cpu" else _DISPATCH)
    steps = min(size + config.steps_per_epoch % size, config.steps_per_epoch)
    return {"epochs": min(config.epochs, 2), "episodes_per_epoch": steps * config.episodes_per_step}


class Rehearsals:
    """One that fails costs nothing but time: the real run compiles, or reports the cause."""

    def __init__(self, logs: Path) -> None:
        self._logs, self._scratch = logs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.jobs: dict[str, Job] = {}

    def start(self, part: Part, settings: Settings, platform: str) -> None:
        short: Mapping[str, object] = {
            **settings,
            **brief(config_of(part, settings), platform),
            "workdir": Path(self._scratch.name, part.name),
        }
        command = jobs.command_line("train", f"--flagfile={part.recipe}", *as_flags(short))
        self.jobs[part.name] = Job(command, self._logs / f"{part.name}.compiling.log")

    @property
    def running(self) -> bool:
        return any(job.status is None for job in self.jobs.values())

    def close(self) -> list[str]:
        """Stop the rest, and return the names of those that ended well."""
        ended = [name for name, job in self.jobs.items() if job.status == 0]
        for job in self.jobs.values():
            job.stop()
        self.jobs = {}
        self._scratch.cleanup()
        return ended
