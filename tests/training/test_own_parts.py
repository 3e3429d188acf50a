"""`train` with arrays and objects in place of names."""

import json
import shutil
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from experiments import embed as embed_command
from tests.helpers import SAMPLE_RUN, TINY, Tiny, as_flags, tiny_config
from ulda_jax import (
    Learner,
    Objective,
    UldaError,
    UldaWarning,
    augment,
    backbones,
    data,
    episodes,
    evaluate,
    heads,
    load_model,
    objectives,
    train,
)
from ulda_jax.recipes.optimizer import learning_rates
from ulda_jax.store import checkpoints
from ulda_jax.store.saving import save_model


@pytest.fixture(scope="module")
def splits(benchmark_folder):
    return {x: data.load(benchmark_folder, x, 16, channels=1) for x in ("train", "val", "test")}


@pytest.mark.slow
def test_objects_give_the_run_that_their_names_give(benchmark_folder, splits, tmp_path):
    named = tiny_config(benchmark_folder, optimizer="sgd")
    rates = jnp.asarray(learning_rates(named))
    own = {
        "images": splits,
        "sampler": episodes.pretext(48),
        "views": episodes.views(query=[augment.crop(1)]),
        "backbone": Tiny(),
        "objective": objectives.episodic(heads.prototypes()),
        "optimizer": optax.sgd(lambda step: rates[step], 0.9, nesterov=True),
    }
    misleading = tiny_config("", backbone="", image_size=84, channels=3, objective="maml", ways=2)
    expected, rows = (
        list(train(named, tmp_path / "a")),
        list(train(misleading, tmp_path / "b", **own)),
    )
    for name in ("loss", "val_accuracy"):
        ours, theirs = ([row[name] for row in x if name in row] for x in (rows, expected))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    results = [json.loads((tmp_path / x / "results.json").read_text())["results"] for x in "ab"]
    assert results[0] == results[1] != []

    stored = json.loads((tmp_path / "b/run.json").read_text())["config"]
    assert {stored[x] for x in ("objective", "sampler", "optimizer", "query_augment")} == {
        "<object>"
    }
    assert load_model(tmp_path / "b", backbone=Tiny()).embed(splits["val"].images).shape == (48, 32)
    with pytest.raises(UldaError, match="backbone"):
        load_model(tmp_path / "b")
    with pytest.raises(UldaError, match="objective was given to train.. as an object"):
        next(train(misleading, tmp_path / "b", **own | {"objective": None}))


@pytest.mark.slow
def test_a_sampler_with_state_is_refreshed_each_epoch_and_resumes_exactly(splits, tmp_path):
    def refresh(state, features, key):
        return {"order": np.argsort(features.sum(axis=1)).astype("i"), "seen": state["seen"] + 1}

    sampler = episodes.StatefulSampler(
        lambda key: {"order": jnp.arange(48), "seen": jnp.int32(0)},
        lambda state, key: state["order"][episodes.pretext(10)(key)],
        refresh,
    )
    config = tiny_config("", epochs=3, save_seconds=0)

    def training(name):
        return train(config, tmp_path / name, images=splits["train"].images, sampler=sampler)

    whole, steps = list(training("whole")), training("broken")
    rows = [next(steps) for _ in range(6)]
    steps.close()
    assert rows + list(training("broken")) == whole
    assert checkpoints.restore(tmp_path / "broken/checkpoints")["sampler/seen"] == 2


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"sampler": lambda key: jnp.arange(44, 49)[:, None]}, "index 48, which is out of range"),
        ({"sampler": lambda key: jnp.arange(-1, 4)[:, None]}, "index -1, which is out of range"),
        ({"sampler": lambda key: jnp.arange(5)}, r"indices\[ways, examples\], not int32 \[5\]"),
        ({"images": np.zeros((9, 16, 16, 1))}, "square and uint8"),
        ({"images": {"val": np.zeros((9, 16, 16, 1), "B")}}, "images needs train"),
    ],
)
def test_parts_that_make_no_sense_are_refused(splits, tmp_path, own, message):
    with pytest.raises(UldaError, match=message):
        next(train(tiny_config(""), tmp_path, **{"images": splits["train"]} | own))


def pulling(weight=1.0, measure=jnp.square, centre=0.0):
    middle = np.full(32, centre, "f")

    def loss(params, embed, batch, key):
        return weight * measure(embed(batch.query) - middle).mean(), {}

    return Objective(lambda key, size: {}, loss)


def own_parts(**changes):
    return {
        "objective": pulling(),
        "optimizer": optax.sgd(0.1),
        "views": episodes.views(),
    } | changes


@pytest.fixture(scope="module")
def resume(splits, tmp_path_factory):
    """Takes a run up again, after one of its two epochs, and stops before another step."""
    workdir = tmp_path_factory.mktemp("own")

    def steps(**changes):
        return train(tiny_config(""), workdir, images=splits["train"], **own_parts(**changes))

    first = steps()
    while next(first)["step"] < 4:
        pass
    first.close()

    def opened(run):
        raise InterruptedError(f"at step {run.step}")

    return lambda **changes: next(steps(on_start=opened, **changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"objective": pulling(weight=1.01)},
        {"objective": pulling(measure=jnp.abs)},
        {"objective": pulling(centre=0.5)},
        {"optimizer": optax.sgd(0.2)},
        {"views": episodes.views(query=[augment.flip()])},
    ],
)
def test_a_resume_with_a_changed_part_is_refused(resume, changes):
    with pytest.raises(UldaError, match=f"own {min(changes)} computes something else"):
        resume(**changes)


def test_the_same_parts_made_again_resume(resume):
    with pytest.raises(InterruptedError, match="at step 4"):
        resume(objective=pulling(measure=lambda renamed: jnp.square(renamed)))


def test_under_other_versions_a_change_cannot_be_told_from_an_upgrade(resume, monkeypatch):
    monkeypatch.setattr("ulda_jax.__version__", "9.0")
    with pytest.warns(UldaWarning, match="would not be noticed"), pytest.raises(InterruptedError):
        resume(objective=pulling(weight=2.0))


@pytest.mark.slow
def test_an_edit_to_a_named_factory_is_noticed(benchmark_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.helpers.mine", lambda head: pulling(), raising=False)
    config = tiny_config(benchmark_folder, objective="tests.helpers:mine", epochs=1)
    list(train(config, tmp_path))
    monkeypatch.setattr("tests.helpers.mine", lambda head: pulling(2.0))
    with pytest.raises(UldaError, match="own objective computes something else"):
        next(train(replace(config, epochs=2), tmp_path))


@pytest.mark.parametrize(
    ("backbone", "name"),
    [(Tiny(), TINY), pytest.param(backbones.Conv4(), "", marks=pytest.mark.slow)],
)
def test_a_learners_state_is_saved_as_a_model_that_commands_open(
    benchmark_folder, splits, tmp_path, backbone, name
):
    learner, (images, _) = Learner(backbone, pulling(), optax.sgd(0.1)), splits["val"]
    for seed in (0, 1):  # the second replaces the first
        state = learner.init(jax.random.key(seed), (16, 16, 1))
        save_model(tmp_path / "model", learner, state, images.shape[1:])
    flags = as_flags(model=tmp_path / "model", backbone=name, images=benchmark_folder / "val")
    assert embed_command.command([*flags, f"--output={tmp_path}/f.npz"]) == 0
    found = np.load(tmp_path / "f.npz")["features"]
    np.testing.assert_allclose(found, learner.embed(state, images), atol=1e-4)
    assert evaluate(
        tmp_path / "model", benchmark_folder, backbone=name, shots=[1], queries=3, episodes=20
    )
    with pytest.raises(UldaError, match="holds a model from save_model"):
        next(train(tiny_config(benchmark_folder), tmp_path / "model"))
    with pytest.raises(UldaError, match=r"At image_shape \(16, 16, 3\), the state does not fit"):
        save_model(tmp_path / "other", learner, state, (16, 16, 3))


def test_saving_a_model_never_replaces_a_run(tmp_path):
    run, learner = (
        shutil.copytree(SAMPLE_RUN, tmp_path / "run"),
        Learner(Tiny(), pulling(), optax.sgd(1)),
    )
    with pytest.raises(UldaError, match="holds a run of train"):
        save_model(run, learner, learner.init(jax.random.key(0), (16, 16, 1)), (16, 16, 1))
    assert load_model(run).digest == load_model(SAMPLE_RUN).digest
