"""The labels that are likely to be slips, going by the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.lengths import TINY, unit
from ulda_jax.labelling import tags
from ulda_jax.labelling.calibration import chances_of_slips
from ulda_jax.labelling.head_fits import HeadFit

_WORTH_A_LOOK = 0.3


class Doubt(NamedTuple):
    """A label that the other labels speak against. For a tag, `given` is like "cat: yes"."""

    image: Any  # its path, or for a fit to bare features its row
    given: str
    likelier: str
    score: float  # the probability that `given` is wrong


def of_classes(
    fit: HeadFit, features: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> list[Doubt]:
    """The head has a second opinion beside it, from a regression that weighs every label alike.

    The head weighs every class alike, so a few slips into a rare class would vouch for each other.
    """
    if not len(fit.rows):
        return []
    targets, given = np.eye(len(classes))[labels], labels[fit.rows]
    tried = tags.ridges(unit(features.astype(np.float64)), targets)[2]
    second = tried[np.square(tried - targets).sum(axis=(1, 2)).argmin()][fit.rows]
    logits = np.sum([x / (x.std(axis=1).mean() + TINY) for x in (fit.logits, second)], axis=0)
    found = zip(fit.rows, given, np.argmax(logits, 1), chances_of_slips(logits, given), strict=True)
    return _listed([Doubt(r, classes[a], classes[b], float(p)) for r, a, b, p in found if a != b])


def of_tags(held_out: np.ndarray, marks: np.ndarray, names: Sequence[str]) -> list[Doubt]:
    """`held_out[images, tags]` are logits, or NaN for an answer that could not be left out."""
    rows, columns = np.nonzero(~np.isnan(held_out))
    logits, given = held_out[rows, columns], marks[rows, columns].astype(int)
    chances, words = chances_of_slips(logits[:, None] * [0, 1], given), ("no", "yes")
    return _listed(
        [
            Doubt(row, f"{names[int(column)]}: {words[said]}", words[1 - said], float(chance))
            for row, column, said, chance in zip(rows, columns, given, chances, strict=True)
        ]
    )


def _listed(doubts: list[Doubt]) -> list[Doubt]:
    return sorted((x for x in doubts if x.score > _WORTH_A_LOOK), key=lambda x: -x.score)
