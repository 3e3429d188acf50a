"""The later methods' losses against their papers' formulas, written out in NumPy."""

from itertools import permutations, product

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import logsumexp
from scipy.stats import zscore
from sklearn.preprocessing import normalize

from tests.helpers import Tiny
from ulda_jax import Learner, UldaError, episodes, geometry, heads, objectives
from ulda_jax.backbones import Embedder
from ulda_jax.objectives.memory import Memory
from ulda_jax.objectives.siamese import alignment

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
CLASSES, SIZE = 6, 4
PIXELS = RANDOM.integers(256, size=(2, 3, 3, 2, 2, 1), dtype=np.uint8)
FEATURES = PIXELS.reshape(CLASSES, 3, SIZE) / 127.5 - 1  # [class, view, feature]


def batch_of(pixels, views=3):
    make = jax.vmap(episodes.views(queries=views - 1))
    return jax.jit(make)(jax.random.split(KEY, len(pixels)), pixels[:, :, :views])


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        return images * self.param("gain", nn.initializers.ones, images.shape[1:]) + 5 * (not train)


VARIABLES = {"params": {"gain": jnp.ones((2, 2, 1))}}


def evaluated(objective, batch, change=lambda state: state, sources=None):
    """The parameters and first state, and what the loss returns."""

    @jax.jit
    def run():
        embed = Embedder(Scaled(), VARIABLES, KEY, sources=sources)
        if isinstance(objective, objectives.StatefulObjective):
            params, state = objective.init(KEY, SIZE, VARIABLES)
            return params, objective.loss(params, change(state), embed, batch, KEY)
        params = objective.init(KEY, SIZE)
        return params, objective.loss(params, embed, batch, KEY)

    return jax.device_get(run())


def through(params, features):
    """An MLP, as its first scales and biases are 1 and 0. Then directions."""
    x, layers = features.reshape(-1, features.shape[-1]), sum("Dense" in name for name in params)
    for i in range(layers):
        x = (np.maximum(x, 0) if i else x) @ params[f"Dense_{i}"]["kernel"]
        x = zscore(x) if f"scale{i + 1}" in params else x
    return x.reshape(*features.shape[:-1], -1)


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def aligned(predictions, targets):
    pairs = product(range(CLASSES), permutations(range(predictions.shape[1]), 2))
    return np.mean([cosine(predictions[c, v], targets[c, w]) for c, (v, w) in pairs])


def unisiam_loss(params, targets=None):
    z = through(params["projector"], FEATURES)
    pairs = product(permutations(range(CLASSES), 2), product(range(3), repeat=2))
    crowded = np.mean([np.exp(cosine(z[a, v], z[b, w]) / 2) for (a, b), (v, w) in pairs])
    positive = aligned(through(params["predictor"], z), z if targets is None else targets)
    return 0.1 * np.log(crowded) - positive


def test_simclr_of_two_views_is_nt_xent_as_optax_has_it():
    params, (loss, _) = evaluated(objectives.simclr(hidden=16, width=8), batch_of(PIXELS, 2))
    z = through(params["projector"], FEATURES[:, :2]).reshape(-1, 8)
    expected = optax.losses.ntxent(z, np.arange(CLASSES).repeat(2), temperature=0.1)
    assert loss == pytest.approx(float(expected), rel=1e-3)


def test_simclr_sets_each_positive_against_the_negatives_that_are_not_repeats():
    sources = jnp.array([0, 1, 2, 0, 4, 5]).reshape(2, 3, 1)
    objective = objectives.simclr(temperature=0.5, hidden=16, width=8)
    params, (loss, _) = evaluated(objective, batch_of(PIXELS), sources=sources)
    z, losses = through(params["projector"], FEATURES), []
    for c, (v, w) in product(range(CLASSES), permutations(range(3), 2)):
        rivals = [z[c, w], *z[sources.ravel() != sources.ravel()[c]].reshape(-1, 8)]
        logits = [cosine(z[c, v], rival) / 0.5 for rival in rivals]
        losses.append(logsumexp(logits) - logits[0])
    assert loss == pytest.approx(np.mean(losses), rel=1e-3)


def test_unisiam_is_alignment_plus_lambda_times_uniformity():
    params, (loss, _) = evaluated(objectives.unisiam(width=32), batch_of(PIXELS))
    assert loss == pytest.approx(unisiam_loss(params), abs=1e-3)


GAIN = np.array([1.0, -2.0, 0.5, 3.0], "f")


def with_gain(teacher):
    return teacher | {"backbone": {"gain": GAIN.reshape(2, 2, 1)}}


def test_byol_regresses_on_the_teachers_other_views():
    objective = objectives.byol(hidden=16, width=8)
    params, (loss, _, _) = evaluated(objective, batch_of(PIXELS), with_gain)
    predictions = through(params["predictor"], through(params["projector"], FEATURES))
    targets = through(params["projector"], FEATURES * GAIN)
    assert loss == pytest.approx(2 - 2 * aligned(predictions, targets), abs=1e-3)


@pytest.mark.parametrize(
    ("objective", "teacher"),
    [
        (objectives.byol(momentum=0.9, hidden=4, width=4), lambda x: x["backbone"]),
        (objectives.beclr(momentum=0.9, width=4), lambda x: x["teacher"]["backbone"]),
        (objectives.distil(momentum=0.9, width=4), lambda x: x),
    ],
    ids=["byol", "beclr", "distil"],
)
def test_a_teacher_is_the_moving_average_of_its_student(objective, teacher):
    params, state = jax.jit(objective.init, static_argnums=1)(KEY, SIZE, VARIABLES)
    state = jax.jit(objective.after_update)(
        state, params, {"params": {"gain": jnp.full((2, 2, 1), 3.0)}}
    )
    np.testing.assert_allclose(teacher(state)["gain"], 0.9 * 1 + 0.1 * 3, rtol=1e-6)


@pytest.mark.slow
def test_beclr_is_unisiam_with_a_teacher_until_neighbours_join_its_targets():
    objective = objectives.beclr(mask=0.0, width=32, memory=8, clusters=2, neighbours=2, warm_up=1)
    rows, labels = normalize(RANDOM.normal(size=(8, 32))).astype("f"), np.arange(8) % 2
    memory = Memory(*map(jnp.asarray, (rows, labels, rows[:2], 8)))

    def at(steps):
        def change(state):
            return {"teacher": with_gain(state["teacher"]), "memory": memory, "steps": steps}

        return evaluated(objective, batch_of(PIXELS), change)

    (params, (early, _, state)), (_, (late, metrics, _)) = at(0), at(1)
    targets = through(params["projector"], FEATURES * GAIN)
    assert early == pytest.approx(unisiam_loss(params, targets), abs=1e-3)
    np.testing.assert_allclose(state["memory"].rows[:6], normalize(targets[:, 0]), atol=1e-3)

    def nearest(z):
        members = rows[labels == np.argmax(rows[:2] @ z)]
        return members[np.argsort(-members @ z)[:2]]

    first, second = np.moveaxis(np.apply_along_axis(nearest, 2, targets), 2, 0)
    expected = np.mean([unisiam_loss(params, x) for x in (targets, first, second)])
    assert (late, metrics["neighbours"]) == pytest.approx((expected, 2), abs=1e-3)


def test_the_memory_finds_its_clusters_and_keeps_them_equal():
    kinds = np.arange(16) % 4
    points = normalize(np.eye(8)[kinds] + 0.05 * RANDOM.normal(size=(16, 8))).astype("f")
    add, memory = jax.jit(Memory.added), Memory.empty(32, 4, 8)
    assert not memory.neighbours(points, 3)[1].any()
    memory = add(add(memory, points), points)
    np.testing.assert_array_equal(memory.labels, np.tile(kinds, 2))
    # Rows that are all nearest to one centre are still shared out.
    alike = normalize(np.eye(8)[0] + 0.5 * np.eye(8)[kinds]).astype("f")
    assert np.bincount(add(memory, alike).labels[:16]).tolist() == [4, 4, 4, 4]


def test_distillation_imitates_a_frozen_teacher_of_another_architecture():
    variables = jax.jit(Tiny().init)(KEY, jnp.zeros((1, 2, 2, 1)))
    objective = objectives.distil(objectives.Teacher(Tiny(), variables, (2, 2, 1)), width=32)
    params, (loss, metrics, state) = evaluated(objective, batch_of(PIXELS))
    taught = np.maximum(FEATURES.reshape(-1, SIZE) @ variables["params"]["Dense_0"]["kernel"], 0)
    guesses = through(params["imitator"], FEATURES).reshape(-1, 32)
    agreement = np.mean(list(map(cosine, guesses, taught - taught.mean(axis=0))))
    assert metrics["agreement"] == pytest.approx(agreement, abs=1e-3)
    assert loss == pytest.approx((unisiam_loss(params) - agreement) / 2, abs=1e-3)
    assert objective.after_update(state, params, VARIABLES) is state


def test_no_gradient_reaches_a_target():
    z = jnp.asarray(FEATURES, float)
    to_predictions, to_targets = jax.jit(jax.grad(alignment, (0, 1)))(z, z)
    assert to_predictions.any()
    assert not to_targets.any()


def test_many_way_knows_an_image_that_two_episodes_drew_without_being_told():
    indices = np.array([0, 1, 2, 0, 4, 2]).reshape(2, 3, 1)
    views = jax.vmap(episodes.views(query=[lambda key, x: x + 99 * jax.random.normal(key)]))
    batch = jax.jit(views)(jax.random.split(KEY), PIXELS.reshape(-1, 2, 2, 1)[indices])
    learner = Learner(Scaled(), objectives.many_way(heads.cosine()), optax.sgd(0.1))
    state = learner.init(KEY, (2, 2, 1))
    loss = jax.jit(lambda *given: learner.step(state, given[0], KEY, *given[1:])[1]["loss"])
    assert loss(batch) == pytest.approx(float(loss(batch, indices)), rel=1e-6)
    assert loss(batch) < loss(batch, np.arange(6).reshape(2, 3, 1)) - 0.05
    with pytest.raises(UldaError, match="which drew the same image"):
        loss(batch._replace(fingerprints=None))


def test_the_measures_of_collapse_have_their_closed_forms():
    spread, alike = np.concatenate([np.eye(8), -np.eye(8)], dtype="f"), np.full((16, 8), 0.3, "f")
    assert geometry.collapse(spread) == pytest.approx(0, abs=1e-6)
    assert geometry.collapse(alike) == pytest.approx(1, abs=1e-5)
    ranks = [geometry.effective_rank(x) for x in (spread, 7 + spread * (np.arange(8) < 3), alike)]
    assert ranks == pytest.approx([8, 3, 0], abs=1e-4)
