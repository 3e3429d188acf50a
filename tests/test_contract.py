"""Every public part works alone: under jit and vmap, with no device axis, and under grad and jvp.

A part that is added to an `__all__` is tested here at once. If it needs arguments, list them.
"""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from tests.helpers import Tiny
from ulda_jax import Learner, Mix, augment, backbones, episodes, heads, objectives

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
LABELS = np.arange(24) // 6
TINY = jax.jit(Tiny().init)(KEY, jnp.zeros((1, 2, 2, 1)))

ARGUMENTS = {
    augment.chain: (augment.traditional(1), augment.hue(), augment.warp()),
    augment.crop: (2,),
    augment.randomly: (augment.blur(),),
    backbones.adaptable: (Tiny,),
    backbones.sobel: (Tiny,),
    backbones.from_nnx: (nnx.Conv(3, 2, (3, 3), rngs=nnx.Rngs(0)),),
    episodes.clustered: (LABELS[None], 3, 2),
    episodes.labelled: (LABELS, 3, 2),
    episodes.neighbours: (episodes.pretext(24, 3), 24, 2),
    episodes.pretext: (24, 3),
    episodes.reclustered: (24, 3, 2, 4),
    heads.cluster_matching: (RANDOM.normal(size=(5, 4)).astype("f"),),
    heads.finetune: (Tiny(), TINY, 2),
    heads.transformed: (heads.ridge(),),
    objectives.acai: ((2, 2, 1),),
    objectives.deepcluster: (6,),
    objectives.episodic: (heads.prototypes(),),
    objectives.many_way: (heads.normalised(),),
    objectives.maml: (1,),
    objectives.maml_plus: (1, 0.1, 0),
}
SMALL = {
    heads.tim: {"steps": 3},
    objectives.acai: {"width": 1},
    objectives.beclr: {"width": 8, "memory": 12, "clusters": 2, "neighbours": 2, "warm_up": 0},
    objectives.byol: {"hidden": 8, "width": 8},
    objectives.distil: {"width": 8},
    objectives.simclr: {"hidden": 8, "width": 8},
    objectives.unisiam: {"width": 8},
    backbones.PlainEncoder: {"width": 2},
    backbones.ResNet: {"depths": (1, 1)},
    backbones.VisionTransformer: {"width": 8, "depth": 1, "heads": 2, "hidden": 16, "patch": 4},
}
TYPES = {
    "Embedder", "MLP", "PerDevice", "StatefulObjective", "StatefulSampler", "Teacher",
    "TransductiveHead",
}  # fmt: skip


QUICK = {"flip", "tim_add", "sobel", "prototypes", "soft_kmeans", "pretext", "labelled", "episodic"}


def every(module, but=()):
    """Compiling each part's derivatives is slow, so the gate takes a few of each kind."""
    return pytest.mark.parametrize(
        "factory",
        [
            pytest.param(getattr(module, n), id=n, marks=() if n in QUICK else pytest.mark.slow)
            for n in module.__all__
            if n not in {*TYPES, *but}
        ],
    )


def made(factory):
    part = factory(*ARGUMENTS.get(factory, ()), **SMALL.get(factory, {}))
    return part() if isinstance(part, type) else part


def normal(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), jnp.float32)


def check_transformations(function, keys, inputs):
    """`function(key, x)` gives under vmap what it gives alone, and its two derivatives agree."""
    direction = normal(*inputs.shape)

    def derivatives(key, x, direction):
        value, tangent = jax.jvp(lambda x: function(key, x), (x,), (direction,))
        weights = jnp.cos(jnp.arange(value.size)).reshape(value.shape)
        gradient = jax.grad(lambda x: jnp.vdot(function(key, x), weights))(x)
        return value, jnp.vdot(tangent, weights), jnp.vdot(gradient, direction)

    mesh = jax.make_mesh((1,), ("d",), (jax.sharding.AxisType.Auto,))
    sharded = jax.shard_map(
        jax.vmap(derivatives), mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d")
    )
    jax.eval_shape(sharded, keys, inputs, direction)
    values, forward, backward = jax.jit(jax.vmap(derivatives))(keys, inputs, direction)
    assert np.isfinite(values).all()
    scale = np.abs(values).max()
    np.testing.assert_allclose(jax.jit(function)(keys[1], inputs[1]), values[1], atol=1e-3 * scale)
    np.testing.assert_allclose(forward, backward, rtol=5e-3, atol=1e-3 * scale)
    return values


KEYS = jax.random.split(KEY, 2)


@every(augment)
def test_augmentations(factory):
    part = made(factory)
    shape = (2, 3, 8, 8, 3) if isinstance(part, Mix) else (2, 8, 8, 3)
    images = jnp.asarray(RANDOM.integers(1, 255, shape), jnp.float32)
    assert check_transformations(part, KEYS, images).shape == shape


@every(backbones)
def test_backbones(factory):
    network, images = made(factory), normal(2, 3, 16, 16, 3)
    variables = jax.jit(network.init)(KEY, images[0])

    def features(key, images):
        return backbones.Embedder(network, variables, key)(images)

    assert check_transformations(features, KEYS, images).shape[:2] == (2, 3)


@every(heads)
def test_heads(factory):
    head, targets = made(factory), jnp.eye(3)
    inputs = normal(2, 5, 2, 2, 1) if factory is heads.finetune else normal(2, 5, 4)
    logits = check_transformations(lambda _, x: head(x[:3], targets, x[3:]), KEYS, inputs)
    assert logits.shape == (2, 2, 3)


@every(episodes, but=["views"])
def test_samplers(factory):
    sampler = made(factory)
    if isinstance(sampler, episodes.StatefulSampler):
        state = sampler.refresh(sampler.init(KEY), np.asarray(normal(24, 4)), KEY)
        assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, sampler.init(KEY))
        draw = lambda key: sampler.draw(state, key)  # noqa: E731
    else:
        draw = sampler
    indices = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 50))
    np.testing.assert_array_equal(indices[7], jax.jit(draw)(jax.random.split(KEY, 50)[7]))
    assert indices.ndim == 3
    assert set(np.unique(indices)) == set(range(24))


def test_views():
    views = episodes.views([augment.flip(), augment.tim_sub()], [augment.turn()], queries=2)
    images = jnp.asarray(RANDOM.integers(1, 255, (2, 3, 1, 4, 4, 1)), jnp.float32)

    def both(key, images):
        episode = views(key, images)
        return jnp.concatenate([episode.support, episode.query])

    assert check_transformations(both, KEYS, images).shape == (2, 9, 4, 4, 1)


@every(objectives)
def test_objectives(factory):
    learner = Learner(backbones.adaptable(Tiny)(), made(factory), optax.sgd(1.0))
    state = learner.init(KEY, (2, 2, 1))
    views = jax.vmap(episodes.views(queries=1))
    images = jnp.asarray(RANDOM.integers(1, 255, (2, 2, 3, 2, 2, 2, 1)), jnp.float32)

    def loss(key, images):
        return learner.step(state, views(KEYS, images), key, jnp.arange(6).reshape(2, 3, 1))[1][
            "loss"
        ]

    losses = check_transformations(loss, KEYS, images)
    has_cosines = factory in (objectives.unisiam, objectives.beclr, objectives.distil)
    assert (losses > (-1.05 if has_cosines else 0)).all()


@pytest.mark.parametrize("module", [augment, backbones, episodes, heads, objectives])
def test_every_public_part_says_what_it_does(module):
    assert ">>>" in module.__doc__
    assert all(inspect.getdoc(getattr(module, name)) for name in module.__all__)
