"""Arrays in place of a data set's name."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.data.cache import ImageSet
from ulda_jax.data.datasets import Dataset, open_dataset
from ulda_jax.episodes.classes import number_classes
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes.config import Config

Split = Any
"""uint8 `images[N,H,W,C]`, or a pair of those and their labels."""
OwnImages = Split | Mapping[str, Split]


class _Held(DiskArray):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.shape, self.dtype, self.nbytes = pixels.shape, pixels.dtype, pixels.nbytes

    def mapped(self) -> np.ndarray:
        return self._pixels


def _image_set(split: str, given: Split) -> ImageSet:
    name = f"the {split} array"
    pixels, labels = given if isinstance(given, tuple) else (given, None)
    pixels = np.ascontiguousarray(pixels)
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[1] != pixels.shape[2]:
        raise UldaError(
            f"Images must be square and uint8, as [N,H,W,C], but {name} is {pixels.dtype} "
            f"{list(pixels.shape)}."
        )
    if labels is None and split != "train":
        raise UldaError(f"Scoring needs labels: give {split} as (images, labels).")
    found, indices = number_classes([-1] * len(pixels) if labels is None else labels)
    if len(indices) != len(pixels) or not len(pixels):
        raise UldaError(f"There are {len(pixels)} images in {name}, and {len(indices)} labels.")
    classes = ["" if label == -1 else str(label) for label in found]
    order = sorted(range(len(classes)), key=lambda number: classes[number] != "")
    indices, digest = np.argsort(order)[indices], hashlib.sha256(pixels.data).hexdigest()
    return ImageSet(name, _Held(pixels), indices, [classes[i] for i in order], digest)


class ArrayDataset:
    """Acts as a `Dataset`. Splits that were not given come from the config's `data`, if any."""

    def __init__(self, images: OwnImages, config: Config) -> None:
        given = images if isinstance(images, Mapping) else {"train": images}
        if "train" not in given or not given.keys() <= {"train", "val", "test"}:
            raise UldaError(f"images needs train, and may have val and test, not {list(given)}.")
        self._held = {split: _image_set(split, arrays) for split, arrays in given.items()}
        shapes = {images.pixels.shape[1:] for images in self._held.values()}
        if len(shapes) > 1:
            raise UldaError(f"The splits' images must have one shape, not {sorted(shapes)}.")
        size, _, channels = shapes.pop()
        self.config = dataclasses.replace(config, image_size=size, channels=channels)
        self._named = open_dataset(config.data, config.data_dir) if config.data else Dataset("", {})
        self.name, self.splits = config.data or "images", {**self._named.splits, **self._held}
        self.disjoint = self._named.disjoint and self._held.keys() == {"train"}

    def settle(self, preprocessing: Preprocessing, progress: Progress = silent) -> Preprocessing:
        return self._named.settle(preprocessing, progress)

    def load(
        self,
        split: str,
        preprocessing: Preprocessing,
        progress: Progress = silent,
        *,
        trained_on: str = "",
    ) -> ImageSet:
        return self._held.get(split) or self._named.load(split, preprocessing, progress)

    def shared_classes(self, split: str) -> list[str]:
        """Numbers start again in each split, as `data.load` gives them, so they tell nothing."""
        if split not in self._held:
            return self._named.shared_classes(split)
        shared = set(self._held["train"].classes) & set(self._held[split].classes)
        return sorted(name for name in shared if name and not name.isdecimal())
