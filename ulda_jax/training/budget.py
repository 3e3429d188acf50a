"""Fitting a run's length to the time that it may take."""

import dataclasses
import math
import time
from itertools import islice

import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.recipes.config import Config
from ulda_jax.store.folder import Record
from ulda_jax.training.feed import dispatch_size
from ulda_jax.training.run import Run
from ulda_jax.training.scoring import Scoring

_EMBEDDING_SHARE = 0.4  # of a training step's time, for the same pixels
_SAVE_SECONDS = 0.5
_CLOSING_SECONDS = 5.0  # importing Orbax, compiling the evaluation, drawing the curves
_FEWEST_STEPS = 10  # in fewer, nothing is learned
_TRIAL_SECONDS, _MOST_TRIALS = 2.0, 100


def lengths(
    config: Config, seconds: float, step: float, after_epoch: float, final_growth: float = 1.0
) -> Config:
    """Fill `seconds` with epochs near their given length. `step` and `after_epoch` are seconds.

    A step of the final epochs takes `final_growth` times as long.
    """

    def mean_step(epochs: int) -> float:
        final = dataclasses.replace(config, epochs=epochs).final_epochs
        return step * (1 + (final_growth - 1) * final / epochs)

    epochs = max(round(seconds / (config.steps_per_epoch * mean_step(100) + after_epoch)), 1)
    steps = max(int((seconds / epochs - after_epoch) / mean_step(epochs)), 1)
    episodes = steps * config.episodes_per_step
    return dataclasses.replace(config, epochs=epochs, episodes_per_epoch=episodes, minutes=0.0)


def _seconds_per_step(run: Run) -> float:
    """Timed on a copy of the state."""
    size, state, feed = dispatch_size(run.config), run.device_state(), run.feed
    groups = np.arange((_MOST_TRIALS + 2) * size, dtype=np.int32).reshape(-1, size)
    shards, seed = feed.shards(run.sampling.state, groups), np.int32(run.config.seed)

    def seconds(dispatches: int) -> float:
        nonlocal state
        start = time.monotonic()
        for steps, shard in islice(shards, dispatches):
            state, *_ = run.dispatch(state, seed, steps, np.zeros(size, "f"), feed.pool, shard)
        jax.block_until_ready(state)
        return time.monotonic() - start

    seconds(1)  # compiles
    trials = run.hosts.share("trials", min(math.ceil(_TRIAL_SECONDS / seconds(1)), _MOST_TRIALS))
    return seconds(trials) / (trials * size)


def fitted_record(run: Run, started: float) -> Record:
    """The run's record, with lengths that end it `minutes` after the monotonic time `started`."""
    record, step = run.record, _seconds_per_step(run)
    with run.hosts.together():
        if run.writer:
            fitted = _fitted(run, run.writer.scoring, step, time.monotonic() - started)
            record = record._replace(config=fitted, fitted_to_minutes=run.config.minutes)
    return Record.from_json(run.hosts.share("fitted", record.as_json()))


def _fitted(run: Run, scoring: Scoring, step: float, spent: float) -> Config:
    config, shapes = run.config, run.shapes
    image = _EMBEDDING_SHARE * step * math.prod(run.pool.pixels.shape[1:]) / shapes.values
    each_epoch, at_the_end = scoring.images_embedded
    each_epoch += len(run.pool.pixels) if run.sampling.refreshes else 0
    fixed = spent + at_the_end * image + _CLOSING_SECONDS
    after_epoch = each_epoch * image + _SAVE_SECONDS
    if 60 * config.minutes < (least := fixed + after_epoch + _FEWEST_STEPS * step):
        raise UldaError(
            f"minutes={config.minutes:g} leaves no time to train. Starting, saving and scoring "
            f"take about {fixed + after_epoch:.0f} s here, and a step {step:.2g} s. Give more than "
            f"{math.ceil(least / 6) / 10:g} minutes."
        )
    return lengths(config, 60 * config.minutes - fixed, step, after_epoch, shapes.final_growth)
