"""Which parts of an image spoke for a class."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import silent
from ulda_jax._base.types import Tree
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.geometry.vectors import unit
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import scan
from ulda_jax.images.reading import decode, open_image
from ulda_jax.labelling import head_fits
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import embed_entries
from ulda_jax.store.model import Model

_CELLS = 8  # a side, for networks that have no patches


def has_heat_maps(model: AnyModel) -> bool:
    """Stored features have no network to ask."""
    return any(isinstance(part, Model) for part in model.parts)


def heat_map(classifier: Classifier, image: Any, label: str) -> np.ndarray | None:
    """Find the parts of an image that speak for a class or a tag.

    A transformer's patch counts for what the class would lose, to first order, if it were the
    image's average patch. Any other network is shown the image with one square hidden at a time.

    Args:
        classifier: Whose reasons are wanted.
        image: One file, PIL image or array.
        label: One of its classes or tags, whether or not it was predicted.

    Returns:
        A small `[rows, columns]` array to stretch over the whole image, from 0 to 1 for what spoke
        most. It is all 0 if nothing did, and None if the model is only stored features.
    """
    if label not in classifier.classes:
        raise UldaError(f"The classifier has no '{label}', only {', '.join(classifier.classes)}.")
    if not has_heat_maps(model := classifier.network):
        return None
    entry = image if isinstance(image, Entry) else _one_entry(image)
    embedded = embed_entries(model, [entry], silent)
    if embedded.skipped:
        raise UldaError(f"Cannot read {entry.name}: {embedded.skipped[entry.name]}.")
    direction = _direction(classifier, embedded.rows[:], classifier.classes.index(label))
    ends = np.cumsum([part.feature_size for part in model.parts])
    maps = [
        _map_of(part, entry, piece, joined=len(ends) > 1)
        for part, piece in zip(model.parts, np.split(direction, ends[:-1]), strict=True)
        if isinstance(part, Model)
    ]
    finest = max((one.shape for one in maps), key=np.prod)
    total = np.sum([_resized(one, finest) for one in maps], axis=0).clip(0)
    return total / total.max() if total.any() else total


def _one_entry(image: Any) -> Entry:
    if len(entries := scan([image]).entries) != 1:
        raise UldaError("A heat map is of one image.")
    return entries[0]


def _direction(classifier: Classifier, features: np.ndarray, index: int) -> np.ndarray:
    """The gradient of the class's log odds, with respect to the one row of features."""
    head, rule = head_fits.traceable(classifier.head), jax.device_put(classifier.rule)

    def log_odds(features: Array) -> Array:
        logits = head.score(rule.fitted, features)[0] + rule.shift
        logits *= jnp.broadcast_to(rule.scale, logits.shape)[index]
        if classifier.tagged:
            return logits[index]
        return logits[index] - jax.nn.logsumexp(logits, where=jnp.arange(len(logits)) != index)

    return np.asarray(jax.grad(log_odds)(jnp.asarray(features)))[0]


def _map_of(model: Model, entry: Entry, direction: np.ndarray, joined: bool) -> np.ndarray:
    """Each cell's part in `features @ direction`. Joined models' features have unit length."""
    pixels, network = decode(entry.content, model.preprocessing), model.backbone
    if isinstance(network, VisionTransformer):
        function = model.once(
            ("heat map", joined), lambda: jax.jit(partial(_by_gradient, network, joined))
        )
        variables = model.once("on device", lambda: jax.device_put(model.variables))
        cells = np.asarray(function(variables, pixels, direction))
        cells_across = len(pixels) / network.patch  # pixels past the last patch are not seen
    else:
        cells, cells_across = _by_hiding(model, joined, pixels, direction), _CELLS
    sides = np.ones(2)
    if model.preprocessing.pad:
        size = open_image(entry.content, len(pixels), model.preprocessing).size
        sides = np.array(size[::-1]) / max(size)
    return _within(cells, sides * cells_across, (1 - sides) / 2 * cells_across)


def _by_gradient(
    network: VisionTransformer, joined: bool, variables: Tree, pixels: Array, direction: Array
) -> Array:
    def score(shown: Array) -> Array:
        features: Any = network.apply(variables, to_unit_range(pixels[None]), shown=shown.ravel())
        return (unit(features) if joined else features)[0] @ direction

    return jax.grad(score)(jnp.ones((len(pixels) // network.patch,) * 2))


def _by_hiding(model: Model, joined: bool, pixels: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The squares are two cells wide and overlap, so that no small thing falls between them."""
    edges, steps = np.linspace(0, len(pixels), _CELLS + 1).round().astype(int), _CELLS - 1
    images = np.repeat(pixels[None], 1 + steps**2, axis=0)
    covered, plain = np.zeros((steps**2, _CELLS, _CELLS), np.float32), np.median(pixels, (0, 1))
    for number, (row, column) in enumerate(np.ndindex(steps, steps)):
        images[1 + number, edges[row] : edges[row + 2], edges[column] : edges[column + 2]] = plain
        covered[number, row : row + 2, column : column + 2] = 1
    features = model.embed(images)
    scores = (unit(features) if joined else features) @ direction
    return np.tensordot(scores[0] - scores[1:], covered, 1) / covered.sum(axis=0) / 4


def _within(cells: np.ndarray, lengths: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The part of a map that lies on the image, which starts and ends between cells."""
    top, left = starts
    bottom, right = starts + lengths
    padded = Image.fromarray(np.pad(cells.astype(np.float32), (0, 1)))
    rows, columns = (max(round(length), 1) for length in lengths)
    box = (left, top, right, bottom)
    return np.asarray(padded.resize((columns, rows), Image.Resampling.BILINEAR, box))


def _resized(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """It keeps its sum, so that a coarse map has no more say than a fine one."""
    resized = Image.fromarray(cells).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized) * np.float32(cells.size / np.prod(shape))
