"""A `Learner` takes any Flax module and any optax transformation."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from tests.helpers import Tiny, stripes
from ulda_jax import Learner, augment, backbones, episodes, heads, objectives

KEY = jax.random.key(0)
POOL = np.stack([stripes(kind, 0, 8)[..., None] for kind in range(12)])
OBJECTIVE = objectives.episodic(heads.prototypes())


@pytest.fixture(scope="module")
def batch():
    views = episodes.views(query=[augment.crop(1)], queries=2)
    return jax.jit(jax.vmap(views))(jax.random.split(KEY, 4), POOL.reshape(4, 3, 1, 8, 8, 1))


def trained(learner, batch, steps=20):
    state, step, losses = learner.init(KEY, (8, 8, 1)), jax.jit(learner.step), []
    for number in range(steps):
        state, metrics = step(state, batch, jax.random.key(number))
        losses.append(float(metrics["loss"]))
    return state, losses


class Counting(nn.Module):
    """Has dropout, a collection of its own, and a sown value. It returns a map, not rows."""

    @nn.compact
    def __call__(self, images, deterministic):
        calls = self.variable("counters", "calls", lambda: 0)
        calls.value += int(not deterministic)
        x = nn.Dropout(0.2)(nn.Conv(8, (3, 3))(images), deterministic)
        self.sow("intermediates", "map", x)
        return x


class InNnx(nnx.Module):
    def __init__(self, rngs):
        self.dense, self.norm = nnx.Linear(64, 16, rngs=rngs), nnx.BatchNorm(16, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, images):
        return self.dropout(self.norm(self.dense(images.reshape(len(images), -1))))


def test_a_linen_module_keeps_its_collections_and_drops_out_only_in_training(batch):
    learner = Learner(Counting(), OBJECTIVE, optax.adam(0.03))
    state, losses = trained(learner, batch)
    assert losses[-1] < 0.8 * losses[0]
    assert state.collections == {"counters": {"calls": 40}}
    kernel, bias = (state.variables["params"]["Conv_0"][name] for name in ("kernel", "bias"))
    plain = nn.Conv(8, (3, 3)).apply({"params": {"kernel": kernel, "bias": bias}}, POOL / 127.5 - 1)
    np.testing.assert_allclose(learner.embed(state, POOL), plain.reshape(12, -1), atol=1e-5)


def test_an_nnx_module_learns_and_is_itself_left_alone(batch):
    module = InNnx(nnx.Rngs(0))
    before = np.array(module.dense.kernel[...])
    learner = Learner(backbones.from_nnx(module), OBJECTIVE, optax.adam(0.03))
    first = learner.init(KEY, (8, 8, 1))
    expected = nnx.clone(module)
    expected.eval()
    np.testing.assert_allclose(learner.embed(first, POOL), expected(POOL / 127.5 - 1), atol=1e-5)
    step = jax.jit(learner.step)
    assert len({float(step(first, batch, jax.random.key(i))[1]["loss"]) for i in (0, 0, 1)}) == 2

    state, losses = trained(learner, batch)
    assert losses[-1] < 0.8 * losses[0]
    assert np.abs(state.collections["batch_stats"]["norm.mean"]).max() > 0
    np.testing.assert_array_equal(module.dense.kernel[...], before)


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lbfgs(),
        optax.MultiSteps(optax.adamw(0.03), 2),
        optax.chain(optax.sgd(0.3), optax.contrib.reduce_on_plateau()),
    ],
    ids=["line search", "accumulation", "watching the loss"],
)
def test_any_optax_transformation_is_an_optimiser(batch, optimizer):
    _, losses = trained(Learner(Tiny(), OBJECTIVE, optimizer), batch)
    assert losses[-1] < 0.8 * losses[0]


def test_grey_levels_and_views_of_them_have_the_same_features():
    learner = Learner(Tiny(), OBJECTIVE, optax.sgd(0.1))
    first, results = learner.init(KEY, (8, 8, 1)), []
    for images in (POOL, POOL.astype("f"), POOL / 127.5 - 1):
        state = learner.with_statistics_of(first, images)
        results.append([learner.embed(first, images), learner.embed(state, POOL)])
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-4)


def test_an_objective_can_run_another_network_in_evaluation_mode():
    images = jnp.asarray(POOL / 127.5 - 1)
    variables = jax.jit(Tiny().init)(KEY, images)
    embed = backbones.Embedder(Counting(), {}, KEY)
    frozen, training = (embed.using(variables, backbone=Tiny(), train=x) for x in (False, True))
    np.testing.assert_allclose(frozen(images), Tiny().apply(variables, images), atol=1e-6)
    assert frozen.variables is variables
    expected, _ = Tiny().apply(variables, images, train=True, mutable=True)
    np.testing.assert_allclose(training(images), expected, atol=1e-6)
