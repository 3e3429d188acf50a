"""A backbone with its weights and the preprocessing that they expect."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Tree
from ulda_jax.augment.pipeline import as_views
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import infer
from ulda_jax.backbones.folded import fold
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes.parts import is_own
from ulda_jax.store.batching import Batched

OBJECT = "<object>"
"""What is stored for a part that was given as an object, and so has no name."""

Result = TypeVar("Result")


def tree_digest(tree: Tree) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def is_users(name: str) -> bool:
    return name == OBJECT or is_own(name)


class Source(NamedTuple):
    """Where a network's weights came from."""

    name: str = ""  # on Hugging Face, or of a file or folder without the path to it
    revision: str = ""  # the commit on Hugging Face
    # The rest is of this machine, and so is never stored.
    location: str = ""  # what `load_model` was given, without a size
    weights: Path | None = None  # published weights that were opened by their path


@dataclass(frozen=True)
class Model:
    """A network that turns images into features. Get one from `load_model`.

    An image's features depend on no other image.

    Attributes:
        backbone_name: One of our names, or `module:factory`, or `<object>`.
        backbone: The Flax module.
        variables: Its weights and running statistics.
        preprocessing: How a file becomes its pixels.
        settings: The backbone's fields that differ from what its name gives.
        source: The `name` and `revision` of what the weights were read from.
        tuning: How `adapt` made it, as JSON values. It is empty for any other model.
    """

    backbone_name: str
    backbone: nn.Module
    variables: Tree = field(repr=False)
    preprocessing: Preprocessing
    settings: Mapping[str, Any] = field(default_factory=dict)
    source: Source = field(default_factory=Source, compare=False)
    tuning: Mapping[str, Any] = field(default_factory=dict, compare=False)
    _kept: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def features(self, variables: Tree, pixels: Array) -> Array:
        """The network as a pure function, for `jax.jit` and `jax.grad`, with running statistics.

        Args:
            variables: This model's, or others of their shape.
            pixels: `[N,H,W,C]`, as grey levels of 0 to 255, or as views that are in ±1 already.

        Returns:
            `features[N,D]`.
        """
        return _features(self.backbone, variables, pixels)

    def embed(self, pixels: np.ndarray | DiskArray, progress: Progress = silent) -> np.ndarray:
        """Find the features of any number of images, a batch at a time, on every local device.

        Args:
            pixels: uint8 `[N,H,W,C]`, as `preprocessing` makes them. For files, see `embed`.
            progress: Told how many are done.

        Returns:
            `features[N,D]`.
        """
        if not len(pixels):
            return np.empty((0, self.feature_size), np.float32)
        done = 0
        batched = self.once(("batched", self.preprocessing.size, cpu.switched_on()), self._batched)
        for rows in batched(pixels):
            if not done:
                features = np.empty((len(pixels), rows.shape[1]), np.float32)
            features[done : done + len(rows)] = rows
            done += len(rows)
            progress("Embedding", done, len(pixels))
        self._feature_size(pixels.shape[1:], lambda: features.shape[1])  # which saves a trace
        return features

    def save(self, path: PathLike) -> None:
        """Write one file that `load_model` and every command's `--model` open. It holds no code.

        Args:
            path: It ends in `.safetensors`.
        """
        from ulda_jax.store.model_file import write_model  # which imports this module

        write_model(path, self)

    @property
    def parts(self) -> tuple["Model"]:
        """This model alone. Joined models have several."""
        return (self,)

    def join(self, features: Sequence[Any]) -> Any:
        """Make one array of the features of `parts`, as joined models do.

        Args:
            features: An array for each of `parts`.

        Returns:
            The only one.
        """
        return features[0]

    def with_preprocessing(self, change: Callable[[Preprocessing], Preprocessing]) -> "Model":
        """Have the same network read images in another way.

        Args:
            change: From this model's preprocessing to the new one.

        Returns:
            A model that shares this one's weights, and what has been compiled for them.
        """
        if (preprocessing := change(self.preprocessing)) == self.preprocessing:
            return self
        changed = replace(self, preprocessing=preprocessing)
        object.__setattr__(changed, "_kept", self._kept)
        return changed

    def once(self, key: Any, make: Callable[[], Result]) -> Result:
        """Keep something that is slow to make, such as a compiled function, with these weights.

        Args:
            key: Names it, along with whatever it takes from `preprocessing`.
            make: Called the first time only.

        Returns:
            What `make` gave.
        """
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    @property
    def feature_size(self) -> int:
        """How many features an image has."""
        traced = partial(jax.eval_shape, self.features, self.variables, self._example)
        with cpu.stock_layers():  # a shape needs no kernel
            return self._feature_size(self.preprocessing.shape, lambda: traced().shape[1])

    def _feature_size(self, shape: tuple[int, ...], find: Callable[[], int]) -> int:
        return self.once(("feature_size", shape), find)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the network's name, settings and weights, and of its preprocessing."""
        weights = self.once("weights", partial(tree_digest, self.variables))
        text = repr((self.backbone_name, self.preprocessing, weights))
        if self.backbone_name == OBJECT:  # which says nothing of the network
            text += re.sub(r" at 0x\w+", "", repr(self.backbone))
        if self.settings:
            text += repr(sorted(self.settings.items()))
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def cache_key(self) -> str:
        """As `digest`, but it also changes when the code of a backbone of your own is edited."""
        if not is_users(self.backbone_name):
            return self.digest
        program = self.once(("program", self.preprocessing.shape), self._program)
        return hashlib.sha256((self.digest + program).encode()).hexdigest()

    @property
    def _example(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((1, *self.preprocessing.shape), np.uint8)

    def _program(self) -> str:
        """What is computed, whichever files and constants it comes from."""
        function = jax.jit(partial(_features, self.backbone))
        with cpu.stock_layers():  # which do not depend on the processor
            return function.lower(self.variables, self._example).as_text()

    def _batched(self) -> Batched:
        module, variables = fold(self.backbone, self.variables, self.preprocessing.size)
        return Batched(partial(_features, module), variables)


def _features(module: nn.Module, variables: Tree, pixels: Array) -> Array:
    with jax.default_matmul_precision("float32"):  # accelerators round products otherwise
        return infer(module, variables, as_views(pixels))
