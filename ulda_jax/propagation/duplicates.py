"""Finding copies and near-duplicates, such as the frames of a burst, from features alone."""

import numpy as np
from jaxtyping import Int

from ulda_jax._base.errors import UldaError
from ulda_jax.propagation.axes import principal_axes
from ulda_jax.propagation.linear import Features, unit

Rows = Int[np.ndarray, " images"]

_SAMPLE = 2000  # images from which the radius is found
_AXES = 128
_SHARE = 0.45  # of the usual distance from a distinct image to its nearest
_MANY_GROUPS = 30
_ROUNDING = 1e-6
_CELL = 512
_ROUNDS = 4


def duplicate_groups(features: Features) -> Rows:
    """Group copies and near-duplicates, so that each picture can count once.

    Args:
        features: Of a whole folder. It may be a memory map, and is read once.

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
    points = _project(features, sample)
    radius = _radius(points[sample])
    for _ in range(_ROUNDS):
        firsts = np.unique(groups)
        merged = np.arange(len(groups))
        for cell in _cells(points, firsts, random):
            merged[cell] = cell[_leaders(_gaps(points[cell]), radius)]
        groups = merged[groups]
        if len(firsts) <= _CELL:
            break
    return groups


def _project(features: Features, sample: Rows) -> Features:
    directions = unit(np.asarray(features[sample], np.float32))
    centre = directions.mean(axis=0)
    if np.isfinite(centre).all():
        axes = principal_axes(directions - centre, _AXES)
        points = np.empty((len(features), axes.shape[1]), np.float32)
        for start in range(0, len(points), _CELL):
            block = slice(start, start + _CELL)
            points[block] = (unit(np.asarray(features[block], np.float32)) - centre) @ axes
        if np.isfinite(points.sum()):
            return points
    raise UldaError("The pool has features that are not finite.")


def _gaps(points: Features) -> np.ndarray:
    points = points.astype(np.float64)
    squares = np.square(points).sum(axis=1)
    return np.sqrt((squares[:, None] + squares - 2 * points @ points.T).clip(0))


def _leaders(gaps: np.ndarray, radius: float) -> Rows:
    near, leaders = gaps <= radius, np.arange(len(gaps))
    free = near.sum(axis=1) > 1
    for row in np.flatnonzero(free):
        if free[row]:
            leaders[near[row] & free] = row
            free &= ~near[row]
    return leaders


def _radius(points: Features) -> float:
    gaps = _gaps(points)
    least, radius = _ROUNDING, gaps.max() / 4
    while radius > least:
        firsts = np.unique(_leaders(gaps, radius))
        apart = gaps[np.ix_(firsts, firsts)] + np.diag(np.full(len(firsts), 2, np.float32))
        share = _SHARE * min((len(firsts) - 2) / _MANY_GROUPS, 1)
        if radius <= share * np.median(apart.min(axis=1)):
            break
        radius *= 0.85
    return max(radius, least)


def _cells(points: Features, rows: Rows, random: np.random.Generator) -> list[Rows]:
    if len(rows) <= _CELL:
        return [np.sort(rows)]
    a, b = points[random.choice(rows, 2, replace=False)]
    halves = np.array_split(rows[np.argsort(points[rows] @ (a - b))], 2)
    return [cell for half in halves for cell in _cells(points, half, random)]
