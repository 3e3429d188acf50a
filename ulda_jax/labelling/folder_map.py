"""Looking at a folder: a flat map on which like images lie together, and an image's nearest."""

import colorsys
import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ulda_jax._base import housekeeping
from ulda_jax._base.lengths import unit
from ulda_jax.propagation.duplicates import Rows
from ulda_jax.propagation.graph import Graph, nearest_nodes, neighbour_graph, positions
from ulda_jax.propagation.linear import Features

Places = Float[np.ndarray, "images 2"]

_LANDMARKS = 1000
_FEWEST_FOR_TSNE = 10
_TSNE = {"max_iter": 400, "angle": 0.7, "random_state": 0, "n_jobs": 1}
_NEIGHBOURS = 8
_ROWS_AT_A_TIME = 4096
_MARGIN = 0.02
# All show on a light page and on a dark one. The first eight stay apart for colour-blind eyes.
_PALETTE = (
    *("#0077bb", "#ee7733", "#009988", "#ee3377", "#33bbee", "#cc3311", "#999933", "#aa4499"),
    *("#4cc244", "#8877ee", "#96633a", "#ee88bb", "#d9a400", "#2e7d32", "#5f7f9a", "#2ec4a8"),
)


class FolderMap(NamedTuple):
    """A layout of a folder in the unit square. Get one from `folder_map`.

    Attributes:
        graph: Of the sample of images that was laid out.
        landmarks: Where each of its nodes lies.
    """

    graph: Graph
    landmarks: Places

    def place(self, features: Features) -> Places:
        """Put images on the map, each among the landmarks most like it.

        Args:
            features: Of any images. It may be a memory map. No row's place depends on another.

        Returns:
            Each image's x and y, from 0 to 1.
        """
        places = np.empty((len(features), 2), np.float32)
        for start in range(0, len(features), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            links = nearest_nodes(self.graph, positions(self.graph, features[some]), _NEIGHBOURS)
            weights = links.data.reshape(links.shape[0], -1)
            near = self.landmarks[links.indices.reshape(weights.shape)]
            # A plain mean would put an image between two clusters, where there is nothing.
            best = near[np.arange(len(near)), weights.argmax(axis=1), None]
            weights = weights / (1 + np.square(near - best).sum(axis=2) * len(self.landmarks) / 4)
            places[some] = (weights[..., None] * near).sum(axis=1) / weights.sum(axis=1)[:, None]
        return places


def folder_map(features: Features, duplicates: Rows | None = None) -> FolderMap:
    """Lay out a folder by scikit-learn's t-SNE of up to 1,000 distinct images.

    The layout is the same on every call, and is kept in the cache.

    Args:
        features: Of the folder's images. It may be a memory map.
        duplicates: From `propagation.duplicate_groups`, which is called if they are not given.

    Returns:
        A map, whose `place(features)` gives every image's position.
    """
    graph = neighbour_graph(features, duplicates=duplicates, most_nodes=_LANDMARKS)
    points = positions(graph)
    key = hashlib.sha256(points.tobytes() + repr((_TSNE, version("scikit-learn"))).encode())

    def build(folder: Path) -> None:
        np.save(folder / "landmarks.npy", _layout(points))

    folder = housekeeping.cached_folder("features", f"map-{key.hexdigest()[:32]}", build)
    return FolderMap(graph, np.load(folder / "landmarks.npy"))


def _layout(points: Features) -> Places:
    from sklearn.manifold import TSNE  # slow to import

    points = np.pad(points, [(0, 0), (0, 2)])  # so that even one image has two principal axes
    flat = points[:, :2]
    if len(points) >= _FEWEST_FOR_TSNE:
        flat = TSNE(perplexity=min(30, len(points) / 4), **_TSNE).fit_transform(points)
    flat = flat - (flat.max(axis=0) + flat.min(axis=0)) / 2
    return 0.5 + flat * (0.5 - _MARGIN) / max(np.abs(flat).max(), 1e-9)


def colours(count: int) -> list[str]:
    """One for each of so many classes."""
    # Hues a golden angle apart, at a middling brightness.
    further = (
        colorsys.yiq_to_rgb(0.44 + 0.06 * (n % 3), 0.22 * np.cos(2.4 * n), 0.22 * np.sin(2.4 * n))
        for n in range(count)
    )
    return [*_PALETTE, *("#" + bytes(round(255 * x) for x in rgb).hex() for rgb in further)][:count]


def nearest_images(
    features: Features, labelled: Features, count: int = 5
) -> tuple[Int[np.ndarray, "images count"], Float[np.ndarray, "images count"]]:
    """Find the labelled images most like each of some others, to show beside their predictions.

    Args:
        features: Of the images in question.
        labelled: The features of the labelled images.
        count: How many to find for each, if there are that many.

    Returns:
        For each image, rows of `labelled` with the nearest first, and their cosines.

    >>> nearest_images(np.array([[1.0, 3.0, 2.0]]), np.eye(3), 2)[0]
    array([[1, 2]])
    """
    cosines = unit(np.asarray(features)) @ unit(np.asarray(labelled)).T
    rows = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
    return rows, np.take_along_axis(cosines, rows, axis=1)
