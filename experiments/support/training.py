"""One training run, as a person watches it."""

import dataclasses
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from experiments.support.display import Bars, bar, results_table
from experiments.support.flagfiles import format_flags
from ulda_jax._base.files import PathLike, write_text
from ulda_jax.recipes.config import Config
from ulda_jax.store.metrics import read_metrics
from ulda_jax.training.loop import open_run, take_steps
from ulda_jax.training.run import Run
from ulda_jax.training.writer import RunWriter

_HELD_OUT = {"val_accuracy": "validation", "label_accuracy": "leave-one-out, on your labels,"}


def run_training(config: Config, workdir: PathLike) -> dict[str, Any]:
    """Returns the content of `results.json`. After SIGTERM or Ctrl-C it saves, then exits."""
    summary = {}
    with open_run(config, workdir, Bars()) as run:
        if writer := run.writer:
            write_text(writer.local / "config.flags", format_flags(dataclasses.asdict(run.config)))
            _introduce(run, writer)
        with _catching_signals() as caught:
            _show_steps(run, caught)
        if writer and (run.step < run.config.total_steps or caught):
            print(f"Stopped and saved at step {run.step}. The same command resumes.")
        elif writer:
            summary = writer.finish(run.record, run.images_per_step)
            _draw_curves(writer.local)
            writer.publish()
            _conclude(summary, workdir)
    if run.step < run.config.total_steps or caught:
        sys.exit(128 + (caught[0] if caught else signal.SIGTERM))
    return summary


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    caught: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and caught:  # a second Ctrl-C does not wait for the save
            raise KeyboardInterrupt
        caught.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _introduce(run: Run, writer: RunWriter) -> None:
    config, working = run.config, len(run.group.devices)
    where = f"{working} × {jax.devices()[0].device_kind}"
    print(f"Training on {len(run.pool.pixels):,} images from {run.pool.name}, with {where}.")
    if working < jax.device_count():
        print(
            f"A step's {config.episodes_per_step} episodes do not divide among all "
            f"{jax.device_count()} devices. To use them all, make --episodes_per_step a multiple."
        )
    if minutes := run.record.fitted_to_minutes:
        print(f"Fitted to {minutes:g} minutes: {config.epochs} × {config.steps_per_epoch} steps.")
    if not writer.scoring.validation_digest:
        print("There is no labelled validation data, so the last checkpoint is kept.")
    if run.step:
        print(f"Resuming from step {run.step} of {run.config.total_steps}.")
    if run.config.eval_untrained and (results := writer.untrained_results()):
        print(f"\nBefore training, on the {writer.scoring.split} classes:\n")
        print(results_table(result._asdict() for result in results), end="\n\n")
    sys.stdout.flush()


def _show_steps(run: Run, caught: list[int]) -> None:
    config = run.config
    first: tuple[float, float] | None = None  # the rate leaves out compilation
    with bar(
        total=config.total_steps, initial=run.step, desc="Training", disable=not run.writer
    ) as steps:
        for metrics in take_steps(run, lambda: bool(caught)):
            first = first or (metrics["step"], time.monotonic())
            images = (metrics["step"] - first[0]) * run.images_per_step
            rate = f"{images / (time.monotonic() - first[1]):,.0f}" if images else "?"
            steps.set_postfix_str(f"loss {metrics['loss']:.3f}, {rate} images/s", refresh=False)
            steps.update()
            for name in _HELD_OUT.keys() & metrics.keys():
                epoch = metrics["step"] // config.steps_per_epoch
                tqdm.write(f"Epoch {epoch}: {_HELD_OUT[name]} accuracy {metrics[name]:.2f}%")


def _draw_curves(workdir: Path) -> None:
    from ulda_jax.analysis import plots  # matplotlib would delay the first step

    plots.save(plots.curves({workdir.name: read_metrics(workdir)}), workdir / "curves.png")


def _conclude(summary: dict[str, Any], workdir: PathLike) -> None:
    if summary["results"]:
        which = "the best on validation" if summary["chosen_by"] == "validation" else "the last"
        print(f"\nAfter step {summary['step']} ({which}), on the {summary['split']} classes:\n")
        print(results_table(summary["results"]))
        if "warning" in summary:
            print(f"\n{summary['warning']}")
    print(f"\nThe run is in {workdir}.")
