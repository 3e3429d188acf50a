"""Scoring predictions against an audit's answers, class by class."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax.inference import Estimate, accuracy


class Recall(NamedTuple):
    right: int
    of: int


class Audit(NamedTuple):
    size: int
    accuracy: Estimate  # in per cent
    recalls: dict[str, Recall]  # for each true class
    confusions: list[tuple[str, str, int]]  # true, predicted and how often; the commonest first


def per_cent(estimate: Estimate) -> Estimate:
    return Estimate(*(100 * x for x in estimate))


def audit_classes(
    truth: Sequence[str], said: Sequence[str], clusters: np.ndarray | None = None
) -> Audit:
    pairs = Counter(zip(truth, said, strict=True))
    recalls = {name: Recall(pairs[name, name], n) for name, n in sorted(Counter(truth).items())}
    confusions = [(true, other, n) for (true, other), n in pairs.items() if true != other]
    right = accuracy([a == b for a, b in zip(truth, said, strict=True)], clusters=clusters)
    ranked = sorted(confusions, key=lambda confusion: (-confusion[2], confusion))
    return Audit(len(truth), per_cent(right), recalls, ranked)
