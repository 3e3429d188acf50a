"""Features worked out elsewhere, which stand in for a network on the images that they cover."""

import hashlib
import os
import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.folders import canonical

_UNREADABLE = (ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """The arrays `features` and `paths` of a `.npz` file. Get one from `load_model`."""

    path: Path
    features: np.ndarray
    rows: dict[str, int]  # by each image's path

    def lookup(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The features of those `names` that the file has, and a mask of which they are."""
        names = [_spelling(name) for name in names]
        # Another tool may have written the paths from a folder above the images.
        above = max(self._roots, key=lambda root: sum(root + name in self.rows for name in names))
        rows = np.array([self._row(above, name) for name in names], int)
        return self.features[rows[rows >= 0]], rows >= 0

    def _row(self, above: str, name: str) -> int:
        if not Path(name).is_absolute():
            return self.rows.get(above + name, -1)
        if name in self.rows:
            return self.rows[name]
        # A labelled image may go by its full path. Then find the folder that the file describes.
        ends = next(iter(self.rows)), next(reversed(self.rows))
        for folder in Path(name).parents:
            row = self.rows.get(Path(name).relative_to(folder).as_posix())
            if row is not None and all((folder / end).exists() for end in ends):
                return row
        return -1

    @cached_property
    def _roots(self) -> list[str]:
        """Nothing, then each folder that all the paths are in."""
        first, last = min(self.rows), max(self.rows)
        folders = ["", *(first[: at + 1] for at, letter in enumerate(first) if letter == "/")]
        return [folder for folder in folders if last.startswith(folder)]

    @property
    def parts(self) -> tuple[Self]:
        return (self,)

    def join(self, features: Sequence[Any]) -> Any:
        return features[0]

    def with_preprocessing(self, change: Callable[..., Any]) -> Self:
        return self

    @property
    def feature_size(self) -> int:
        return self.features.shape[1]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.rows).encode() + self.features.tobytes()).hexdigest()


def array_names(path: Path) -> list[str]:
    try:
        with np.load(path) as arrays:
            return arrays.files
    except _UNREADABLE as error:
        raise UldaError(f"{path} is damaged, or is not a file that numpy.savez wrote.") from error


def read_features(path: Path) -> StoredFeatures:
    if not {"features", "paths"} <= set(found := array_names(path)):
        raise UldaError(
            f"{path} must hold the arrays features and paths, but has {', '.join(found) or 'none'}."
        )
    try:
        with np.load(path) as arrays:
            features, paths = arrays["features"].astype(np.float32), arrays["paths"]
    except _UNREADABLE as error:
        raise UldaError(
            f"{path} must hold features as numbers and paths as text, such as "
            f"numpy.array(paths, dtype=str) gives: {error}."
        ) from error
    if features.ndim != 2 or not features.size or paths.shape != features.shape[:1]:
        raise UldaError(
            f"{path} must hold a row of features for each path, but their shapes are "
            f"{features.shape} and {paths.shape}."
        )
    if paths.dtype.kind not in "SU":
        raise UldaError(f"The paths in {path} must be text, not {paths.dtype}.")
    names = [_spelling(os.fsdecode(name)) for name in paths.tolist()]
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise UldaError(f"{path} has features that are not finite, for {names[finite.argmin()]}.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UldaError(f"{path} has {count} rows for {name}.")
    return StoredFeatures(path, features, {name: row for row, name in enumerate(names)})


def _spelling(name: str) -> str:
    return posixpath.normpath(canonical(name).replace("\\", "/"))
