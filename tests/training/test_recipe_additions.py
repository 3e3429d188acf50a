"""What our recipes add to a run: views that grow, decay, and the statistics of whole images."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.helpers import Tiny, stripes, tiny_config
from ulda_jax import Backbone, Config, Learner, UldaError, heads, load_model, objectives, train
from ulda_jax.recipes.optimizer import optimizer

POOL = np.stack([stripes(kind, n)[..., None] for kind in range(6) for n in range(4)])


class AnySize(Backbone):
    @nn.compact
    def __call__(self, images, train=False):
        return self.norm("norm", train)(nn.Dense(2)(images))


def first_layer(variables, pixels):
    return (pixels.reshape(len(pixels), -1) / 127.5 - 1) @ variables["params"]["Dense_0"]["kernel"]


@pytest.mark.parametrize(("count", "tolerance"), [(24, 1e-4), (384, 0.05)])
def test_the_statistics_are_those_of_the_images_even_if_sorted_by_class(count, tolerance):
    images = np.stack([stripes(6 * n // count, n)[..., None] for n in range(count)])
    learner = Learner(Tiny(), objectives.episodic(heads.cosine()), optax.sgd(0.1), "devices")
    state = learner.with_statistics_of(learner.init(jax.random.key(0), (16, 16, 1)), images)
    values = first_layer(state.variables, images)
    measured = state.variables["batch_stats"]["norm"]
    np.testing.assert_allclose(measured["mean"], values.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(measured["var"], values.var(axis=0), rtol=tolerance)
    with pytest.raises(UldaError, match="at least one image"):
        learner.with_statistics_of(state, images[:0])


@pytest.mark.slow
def test_clean_statistics_change_the_model_and_not_the_training(tmp_path):
    config = tiny_config("", backbone="")
    losses = {}
    for clean in (False, True):
        chosen = dataclasses.replace(config, clean_statistics=clean)
        rows = train(chosen, tmp_path / str(clean), images=POOL, backbone=Tiny())
        losses[clean] = [row["loss"] for row in rows]
    assert losses[True] == losses[False]
    variables = load_model(tmp_path / "True", backbone=Tiny()).variables
    expected = first_layer(variables, POOL).var(axis=0)
    np.testing.assert_allclose(variables["batch_stats"]["norm"]["var"], expected, rtol=1e-3)


@pytest.mark.slow
def test_views_grow_for_the_last_quarter_also_after_a_resume(tmp_path):
    inner = objectives.many_way(heads.normalised())

    def loss(params, embed, episodes, key):
        return inner.loss(params, embed, episodes, key)[0], {"side": episodes.query.shape[2]}

    config = tiny_config(
        "", backbone="", epochs=4, episodes_per_epoch=8, view_size=8, final_view_size=12
    )
    config = dataclasses.replace(config, save_seconds=0, decoupled_decay=0.1)
    own = {"images": POOL, "backbone": AnySize(), "objective": inner._replace(loss=loss)}
    unbroken, steps = list(train(config, tmp_path / "a", **own)), train(config, tmp_path, **own)
    assert [row["side"] for row in unbroken] == [8] * 6 + [12] * 2
    rows = [next(steps) for _ in range(7)]
    steps.close()
    assert rows + list(train(config, tmp_path, **own)) == unbroken


@pytest.mark.parametrize(
    ("image_size", "view_size", "grown"), [(84, 32, 48), (40, 32, 40), (84, 96, 0), (84, 0, 0)]
)
def test_views_never_shrink_or_outgrow_the_image(image_size, view_size, grown):
    config = Config(image_size=image_size, view_size=view_size, final_view_size=48)
    assert (config.grown_view_size, config.final_epochs) == (grown, 15 if grown else 0)


def test_weights_that_fit_one_size_are_refused_before_the_first_step(tmp_path):
    config = tiny_config("", view_size=8, final_view_size=12)
    with pytest.raises(UldaError, match="final_view_size cannot be used"):
        next(train(config, tmp_path, images=POOL))


def test_decoupled_decay_is_adamw_on_the_kernels_alone():
    params = {"kernel": jnp.arange(6.0).reshape(2, 3), "bias": jnp.ones(3)}
    gradients = jax.tree.map(jnp.cos, params)
    ours, theirs = (
        rule.update(gradients, rule.init(params), params)[0]
        for rule in (
            optimizer(Config(decoupled_decay=0.3), 0.01),
            optax.adamw(0.01, weight_decay=0.3, mask={"kernel": True, "bias": False}),
        )
    )
    for name in params:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-5)
