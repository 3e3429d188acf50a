import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from scipy.stats import zscore

from tests.helpers import Tiny
from ulda_jax import Episode, heads, objectives
from ulda_jax.backbones import Embedder
from ulda_jax.heads import cosine, prototypes
from ulda_jax.objectives import rotation

RANDOM = np.random.default_rng(0)
KEY = jax.random.key(0)
# Two episodes of 3 ways, 1 shot and 1 query. An "image" is its own 4 features.
SUPPORT, QUERY = RANDOM.standard_normal((2, 2, 3, 4), np.float32)
LABELS, TURNS = np.tile(np.arange(3), (2, 1)), RANDOM.integers(4, size=(2, 3))
EPISODES = Episode(
    *map(jnp.asarray, (SUPPORT, np.tile(np.eye(3), (2, 1, 1)), QUERY, LABELS, TURNS))
)


class Flat(nn.Module):
    def __call__(self, images):
        return images


def on_devices(objective, devices, sources=None):
    """The mean loss. Each device has a key of its own, as in a step."""
    episodes = EPISODES._replace(support=SUPPORT[..., None, None], query=QUERY[..., None, None])
    shards = jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), (episodes, sources))
    keys = jnp.stack([KEY, jax.random.key(1)][:devices])

    def loss(key, episodes, sources):
        embed = Embedder(Flat(), {}, key, "d", sources)
        return objective.loss(objective.init(KEY, 4), embed, episodes, key)[0]

    return float(jax.jit(jax.vmap(loss, axis_name="d"))(keys, *shards).mean())


def cross_entropy(logits, labels):
    return -np.take_along_axis(log_softmax(logits, axis=-1), labels[..., None], -1).mean()


def test_ulda_loss_is_few_shot_plus_gamma_times_rotation():
    objective = objectives.episodic(prototypes(), initial_scale=2.0, rotation_weight=0.5)
    params = objective.init(KEY, 4)
    logits = [-2 * cdist(q, s, "sqeuclidean") / 4 for q, s in zip(QUERY, SUPPORT, strict=True)]
    expected = cross_entropy(logits, LABELS) + 0.5 * cross_entropy(
        QUERY @ params["rotation_kernel"], TURNS
    )
    assert objective.loss(params, lambda x: x, EPISODES, KEY)[0] == pytest.approx(
        expected, rel=1e-5
    )


def test_the_release_rotation_classifier_pools_and_normalises_over_all_devices():
    classifier = rotation.pooled(channels=2, dropout=0.0)
    params = classifier.init(KEY, 4)
    logits = jax.vmap(lambda x: classifier.logits(params, None, x, KEY, "d")[0], axis_name="d")(
        QUERY
    )
    scores = zscore((QUERY[..., :2] + QUERY[..., 2:]).reshape(6, 2))
    expected = np.maximum(scores, 0.2 * scores) @ params["rotation_kernel"]
    np.testing.assert_allclose(logits.reshape(6, 4), expected, atol=1e-3)


def test_once_frozen_the_release_classifier_drops_nothing_and_keeps_its_running_statistics():
    classifier = rotation.pooled(channels=4, frozen_after=1)
    params, rows = classifier.init(KEY, 4), QUERY.reshape(6, 4)
    first, state = classifier.logits(params, classifier.state, rows, KEY, None)
    np.testing.assert_allclose(first, rotation.pooled(4).logits(params, None, rows, KEY, None)[0])
    scores = (3 * rows - 0.1 * rows.mean(axis=0)) / np.sqrt(0.9 + 0.1 * rows.var(axis=0))
    expected = np.maximum(scores, 0.2 * scores) @ params["rotation_kernel"]
    for _ in range(2):
        logits, state = classifier.logits(params, state, 3 * rows, KEY, None)
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def test_the_release_dropout_does_not_depend_on_the_devices():
    objective = objectives.episodic(prototypes(), rotation_weight=1.0, pooled_channels=2)
    assert on_devices(objective, 2) == pytest.approx(on_devices(objective, 1), rel=1e-5)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("repeats", [False, True])
def test_many_way_sets_every_image_against_all_but_its_repeats(devices, repeats):
    logits = 10 * (1 - cdist(QUERY.reshape(6, 4), SUPPORT.reshape(6, 4), "cosine"))
    sources = np.array([[0, 0], [1, 7], [2, 2], [3, 3], [4, 4], [5, 5]])
    if repeats:  # the same image twice, and one class's neighbour as another's own image
        sources[[3, 5]] = [[0, 0], [7, 5]]
        logits[[0, 3, 1, 5], [3, 0, 5, 1]] = -np.inf
    expected = (cross_entropy(logits, np.arange(6)) + cross_entropy(logits.T, np.arange(6))) / 2
    actual = on_devices(objectives.many_way(cosine()), devices, sources.reshape(2, 3, 2))
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_maml_gradient_runs_through_the_inner_steps():
    episodes = EPISODES._replace(support=SUPPORT[..., None, None], query=QUERY[..., None, None])
    variables = Tiny().init(KEY, episodes.support[0])
    objective = objectives.maml(3, 0.05)

    @jax.jit
    @jax.value_and_grad
    def loss(stretch):
        params = jax.tree.map(lambda x: x + stretch * jnp.sin(7 * x + 1), variables["params"])
        embed = Embedder(Tiny(), variables | {"params": params}, KEY)
        return objective.loss({}, embed, episodes, KEY)[0]

    np.testing.assert_allclose(loss(0.0)[1], (loss(1e-4)[0] - loss(-1e-4)[0]) / 2e-4, rtol=0.03)


def test_a_finetuned_prediction_does_not_depend_on_the_other_queries():
    support = jnp.asarray(SUPPORT[0, ..., None, None])
    variables = Tiny().init(KEY, support)
    classify = jax.jit(
        lambda query: heads.finetune(Tiny(), variables, 20, 0.1)(support, jnp.eye(3), query)
    )
    assert classify(support).argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(
        classify(support[:1].repeat(3, 0))[0], classify(support)[0], atol=1e-5
    )


class Normed(nn.Module):
    momentum: float | None

    @nn.compact
    def __call__(self, images, train=False):
        x = nn.Dense(8)(images.reshape(len(images), -1))
        return x if self.momentum is None else nn.BatchNorm(not train, momentum=self.momentum)(x)


@pytest.mark.parametrize("momentum", [0.0, 0.5, 0.99, None])
def test_finetuning_gives_queries_the_statistics_of_the_support_at_any_momentum(momentum):
    network, support = Normed(momentum), jnp.asarray(3 + SUPPORT[0, ..., None, None])
    head = heads.finetune(network, network.init(KEY, support), steps=2)
    adapted, classifier = fitted = jax.jit(head.fit)(support, jnp.eye(3))
    in_training, _ = network.apply(adapted, support, train=True, mutable=True)
    np.testing.assert_allclose(head.score(fitted, support), in_training @ classifier, atol=1e-3)
