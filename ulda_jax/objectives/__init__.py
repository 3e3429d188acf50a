"""Training losses. Each factory returns an `Objective` or a `StatefulObjective`, for a `Learner`.

`objective.loss(params, embed, episodes, key)` takes a batch of episodes and calls the backbone
itself, as `embed(images)`.

>>> import jax, jax.numpy as jnp
>>> from ulda_jax import episodes, heads, objectives
>>> key, images = jax.random.key(0), jnp.zeros((2, 5, 1, 8, 8, 1), jnp.uint8)
>>> batch = jax.jit(jax.vmap(episodes.views()))(jax.random.split(key, 2), images)
>>> objective = objectives.episodic(heads.prototypes())
>>> embed = lambda images: images.reshape(*images.shape[:2], -1)
>>> loss, metrics = objective.loss(objective.init(key, 64), embed, batch, key)
>>> round(float(jnp.exp(loss)), 3)  # the five images are alike
5.0
"""

from ulda_jax._base.types import PerDevice, StatefulObjective
from ulda_jax.objectives.across_episodes import many_way
from ulda_jax.objectives.bootstrap import byol
from ulda_jax.objectives.cluster_labels import deepcluster
from ulda_jax.objectives.contrastive import simclr
from ulda_jax.objectives.distillation import Teacher, distil
from ulda_jax.objectives.enhanced_batch import beclr
from ulda_jax.objectives.interpolation import acai
from ulda_jax.objectives.learned_adaptation import maml_plus
from ulda_jax.objectives.meta_learning import maml
from ulda_jax.objectives.projection import MLP
from ulda_jax.objectives.siamese import unisiam
from ulda_jax.objectives.within_episodes import episodic

__all__ = [
    "MLP",
    "PerDevice",
    "StatefulObjective",
    "Teacher",
    "acai",
    "beclr",
    "byol",
    "deepcluster",
    "distil",
    "episodic",
    "maml",
    "maml_plus",
    "many_way",
    "simclr",
    "unisiam",
]
