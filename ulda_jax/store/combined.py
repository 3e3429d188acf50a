"""Several models whose features are used side by side."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from ulda_jax._base.files import PathLike
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.store.model import Model
from ulda_jax.store.stored_features import StoredFeatures


@dataclass(frozen=True)
class Combined:
    """Get one from `load_model(..., combine=)`. Each part reads the images in its own way."""

    parts: tuple[Model | StoredFeatures, ...]

    def join(self, features: Sequence[Any]) -> Any:
        """Rows of unit length, whose cosine is the mean of the parts' cosines. NumPy or JAX."""
        xp: Any = np if isinstance(features[0], np.ndarray) else jnp
        lengths = [xp.sqrt((x * x).sum(axis=1, keepdims=True) * len(features)) for x in features]
        scaled = [
            x / xp.maximum(length, 1e-12) for x, length in zip(features, lengths, strict=True)
        ]
        return xp.concatenate(scaled, axis=1)

    def save(self, path: PathLike) -> None:
        """As `Model.save`."""
        from ulda_jax.store.model_file import write_model  # which imports this module

        write_model(path, self)

    def with_preprocessing(self, change: Callable[[Preprocessing], Preprocessing]) -> "Combined":
        return Combined(tuple(part.with_preprocessing(change) for part in self.parts))

    @property
    def feature_size(self) -> int:
        return sum(part.feature_size for part in self.parts)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(part.digest for part in self.parts).encode()).hexdigest()


AnyModel = Model | StoredFeatures | Combined
"""What `load_model` gives. Each has `parts`, `join`, `with_preprocessing`, `feature_size` and
`digest`."""


def together(models: Sequence[AnyModel]) -> AnyModel:
    parts = tuple(part for model in models for part in model.parts)
    return parts[0] if len(parts) == 1 else Combined(parts)
