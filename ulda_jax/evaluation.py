"""Few-shot accuracy, from features and labels.

>>> import numpy as np
>>> from ulda_jax import evaluation
>>> labels = ["ant", "bee", "cat"] * 20
>>> result = evaluation.few_shot(np.tile(np.eye(3), (20, 1)), labels, ways=3, episodes=100)
>>> result.accuracy, result.ci95, result.transductive
(100.0, 0.0, False)
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import AnyHead, Head, TransductiveHead, checked_logits
from ulda_jax.episodes.classes import Labels, check_episodes_fit, number_classes
from ulda_jax.episodes.testing import Tasks, draw_tasks
from ulda_jax.geometry.vectors import unit
from ulda_jax.heads import prototypes
from ulda_jax.heads.checks import check_inductive

__all__ = ["BSCD_FSL", "ProbeResult", "Protocol", "Result", "few_shot", "linear_probe"]

MOST_FOLDS = 200
_VALUES_PER_BATCH = 2**20  # keeps a batch of episodes in the processor's cache


class Result(NamedTuple):
    """A few-shot accuracy, with how it was measured.

    Attributes:
        ways: Classes an episode.
        shots: Labelled images a class.
        accuracy: The mean over the episodes, in per cent.
        ci95: The half-width of its 95% interval.
        episodes: How many there were.
        transductive: Whether the head saw each episode's queries together.
        dirichlet: The concentration that the queries' classes were drawn with. 0 if balanced.
    """

    ways: int
    shots: int
    accuracy: float
    ci95: float
    episodes: int
    transductive: bool = False
    dirichlet: float = 0.0


class ProbeResult(NamedTuple):
    """A linear probe's accuracy over all the classes at once.

    Attributes:
        accuracy: In per cent, on the images that were held out.
        ci95: The half-width of its 95% interval.
        classes: How many there were to choose from.
        images: How many were held out.
    """

    accuracy: float
    ci95: float
    classes: int
    images: int


class Protocol(NamedTuple):
    """Which episodes to score a model on. The fields are as for `few_shot`.

    Attributes:
        ways: Each is scored with each of `shots`.
        shots: Labelled images a class.
        queries: Queries a class.
        episodes: For each pairing.
        seed: Decides the episodes.
        dirichlet: Above 0, the queries are unbalanced.
    """

    ways: Sequence[int] = (5,)
    shots: Sequence[int] = (1, 5)
    queries: int = 15
    episodes: int = 5000
    seed: int = 0
    dirichlet: float = 0.0

    def check(self, labels: np.ndarray, classes: Sequence[Hashable]) -> None:
        """Refuse episodes that make no sense, or that the images cannot fill.

        Args:
            labels: Each image's index in `classes`.
            classes: Their names, for the error.
        """
        if min(self.ways, default=0) < 2 or min(min(self.shots, default=0), self.queries) < 1:
            raise UldaError("Evaluation needs 2 or more ways, and 1 or more shots and queries.")
        if self.episodes < 1 or self.seed < 0:
            raise UldaError("Evaluation needs 1 or more episodes, and a seed of 0 or more.")
        if not 0 <= self.dirichlet < np.inf:
            raise UldaError(f"dirichlet must be above 0, or 0 for none, not {self.dirichlet}.")
        check_episodes_fit(labels, classes, max(self.ways), max(self.shots) + self.queries)


BSCD_FSL = Protocol(ways=(5,), shots=(5, 20, 50), queries=15, episodes=600)
"""The episodes of the cross-domain benchmark of Guo et al. (2020)."""


def _rows(features: Array | np.ndarray, labels: np.ndarray) -> np.ndarray:
    rows = np.asarray(features)
    if rows.ndim < 2 or len(rows) != len(labels):
        raise UldaError(f"There are {len(labels)} labels, for features of shape {rows.shape}.")
    return rows.astype(np.float32, copy=False) if rows.ndim == 2 else rows


def _check_finite(inputs: np.ndarray) -> None:
    if inputs.dtype != np.uint8 and not (finite := np.isfinite(inputs)).all():
        bad = np.flatnonzero(~finite.reshape(len(inputs), -1).all(axis=1))
        raise UldaError(f"Row {bad[0]} of the features is not finite ({len(bad):,} in all).")


def few_shot(
    features: Float[Array | np.ndarray, "images features"],
    labels: Labels,
    ways: int = 5,
    shots: int = 1,
    *,
    queries: int = 15,
    episodes: int = 5000,
    head: AnyHead | None = None,
    seed: int = 0,
    dirichlet: float = 0.0,
) -> Result:
    """Measure how well features serve to classify from a few labelled images.

    No row is in both an episode's support and its query, and the queries come in random order.

    Args:
        features: A row for each image. For `heads.finetune`, give the images themselves.
        labels: Any hashable value for each row.
        ways: Classes an episode.
        shots: Labelled images a class.
        queries: Queries a class, or with `dirichlet` their mean.
        episodes: How many to draw.
        head: By default `heads.prototypes()`. A `Head` is refused unless it proves inductive.
        seed: Decides the episodes.
        dirichlet: Above 0, each episode draws its classes' shares of the queries from a Dirichlet
            distribution of this concentration. Veilleux et al. (2021) take 2.

    Returns:
        The mean accuracy over the episodes, with its interval.
    """
    classes, indices = number_classes(labels)
    rows = _rows(features, indices)
    protocol = Protocol([ways], [shots], queries, episodes, seed, dirichlet)
    protocol.check(indices, classes)
    return score_episodes(rows, indices, head or prototypes(), protocol)[0]


def linear_probe(
    features: Float[Array | np.ndarray, "images features"],
    labels: Labels,
    *,
    held_out: float = 0.25,
    cost: float = 1.0,
    seed: int = 0,
) -> ProbeResult:
    """Measure how well features serve a linear classifier that has many labels, for all classes.

    It is logistic regression on the features' directions, standardised on the rows it is fitted to.

    Args:
        features: A row for each image.
        labels: Any hashable value for each row. Each class needs two rows.
        held_out: The share of each class that is scored. The rest is fitted.
        cost: The inverse of the penalty on the weights.
        seed: Decides which rows are held out.

    Returns:
        The accuracy on those rows, with its interval.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    classes, indices = number_classes(labels)
    _check_finite(rows := _rows(features, indices))
    if len(classes) < 2 or np.bincount(indices).min() < 2 or not 0 < held_out < 1:
        raise UldaError("A probe needs 2 classes, 2 images of each, and held_out between 0 and 1.")
    rows, scored = unit(rows.reshape(len(rows), -1).astype("f")), np.zeros(len(rows), bool)
    random = np.random.default_rng(seed)
    for label in range(len(classes)):
        members = random.permutation(np.flatnonzero(indices == label))
        scored[members[: np.clip(round(held_out * len(members)), 1, len(members) - 1)]] = True
    weights = dict.fromkeys(range(len(classes)), cost)  # as C, which scikit-learn 1.10 deprecates
    regression = LogisticRegression(class_weight=weights, max_iter=1000, tol=1e-3)
    probe = make_pipeline(StandardScaler(), regression)
    hits = probe.fit(rows[~scored], indices[~scored]).predict(rows[scored]) == indices[scored]
    return ProbeResult(*_mean_and_margin(100.0 * hits), len(classes), len(hits))


def _mean_and_margin(scores: np.ndarray) -> tuple[float, float]:
    margin = 1.96 * scores.std() / np.sqrt(len(scores))
    return round(float(scores.mean()), 3), round(float(margin), 3)


def score_episodes(
    inputs: np.ndarray, labels: np.ndarray, head: AnyHead, protocol: Protocol
) -> list[Result]:
    """Score `head` on episodes drawn from `inputs`, for every pairing of ways with shots."""
    _check_finite(inputs)
    on_device, results = jnp.asarray(inputs), []
    *_, queries, episodes, seed, dirichlet = protocol
    for ways in protocol.ways:
        for shots in protocol.shots:
            tasks = draw_tasks(labels, (episodes, ways, shots, queries), seed, dirichlet)
            with jax.default_matmul_precision("float32"):  # accelerators round lower by default
                figures = _mean_and_margin(_accuracies(on_device, head, tasks))
            kind = isinstance(head, TransductiveHead), float(dirichlet)
            results.append(Result(ways, shots, *figures, episodes, *kind))
    return results


def _accuracies(inputs: Array, head: AnyHead, tasks: Tasks) -> np.ndarray:
    """Each episode's, in per cent."""
    count, ways, shots = tasks.support.shape
    targets = np.repeat(np.eye(ways, dtype=np.float32), shots, axis=0)
    # Whole networks are fine-tuned one at a time: batching them makes convolutions slow.
    episode_size = (ways * shots + tasks.query.shape[1]) * inputs.size // len(inputs)
    batch = int(np.clip(_VALUES_PER_BATCH // episode_size, 1, 64)) if inputs.ndim == 2 else 1

    @jax.jit
    def classify(inputs: Array, support: Array, query: Array) -> Array:
        def one(support: Array, query: Array) -> Array:
            given = jnp.asarray(targets), inputs[query]
            return checked_logits(head(inputs[support.ravel()], *given), *given)

        return jax.vmap(one)(support, query) if batch > 1 else one(support[0], query[0])[None]

    # Whole batches only, as a remainder would be compiled separately.
    batches = np.resize(np.arange(count), (-(-count // batch), batch))
    if not isinstance(head, TransductiveHead):
        support, query = tasks.support[batches[0]], tasks.query[batches[0]]
        check_inductive(
            lambda rows: np.asarray(classify(inputs, support, rows.T)).swapaxes(0, 1), query.T
        )
    scores = np.empty(count)
    for rows in batches:
        logits = np.asarray(classify(inputs, tasks.support[rows], tasks.query[rows]))
        hits = np.mean(logits.argmax(axis=2) == tasks.labels[rows], axis=1)
        scores[rows] = np.where(np.isnan(logits).any(axis=(1, 2)), np.nan, 100 * hits)
    if failed := np.isnan(scores).sum():
        raise UldaError(f"The head's scores are not finite in {failed} of {count} episodes.")
    return scores


def leave_one_out(
    head: Head, features: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can be left out, and each one's logits from a fit without it.

    Past `MOST_FOLDS` rows several leave together, from different classes where possible.
    """
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    by_class = np.argsort(labels, kind="stable")
    rows = by_class[np.bincount(labels)[labels[by_class]] > 1]
    if not len(rows):
        return rows, np.zeros((0, targets.shape[1]))
    count = min(len(rows), MOST_FOLDS)
    # The last folds are filled up by repeating their first row.
    grid = np.concatenate([rows, rows[count - -len(rows) % count : count]]).reshape(-1, count)

    @jax.jit
    def score(features: Array, targets: Array) -> Array:
        def fold(out: Array) -> Array:
            return head(features, targets.at[out].set(0.0), features[out])

        return jax.lax.map(fold, jnp.asarray(grid.T)).swapaxes(0, 1)

    return rows, np.asarray(score(features, targets), np.float64).reshape(grid.size, -1)[
        : len(rows)
    ]
