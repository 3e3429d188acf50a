import dataclasses
import json
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import SAMPLE_RUN, TINY, tiny_config, true_labels
from ulda_jax import Config, UldaError, UldaWarning, evaluate, load_model, train
from ulda_jax.data.datasets import open_dataset
from ulda_jax.geometry.clustering import nearest_neighbours
from ulda_jax.recipes.optimizer import learning_rates, optimizer
from ulda_jax.store import checkpoints
from ulda_jax.store.metrics import read_metrics
from ulda_jax.store.model import tree_digest
from ulda_jax.training import loop, scoring, writer
from ulda_jax.training.feed import dispatches
from ulda_jax.training.loop import open_run


@pytest.fixture(scope="module")
def finished(benchmark_folder, tmp_path_factory):
    config, workdir = tiny_config(benchmark_folder), tmp_path_factory.mktemp("run")
    return config, workdir, list(train(config, workdir))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[1], tmp_path / "copy")


def losses(rows):
    return [row["loss"] for row in rows]


def weights(workdir):
    return tree_digest(checkpoints.subtree(checkpoints.restore(workdir / "checkpoints"), "state"))


def test_the_folder_holds_what_was_yielded_and_evaluate_agrees(finished):
    _, workdir, rows = finished
    assert [row["step"] for row in rows] == list(range(1, 9))
    assert read_metrics(workdir) == rows
    events = EventAccumulator(str(workdir)).Reload().Scalars("loss")
    np.testing.assert_allclose([event.value for event in events], losses(rows))
    (result,) = evaluate(workdir, backbone=TINY, episodes=20)
    assert json.loads((workdir / "results.json").read_text())["results"] == [result._asdict()]


@pytest.mark.slow
def test_the_seed_decides_the_numbers(finished, tmp_path):
    config, workdir, rows = finished
    assert list(train(config, tmp_path / "same")) == rows
    assert weights(tmp_path / "same") == weights(workdir)
    assert losses(train(dataclasses.replace(config, seed=1), tmp_path / "other")) != losses(rows)


@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [({"stream_above_gb": 0, "steps_per_dispatch": 3}, 1e-5), ({"precision": "bfloat16"}, 0.03)],
)
@pytest.mark.slow
def test_streaming_long_dispatches_and_bfloat16_follow_the_plain_run(
    finished, tmp_path, changes, tolerance
):
    config, _, rows = finished
    np.testing.assert_allclose(
        losses(train(dataclasses.replace(config, **changes), tmp_path)),
        losses(rows),
        atol=tolerance,
    )
    saved = checkpoints.subtree(checkpoints.restore(tmp_path / "checkpoints"), "chosen")
    assert {leaf.dtype.name for leaf in jax.tree.leaves(saved)} == {"float32"}


def first_dispatch(run):
    steps, shard = next(run.feed.shards(run.sampling.state, dispatches(run.config, 0)))
    return run.device_state(), np.int32(0), steps, np.float32(steps), run.feed.pool, shard


def test_training_never_reads_a_label(finished, tmp_path):
    config, _, rows = finished
    for number, image in enumerate(sorted((tmp_path / config.data / "train").glob("*/*"))):
        shutil.copy(image, tmp_path / f"{number:03d}.png")
    assert losses(
        train(dataclasses.replace(config, data=str(tmp_path)), tmp_path / ".run")
    ) == losses(rows)


def validating_as(monkeypatch, *accuracies, untrained=0.0):
    """Each epoch's score in turn, and then the untrained network's. The interval is ± 1."""
    scores = iter([*accuracies, untrained])
    monkeypatch.setattr(
        scoring.Scoring, "validate", lambda *_: {"val_accuracy": next(scores), "val_ci95": 1.0}
    )


def test_later_weights_stand_unless_plainly_below_the_best_also_across_a_resume(
    finished, tmp_path, monkeypatch
):
    config = dataclasses.replace(finished[0], epochs=5, save_seconds=0)
    # The fourth is within an interval of the third, but not of the best.
    validating_as(monkeypatch, 50.0, 70.0, 69.2, 68.5, 10.0)
    steps = train(config, tmp_path)
    while next(steps)["step"] < 12:
        pass
    steps.close()
    saved = checkpoints.restore(tmp_path / "checkpoints")
    third = tree_digest(checkpoints.subtree(saved, "state")["params"]["backbone"])
    assert next(iter(list(train(config, tmp_path))))["step"] == 13
    assert tree_digest(load_model(tmp_path, backbone=TINY).variables["params"]) == third
    assert json.loads((tmp_path / "results.json").read_text())["step"] == 12
    assert checkpoints.saved_steps(tmp_path / "checkpoints") == [20, 19]


def test_a_run_that_ends_plainly_below_its_start_says_so(finished, tmp_path, monkeypatch):
    validating_as(monkeypatch, 30.0, 20.0, untrained=45.0)
    with pytest.warns(UldaWarning, match="made the network worse.* 45.0% before.* best 30.0%"):
        list(train(finished[0], tmp_path))


@pytest.mark.slow
def test_neighbours_are_found_each_epoch_and_a_resume_keeps_them(finished, tmp_path):
    changes = {"neighbours": 2, "optimizer": "muon", "view_size": 16, "save_seconds": 0}
    config = dataclasses.replace(finished[0], epochs=3, val_episodes=0, **changes)
    unbroken = list(train(config, tmp_path / "unbroken"))
    steps = train(config, tmp_path / "broken")
    rows = [next(steps) for _ in range(4)]
    features = load_model(tmp_path / "broken", backbone=TINY).embed(
        open_dataset(config.data).load("train", config.preprocessing).pixels
    )
    rows += [next(steps) for _ in range(2)]
    steps.close()
    saved = checkpoints.restore(tmp_path / "broken/checkpoints")["sampler"]
    np.testing.assert_array_equal(saved, nearest_neighbours(features, 2))
    assert rows + list(train(config, tmp_path / "broken")) == unbroken
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")


def test_muon_gives_a_kernel_a_step_of_even_singular_values():
    random = np.random.default_rng(0)
    uneven = random.normal(size=(3, 3, 4, 8)) * np.geomspace(1, 20, 8)
    gradients = {"kernel": np.float32(uneven), "bias": np.float32([-3, 0.1])}
    muon = optimizer(Config(optimizer="muon"), 1.0)
    step, _ = jax.jit(muon.update)(gradients, muon.init(gradients), gradients)
    values = np.linalg.svd(np.reshape(step["kernel"], (36, 8)), compute_uv=False)
    np.testing.assert_allclose(values, 0.2 * 36**0.5, rtol=0.35)
    np.testing.assert_allclose(step["bias"][0], -step["bias"][1], rtol=1e-3)  # Adam's


def test_a_resume_under_other_settings_names_them_and_changes_nothing(finished, copy, photos):
    before = weights(copy), read_metrics(copy), (copy / "run.json").read_text()
    with pytest.raises(UldaError, match="seed was 0 and is now 3; epochs was 2 and is now 1"):
        list(train(dataclasses.replace(finished[0], seed=3, epochs=1), copy))
    with pytest.raises(UldaError, match="data .* no longer holds"):
        list(train(dataclasses.replace(finished[0], data=str(photos)), copy))
    assert (weights(copy), read_metrics(copy), (copy / "run.json").read_text()) == before


def test_a_second_run_in_the_same_folder_is_refused(finished, tmp_path):
    first = train(finished[0], tmp_path)
    rows = [next(first)]
    with pytest.raises(UldaError, match="Another run is using"):
        next(train(finished[0], tmp_path))
    assert rows + list(first) == finished[2]


@pytest.mark.parametrize("damage", ["truncate", "flip", "empty"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(finished, copy, damage):
    files = [file for file in (copy / "checkpoints/8").rglob("*") if file.is_file()]
    largest = max(files, key=lambda file: file.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content if damage == "flip" else content[:100])
    for file in files if damage == "empty" else []:
        file.unlink()
    with pytest.warns(UldaWarning, match="8 is damaged. Using step 4"):
        assert list(train(finished[0], copy)) == finished[2][4:]
    assert (weights(copy), read_metrics(copy)) == (weights(finished[1]), finished[2])


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(finished, tmp_path):
    config = dataclasses.replace(finished[0], learning_rate=1e30, save_seconds=0)
    with pytest.raises(UldaError, match="not finite.* at step 2. Nothing after step 1"):
        list(train(config, tmp_path))
    assert all(np.isfinite(x).all() for x in checkpoints.restore(tmp_path / "checkpoints").values())


def test_a_loss_that_soars_stops_the_run_and_leaves_no_model_to_use(finished, tmp_path):
    with pytest.raises(UldaError, match="diverged: the loss rose from .* at step 4"):
        list(train(dataclasses.replace(finished[0], learning_rate=1e3), tmp_path))
    assert not (tmp_path / "results.json").exists()
    with pytest.raises(UldaError, match="no checkpoint"):
        load_model(tmp_path, backbone=TINY)


def test_a_resumed_run_that_diverges_keeps_its_earlier_weights(finished, copy, monkeypatch):
    monkeypatch.setattr(loop, "learning_rates", lambda config, _: np.full(99, 1e3, "f"))
    longer = dataclasses.replace(finished[0], epochs=9, save_seconds=0)
    with pytest.raises(UldaError, match=f"rose from {finished[2][0]['loss']:.3g} "):
        list(train(longer, copy))
    assert load_model(copy, backbone=TINY).digest == load_model(finished[1], backbone=TINY).digest


@pytest.mark.parametrize(
    ("losses", "diverged"),
    [
        ([4.0, 15.0, 900.0, 700.0, *[3.0] * 16], False),  # a spike that has passed
        ([0.001, *[0.5] * 30], False),  # as against a teacher that starts as a copy
        ([-2.0, *[-30.0] * 30], False),
        ([4.0, *[1.0] * 500, *[80.0] * 11], True),
    ],
)
def test_divergence_is_a_lasting_rise_far_above_the_first_loss(losses, diverged):
    state = SimpleNamespace(params={}, collections={})
    assert bool(writer._sign_of_divergence(state, losses)) == diverged


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ways": 49}, "needs 49 different images, but the pool has 48"),
        ({"eval_ways": (20,)}, "need 20 classes, but the data has 6"),
        ({"eval_shots": (6,)}, "need 9 images a class.*has 8"),
        ({"query_augment": ("corp",)}, "Did you mean crop"),
        ({"head": "absent.module:head"}, "Cannot import the head"),
        ({"sampler": "clustered"}, "needs a cluster_model"),
        ({"neighbours": 48}, "48 neighbours among 48 images"),
        ({"rotation_classifier": "release"}, "needs backbone=conv4"),
        ({"min_crop_area": 0.6, "max_crop_area": 0.5}, "min_crop_area .* is above"),
        ({"epochs": -1}, "epochs must be 0 or more"),
    ],
)
def test_impossible_settings_are_refused_before_a_step(finished, tmp_path, changes, message):
    with pytest.raises(UldaError, match=message):
        next(train(dataclasses.replace(finished[0], **changes), tmp_path))


def test_a_run_folder_never_imports_code_by_itself(finished):
    with pytest.raises(UldaError, match=f"give backbone={TINY} again"):
        load_model(finished[1])


@pytest.mark.slow
def test_a_folder_keeps_its_last_checkpoint_and_reports_on_a_few_labels(photos, tmp_path):
    labels = true_labels(tmp_path / "labels.csv", photos, 3)
    rows = list(train(tiny_config(photos, labels=str(labels)), tmp_path / "run"))
    assert rows[-1]["label_accuracy"] > 50
    summary = json.loads((tmp_path / "run/results.json").read_text())
    assert (summary["chosen_by"], summary["step"], summary["results"]) == ("last", 8, [])


def test_init_starts_from_the_given_weights(photos, tmp_path, model):
    list(train(tiny_config(photos, init=str(SAMPLE_RUN), backbone="", epochs=0), tmp_path))
    assert load_model(tmp_path).digest == model.digest


@pytest.mark.parametrize("epochs", [60, 6])
def test_the_rate_steps_down_as_in_the_paper_at_any_length(epochs):
    rate, tenth = learning_rates(Config(epochs=epochs)), 625 * epochs // 6
    steps = [0, 2 * tenth - 1, 2 * tenth, 4 * tenth, 5 * tenth, 6 * tenth - 1]
    np.testing.assert_allclose(rate[steps], [1e-3, 1e-3, 6e-5, 1.2e-5, 2.4e-6, 2.4e-6], rtol=1e-5)


@pytest.mark.parametrize("platform", ["cuda", pytest.param("tpu", marks=pytest.mark.slow)])
def test_the_paper_step_lowers_for_accelerators(photos, tmp_path, monkeypatch, platform):
    config = Config(data=str(photos), precision="bfloat16")
    with open_run(config, tmp_path / "run") as run:
        monkeypatch.setattr(jax, "default_backend", lambda: platform)
        arguments = first_dispatch(run)
        step = jax.jit(run.group.sharded(run.parts.stepper.dispatch))
        module = jax.export.export(step, platforms=[platform])(*arguments).mlir_module()
    assert len(arguments[2]) == 25
    assert "stablehlo.convolution" in module
    assert "320x84x84x64xbf16" in module
    assert "callback" not in module


@pytest.mark.parametrize("head", ["poincare", "lorentz", "kernel", "svm"])
@pytest.mark.slow
def test_the_loss_falls_with_other_heads_and_testing_may_use_other_shots(finished, tmp_path, head):
    changes = {"epochs": 1, "episodes_per_epoch": 240, "learning_rate": 0.02, "val_episodes": 0}
    config = dataclasses.replace(finished[0], head=head, eval_shots=(3,), **changes)
    history = losses(train(config, tmp_path))
    assert np.mean(history[-15:]) < np.mean(history[:5])
    assert json.loads((tmp_path / "results.json").read_text())["results"][0]["accuracy"] > 40


def test_a_caller_is_told_of_the_start_and_may_stop_it(finished, tmp_path):
    config, _, whole = finished
    told, rows = [], []
    for row in train(config, tmp_path, on_start=told.append, should_stop=lambda: len(rows) >= 2):
        rows.append(row)
    assert (len(rows), (tmp_path / "results.json").exists()) == (3, False)
    assert rows + list(train(config, tmp_path, on_start=told.append)) == whole
    assert [(x.step, x.images, x.validates) for x in told] == [(0, 48, True), (3, 48, True)]
