"""Finding copies and near-duplicates, such as the frames of a burst, from features alone.

A group lies within a radius, and apart from all else. The radius is a share of the distance from a
distinct image to its nearest. That is measured between groups, so it holds when most are copies.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # which loads a subpackage only when it is used
from jaxtyping import Float, Int

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import TINY
from ulda_jax.propagation.axes import principal_axes
from ulda_jax.propagation.linear import Features

Rows = Int[np.ndarray, " images"]
Gaps = Float[np.ndarray, "groups groups"]  # the mean squared distance between their members

_SAMPLE = 2000  # images from which the radius is found
_AXES = 128
_SHARE = 0.8  # of the usual distance from a distinct image to its nearest
_APART = 0.85  # the most that a group may measure, over its distance from the rest
_PAIR = 0.75  # of both those limits: two images come close by chance more easily than many
_MANY_GROUPS = 40  # fewer must be tighter
_STRONG = 0.4  # that usual distance over the distance between any two, with good features
_WIDEST = 0.45  # of the features' length: a network moves a picture less than this between frames
_CENTRED = 0.15  # features whose mean is this short have lost that length
_ROUNDING = 1e-5  # a distance that is no more than float32's error
_PAIRS_A_ROUND, _LEAST_CELL, _ROUNDS = 15_000_000, 256, 5


def duplicate_groups(features: Features) -> Rows:
    """Group copies and near-duplicates, so that each picture can count once.

    Groups form by average linkage, so a slow pan is cut into pieces, and does not join its ends.
    In a pool of over about 4,000, a few may be missed.

    Args:
        features: Of a whole folder, since that sets what is near. It may be a memory map.

    Returns:
        For each row, the first row of its group. A distinct image has its own row.

    >>> features = np.random.default_rng(0).normal(size=(4, 16))
    >>> duplicate_groups(features[[0, 1, 0, 2, 3, 1]])
    array([0, 1, 0, 3, 4, 1])
    """
    groups = np.arange(len(features))
    if len(features) < 2:
        return groups
    random = np.random.default_rng(0)
    sample = np.sort(random.permutation(len(features))[:_SAMPLE])
    points, centred = _project(features, sample)
    # Among varied images, a class of one texture is as far apart from the rest as a burst is.
    radius = _radius(points[sample], len(points) / len(sample), np.inf if centred else _WIDEST)
    for _ in range(_ROUNDS):
        firsts, centres, spreads = _summarise(points, groups)
        merged = np.arange(len(points))
        most = max(_PAIRS_A_ROUND // len(firsts), _LEAST_CELL)
        for cell in _cells(centres, np.arange(len(firsts)), most, random):
            gaps = _gaps(centres[cell], spreads[cell])
            if gaps.min() <= radius**2:
                merged[firsts[cell]] = firsts[cell[_cut(_tree(gaps), radius)]]
        groups = merged[groups]
        if len(firsts) <= most:
            break
    return groups


def _project(features: Features, sample: Rows) -> tuple[Features, bool]:
    """Points in units of the features' usual length, and whether the features were centred.

    They are not scaled one by one: a large burst is near the mean, where directions say little.
    """
    some = np.asarray(features[sample], np.float32)
    centre, length = some.mean(axis=0), np.sqrt(_squares(some).mean()) + TINY
    if np.isfinite(length):
        axes = principal_axes((some - centre) / length, _AXES) / length
        points = np.empty((len(features), axes.shape[1]), np.float32)
        for start in range(0, len(points), _SAMPLE):
            block = slice(start, start + _SAMPLE)
            points[block] = (np.asarray(features[block], np.float32) - centre) @ axes
        if np.isfinite(points.sum()):
            return points, bool(np.linalg.norm(centre) < _CENTRED * length)
    raise UldaError("The pool has features that are not finite.")


def _radius(points: Features, thinning: float, most: float) -> float:
    """The widest radius at which the groups still lie further apart than that by enough."""
    tree = _tree(_gaps(points, np.zeros(len(points))))
    radius = min(_SHARE * np.sqrt(tree[-1, 2]), most)
    pictures = 1 + np.sum(tree[:, 2] > _ROUNDING**2)
    while radius > _ROUNDING:
        groups = _cut(tree, radius)
        firsts, centres, spreads = _summarise(points, groups)
        if (count := len(firsts)) < 3:
            radius *= 0.9
            continue
        nearest, next_ = np.sqrt(np.partition(_gaps(centres, spreads), 1, axis=1)[:, :2].T + TINY)
        usual, lone = np.median(nearest), np.mean(np.bincount(groups)[firsts] == 1)
        # A lone image stands for others outside the sample, which lie nearer. How much nearer
        # depends on the dimension, here by TwoNN (Facco et al., 2017).
        crowding = (1 + (thinning - 1) * lone) ** np.log(next_ / nearest).mean()
        widest = _SHARE * usual / crowding
        # Weak features put distinct images close together, so nearness proves less.
        strength = usual / np.sqrt(2 * centres.var(axis=0).sum()) / _STRONG
        # A few large groups, with few lone images between them, may be the folder's classes.
        many = count * (1 + lone**2) / _MANY_GROUPS
        if radius <= widest * min(1, strength, many**2 if pictures > 2.5 * count else 2 * many):
            return float(radius)
        radius = min(0.9 * radius, 0.99 * widest)
    return _ROUNDING


def _summarise(points: Features, groups: Rows) -> tuple[Rows, Features, np.ndarray]:
    """Each group's first row, its centre, and its members' mean squared distance from that."""
    firsts, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(sizes[numbers] > 1)
    offsets = points[shared] - points[groups[shared]]  # so that copies give exactly zero
    shares = (1 / sizes[numbers[shared]]).astype(np.float32)
    at = numbers[shared], np.arange(len(shared))
    mean = scipy.sparse.csr_array((shares, at), (len(firsts), len(shared)))
    centres = mean @ offsets
    spreads = mean @ _squares(offsets) - _squares(centres)
    centres += points[firsts]
    return firsts, centres, spreads.clip(0)


def _squares(points: Features) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _gaps(centres: Features, spreads: np.ndarray) -> Gaps:
    """Infinite from a group to itself."""
    centres = centres.astype(np.float64)
    gaps, lengths = -2 * centres @ centres.T, _squares(centres) + spreads
    gaps += lengths
    gaps += lengths[:, None]
    np.fill_diagonal(gaps, np.inf)
    return gaps.clip(0, out=gaps)


def _tree(gaps: Gaps) -> np.ndarray:
    condensed = scipy.spatial.distance.squareform(gaps, checks=False)
    return scipy.cluster.hierarchy.linkage(condensed, "average")


def _cut(tree: np.ndarray, radius: float) -> Rows:
    """Each leaf's first in the largest branch that is within the radius, and apart."""
    count, children, heights = len(tree) + 1, tree[:, :2].astype(int), np.sqrt(tree[:, 2])
    above = np.full(2 * count - 1, np.inf)
    above[children] = heights[:, None]
    limits = np.minimum(radius, _APART * above[count:]) * (1 - (1 - _PAIR) / (tree[:, 3] - 1))
    whole = heights <= np.maximum(limits, _ROUNDING)
    tops = np.arange(2 * count - 1)
    for branch in np.flatnonzero(heights <= radius)[::-1]:
        if whole[branch] or tops[count + branch] != count + branch:
            tops[children[branch]] = tops[count + branch]
    _, firsts, numbers = np.unique(tops[:count], return_index=True, return_inverse=True)
    return firsts[numbers]


def _cells(points: Features, rows: Rows, most: int, random: np.random.Generator) -> Iterator[Rows]:
    """Split at random until all pairs can be compared. Near points mostly stay together."""
    if len(rows) <= most:
        yield rows
        return
    a, b = points[random.choice(rows, 2, replace=False)]
    order = np.argsort(points[rows] @ (a - b), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _cells(points, np.sort(half), most, random)
