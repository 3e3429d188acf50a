"""What a run measures: validation after each epoch, and its closing results."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.progress import Progress
from ulda_jax.data.cache import ImageSet
from ulda_jax.data.datasets import Dataset
from ulda_jax.episodes.copies import distinct_rows
from ulda_jax.evaluation import Protocol, Result, score_episodes
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reports import counted
from ulda_jax.recipes import parts
from ulda_jax.recipes.config import Config
from ulda_jax.store.metrics import Metrics
from ulda_jax.store.model import Model
from ulda_jax.training.monitor import label_monitor
from ulda_jax.training.own_images import ArrayDataset


class ScoredImages(NamedTuple):
    """A split, and which of its images episodes are drawn from."""

    images: ImageSet
    rows: np.ndarray

    @classmethod
    def of(cls, images: ImageSet, benchmark: bool) -> "ScoredImages":
        """Copies count once. A published benchmark stays whole, so that its figures compare."""
        count = len(images.labels)
        rows = np.arange(count) if benchmark else distinct_rows(images.pixels, images.labels)
        if len(rows) < count:
            warn(
                f"The scores leave out {count - len(rows):,} of the {count:,} images of "
                f"{images.name}, as copies of another in their class."
            )
        return cls(images, rows)

    @property
    def labels(self) -> np.ndarray:
        return self.images.labels[self.rows]

    @property
    def copies(self) -> int:
        return len(self.images.labels) - len(self.rows)

    @property
    def digest(self) -> str:
        """It differs from that of the whole split, whose scores would not compare."""
        return self.images.digest + f"-{self.copies}" * bool(self.copies)

    def check(self, protocol: Protocol) -> None:
        try:
            protocol.check(self.labels, self.images.classes)
        except UldaError as error:
            counted = " Copies count once." * bool(self.copies)
            raise UldaError(f"Cannot evaluate on {self.images.name}. {error}{counted}") from error


def seen_classes(images: ImageSet, shared: list[str]) -> dict[str, Any]:
    """Warn if training saw some of the scored classes. Returns that for `results.json`."""
    if not shared:
        return {"shared_classes": []}
    message = (
        f"The training images include {len(shared):,} of the {len(images.classes):,} classes of "
        f"{images.name}, such as '{shared[0]}'. Those are not unseen classes, so this is no "
        "few-shot result."
    )
    warn(message)
    return {"shared_classes": shared, "warning": message}


def _closing_protocol(config: Config, scored: ScoredImages) -> Protocol:
    """Settings left at their defaults give way to a small folder. Chosen ones must fit."""
    tasks = config.eval_ways, config.eval_shots, config.eval_queries
    asked = fitted = Protocol(*tasks, config.eval_episodes)
    images, smallest = scored.images, int(np.bincount(scored.labels).min())
    if asked.ways == Config.eval_ways:
        fitted = fitted._replace(ways=(max(min(len(images.classes), *asked.ways), 2),))
    if asked.shots == Config.eval_shots:
        fitted = fitted._replace(shots=tuple(x for x in asked.shots if x == 1 or x < smallest))
    if asked.queries == Config.eval_queries:
        spare = smallest - max(fitted.shots, default=0)
        fitted = fitted._replace(queries=max(min(asked.queries, spare), 1))
    scored.check(fitted)
    if fitted != asked:
        warn(
            f"{images.name} has {len(images.classes)} classes, the smallest of {smallest} images. "
            f"It is scored with {max(fitted.ways)} ways, up to "
            f"{counted(max(fitted.shots), 'shot')} and {counted(fitted.queries, 'query image')}."
        )
    return fitted


class Scoring:
    """Checks its images at once, so that a run never fails at its end for want of any."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset | ArrayDataset,
        pool: ImageSet,
        preprocessing: Preprocessing,
        progress: Progress,
    ) -> None:
        self._config, self._pool, self._progress = config, pool, progress
        self._head = config.eval_head or config.head
        parts.check_scoring_head(self._head)
        self.split, self.caveats = config.eval_split, {}
        self._closing = self._validation = None
        if config.eval_episodes and len(dataset.splits) > 1:
            if self.split == "test" and "test" not in dataset.splits:
                warn(f"{dataset.name} has no test split, so the results are those on val.")
                self.split = "val"
            if self.split not in dataset.splits:
                raise UldaError(f"{dataset.name} has no {self.split} split.")
            images = dataset.load(self.split, preprocessing, progress)
            scored = ScoredImages.of(images, benchmark=dataset.disjoint)
            self._closing = scored, _closing_protocol(config, scored)
            self.caveats = seen_classes(images, dataset.shared_classes(self.split))
            self.caveats["copies"] = scored.copies
        if config.val_episodes and "val" in dataset.splits:
            images = dataset.load("val", preprocessing, progress)
            scored = ScoredImages.of(images, benchmark=dataset.disjoint)
            ways = min(config.val_ways, len(images.classes))
            queries = min(config.eval_queries, int(np.bincount(scored.labels).min()) - 1)
            if ways > 1 and queries:
                self._validation = scored, Protocol([ways], [1], queries, config.val_episodes)
            else:
                warn(f"Validation needs 2 classes of 2 images each, which {images.name} lacks.")
        self._monitor: Callable[[Model], float] | None = None
        if config.labels:
            self._monitor = label_monitor(config.labels, config.data, preprocessing)

    @property
    def validation_digest(self) -> str:
        """Empty if there is no validation."""
        return self._validation[0].digest if self._validation else ""

    @property
    def images_embedded(self) -> tuple[int, int]:
        """After each epoch, and at the end."""
        splits = self._validation, self._closing
        validation, closing = (len(x[0].images.pixels) if x else 0 for x in splits)
        return validation, validation + closing  # the untrained network is validated at the end

    def _score(self, model: Model, scored: ScoredImages, protocol: Protocol) -> list[Result]:
        embed = partial(model.embed, progress=self._progress)
        pool_features = partial(embed, self._pool.pixels)
        head, on_images = parts.scoring_head(self._head, self._config, model, pool_features)
        pixels, rows = scored.images.pixels, scored.rows
        given = pixels[rows] if on_images else embed(pixels)[rows]
        return score_episodes(given, scored.labels, head, protocol)

    def validate(self, model: Model) -> Metrics:
        """The one-shot accuracy and its interval. Empty if there is no validation."""
        if not self._validation:
            return {}
        result = self._score(model, *self._validation)[0]
        return {"val_accuracy": result.accuracy, "val_ci95": result.ci95, "val_ways": result.ways}

    def after_epoch(self, model: Model) -> Metrics:
        monitored = {"label_accuracy": self._monitor(model)} if self._monitor else {}
        return self.validate(model) | monitored

    def results(self, model: Model) -> list[Result]:
        return self._score(model, *self._closing) if self._closing else []
