"""A run's sampler, with its state from epoch to epoch."""

from collections.abc import Callable

import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import StatefulSampler, Tree
from ulda_jax.store import checkpoints
from ulda_jax.training.hosts import Hosts
from ulda_jax.training.step import sampler_key


class Sampling:
    """`saved` is the state as a checkpoint holds it, and `state` as the sampler takes it."""

    def __init__(self, sampler: StatefulSampler, seed: int) -> None:
        self.sampler, self._seed = sampler, seed
        self._first = sampler.init(sampler_key(seed, 0))
        self.saved = checkpoints.to_host(self._first)
        drawn = jax.eval_shape(sampler.draw, self._first, jax.random.key(0))
        if drawn.ndim != 2 or not np.issubdtype(drawn.dtype, np.integer):
            raise UldaError(
                f"A sampler returns whole numbers as indices[ways, examples], not {drawn.dtype} "
                f"{list(drawn.shape)}."
            )
        self.shape: tuple[int, int] = drawn.shape

    @property
    def state(self) -> Tree:
        return checkpoints.with_keys_of(self._first, self.saved)

    @property
    def refreshes(self) -> bool:
        return self._first is not None

    def begin_epoch(self, epoch: int, features: Callable[[], np.ndarray], hosts: Hosts) -> None:
        """Epochs count from 1. Only the primary host embeds the pool."""
        if not (self.refreshes and (epoch > 1 or self.sampler.refresh_first)):
            return
        if hosts.is_primary:
            new = self.sampler.refresh(self.state, features(), sampler_key(self._seed, epoch))
            before, after = (jax.tree.map(np.shape, x) for x in (self._first, new))
            if before != after:  # it could not be restored
                raise UldaError(f"The sampler's refresh changed its shapes, {before}, to {after}.")
            self.saved = checkpoints.to_host(new)
        self.saved = hosts.share_arrays(f"epoch{epoch}", self.saved)
