"""Running the parts, one at a time, until they or the minutes run out.

Not even compiling may overlap. XLA picks a GPU's kernels, and `train` Conv4's variant, by timing
them, and both picks are cached for the runs that count.
"""

import json
import re
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.reproduction import fitting, jobs
from experiments.reproduction.clock import SAVING_SECONDS, Clock
from experiments.reproduction.jobs import Job
from experiments.reproduction.parts import Part, Settings, as_flags, config_of, settings_of
from experiments.reproduction.progress import Progress, logged_steps
from ulda_jax import UldaError

LOGS = "logs"
_LEAST_SECONDS = 20.0  # with fewer, a part would not reach its first step
_SILENT_SECONDS = 360.0  # after which a part on an accelerator is taken to hang
_PROBE = (
    "import jax, json; d = jax.devices(); "
    "print('DEVICE', json.dumps([d[0].platform, f'{len(d)} x {d[0].device_kind}']))"
)


def find_device(workdir: Path, clock: Clock) -> tuple[str, str]:
    """The platform and a description. This process must not take hold of the device itself."""
    job = Job([sys.executable, "-P", "-c", _PROBE], workdir / LOGS / "device.log")
    clock.wait(lambda: job.status is not None, _SILENT_SECONDS)
    cause = "It did not answer in time." if job.status is None else job.error
    job.stop()
    if not (found := re.search("^DEVICE (.*)", job.output, re.MULTILINE)):
        raise UldaError(f"JAX finds no device. {cause}")
    platform, device = json.loads(found[1])
    return platform, device.replace(" x ", " × ", 1)


@dataclass
class Schedule:
    parts: Sequence[Part]
    workdir: Path
    typed: Settings
    device: str
    progress: Progress
    clock: Clock
    report: Callable[[Part], None]  # called whenever a part's state changes
    fit: bool = True

    def run(self) -> None:
        waiting = [x for x in self.parts if self.progress.of(x.name).state != "done"]
        # What had trouble before goes last, or it could use up the time of every call.
        waiting.sort(key=lambda part: bool(self.progress.of(part.name).note))
        for place, part in enumerate(waiting):
            if self.clock.left < _LEAST_SECONDS:
                return
            self._attempt(part, part.weight / (sum(x.weight for x in waiting[place:]) or 1))
            outcome = self.progress.of(part.name)
            had_it_all = place == 0 and not self.clock.signal
            if part.benchmark and outcome.state == "stopped" and had_it_all:
                outcome.note = "It cannot resume, and needs more minutes than the call had."

    def _settings(self, part: Part) -> dict[str, object]:
        settings = settings_of(part, self.progress.platform, self.typed, self.workdir)
        if epochs := self.progress.of(part.name).epochs:
            settings["epochs"] = epochs
        return settings

    def _attempt(self, part: Part, share: float) -> None:
        outcome = self.progress.of(part.name)
        if part.teacher and (theirs := self.progress.of(part.teacher).state) != "done":
            outcome.state = "failed" if theirs == "failed" else "not run"
            outcome.note = f"It needs the part {part.teacher}, which is not done."
            self.report(part)
            return
        outcome.state, outcome.note, outcome.device = "running", "", self.device
        self.report(part)
        started, fresh = time.monotonic(), not (self.workdir / part.name).exists()
        job = self._start(part)
        try:
            if self.fit and fresh and share and (epochs := self._epochs_that_fit(part, job, share)):
                job.stop()
                shutil.rmtree(self.workdir / part.name)
                outcome.epochs = epochs
                self.report(part)
                job = self._start(part)
            self.clock.wait(lambda: self._over(job))
            outcome.state, outcome.note = self._verdict(job)
        finally:
            job.stop(SAVING_SECONDS)
        if job.status == 0:  # also if it ended as it was asked to stop
            outcome.state, outcome.note = "done", ""
        if part.benchmark:
            shown = re.findall(r"^(?:\||Warning: ).*", job.output, re.MULTILINE)
            outcome.report = "\n".join(shown)
        outcome.seconds += time.monotonic() - started
        self.report(part)

    def _start(self, part: Part) -> Job:
        settings, name = self._settings(part), "benchmark" if part.benchmark else "train"
        if not part.benchmark:
            settings["workdir"] = self.workdir / part.name
        elif part.name == "step":
            # Enough steps to drain the batches that PyTorch's workers made during the other turns.
            settings["dispatches"] = 10
            settings["output"] = self.workdir / "step.json"
            if not (self.workdir / "mini" / "metrics.jsonl").exists():
                settings.setdefault("data", "glyphs")  # any pixels take as long
        flags = f"--flagfile={part.recipe}", *part.benchmark, *as_flags(settings)
        return Job(jobs.command_line(name, *flags), self.workdir / LOGS / f"{part.name}.log")

    def _hangs(self, job: Job) -> bool:
        return self.progress.platform != "cpu" and job.silent_seconds > _SILENT_SECONDS

    def _over(self, job: Job) -> bool:
        return job.status is not None or self._hangs(job)

    def _verdict(self, job: Job) -> tuple[str, str]:
        if job.status is not None:
            return "failed", job.error
        if self._hangs(job):
            return "failed", f"It printed nothing for {_SILENT_SECONDS / 60:g} minutes."
        return "stopped", ""

    def _epochs_that_fit(self, part: Part, job: Job, share: float) -> int:
        """Watch the run's first steps. 0 if it may go on as it is."""
        run, for_others = self.workdir / part.name, (1 - share) * self.clock.left
        self.clock.wait(lambda: self._over(job) or logged_steps(run))
        first, since = len(logged_steps(run)), time.monotonic()
        self.clock.wait(lambda: self._over(job), fitting.WATCHED_SECONDS)
        step, left = len(logged_steps(run)), self.clock.left
        if self._over(job) or step == first:
            return 0
        pace = (time.monotonic() - since) / (step - first)
        config = config_of(part, self._settings(part))
        return fitting.fewer_epochs(config, step, pace, left - for_others, left)
