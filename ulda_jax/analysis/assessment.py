"""Evaluating a model on a data set."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import flax.linen as nn
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import AnyHead
from ulda_jax.data.cache import ImageSet
from ulda_jax.data.cross_domain import open_scored
from ulda_jax.evaluation import BSCD_FSL, Protocol, Result, score_episodes
from ulda_jax.recipes import parts
from ulda_jax.recipes.config import Config
from ulda_jax.store import folder
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.loading import load_model, warn_if_labels_leak
from ulda_jax.store.model import Model
from ulda_jax.store.packing import trusted_part
from ulda_jax.training.scoring import ScoredImages, seen_classes


class Evaluator:
    """A model and some labelled images, to score with many heads after embedding them once.

    Args:
        model: As for `evaluate`.
        data: As for `evaluate`.
        split: As for `evaluate`.
        protocol: As for `evaluate`.
        data_dir: As for `evaluate`.
        backbone: As for `evaluate`.
        image_size: As for `evaluate`.
        progress: As for `evaluate`.
    """

    def __init__(
        self,
        model: PathLike | AnyModel,
        data: PathLike = "",
        *,
        split: str = "",
        protocol: str = "",
        data_dir: PathLike = "",
        backbone: str | nn.Module = "",
        image_size: int = 0,
        progress: Progress = silent,
    ) -> None:
        if protocol not in ("", "bscd"):
            raise UldaError(f"There is no protocol '{protocol}'. The only one is bscd.")
        if protocol and not data:
            raise UldaError("The protocol bscd scores another domain. Give its folder as data.")
        if isinstance(model, str | os.PathLike):
            model = load_model(model, backbone=backbone, image_size=image_size)
        elif backbone or image_size:
            raise UldaError("This model is loaded. Give backbone and image_size to load_model.")
        self.model = model
        self._networks = [part for part in self.model.parts if isinstance(part, Model)]
        if len(self._networks) < len(self.model.parts):
            raise UldaError("This needs a network. Score stored features with evaluation.few_shot.")
        self._source = model.source.location if isinstance(model, Model) else ""
        is_run = self._source and (as_path(self._source) / folder.RECORD).exists()
        self._record = folder.read_record(as_path(self._source)) if is_run else None
        self._config = config = self._record.config if self._record else Config()
        own = Protocol(config.eval_ways, config.eval_shots, config.eval_queries)
        self._usual, self._progress = BSCD_FSL if protocol else own, progress
        data = os.fspath(data) or config.data
        for source in filter(None, (network.source.location for network in self._networks)):
            warn_if_labels_leak(source, data)
        self._dataset = open_scored(data, os.fspath(data_dir) or config.data_dir)
        self._is_benchmark = bool(protocol) or self._dataset.disjoint
        # No class of another domain was trained on, and the benchmark takes CropDisease's train/.
        preferred = ("train", "test", "val") if protocol else ("test", "val", "train")
        self.split = split or next(name for name in preferred if name in self._dataset.splits)

    @property
    def labels(self) -> np.ndarray:
        """The number of each scored image's class. Copies are left out, as in `evaluate`."""
        return self._scored.labels

    @cached_property
    def features(self) -> np.ndarray:
        """A row for each scored image."""
        return self._embedded(self.split)[self._scored.rows]

    @cached_property
    def caveats(self) -> dict[str, Any]:
        """The classes that training saw and the copies left out, as in `results.json`. It warns."""
        images, record = self._images, self._record
        trained_on = record and record.data_digest == images.digest
        shared = images.classes if trained_on else self._dataset.shared_classes(self.split)
        return seen_classes(images, shared) | {"copies": self._scored.copies}

    def few_shot(
        self,
        head: str | AnyHead = "",
        *,
        ways: Sequence[int] = (),
        shots: Sequence[int] = (),
        queries: int = 0,
        episodes: int | None = None,
        dirichlet: float = 0.0,
        seed: int = 0,
    ) -> list[Result]:
        """Score one head.

        Args:
            head: As for `evaluate`.
            ways: As for `evaluate`.
            shots: As for `evaluate`.
            queries: As for `evaluate`.
            episodes: As for `evaluate`.
            dirichlet: As for `evaluate`.
            seed: As for `evaluate`.

        Returns:
            A result for every pairing of `ways` with `shots`.
        """
        config, usual, on_images = self._config, self._usual, False
        if isinstance(head, str):
            head = trusted_part("head", config.eval_head or config.head, head, self._source)
            parts.check_scoring_head(head)
        tasks = ways or usual.ways, shots or usual.shots, queries or usual.queries
        asked = Protocol(*tasks, usual.episodes if episodes is None else episodes, seed, dirichlet)
        self._scored.check(asked)
        _ = self.caveats
        if isinstance(head, str):
            head, on_images = parts.scoring_head(
                head, config, self._networks[0], lambda: self._embedded("train")
            )
        if on_images and len(self._networks) > 1:
            raise UldaError("finetune needs one network, but this model combines several.")
        inputs = self._images.pixels[self._scored.rows] if on_images else self.features
        return score_episodes(inputs, self.labels, head, asked)

    @cached_property
    def _images(self) -> ImageSet:
        return self._dataset.load(self.split, self._networks[0].preprocessing, self._progress)

    @cached_property
    def _scored(self) -> ScoredImages:
        return ScoredImages.of(self._images, self._is_benchmark)

    def _embedded(self, split: str) -> np.ndarray:
        def features(network: Model) -> np.ndarray:
            known = split == self.split and network is self._networks[0]
            load = self._dataset.load
            images = self._images if known else load(split, network.preprocessing, self._progress)
            return network.embed(images.pixels, self._progress)

        return np.asarray(self.model.join([features(network) for network in self._networks]))


def evaluate(
    model: PathLike | AnyModel,
    data: PathLike = "",
    *,
    split: str = "",
    ways: Sequence[int] = (),
    shots: Sequence[int] = (),
    queries: int = 0,
    episodes: int | None = None,
    head: str | AnyHead = "",
    dirichlet: float = 0.0,
    protocol: str = "",
    seed: int = 0,
    data_dir: PathLike = "",
    backbone: str | nn.Module = "",
    image_size: int = 0,
    progress: Progress = silent,
) -> list[Result]:
    """Measure a model's few-shot accuracy on a data set. It warns if training saw the classes.

    Copies of an image within a class count once, even if resized or saved again. A published
    benchmark is scored whole.

    Args:
        model: What `load_model` takes, or what it returns.
        data: A data set's name, a path or `tfds:NAME`. Default: the run's own.
        split: Default: `test`, or all of a plain folder.
        ways: Classes an episode. Default: the run's own, or 5.
        shots: Labelled images a class. Default: the run's own, or 1 and 5.
        queries: Queries a class. Default: the run's own, or 15.
        episodes: For each pairing of ways and shots. Default: 5,000.
        head: A name, a `Head` or a `TransductiveHead`. Default: the run's own, or `prototypes`.
        dirichlet: Above 0, the queries are unbalanced, as in `evaluation.few_shot`.
        protocol: `bscd` makes the defaults those of the cross-domain benchmark BSCD-FSL: 600
            episodes of 5 ways, with 5, 20 and 50 shots, on `train` if the folder has splits.
        seed: Decides the episodes.
        data_dir: Where names are looked up. Default: `$ULDA_DATA_DIR`.
        backbone: As for `load_model`.
        image_size: As for `load_model`.
        progress: Called with what is being done, how much is finished, and the total.

    Returns:
        A result for every pairing of `ways` with `shots`.
    """
    evaluator = Evaluator(
        model,
        data,
        split=split,
        protocol=protocol,
        data_dir=data_dir,
        backbone=backbone,
        image_size=image_size,
        progress=progress,
    )
    tasks: dict[str, Any] = {"ways": ways, "shots": shots, "queries": queries, "episodes": episodes}
    return evaluator.few_shot(head, **tasks, dirichlet=dirichlet, seed=seed)
