"""From labels of any kind to numbered classes."""

from collections.abc import Hashable, Sequence

import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError

Labels = Sequence[Hashable] | np.ndarray | Array


def number_classes(labels: Labels) -> tuple[list[Hashable], np.ndarray]:
    """The classes and each label's index among them, in order of first appearance.

    So what is drawn does not depend on what the classes are called.
    """
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    numbers: dict[Hashable, int] = {}
    try:
        indices = [numbers.setdefault(label, len(numbers)) for label in values]
    except TypeError as error:
        raise UldaError(f"Give one hashable label for each image: {error}.") from error
    return list(numbers), np.array(indices, np.int32)


def check_episodes_fit(
    labels: np.ndarray, classes: Sequence[Hashable], ways: int, examples: int
) -> None:
    """Refuse labelled episodes that the data cannot fill."""
    if len(classes) < ways:
        raise UldaError(
            f"{ways}-way episodes need {ways} classes, but the data has {len(classes)}."
        )
    counts = np.bincount(labels, minlength=len(classes))
    if counts.min() < examples:
        raise UldaError(
            f"Episodes need {examples} images a class (shots + queries), but class "
            f"'{classes[int(counts.argmin())]}' has {counts.min()}."
        )
