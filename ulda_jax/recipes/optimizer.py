"""The optimiser and its schedule."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from ulda_jax._base.types import Tree
from ulda_jax.recipes.config import Config

# The paper's decay, after epochs 20, 40 and 50 of 60. The factors are of the initial rate.
_BOUNDARIES = (20 / 60, 40 / 60, 50 / 60)
_FACTORS = (1.0, 0.06, 0.012, 0.0024)
_WARM_UP = 0.05


def _decay(schedule: str, total: int) -> np.ndarray:
    steps = np.arange(total)
    if schedule == "stepped":
        boundaries = [max(round(share * total), 1) for share in _BOUNDARIES]
        return np.array(_FACTORS)[np.searchsorted(boundaries, steps, side="right")]
    warm_up = max(round(_WARM_UP * total), 1)
    falling = (1 + np.cos(np.pi * (steps - warm_up) / (total + 2 - warm_up))) / 2
    return np.where(steps < warm_up, np.interp(steps, [0, warm_up], [1 / warm_up, 1]), falling)


def learning_rates(config: Config, restarts: Sequence[int] = ()) -> np.ndarray:
    """Each step's rate. The schedule begins again at `restarts`, where a finished run went on."""
    phases = pairwise([0, *restarts, config.total_steps])
    decay = np.concatenate([_decay(config.schedule, stop - start) for start, stop in phases])
    return (config.learning_rate * decay).astype(np.float32)


def _kernels_as_matrices(params: Tree) -> Tree:
    """For Muon, a kernel maps all of its other axes to the last. Adam takes the rest."""

    def axes(leaf: Tree) -> optax.contrib.MuonDimensionNumbers | None:
        last = leaf.ndim - 1
        return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None

    return jax.tree.map(axes, params)


def _kernels(params: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def optimizer(config: Config, rate: ArrayLike) -> optax.GradientTransformation:
    """For one step. Its `rate` may be traced, so one compiled step serves a run of any length."""

    def schedule(step: ArrayLike) -> ArrayLike:
        return rate

    if config.optimizer == "sgd":
        descend = optax.sgd(schedule, momentum=0.9, nesterov=True)
    elif config.optimizer == "muon":
        descend = optax.contrib.muon(
            schedule,
            beta=0.9,
            muon_weight_dimension_numbers=_kernels_as_matrices,
            consistent_rms=0.2,  # steps of Adam's usual size, so that one rate serves both
        )
    else:
        descend = optax.adam(schedule)
    shrink = optax.add_decayed_weights(-config.decoupled_decay * jnp.asarray(rate), _kernels)
    last = [shrink] if config.decoupled_decay else []
    return optax.chain(optax.add_decayed_weights(config.weight_decay), descend, *last)
