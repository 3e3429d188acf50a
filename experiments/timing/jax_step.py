"""Our training step, and the other things that the benchmark times."""

import dataclasses
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from experiments.support.cores import prepare_for_training
from experiments.support.flagfiles import format_flags
from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import write_text
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Episode, Tree
from ulda_jax.backbones import Embedder
from ulda_jax.backbones.base import on_axis
from ulda_jax.data.cache import ImageSet
from ulda_jax.data.datasets import open_dataset
from ulda_jax.evaluation import Protocol, score_episodes
from ulda_jax.recipes import parts
from ulda_jax.recipes.config import Config
from ulda_jax.store.metrics import read_metrics
from ulda_jax.training.assembly import OwnParts, build_sampler, build_stepper, choose_network
from ulda_jax.training.devices import DeviceGroup
from ulda_jax.training.feed import Feed, dispatch_size
from ulda_jax.training.step import episode_keys, first_key


def pool_of(config: Config, progress: Progress = silent) -> ImageSet:
    return open_dataset(config.data, config.data_dir).load("train", config.preprocessing, progress)


def jax_steps(config: Config, pool: ImageSet | None = None) -> Callable[[int], float]:
    """As `_steps`, in a new process that it sets up as `train` does."""
    prepare_for_training(config)
    return _steps(config, pool or pool_of(config))


def _steps(config: Config, pool: ImageSet) -> Callable[[int], float]:
    """A function that takes so many steps, as the training loop does, and returns the last loss."""
    devices, sampler = DeviceGroup.of(config.episodes_per_step), build_sampler(config, pool)
    stepper = build_stepper(config, choose_network(config), OwnParts())
    feed, dispatch = Feed(config, sampler, pool.pixels, devices), devices.sharded(stepper.dispatch)
    size, key = dispatch_size(config), first_key(config.seed)
    groups = (np.arange(start, start + size, dtype=np.int32) for start in count(0, size))
    shards, rates = feed.shards(sampler.init(key), groups), np.full(size, 1e-3, np.float32)
    side = config.view_size or config.image_size
    state = devices.replicated(stepper.learner_at(0.0).init(key, (side, side, config.channels)))

    def steps(number: int) -> float:
        nonlocal state
        for group, shard in islice(shards, -(-number // size)):
            state, metrics, _ = dispatch(
                state, np.int32(config.seed), group, rates, feed.pool, shard
            )
        return float(jax.device_get(metrics["loss"])[-1])

    return steps


def other_figures(config: Config) -> dict[str, float]:
    return {
        "matmul_gflops": _matmul_flops(config.precision) / 1e9,
        "augmentation_seconds": best_seconds(views_of_a_step(config, pool_of(config).pixels), 5),
        "scoring_seconds": _scoring_seconds(config),
    }


def best_seconds(function: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(function())
        return time.perf_counter() - start

    return min(once() for _ in range(repeats + 1))  # the first call compiles


def views_of_a_step(config: Config, pixels: np.ndarray | DiskArray) -> Callable[[], Episode]:
    """Augments one step's episodes, on one device."""
    stepper = build_stepper(config, choose_network(config), OwnParts())
    numbers = np.arange(config.episodes_per_step)
    indices = np.arange(len(numbers) * config.ways).reshape(-1, config.ways, 1) % len(pixels)
    return partial(jax.jit(stepper.episodes), 0, 0, numbers, jax.device_put(pixels[indices]))


def joined(episodes: Episode) -> np.ndarray:
    return np.concatenate([episodes.support, episodes.query], axis=1)


def part_seconds(config: Config, pool: ImageSet) -> dict[str, float]:
    """A step's parts, each by itself on one device, and then the whole on all devices."""
    key, sampler = first_key(0), build_sampler(config, pool)
    keys = episode_keys(0, jnp.int32(0), jnp.arange(config.episodes_per_step))[0]
    draw = jax.jit(jax.vmap(partial(sampler.draw, sampler.init(key))))
    network, episodes = choose_network(config), views_of_a_step(config, pool.pixels)()
    images = jnp.concatenate([episodes.support, episodes.query], axis=1)
    learner = build_stepper(config, network, OwnParts()).learner_at(0.0)
    state, backbone = learner.init(key, images.shape[2:]), on_axis(network.training, None)

    def forward(variables: Tree, images: jax.Array) -> jax.Array:
        return jnp.square(Embedder(backbone, variables, key)(images)).mean()

    steps, size = _steps(config, pool), dispatch_size(config)
    pieces: dict[str, Callable[[], object]] = {
        "Drawing episodes": partial(draw, keys),
        "Backbone, forward": partial(jax.jit(forward), state.variables, images),
        "Backbone, forward and backward": partial(
            jax.jit(jax.grad(forward)), state.variables, images
        ),
        "Optimiser": partial(
            jax.jit(learner.optimizer.update), state.params, state.optimizer, state.params
        ),
    }
    seconds = {name: best_seconds(part, 2) for name, part in pieces.items()}
    return seconds | {"The whole step, on all devices": best_seconds(lambda: steps(size), 2) / size}


def _matmul_flops(precision: str) -> float:
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(precision))
    return jax.device_count() * 2 * size**3 / best_seconds(lambda: matrix @ matrix, 8)


def conv4_flops(config: Config) -> float:
    """A step's direct convolutions: forward, and both gradients but for the image's."""
    per_pixel = [2 * config.channels, 3 * 64, 3 * 64, 3 * 64]
    total = sum(count * (config.image_size >> block) ** 2 for block, count in enumerate(per_pixel))
    return 2 * 9 * 64 * total * config.images_per_step


def _scoring_seconds(config: Config) -> float:
    """5,000 episodes of 5-way 1-shot on 12,000 rows of features, with tracing and compilation."""
    size = 64 * (config.image_size // 16) ** 2
    features = np.random.default_rng(0).random((12_000, size), np.float32)
    start = time.perf_counter()
    score_episodes(features, np.arange(12_000) // 600, parts.head(config.head), Protocol([5], [1]))
    return time.perf_counter() - start


def start_up_seconds(config: Config) -> float:
    """From launching `train` to its first logged step. One launch before it warms the caches."""
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            workdir = Path(folder)
            write_text(workdir / "given.flags", format_flags(dataclasses.asdict(config)))
            arguments = [f"--flagfile={workdir / 'given.flags'}", f"--workdir={workdir}"]
            start = time.perf_counter()
            with subprocess.Popen(
                [sys.executable, "-m", "experiments.train", *arguments],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as training:
                while not read_metrics(workdir) and training.poll() is None:
                    time.sleep(0.05)
                seconds = time.perf_counter() - start
                training.kill()
            if not read_metrics(workdir):
                raise UldaError("Training did not start. Run the recipe by itself to see why.")
    return seconds
