"""Drawing episodes, and getting their images to the devices.

An episode's key is `fold_in(fold_in(seed, step), episode)`, so neither the number of devices nor
streaming from the disk changes what is drawn.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from jax import Array

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import StatefulSampler, Tree
from ulda_jax.recipes.config import Config
from ulda_jax.training.devices import DeviceGroup
from ulda_jax.training.step import Shard, episode_keys

_PREFETCHED = 2
_STEPS_PER_DRAW = 100  # a draw queues behind the accelerator's work, so it is made seldom


def dispatch_size(config: Config) -> int:
    return config.steps_per_dispatch or (1 if jax.default_backend() == "cpu" else 25)


def dispatches(config: Config, start: int) -> Iterator[np.ndarray]:
    """The steps from `start` to the end of its epoch, in groups."""
    size, within = dispatch_size(config), start % config.steps_per_epoch
    while within < config.steps_per_epoch:
        count = min(size - within % size, config.steps_per_epoch - within)
        yield np.arange(start, start + count, dtype=np.int32)
        start, within = start + count, within + count


class Feed:
    """The pool stays on the devices, or streams from the disk. Both ways draw the same episodes.

    Several hosts always stream, each its own images only. So do several devices of a CPU, which
    would hold their copies in one memory.
    """

    def __init__(
        self,
        config: Config,
        sampler: StatefulSampler,
        pixels: DiskArray,
        group: DeviceGroup,
        masks_repeats: bool = True,
    ) -> None:
        self._episodes, self._pixels, self._seed = group.episodes, pixels, config.seed
        shared = jax.process_count() > 1 or (
            jax.default_backend() == "cpu" and len(group.devices) > 1
        )
        streams = shared or pixels.nbytes > config.stream_above_gb * 1e9
        self.pool = None if streams else group.replicated(pixels.mapped())

        def draw(state: Tree, seed: Array, first: Array) -> Tree:
            def episode(key: Array, number: Tree) -> Tree:
                indices = sampler.draw(state, key)
                if masks_repeats:
                    return indices, sampler.sources(state, indices)
                return indices, number * len(indices) + np.arange(len(indices))[:, None]

            numbers = group.episodes.ravel()
            return jax.lax.map(
                lambda step: jax.vmap(episode)(episode_keys(seed, step, numbers)[0], numbers),
                first + np.arange(_STEPS_PER_DRAW, dtype=np.int32),
            )

        self._draw = jax.jit(draw)

    def shards(
        self, sampler_state: Tree, groups: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Shard]]:
        """Each group of consecutive steps, with the local devices' shards for it."""
        drawn = self._drawn(sampler_state, groups)
        if self.pool is not None:
            yield from drawn
            return

        def read(steps: np.ndarray, shard: Shard) -> tuple[np.ndarray, Shard]:
            return steps, shard._replace(drawn=self._pixels[shard.drawn])

        with ThreadPoolExecutor(_PREFETCHED) as readers:
            waiting: deque[Future[tuple[np.ndarray, Shard]]] = deque()
            for pair in drawn:
                waiting.append(readers.submit(read, *pair))
                if len(waiting) > _PREFETCHED:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _drawn(
        self, state: Tree, groups: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Shard]]:
        def by_device(*rows: np.ndarray) -> np.ndarray:
            return np.stack([row.reshape(*self._episodes.shape, *row.shape[1:]) for row in rows], 1)

        ahead: deque[Tree] = deque()
        for steps in groups:
            while len(ahead) < len(steps):
                block = jax.device_get(self._draw(state, self._seed, int(steps[0]) + len(ahead)))
                leaves, layout = jax.tree.flatten(block)
                ahead.extend(jax.tree.unflatten(layout, step) for step in zip(*leaves, strict=True))
            indices, sources = jax.tree.map(by_device, *(ahead.popleft() for _ in steps))
            if (outside := indices[(indices < 0) | (indices >= len(self._pixels))]).size:
                raise UldaError(
                    f"The sampler drew index {outside[0]}, which is out of range for a pool of "
                    f"{len(self._pixels):,} images."
                )
            yield steps, Shard(self._episodes, indices, sources, np.zeros(len(indices), np.int32))
