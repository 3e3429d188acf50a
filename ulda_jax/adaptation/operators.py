"""The operators that make an image's views, and finding which of them a folder can bear."""

from collections.abc import Callable, Iterable

import jax
import numpy as np
from jax import Array

from ulda_jax import augment
from ulda_jax._base.types import Augment, Image
from ulda_jax.augment import colour
from ulda_jax.propagation.linear import fit_linear, score

_AREA, _LIGHTING = (0.35, 0.8), 0.4
_FOLDS = 4
_DETECTED, _UNDETECTED = 65.0, 57.0  # per cent, where chance is 50, give or take 4
# Each operator, and the change that it may make to `[N,H,W,C]`.
SYMMETRIES: dict[str, tuple[Augment, Callable[[np.ndarray], np.ndarray]]] = {
    "flip": (augment.flip(), lambda x: x[:, :, ::-1]),
    "vertical_flip": (augment.vertical_flip(), lambda x: x[:, ::-1]),
    "turn": (augment.turn(), lambda x: np.rot90(x, axes=(1, 2))),
}


def detection_accuracies(
    embed: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray
) -> dict[str, float]:
    """For each flip and turn, how often a linear classifier can tell that it was done, in per cent.

    This is the paper's rotation classifier, scored on images that it was not fitted to. It can beat
    chance only if the images have a right way round, as letters do.
    """
    plain, folds = embed(pixels), np.tile(np.arange(len(pixels)) % _FOLDS, 2)
    changed = np.repeat([0, 1], len(pixels))

    def accuracy(features: np.ndarray) -> float:
        right = 0
        for held in (folds == fold for fold in range(_FOLDS)):
            linear = fit_linear(features[~held], np.eye(2)[changed[~held]], penalty=3.0)
            right += int(np.sum(score(linear, features[held]).argmax(axis=1) == changed[held]))
        return round(100 * right / len(features), 1)

    return {
        name: accuracy(np.concatenate([plain, embed(change(pixels))]))
        for name, (_, change) in SYMMETRIES.items()
    }


def safe_operators(accuracies: dict[str, float]) -> list[str]:
    """All of them if the images have no right way round, and else those that leave them typical.

    A turn alone is no sign of a way round: it shows in any image that was stretched to a square.
    """
    if max(accuracies["flip"], accuracies["vertical_flip"]) <= _DETECTED:
        return list(accuracies)
    return [name for name, accuracy in accuracies.items() if accuracy <= _UNDETECTED]


def view(size: int, symmetries: Iterable[str]) -> Augment:
    """A part of the image, `size` pixels a side, in other light. Its colours stay as they are."""
    turning = (SYMMETRIES[name][0] for name in symmetries)
    return augment.chain(augment.resized_crop(*_AREA, size=size), *turning, _lighting)


def resized(size: int) -> Augment:
    """The whole image, at the size of a view."""
    return lambda _, x: jax.image.resize(x.astype(np.float32), (size, size, x.shape[2]), "linear")


def _lighting(key: Array, image: Image) -> Image:
    factors = jax.random.uniform(key, (2,), minval=1 - _LIGHTING, maxval=1 + _LIGHTING)
    return colour.contrast(colour.brightness(image, factors[0]), factors[1])
