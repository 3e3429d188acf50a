"""A run's parts: those that its settings name, or the caller's own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax

from ulda_jax import episodes
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import (
    DEVICE_AXIS,
    Objective,
    Sampler,
    StatefulObjective,
    StatefulSampler,
    Tree,
    Views,
)
from ulda_jax.backbones.statistics import with_mean_statistics
from ulda_jax.data.cache import ImageSet
from ulda_jax.data.datasets import Dataset, open_dataset
from ulda_jax.episodes.samplers import stateful
from ulda_jax.episodes.viewing import EpisodeViews
from ulda_jax.images.preprocessing import AUTO, Preprocessing
from ulda_jax.learner import Learner
from ulda_jax.recipes import parts
from ulda_jax.recipes.config import Config
from ulda_jax.recipes.optimizer import optimizer
from ulda_jax.store.folder import RECORD, read_record
from ulda_jax.store.loading import load_network, warn_if_labels_leak
from ulda_jax.store.model import OBJECT, Model
from ulda_jax.store.saving import backbone_name
from ulda_jax.training.own_images import ArrayDataset, OwnImages
from ulda_jax.training.step import Stepper
from ulda_jax.training.variants import with_fastest_variant

_IMAGES_FOR_STATISTICS = 512


class OwnParts(NamedTuple):
    """The objects given to `train` in place of names."""

    sampler: Sampler | StatefulSampler | None = None
    views: Views | None = None
    backbone: nn.Module | None = None
    objective: Objective | StatefulObjective | None = None
    optimizer: optax.GradientTransformation | None = None

    @property
    def names(self) -> list[str]:
        return [name for name, part in self._asdict().items() if part is not None]


class Network(NamedTuple):
    """The backbone, and how it starts."""

    name: str
    settings: Mapping[str, Any]
    module: nn.Module  # as it is evaluated: in float32, on one device
    training: nn.Module
    variables: Tree  # None for new ones
    preprocessing: Preprocessing

    def model(self, variables: Tree) -> Model:
        return Model(self.name, self.module, variables, self.preprocessing, self.settings)


class Parts(NamedTuple):
    """All that can be built before any image is decoded."""

    config: Config  # with the size of images that were given as arrays
    own: OwnParts
    dataset: Dataset | ArrayDataset
    network: Network
    stepper: Stepper
    final_stepper: Stepper | None  # if the final epochs have larger views


def assemble(config: Config, images: OwnImages, own: OwnParts) -> Parts:
    arrays = None if images is None else ArrayDataset(images, config)
    config = arrays.config if arrays else config
    network, final = choose_network(config, own.backbone), None
    stepper = build_stepper(config, network, own)
    if config.grown_view_size and own.views is None:
        final = build_stepper(replace(config, view_size=config.grown_view_size), network, own)
    dataset = arrays or open_dataset(config.data, config.data_dir)
    return Parts(config, own, dataset, network, stepper, final)


def choose_network(config: Config, own: nn.Module | None = None) -> Network:
    name, settings, variables = config.backbone or "conv4", {}, None
    preprocessing = config.preprocessing
    if config.init:
        start = load_network(config.init, backbone=config.backbone if own is None else own)
        name, settings, variables = start.backbone_name, dict(start.settings), start.variables
        channels, invert = start.preprocessing.channels, start.preprocessing.invert
        if (channels, invert) != (config.channels, config.invert):
            raise UldaError(f"{config.init} needs channels={channels} and invert={invert}.")
        warn_if_labels_leak(config.init, config.data)
        asked = config.preprocessing
        preprocessing = replace(start.preprocessing, size=asked.size).overridden(
            pixel_range="" if asked.pixel_range == AUTO else asked.pixel_range,
            bands=asked.bands,
            pad=asked.pad,
        )
        preprocessing = replace(preprocessing, pixel_range=preprocessing.pixel_range or AUTO)
    if own is not None:
        name, settings, training = backbone_name(own), {}, own
        module = own if name == OBJECT else parts.backbone(name)
    else:
        module = parts.backbone(name).clone(**settings)
        training = parts.backbone(name, config.precision, DEVICE_AXIS).clone(**settings)
    training = with_fastest_variant(training, config)
    return Network(name, settings, module, training, variables, preprocessing)


def variables_for_model(config: Config, network: Network, pool: ImageSet) -> Callable[[Tree], Tree]:
    """From the variables as training leaves them, to those of the model."""
    if not config.clean_statistics:
        return lambda variables: variables
    rows = pool.pixels.fixed_sample(_IMAGES_FOR_STATISTICS)
    measure = jax.jit(partial(with_mean_statistics, network.module))
    return lambda variables: jax.device_get(measure(variables, pool.pixels.take(rows)))


def _load_teacher(config: Config) -> Model:
    """Its backbone may be the user's own if the student's is the same, and so is named again."""
    path = as_path(config.teacher)
    same = (path / RECORD).exists() and read_record(path).backbone == config.backbone
    teacher = load_network(config.teacher, backbone=config.backbone if same else "")
    warn_if_labels_leak(config.teacher, config.data)
    return teacher


def build_stepper(config: Config, network: Network, own: OwnParts) -> Stepper:
    views = parts.views(config) if own.views is None else own.views
    turned = views.query.turn if isinstance(views, EpisodeViews) else "r" in config.query_augment
    teacher = _load_teacher(config) if config.teacher and own.objective is None else None
    objective = own.objective or parts.objective(config, network.module, turned, teacher)
    optimizer_at = partial(optimizer, config) if own.optimizer is None else lambda _: own.optimizer
    return Stepper(
        views, lambda rate: Learner(network.training, objective, optimizer_at(rate), DEVICE_AXIS)
    )


def build_sampler(
    config: Config,
    pool: ImageSet,
    own: Sampler | StatefulSampler | None = None,
    progress: Progress = silent,
) -> StatefulSampler:
    """Build the sampler that a run draws its episodes with.

    Args:
        config: The settings.
        pool: The training images.
        own: A sampler to use in place of the one that `config` names.
        progress: Called while the pool is embedded, if the sampler needs its clusters.

    Returns:
        The sampler, with neighbours added if `config` asks for them.
    """

    def cluster_features() -> np.ndarray:
        if not config.cluster_model:
            raise UldaError("The clustered sampler needs a cluster_model, such as a run folder.")
        model = load_network(config.cluster_model)
        warn_if_labels_leak(config.cluster_model, config.data)
        images = pool
        if config.data:
            images = open_dataset(config.data, config.data_dir).load("train", model.preprocessing)
        if (len(images.pixels), *model.preprocessing.shape) != (
            len(pool.pixels),
            *images.pixels.shape[1:],
        ):
            raise UldaError(f"{config.cluster_model} cannot embed {pool.name} as it is.")
        return model.embed(images.pixels, progress)

    sampler = parts.sampler(config, pool, cluster_features) if own is None else own
    if not config.neighbours:
        return stateful(sampler)
    if isinstance(sampler, StatefulSampler):
        raise UldaError("neighbours cannot be added to a sampler that keeps state of its own.")
    examples = config.shots + config.queries
    return episodes.neighbours(sampler, len(pool.pixels), config.neighbours, examples)
