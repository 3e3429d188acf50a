import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, softmax

from tests.helpers import Tiny
from ulda_jax import Backbone, Episode, Learner, UldaError, backbones, heads, objectives
from ulda_jax.objectives.learned_adaptation import step_weights

KEY, TARGETS, RATE = jax.random.key(0), np.eye(3), 0.5
SUPPORT, QUERY = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
BATCH = Episode(
    SUPPORT.reshape(1, 3, 2, 2, 1),
    TARGETS[None],
    QUERY.reshape(1, 3, 2, 2, 1),
    np.arange(3)[None],
    np.zeros((1, 3), int),
)


class Linear(Backbone):
    @nn.compact
    def __call__(self, images, train=False):
        return nn.Dense(2, use_bias=False, name="layer")(images.reshape(len(images), -1))


def error(images, kernel, classifier):
    """The derivative of the mean cross-entropy by the logits."""
    return (softmax(images @ kernel @ classifier, axis=1) - TARGETS) / 3


def gradients(images, kernel, classifier):
    wrong = error(images, kernel, classifier)
    return images.T @ wrong @ classifier.T, (images @ kernel).T @ wrong


def descent(kernel, rates, classifier_rates):
    """Each step's support gradients, and the weights after it."""
    classifier = np.zeros((2, 3))
    for rate, classifier_rate in zip(RATE + rates, RATE + classifier_rates, strict=True):
        slopes = gradients(SUPPORT, kernel, classifier)
        kernel, classifier = kernel - rate * slopes[0], classifier - classifier_rate * slopes[1]
        yield slopes, (kernel, classifier)


def query_loss(kernel, classifier):
    return -np.trace(log_softmax(QUERY @ kernel @ classifier, axis=1)) / 3


def parts_of(params):
    learned = params["inner_loop"]
    leaves = (
        params["layer"]["kernel"],
        learned["rates"]["layer"]["kernel"],
        learned["classifier_rate"],
    )
    return [np.array(x, np.float64) for x in leaves]


def shaken(variables):
    return jax.tree.map(
        lambda x: x + 0.2 * np.sin(1 + np.arange(x.size)).reshape(x.shape), variables
    )


@pytest.fixture(scope="module")
def update():
    """Gives the parameters, the loss and its gradient, after so many updates of a warm-up of 4."""
    network = backbones.adaptable(Linear)(steps=3)
    learner = Learner(network, objectives.maml_plus(3, RATE, warm_up=4), optax.sgd(1.0))
    state = learner.init(KEY, (2, 2, 1), shaken(network.init(KEY, BATCH.support[0])))
    step = jax.jit(learner.step)

    def run(updates):
        new, metrics = step(state._replace(objective=jnp.int32(updates)), BATCH, KEY)
        assert new.objective == updates + 1
        before, after = (parts_of(x.params["backbone"]) for x in (state, new))
        return before, metrics["loss"], [b - a for b, a in zip(before, after, strict=True)]

    return run


@pytest.mark.slow
def test_the_warm_up_weighs_every_step_and_is_of_first_order(update):
    start, loss, actual = update(1)
    shares, path = [0.25, 0.25, 0.5], list(descent(*start))
    assert loss == pytest.approx(np.dot(shares, [query_loss(*w) for _, w in path]), rel=1e-4)
    expected = [np.zeros_like(x) for x in start]
    for number, (share, (_, weights)) in enumerate(zip(shares, path, strict=True)):
        outer = gradients(QUERY, *weights)
        expected[0] += share * outer[0]
        for earlier, (slopes, _) in enumerate(path[: number + 1]):
            for part in (0, 1):
                expected[1 + part][earlier] -= share * np.vdot(outer[part], slopes[part])
    for a, e in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, e, atol=1e-5)


@pytest.mark.slow
def test_after_it_the_gradient_is_the_last_steps_whole_derivative(update):
    start, loss, actual = update(4)

    def last_loss(part=0, index=0, change=0.0):
        moved = [x.copy() for x in start]
        moved[part].flat[index] += change
        return query_loss(*list(descent(*moved))[-1][1])

    assert loss == pytest.approx(last_loss(), rel=1e-4)
    for part, gradient in enumerate(actual):
        rise = [last_loss(part, i, 1e-5) - last_loss(part, i, -1e-5) for i in range(gradient.size)]
        np.testing.assert_allclose(gradient.ravel(), np.divide(rise, 2e-5), atol=1e-4)


def test_the_steps_shares_go_from_equal_to_nearly_all_on_the_last():
    np.testing.assert_allclose(step_weights(5, 0.0), [0.2] * 5, rtol=1e-5)
    np.testing.assert_allclose(step_weights(5, 0.99), [0.006] * 4 + [0.976], rtol=1e-5)
    assert step_weights(1, 0.5).tolist() == [1]


@pytest.mark.slow
def test_finetune_takes_the_learned_rates_and_repeats_the_last():
    network = backbones.adaptable(Linear)(steps=2)
    variables = shaken(network.init(KEY, BATCH.support[0]))
    kernel, *rates = parts_of(variables["params"])
    _, (kernel, classifier) = list(descent(kernel, *(x[[0, 1, 1]] for x in rates)))[-1]
    head = heads.finetune(network, variables, 3, RATE)
    logits = jax.jit(head)(BATCH.support[0], TARGETS, BATCH.query[0])
    np.testing.assert_allclose(logits, QUERY @ kernel @ classifier, atol=1e-5)


@pytest.mark.slow
def test_each_step_has_its_own_batch_norm_which_is_learned_and_not_fine_tuned():
    network = backbones.adaptable(Tiny)(steps=3)
    learner = Learner(network, objectives.maml_plus(2, RATE), optax.sgd(1.0))
    state, _ = jax.jit(learner.step)(learner.init(KEY, (2, 2, 1)), BATCH, KEY)
    params = state.params["backbone"]
    first, second, unused = params["inner_loop"]["norms"]["norm"]["scale"]
    assert first.any()
    assert not np.allclose(first, second)
    assert not unused.any()
    adapted, _ = jax.jit(heads.finetune(network, state.variables, 2).fit)(BATCH.support[0], TARGETS)
    np.testing.assert_allclose(adapted["params"]["norm"]["scale"], params["norm"]["scale"] + second)


def test_a_backbone_with_no_room_for_it_is_refused():
    with pytest.raises(UldaError, match="conv4_adaptable"):
        Learner(Tiny(), objectives.maml_plus(), optax.sgd(1.0)).init(KEY, (2, 2, 1))
