"""Features worked out elsewhere, which stand in for a network on the images that they cover."""

import hashlib
import json
import os
import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from filecmp import cmp
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical

FORMAT_VERSION = 2  # 1 is the arrays `features` and `paths` alone
_UNREADABLE = (ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """The features in a `.npz` file, in a model's place. Get one from `load_model`."""

    path: Path
    features: np.ndarray
    rows: dict[str, int]  # by each image's path
    digests: Sequence[bytes] = ()  # of each row's image, if the file has them
    made_by: Mapping[str, Any] = field(default_factory=dict)

    def features_of(self, entries: Sequence[Entry]) -> tuple[np.ndarray, dict[int, str]]:
        """Look images up: by their content if the file has digests, and otherwise by their paths.

        Args:
            entries: The images.

        Returns:
            A row of features for each, and for those whose row is zeros, by position, the reason.
        """
        names = [_spelling(entry.name) for entry in entries]
        # Another tool may have written the paths from a folder above the images.
        above = max(self._roots, key=lambda root: sum(root + name in self.rows for name in names))
        named = [self._row(above, name) for name in names]
        rows = self._by_content(entries, named) if self.digests else self._checked(entries, named)
        absent = f"not in {self.path.name}"
        other = f"{absent}, which was made from another image of this name"
        reasons = {at: absent if named[at] < 0 else other for at, row in enumerate(rows) if row < 0}
        features = self.features[np.array(rows, int)]
        features[list(reasons)] = 0
        return features, reasons

    def _by_content(self, entries: Sequence[Entry], named: list[int]) -> list[int]:
        return [
            row if row >= 0 and self.digests[row] == digest else self._by_digest.get(digest, -1)
            for row, digest in zip(named, survey.digests(entries), strict=True)
        ]

    def _checked(self, entries: Sequence[Entry], named: list[int]) -> list[int]:
        """With no digests, the files that the paths lead to may still show them to be others'."""
        paths = list(self.rows)

        def is_another(entry: Entry, row: int) -> bool:
            if not isinstance(entry.content, Path):
                return False
            try:
                stored = self.path.parent / paths[row]
                return not (stored.samefile(entry.content) or cmp(stored, entry.content, False))
            except OSError:
                return False

        pairs = zip(entries, named, strict=True)
        return [-1 if row < 0 or is_another(entry, row) else row for entry, row in pairs]

    @cached_property
    def _by_digest(self) -> dict[bytes, int]:
        return {digest: row for row, digest in enumerate(self.digests)}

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
        """The models whose features are joined: this one alone."""
        return (self,)

    def join(self, features: Sequence[Any]) -> Any:
        """Join the features of the parts, of which there is one.

        Args:
            features: Those of each part.

        Returns:
            The first.
        """
        return features[0]

    def with_preprocessing(self, change: Callable[..., Any]) -> Self:
        """Accept a change to the preprocessing, which stored features cannot follow.

        Args:
            change: Not used.

        Returns:
            This same object.
        """
        return self

    @property
    def feature_size(self) -> int:
        """The number of features an image."""
        return self.features.shape[1]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the features would."""
        return hashlib.sha256(repr(self.rows).encode() + self.features.tobytes()).hexdigest()


def array_names(path: Path) -> list[str]:
    """List what a `.npz` file holds.

    Args:
        path: The file.

    Returns:
        The names of its arrays.
    """
    try:
        with np.load(path) as arrays:
            return arrays.files
    except _UNREADABLE as error:
        raise UldaError(f"{path} is damaged, or is not a file that numpy.savez wrote.") from error


def read_features(path: Path) -> StoredFeatures:
    """Read the features that `save_features` or another tool has stored.

    Args:
        path: A `.npz` file with at least the arrays `features` and `paths`.

    Returns:
        What stands in for a model on those images.
    """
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
    rows = {name: row for row, name in enumerate(names)}
    ours = {"digests", "made_by", "format_version"} <= set(found)
    return StoredFeatures(path, features, rows, *(_provenance(path, len(rows)) if ours else ()))


def _provenance(path: Path, count: int) -> tuple[list[bytes], dict[str, Any]]:
    try:
        with np.load(path) as arrays:
            if (version := int(arrays["format_version"])) > FORMAT_VERSION:
                raise UldaError(
                    f"{path} has format version {version}, and this ulda_jax reads up to "
                    f"{FORMAT_VERSION}. Upgrade ulda_jax."
                )
            digests = [bytes.fromhex(os.fsdecode(text)) for text in arrays["digests"].tolist()]
            made_by = json.loads(str(arrays["made_by"]))
    except _UNREADABLE as error:
        raise UldaError(f"{path} is damaged: {error}.") from error
    if len(digests) != count:
        raise UldaError(f"{path} has {len(digests):,} digests for {count:,} paths.")
    return digests, made_by


def _spelling(name: str) -> str:
    return posixpath.normpath(canonical(name).replace("\\", "/"))
