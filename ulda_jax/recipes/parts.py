"""The one place where names become functions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from ulda_jax import augment, backbones, episodes, heads, objectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import (
    AnyHead,
    Head,
    Objective,
    Sampler,
    StatefulObjective,
    StatefulSampler,
    TransductiveHead,
    Tree,
)
from ulda_jax.backbones.conv4 import WIDTH
from ulda_jax.backbones.resnet12 import WIDTH as RESNET12_WIDTH
from ulda_jax.backbones.vit import PUBLISHED
from ulda_jax.data.cache import ImageSet
from ulda_jax.episodes.classes import check_episodes_fit
from ulda_jax.episodes.viewing import EpisodeViews, Pipeline
from ulda_jax.geometry.clustering import kmeans, random_partitions
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes.config import Config
from ulda_jax.recipes.names import Factories, build, settings_of
from ulda_jax.recipes.names import base_name as base_name
from ulda_jax.recipes.names import is_own as is_own
from ulda_jax.recipes.names import resolve as resolve

PoolFeatures = Callable[[], np.ndarray]
"""Embeds the training pool. Only the parts that need it call it."""


class Trained(Protocol):
    """What the parts need of a `Model`."""

    @property
    def backbone(self) -> nn.Module: ...
    @property
    def variables(self) -> Tree: ...
    @property
    def preprocessing(self) -> Preprocessing: ...


_RESNETS: Factories = {
    "resnet18": backbones.ResNet,
    "resnet34": partial(backbones.ResNet, depths=(3, 4, 6, 3)),
    "resnet50": partial(backbones.ResNet, depths=(3, 4, 6, 3), bottleneck=True),
}
BACKBONES: Factories = {
    "conv4": backbones.Conv4,
    "conv4_leaky": partial(backbones.Conv4, negative_slope=0.2),
    "conv4_sobel": backbones.sobel(backbones.Conv4),
    "conv4_adaptable": backbones.adaptable(backbones.Conv4),
    "plain16": backbones.PlainEncoder,
    "resnet12": backbones.ResNet12,
    "resnet12_pooled": partial(backbones.ResNet12, pooled=True),
    **_RESNETS,
    **{f"{name}_small": partial(make, small_stem=True) for name, make in _RESNETS.items()},
    **PUBLISHED,
}


def _transformed(head: str = "prototypes", power: float = 0.5, centre: bool = True) -> AnyHead:
    inner: Any = any_head(head)
    return heads.transformed(inner, power, centre)


def _randomly(config: Config, operator: str = "blur", probability: float = 0.5) -> Any:
    return augment.randomly(_operators([operator], config)[0], probability)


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
    "transformed": _transformed,
}
TRANSDUCTIVE_HEADS: Factories = {
    "soft_kmeans": heads.soft_kmeans,
    "pt_map": heads.pt_map,
    "opta": heads.opta,
    "tim": heads.tim,
}
_NEED_A_MODEL = ("finetune", "cluster_matching")


def operators(config: Config) -> Factories:
    crop = {"min_area": config.min_crop_area, "max_area": config.max_crop_area}
    mild = {"degrees": 12.0, "stretch": 0.2, "shear": 0.2, "shift": 0.08, "elastic": 0.035}
    return {
        "ta": partial(augment.traditional, padding=config.crop_padding),
        "aa": augment.autoaugment,
        "r": augment.turn,
        "tim_add": partial(augment.tim_add, alpha=config.tim_add_alpha),
        "tim_sub": partial(augment.tim_sub, alpha=config.tim_sub_alpha),
        "crop": partial(augment.crop, padding=config.crop_padding),
        "jitter": augment.jitter,
        "hue": augment.hue,
        "grey": augment.grey,
        "flip": augment.flip,
        "vertical_flip": augment.vertical_flip,
        "resized_crop": partial(augment.resized_crop, **crop, size=config.view_size),
        "warp": augment.warp,
        "mild_warp": partial(augment.warp, **mild),
        "stroke": augment.stroke,
        "drop_pixels": augment.drop_pixels,
        "blur": augment.blur,
        "patch_mask": augment.patch_mask,
        "randaugment": augment.randaugment,
        "randomly": partial(_randomly, config),
        "aa_release": partial(augment.autoaugment, release=True),
        "tim_add_release": partial(augment.tim_add, alpha=config.tim_add_alpha, release=True),
        "tim_sub_release": partial(augment.tim_sub, alpha=config.tim_sub_alpha, release=True),
    }


def backbone(name: str, precision: str = "float32", axis_name: str | None = None) -> nn.Module:
    return build("backbone", name, BACKBONES, dtype=jnp.dtype(precision), axis_name=axis_name)


def any_head(name: str) -> AnyHead:
    return build("head", name, {**HEADS, **TRANSDUCTIVE_HEADS})


def head(name: str) -> Head:
    """For a classifier, which must serve one image at a time."""
    found = any_head(name)
    if isinstance(found, TransductiveHead):
        raise UldaError(
            f"The head {name} is transductive: it labels an episode's queries together, so it "
            "cannot make a classifier. The head auto also learns from your unlabelled images."
        )
    return found


def check_scoring_head(name: str) -> None:
    """Refuse a wrong name before there is a model to score."""
    if base_name(name) in _NEED_A_MODEL:
        settings_of("head", name)
    else:
        any_head(name)


def scoring_head(
    name: str, config: Config, model: Trained, pool_features: PoolFeatures
) -> tuple[AnyHead, bool]:
    """Any head for evaluation, and whether it takes images in place of features."""

    def cluster_matching(clusters: int = config.clusters) -> Head:
        return heads.cluster_matching(kmeans(pool_features(), clusters, 0)[0])

    def finetune(steps: int = config.finetune_steps, rate: float = config.inner_rate) -> Head:
        return heads.finetune(model.backbone, model.variables, steps, rate)

    known = {**HEADS, **TRANSDUCTIVE_HEADS, "cluster_matching": cluster_matching}
    return build("head", name, known | {"finetune": finetune}), base_name(name) == "finetune"


def _operators(names: Sequence[str], config: Config) -> list[Any]:
    return [build("augmentation", name, operators(config)) for name in names]


def pipeline(names: Sequence[str], config: Config) -> Pipeline:
    return Pipeline.of(_operators(names, config), config.view_size)


def views(config: Config) -> EpisodeViews:
    support, query = (_operators(x, config) for x in (config.support_augment, config.query_augment))
    return episodes.views(support, query, config.shots, config.queries, size=config.view_size)


def _map_channels(network: nn.Module) -> int:
    """The channels of the last map, if the features are that map flattened."""
    if isinstance(network, backbones.ResNet12):
        return RESNET12_WIDTH
    return WIDTH if isinstance(network, backbones.Conv4) else 0


def _teacher(config: Config, model: Trained) -> objectives.Teacher:
    wanted = model.preprocessing
    if (wanted.channels, wanted.invert) != (config.channels, config.invert):
        raise UldaError(
            f"{config.teacher} needs channels={wanted.channels} and invert={wanted.invert}."
        )
    channels = _map_channels(model.backbone)
    # Enlarging the views would cost time and show no more, but a transformer's patches need it.
    any_size = channels or isinstance(model.backbone, backbones.ResNet)
    side = (config.view_size or config.image_size) if any_size else wanted.size
    shape = (side, side, config.channels)
    return objectives.Teacher(model.backbone, model.variables, shape, channels)


def objective(
    config: Config, network: nn.Module, turned: bool, teacher: Trained | None = None
) -> Objective | StatefulObjective:
    """`turned` tells whether the queries have rotations to learn from."""
    name, chosen = base_name(config.objective), any_head(config.head)
    if is_own(name):
        return build("objective", config.objective, {}, chosen)
    if config.teacher and name != "distil":
        raise UldaError(f"A teacher is for objective=distil, not for {name}.")
    release = name == "episodic" and config.rotation_classifier == "release"
    if release and not isinstance(network, backbones.Conv4):
        raise UldaError("rotation_classifier=release needs backbone=conv4 or conv4_leaky.")

    side, channels = config.view_size or config.image_size, _map_channels(network)
    inner: dict[str, Any] = {"steps": config.inner_steps, "rate": config.inner_rate}
    taught_by = _teacher(config, teacher) if teacher else None
    known: Factories = {
        "episodic": partial(
            objectives.episodic,
            chosen,
            rotation_weight=config.rotation_weight if turned else 0.0,
            initial_scale=config.initial_scale,
            pooled_channels=WIDTH if release else 0,
        ),
        "many_way": partial(objectives.many_way, chosen, initial_scale=config.initial_scale),
        "maml": partial(objectives.maml, **inner),
        "maml_plus": partial(objectives.maml_plus, **inner),
        "deepcluster": partial(objectives.deepcluster, config.clusters),
        "acai": partial(objectives.acai, (side, side, config.channels)),
        "simclr": partial(objectives.simclr, pooled_channels=channels),
        "byol": partial(objectives.byol, pooled_channels=channels),
        "unisiam": partial(objectives.unisiam, pooled_channels=channels),
        "beclr": partial(objectives.beclr, pooled_channels=channels),
        "distil": partial(objectives.distil, taught_by, pooled_channels=channels),
    }
    return build("objective", config.objective, known)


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

    def reclustered(pool_size: int, ways: int, dimensions: int = 256) -> StatefulSampler:
        return episodes.reclustered(pool_size, ways, examples, config.clusters, dimensions)

    known: Factories = {
        "pretext": episodes.pretext,
        "unrelated": unrelated,
        "labelled": labelled,
        "clustered": clustered,
        "reclustered": reclustered,
    }
    others = known.keys() - {"reclustered"}
    if base_name(config.objective) == "deepcluster" and base_name(config.sampler) in others:
        raise UldaError("objective=deepcluster learns the clusters of sampler=reclustered.")
    return build("sampler", config.sampler, known, len(pool.pixels), config.ways)
