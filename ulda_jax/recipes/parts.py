"""The one place where names become functions."""

import difflib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from ulda_jax import augment, backbones, episodes, heads, objectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Head, Objective, Sampler, StatefulObjective, StatefulSampler
from ulda_jax.backbones.conv4 import WIDTH
from ulda_jax.backbones.vit import PUBLISHED
from ulda_jax.data.cache import ImageSet
from ulda_jax.episodes.classes import check_episodes_fit
from ulda_jax.episodes.viewing import EpisodeViews, Pipeline
from ulda_jax.geometry.clustering import random_partitions
from ulda_jax.recipes.config import Config

Factories = Mapping[str, Callable[..., Any]]
PoolFeatures = Callable[[], np.ndarray]
"""Embeds the training pool. Only the parts that need it call it."""

BACKBONES: Factories = {
    "conv4": backbones.Conv4,
    "conv4_leaky": partial(backbones.Conv4, negative_slope=0.2),
    "conv4_sobel": backbones.sobel(backbones.Conv4),
    "conv4_adaptable": backbones.adaptable(backbones.Conv4),
    "plain16": backbones.PlainEncoder,
    "resnet12": backbones.ResNet12,
    "resnet18": backbones.ResNet,
    "resnet34": partial(backbones.ResNet, depths=(3, 4, 6, 3)),
    "resnet50": partial(backbones.ResNet, depths=(3, 4, 6, 3), bottleneck=True),
    **PUBLISHED,
}

HEADS: Factories = {
    "prototypes": heads.prototypes,
    "cosine": heads.cosine,
    "normalised": heads.normalised,
    "svm": heads.svm,
    "ridge": heads.ridge,
    "poincare": heads.poincare,
    "lorentz": heads.lorentz,
    "kernel": heads.kernel,
    "knn": heads.knn,
    "linear": heads.linear,
    "mlp": heads.mlp,
}


def operators(config: Config) -> Factories:
    areas = config.min_crop_area, config.max_crop_area
    return {
        "ta": partial(augment.traditional, config.crop_padding),
        "aa": augment.autoaugment,
        "r": augment.turn,
        "tim_add": partial(augment.tim_add, config.tim_add_alpha),
        "tim_sub": partial(augment.tim_sub, config.tim_sub_alpha),
        "crop": partial(augment.crop, config.crop_padding),
        "jitter": augment.jitter,
        "hue": augment.hue,
        "grey": augment.grey,
        "flip": augment.flip,
        "resized_crop": partial(augment.resized_crop, *areas, config.view_size),
        "warp": augment.warp,
        "mild_warp": partial(augment.warp, 12.0, 0.2, 0.2, 0.08, 0.035),
        "stroke": augment.stroke,
        "drop_pixels": augment.drop_pixels,
        "aa_release": partial(augment.autoaugment, release=True),
        "tim_add_release": partial(augment.tim_add, config.tim_add_alpha, release=True),
        "tim_sub_release": partial(augment.tim_sub, config.tim_sub_alpha, release=True),
    }


def is_own(name: str) -> bool:
    """Whether the name points into the user's code."""
    return ":" in name


def _factory(kind: str, name: str, known: Factories) -> Callable[..., Any]:
    if is_own(name):
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UldaError(f"Cannot import the {kind} '{name}': {error}.") from error
    if name not in known:
        close = "".join(f" Did you mean {x}?" for x in difflib.get_close_matches(name, known, 1))
        raise UldaError(
            f"There is no {kind} '{name}'.{close} Choose from {', '.join(known)}, or give "
            "module:factory."
        )
    return known[name]


def backbone(name: str, precision: str = "float32", axis_name: str | None = None) -> nn.Module:
    return _factory("backbone", name, BACKBONES)(dtype=jnp.dtype(precision), axis_name=axis_name)


def head(name: str) -> Head:
    return _factory("head", name, HEADS)()


def _operators(names: Sequence[str], config: Config) -> list[Any]:
    return [_factory("augmentation", name, operators(config))() for name in names]


def pipeline(names: Sequence[str], config: Config) -> Pipeline:
    return Pipeline.of(_operators(names, config), config.view_size)


def views(config: Config) -> EpisodeViews:
    support, query = (_operators(x, config) for x in (config.support_augment, config.query_augment))
    return episodes.views(support, query, config.shots, config.queries, size=config.view_size)


def objective(config: Config, network: nn.Module, turned: bool) -> Objective | StatefulObjective:
    """`turned` tells whether the queries have rotations to learn from."""

    def episodic(head: Head) -> Objective:
        release = config.rotation_classifier == "release"
        if release and not isinstance(network, backbones.Conv4):
            raise UldaError("rotation_classifier=release needs backbone=conv4 or conv4_leaky.")
        return objectives.episodic(
            head,
            rotation_weight=config.rotation_weight if turned else 0.0,
            initial_scale=config.initial_scale,
            pooled_channels=WIDTH if release else 0,
        )

    side = config.view_size or config.image_size
    known: Factories = {
        "episodic": episodic,
        "many_way": partial(objectives.many_way, initial_scale=config.initial_scale),
        "maml": lambda head: objectives.maml(config.inner_steps, config.inner_rate),
        "maml_plus": lambda head: objectives.maml_plus(config.inner_steps, config.inner_rate),
        "deepcluster": lambda head: objectives.deepcluster(config.clusters),
        "acai": lambda head: objectives.acai((side, side, config.channels)),
    }
    return _factory("objective", config.objective, known)(head(config.head))


def sampler(
    config: Config, pool: ImageSet, cluster_features: PoolFeatures
) -> Sampler | StatefulSampler:
    examples = config.shots + config.queries

    def labelled(pool_size: int, ways: int) -> Sampler:
        nameless = int(pool.classes[0] == "")  # images with no class sort first
        labels = pool.labels - nameless
        check_episodes_fit(labels[labels >= 0], pool.classes[nameless:], ways, examples)
        return episodes.clustered(labels[None], ways, examples)

    def clustered(pool_size: int, ways: int) -> Sampler:
        groups = random_partitions(
            cluster_features(), config.clusters, config.partitions, config.seed
        )
        return episodes.clustered(groups, ways, examples)

    def unrelated(pool_size: int, ways: int) -> Sampler:
        """Every view is of another image, for an objective that needs no classes."""
        draw = episodes.pretext(pool_size, ways * examples)
        return lambda key: draw(key).reshape(ways, examples)

    known: Factories = {
        "pretext": episodes.pretext,
        "unrelated": unrelated,
        "labelled": labelled,
        "clustered": clustered,
        "reclustered": partial(episodes.reclustered, examples=examples, clusters=config.clusters),
    }
    if config.objective == "deepcluster" and config.sampler in known.keys() - {"reclustered"}:
        raise UldaError("objective=deepcluster learns the clusters of sampler=reclustered.")
    return _factory("sampler", config.sampler, known)(len(pool.pixels), config.ways)
