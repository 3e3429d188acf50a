"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import flax.linen as nn
import jax
import numpy as np
import optax

from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import (
    Objective,
    Sampler,
    StatefulObjective,
    StatefulSampler,
    Tree,
    Views,
)
from ulda_jax.recipes.config import Config
from ulda_jax.recipes.optimizer import learning_rates
from ulda_jax.store.checkpoints import to_host
from ulda_jax.store.metrics import Metrics
from ulda_jax.training.assembly import OwnParts
from ulda_jax.training.budget import fitted_record
from ulda_jax.training.feed import dispatches
from ulda_jax.training.own_images import OwnImages
from ulda_jax.training.run import Run, prepare_run
from ulda_jax.training.run_info import RunInfo, describe
from ulda_jax.training.writer import diverged


def train(
    config: Config,
    workdir: PathLike,
    *,
    images: OwnImages = None,
    sampler: Sampler | StatefulSampler | None = None,
    views: Views | None = None,
    backbone: nn.Module | None = None,
    objective: Objective | StatefulObjective | None = None,
    optimizer: optax.GradientTransformation | None = None,
    progress: Progress = silent,
    on_start: Callable[[RunInfo], None] | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[Metrics]:
    """Train, or resume, in `workdir`, yielding each step's metrics. Then write `results.json`.

    Nothing happens until you iterate. A part that is given as an object takes the place of the
    settings that would name it, and must be given again, unchanged, to resume.

    Args:
        config: The settings.
        workdir: A folder, local or in a bucket.
        images: The pool, as square uint8 `[N,H,W,C]`, or `(images, labels)` as `data.load` gives.
            It sets `image_size` and `channels`. A dict may hold `train`, `val` and `test`. Splits
            that are not given come from `config.data`, if that is set.
        sampler: Draws one episode's indices. It may keep state.
        views: Makes one episode from those images.
        backbone: Any Linen module. Unless it is one of ours, `load_model` needs it too.
        objective: The loss. It may keep state.
        optimizer: Any optax transformation, with its own schedule over `config.total_steps`.
        progress: Called with what is being done, how much is finished, and the total.
        on_start: Called once all is checked, before the first step, with a `RunInfo`.
        should_stop: Asked between steps. Once it is true on any host, all of them save and return,
            with no results. The same call again resumes.

    Returns:
        An iterator of dicts, each with `step`, `loss` and the objective's own metrics. An epoch's
        last also has `val_accuracy`, `val_ci95` and `val_ways`, if there is validation.
    """
    own = OwnParts(sampler, views, backbone, objective, optimizer)
    with open_run(config, workdir, progress, images, own) as run:
        with run.hosts.together():
            if on_start:
                on_start(describe(run))
        yield from take_steps(run, should_stop)
        if run.writer and (run.step < run.config.total_steps or should_stop()):
            run.writer.stop()
        elif run.writer:
            run.writer.finish(run.record, run.shapes.images)


@contextmanager
def open_run(
    config: Config,
    workdir: PathLike,
    progress: Progress = silent,
    images: OwnImages = None,
    own: OwnParts | None = None,
) -> Iterator[Run]:
    """Check everything that can be checked, and hold the folder's lock."""
    started = time.monotonic()
    with ExitStack() as resources:
        run = prepare_run(config, as_path(workdir), images, own or OwnParts(), progress, resources)
        if run.config.minutes:
            run.record = fitted_record(run, started)
        with run.hosts.together():
            if run.writer:
                run.writer.begin(run.record)
                resources.callback(lambda: run.hosts.send("closed", True))
        yield run
        if not run.writer:  # a host that left during a long evaluation would get the primary killed
            run.hosts.receive("closed")


def take_steps(run: Run, should_stop: Callable[[], bool]) -> Iterator[Metrics]:
    """Train to the end, or until any host is asked to stop, and save."""
    config, writer, feed = run.config, run.writer, run.feed
    state, seed = run.device_state(), np.int32(config.seed)
    rates, saved = learning_rates(config, run.record.restarts), run.step
    running: list[tuple[np.ndarray, Tree]] = []
    previous_stop = False

    def pool_features() -> np.ndarray:
        variables = run.model_variables(to_host(state.variables))
        return run.network.model(variables).embed(run.pool.pixels)

    def rows_of(steps: np.ndarray, metrics: Tree) -> Iterator[Metrics]:
        metrics = jax.device_get(metrics)
        for i, step in enumerate(steps.tolist()):
            row = {"step": step + 1} | {name: float(x[i]) for name, x in metrics.items()}
            if not math.isfinite(row["loss"]):
                raise diverged(f"The loss is not finite ({row['loss']})", step + 1, saved)
            yield row if run.parts.own.optimizer else row | {"learning_rate": float(rates[step])}

    while run.step < config.total_steps:
        epoch = run.step // config.steps_per_epoch + 1
        dispatch = run.dispatch_in(epoch)
        if run.step % config.steps_per_epoch == 0:
            run.sampling.begin_epoch(epoch, pool_features, run.hosts)
        for steps, shard in feed.shards(run.sampling.state, dispatches(config, run.step)):
            shard = shard._replace(stop=shard.stop + should_stop())
            state, metrics, stop = dispatch(state, seed, steps, rates[steps], feed.pool, shard)
            running.append((steps, metrics))
            # Hosts must stop at the same step, so they go by what the previous dispatch agreed.
            stopping = should_stop() if run.hosts.alone else bool(previous_stop)
            previous_stop, run.step = stop, int(steps[-1]) + 1
            epoch_ends = run.step % config.steps_per_epoch == 0
            overdue = writer is not None and writer.unsaved_seconds > config.save_seconds
            saving = stopping or epoch_ends or overdue
            # An unfinished dispatch is left running, so that the devices never wait for the host.
            ready = len(running) if saving or metrics["loss"].is_ready() else len(running) - 1
            rows = [row for done in running[:ready] for row in rows_of(*done)]
            del running[:ready]
            if writer and saving:
                writer.save(state, run.sampling.saved, rows, epoch_ends)
                saved = run.step
            elif writer:
                writer.log(rows)
            yield from rows
            if stopping:
                return
