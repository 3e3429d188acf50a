"""One training run, as a person watches it."""

import dataclasses
import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from experiments.support.display import Bars, bar, results_table
from experiments.support.flagfiles import format_flags
from experiments.support.time_left import TimeLeft
from ulda_jax import Config, train
from ulda_jax.files import PathLike, as_path, write_text
from ulda_jax.memory import MemoryWatch
from ulda_jax.store import read_metrics
from ulda_jax.training import RunInfo

_CHOICES = {"validation": "the last that validation cannot tell from its best", "last": "the last"}


def run_training(config: Config, workdir: PathLike) -> dict[str, Any]:
    """Returns the content of `results.json`. After SIGTERM or Ctrl-C it saves, then exits."""
    folder = as_path(workdir)
    with closing(_Watcher(folder)) as watcher:
        stop = lambda: bool(watcher.signals)  # noqa: E731
        steps = train(config, folder, progress=Bars(), on_start=watcher.start, should_stop=stop)
        for metrics in steps:
            watcher.show(metrics)
    if watcher.signals or watcher.step < watcher.run.config.total_steps:
        if watcher.run.is_primary:
            print(f"Stopped and saved at step {watcher.step}. The same command resumes.")
        sys.exit(128 + (watcher.signals[0] if watcher.signals else signal.SIGTERM))
    if not watcher.run.is_primary:
        return {}
    _draw_curves(folder)
    summary = json.loads((folder / "results.json").read_bytes())
    _conclude(summary, folder)
    return summary


class _Watcher:
    """Shows the steps. While they last, a signal waits for a save; otherwise it acts at once."""

    def __init__(self, workdir: Path) -> None:
        self._workdir, self._during_steps = workdir, ExitStack()
        self.signals: list[int] = []

    def start(self, run: RunInfo) -> None:
        self.run, self.step, self._left = run, run.step, TimeLeft(run)
        if run.is_primary:
            write_text(self._workdir / "config.flags", format_flags(dataclasses.asdict(run.config)))
            _introduce(run)
        if run.step == run.config.total_steps:
            return
        if jax.default_backend() == "cpu":
            self._during_steps.callback(MemoryWatch(trim=True).close)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._during_steps.callback(signal.signal, number, signal.signal(number, self._note))
        options = {"total": run.config.total_steps, "initial": run.step, "desc": "Training"}
        shown = bar(
            **options, bar_format=_layout(None), postfix="compiling", disable=not run.is_primary
        )
        self._bar = self._during_steps.enter_context(shown)

    def _note(self, number: int, frame: object) -> None:
        if number == signal.SIGINT and self.signals:  # a second Ctrl-C does not wait for the save
            raise KeyboardInterrupt
        self.signals.append(number)

    def show(self, metrics: dict[str, float]) -> None:
        config, self.step = self.run.config, int(metrics["step"])
        self._left.record(self.step, time.monotonic())
        seconds = self._left.step_seconds
        rate = f", {self.run.images_per_step / seconds:,.0f} images/s" if seconds else ""
        self._bar.bar_format = _layout(0 if self.step == config.total_steps else self._left.seconds)
        self._bar.set_postfix_str(f"loss {metrics['loss']:.3f}{rate}", refresh=False)
        self._bar.update()
        for line in _held_out(metrics):
            tqdm.write(f"Epoch {self.step // config.steps_per_epoch}: {line}")
        if self.step == config.total_steps:
            self.close()

    def close(self) -> None:
        self._during_steps.close()


def _held_out(metrics: dict[str, float]) -> Iterator[str]:
    if "val_accuracy" in metrics:
        accuracy = f"{metrics['val_accuracy']:.2f}% ± {metrics['val_ci95']:.2f}"
        yield f"validation accuracy {accuracy} ({metrics['val_ways']}-way 1-shot)"
    if "label_accuracy" in metrics:
        yield f"leave-one-out, on your labels, accuracy {metrics['label_accuracy']:.2f}%"


def _layout(seconds_left: float | None) -> str:
    left = "?" if seconds_left is None else tqdm.format_interval(seconds_left)
    return f"{{l_bar}}{{bar}}| {{n_fmt}}/{{total_fmt}} [{{elapsed}}<{left}{{postfix}}]"


def _introduce(run: RunInfo) -> None:
    config, where = run.config, f"{run.devices} × {jax.devices()[0].device_kind}"
    print(f"Training on {run.images:,} images from {run.data}, with {where}.")
    if minutes := run.fitted_to_minutes:
        print(f"Fitted to {minutes:g} minutes: {config.epochs} × {config.steps_per_epoch} steps.")
    if not run.validates:
        print("There is no labelled validation data, so the last checkpoint is kept.")
    if run.step:
        print(f"Resuming from step {run.step} of {config.total_steps}.")
    if run.untrained:
        print(f"\nBefore training, on the {run.split} classes:\n")
        print(results_table(result._asdict() for result in run.untrained), end="\n\n")
    sys.stdout.flush()


def _draw_curves(workdir: Path) -> None:
    from ulda_jax.analysis import plots  # matplotlib would delay the first step

    plots.save(plots.curves({workdir.name: read_metrics(workdir)}), workdir / "curves.png")


def _conclude(summary: dict[str, Any], workdir: Path) -> None:
    if summary["results"]:
        which = _CHOICES[summary["chosen_by"]]
        print(f"\nAfter step {summary['step']} ({which}), on the {summary['split']} classes:\n")
        print(results_table(summary["results"]))
        if "warning" in summary:
            print(f"\n{summary['warning']}")
    print(f"\nThe run is in {workdir}.")
