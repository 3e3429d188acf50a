"""Every objective, with every head, takes the same step on several devices as on one."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.helpers import ROOT, Tiny
from tests.test_contract import KEY, TINY, TYPES, made
from ulda_jax import Learner, Objective, augment, backbones, episodes, geometry, heads, objectives


def plain_contrastive():
    """As a researcher would write it, with no thought of devices. It draws, and has parameters."""

    def loss(params, embed, batch, key):
        first, second = (
            geometry.unit(embed(x).reshape(12, -1)) for x in (batch.support, batch.query)
        )
        odd = embed(batch.support[0, :3])  # does not divide among the devices
        logits = params * first @ second.T + 0.1 * jax.random.normal(key, (12, 12))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.arange(12))
        return losses.mean() + odd.mean(), {}

    return Objective(lambda key, size: jnp.float32(3), loss)


def of_head(name):
    head = heads.cluster_matching(np.eye(4, 32, dtype="f")) if name == "cluster_matching" else None
    return lambda: objectives.episodic(head or made(getattr(heads, name)))


OBJECTIVES = [name for name in objectives.__all__ if name not in TYPES]
HEADS = [name for name in heads.__all__ if name not in {*TYPES, "finetune"}]  # which maml runs
CASES = {
    "plain": plain_contrastive,
    "release": lambda: objectives.episodic(
        heads.svm(), rotation_weight=1.0, pooled_channels=32, frozen_after=1
    ),
    "transductive_many_way": lambda: objectives.many_way(heads.soft_kmeans()),
    "taught": lambda: objectives.distil(objectives.Teacher(Tiny(), TINY, (2, 2, 1)), width=8),
    **{name: lambda name=name: made(getattr(objectives, name)) for name in OBJECTIVES},
    **{name: of_head(name) for name in HEADS},
}


def steps_agree(mapping, *names):
    """Run in a process with two devices."""
    images = np.random.default_rng(0).integers(256, size=(11, 2, 2, 1), dtype=np.uint8)
    indices = jnp.arange(12).reshape(4, 3, 1) % 11
    views = episodes.views(query=[augment.jitter(), augment.turn()], queries=1)
    batch = jax.jit(jax.vmap(views))(jax.random.split(KEY, 4), images[indices])
    for name in names:
        network, objective = backbones.adaptable(Tiny)(), CASES[name]()
        alone, shared = (Learner(network, objective, optax.sgd(0.01), x) for x in (None, "d"))
        sources = indices if name in ("deepcluster", "many_way") else None
        states = [alone.init(KEY, (2, 2, 1))] * 2
        steps = jax.jit(alone.step), mapping(shared.step)
        for _ in range(2):  # the second reads the state that the first left
            results = [step(x, batch, KEY, sources) for step, x in zip(steps, states, strict=True)]
            states = [jax.device_get(state) for state, _ in results]
        for expected, actual in zip(*map(jax.tree.leaves, results), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=1e-3, err_msg=name)


def shard_map(step):
    mesh = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,))
    same, shared = jax.P(), jax.P("d")
    specs = {"in_specs": (same, shared, same, shared), "out_specs": same}
    return jax.jit(jax.shard_map(step, mesh=mesh, **specs))


def pmap(step):
    mapped = jax.pmap(step, "d", in_axes=(None, 0, None, 0), out_axes=None)

    def halves(tree):
        return jax.tree.map(lambda x: np.asarray(x).reshape(2, -1, *x.shape[1:]), tree)

    return lambda state, batch, key, sources: mapped(state, halves(batch), key, halves(sources))


def on_two_devices(calls):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "JAX_NUM_CPU_DEVICES": "2"}
    program = f"from tests.test_devices import *; {calls}"
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_a_loss_that_is_written_plainly_does_not_depend_on_the_devices():
    on_two_devices("steps_agree(shard_map, 'plain'); steps_agree(pmap, 'plain')")


@pytest.mark.slow
def test_no_objective_or_head_depends_on_the_devices():
    on_two_devices("steps_agree(shard_map, *list(CASES)[1:]); steps_agree(pmap, 'beclr', 'acai')")
