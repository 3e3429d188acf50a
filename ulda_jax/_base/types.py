"""The few types that the parts share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from ulda_jax._base.errors import UldaError

DEVICE_AXIS = "devices"
"""The name of the axis over which `train` shards a step's episodes."""

Tree = Any
Image = Float[Array, "height width channels"]
Images = Float[Array, "images height width channels"]
Support = Float[Array, "support features"]
Targets = Float[Array, "support ways"]
Query = Float[Array, "queries features"]
Logits = Float[Array, "queries ways"]

Augment = Callable[[Array, Image], Image]
"""`(key, image) -> image`, on one image of grey levels from 0 to 255."""

Indices = Int[Array, "ways examples"]
Sampler = Callable[[Array], Indices]
"""`key -> indices`, a row a class: one image to make every view from, or one for each view."""


@dataclass(frozen=True)
class Mix:
    """Marks an operator as acting on a whole support or query set, and not on one image.

    Attributes:
        apply: `(key, images[N,H,W,C]) -> images`, scaled to ±1.
    """

    apply: Callable[[Array, Images], Images]

    def __call__(self, key: Array, images: Images) -> Images:
        return self.apply(key, images)


class StepMix(Mix):
    """A `Mix` that gets the same key in every episode of a step."""


class Episode(NamedTuple):
    """One task to train on, as an objective gets it. A step stacks episodes on a new first axis.

    Attributes:
        support: Images scaled to ±1, ordered class by class.
        targets: `[support, ways]`, one-hot.
        query: Images, as for `support`.
        labels: Each query's class.
        rotations: Each query's number of quarter turns.
        fingerprints: `[ways, examples]`, a hash of each image that a class was made from, by which
            an objective knows that two episodes drew the same one.
    """

    support: Array
    targets: Array
    query: Array
    labels: Array
    rotations: Array
    fingerprints: Array | None = None


Views = Callable[[Array, Array], Episode]
"""`(key, uint8 images[ways, examples, H, W, C]) -> Episode`."""

Loss = tuple[Array, dict[str, Array]]
"""A loss, and scalar metrics by name."""


def checked_logits(logits: Logits, targets: Targets, query: Query) -> Logits:
    """Logits of another shape may broadcast, and then give a score that means nothing."""
    if logits.shape != (expected := (len(query), targets.shape[1])):
        raise UldaError(
            f"The head gave logits of shape {logits.shape}, but must give {expected}: a row for "
            "each query and a column for each class."
        )
    return logits


@dataclass(frozen=True)
class Head:
    """An inductive classifier: it is fitted to a support set, and scores each query by itself.

    Attributes:
        fit: `(features[S,D], targets[S,N]) -> fitted`, any tree of arrays. A row of `targets` is
            one-hot, or all zero for padding.
        score: `(fitted, features[Q,D]) -> logits[Q,N]`. No row may depend on another query:
            evaluation refuses a head whose rows do. That is a `TransductiveHead`.
    """

    fit: Callable[[Support, Targets], Tree]
    score: Callable[[Tree, Query], Logits]

    def __call__(self, support: Support, targets: Targets, query: Query) -> Logits:
        return checked_logits(self.score(self.fit(support, targets), query), targets, query)


@dataclass(frozen=True)
class TransductiveHead:
    """A classifier that looks at all of an episode's queries together.

    Its results are marked as transductive. It cannot classify one new image, so it serves training
    and evaluation, and not a `Classifier`.

    Attributes:
        classify: `(support[S,D], targets[S,N], query[Q,D]) -> logits[Q,N]`. The support may have
            padding, as for a `Head`. The queries never do.
    """

    classify: Callable[[Support, Targets, Query], Logits]

    def __call__(self, support: Support, targets: Targets, query: Query) -> Logits:
        return checked_logits(self.classify(support, targets, query), targets, query)


AnyHead = Head | TransductiveHead


@dataclass(frozen=True)
class PerDevice:
    """Marks an objective's loss as written for one device's share of a step, to save work.

    A plain loss is given the whole step on every device. This one is given its own device's
    episodes, reaches the others through `embed.gather`, and is averaged over the devices.

    Attributes:
        loss: That of an `Objective` or a `StatefulObjective`.
    """

    loss: Callable[..., Any]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.loss(*arguments, **named)


class Objective(NamedTuple):
    """A training loss with parameters of its own, for a `Learner`.

    Attributes:
        init: `(key, feature_size) -> params`.
        loss: `(params, embed, episodes, key) -> loss, metrics`. It gets all of a step's episodes,
            however many devices there are. `embed(images)` is the backbone, and the metrics are a
            dict of scalars.
    """

    init: Callable[[Array, int], Tree]
    loss: Callable[[Tree, Any, Episode, Array], Loss]


class StatefulObjective(NamedTuple):
    """An `Objective` that also keeps state which no gradient updates: a teacher, a queue.

    Attributes:
        init: `(key, feature_size, variables) -> params, state`, given the backbone's variables.
        loss: `(params, state, embed, episodes, key) -> loss, metrics, state`.
        after_update: `(state, params, variables) -> state`, once the optimiser has stepped.
    """

    init: Callable[[Array, int, Tree], tuple[Tree, Tree]]
    loss: Callable[[Tree, Tree, Any, Episode, Array], tuple[Array, dict[str, Array], Tree]]
    after_update: Callable[[Tree, Tree, Tree], Tree] = lambda state, params, variables: state


class StatefulSampler(NamedTuple):
    """A sampler that looks at the pool again between epochs: neighbours, clusters.

    Attributes:
        init: `key -> state`.
        draw: `(state, key) -> indices[ways, examples]`.
        refresh: `(state, features[N,D], key) -> state` of the same shapes, from the features of the
            whole pool. It is not compiled, so it may use NumPy.
        sources: `(state, indices) -> what the objective finds in embed.sources`. By default, the
            indices themselves.
        refresh_first: Whether `train` refreshes before the first epoch, as before every other.
    """

    init: Callable[[Array], Tree]
    draw: Callable[[Tree, Array], Indices]
    refresh: Callable[[Tree, Any, Array], Tree]
    sources: Callable[[Tree, Indices], Array] = lambda state, indices: indices
    refresh_first: bool = False
