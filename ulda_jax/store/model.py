"""A backbone with its weights and the preprocessing that they expect."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Tree
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones.base import infer
from ulda_jax.backbones.folded import fold
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.store.batching import Batched

OBJECT = "<object>"
"""What is stored for a part that was given as an object, and so has no name."""


def tree_digest(tree: Tree) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Model:
    """Get one from `load_model`."""

    backbone_name: str
    backbone: nn.Module
    variables: Tree
    preprocessing: Preprocessing
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The backbone's fields that differ from what its name gives."""

    def features(self, variables: Tree, pixels: Array) -> Array:
        """The pure function from uint8 images to features, with running statistics."""
        return _features(self.backbone, variables, pixels)

    def embed(self, pixels: np.ndarray | DiskArray, progress: Progress = silent) -> np.ndarray:
        """Map preprocessed uint8 `pixels[N,H,W,C]` to `features[N,D]`, on every local device."""
        if not len(pixels):
            return np.empty((0, self.feature_size), np.float32)
        done = 0
        for rows in self._batched(pixels):
            if not done:
                features = np.empty((len(pixels), rows.shape[1]), np.float32)
            features[done : done + len(rows)] = rows
            done += len(rows)
            progress("Embedding", done, len(pixels))
        return features

    @property
    def parts(self) -> tuple["Model"]:
        return (self,)

    def join(self, features: Sequence[Any]) -> Any:
        return features[0]

    def with_preprocessing(self, change: Callable[[Preprocessing], Preprocessing]) -> "Model":
        how = change(self.preprocessing)
        return self if how == self.preprocessing else replace(self, preprocessing=how)

    @cached_property
    def feature_size(self) -> int:
        image = jax.ShapeDtypeStruct((1, *self.preprocessing.shape), np.uint8)
        return jax.eval_shape(self.features, self.variables, image).shape[1]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the features would."""
        text = repr((self.backbone_name, self.preprocessing, tree_digest(self.variables)))
        if self.backbone_name == OBJECT:  # which says nothing of the network
            text += re.sub(r" at 0x\w+", "", repr(self.backbone))
        if self.settings:
            text += repr(sorted(self.settings.items()))
        return hashlib.sha256(text.encode()).hexdigest()

    @cached_property
    def _batched(self) -> Batched:
        module, variables = fold(self.backbone, self.variables, self.preprocessing.size)
        return Batched(partial(_features, module), variables)


def _features(module: nn.Module, variables: Tree, pixels: Array) -> Array:
    with jax.default_matmul_precision("float32"):  # accelerators round products otherwise
        return infer(module, variables, to_unit_range(pixels))
