import json

import numpy as np
import pytest

from experiments import ablate, visualize
from experiments.studies import pretext, training
from experiments.studies.frozen import calibration_error
from experiments.studies.study import summarise
from tests.helpers import SAMPLE_RUN, as_flags, tiny_settings
from tests.store.published import write_transformer


@pytest.fixture
def study(benchmark_folder, tmp_path):
    def run(name, **changes):
        settings = tiny_settings(benchmark_folder, epochs=1, val_episodes=0)
        settings |= {"seeds": 1, "model": SAMPLE_RUN} | changes
        assert ablate.command(as_flags(**settings, study=name, workdir=tmp_path)) == 0
        assert (tmp_path / "plot.png").exists()
        return summarise(json.loads((tmp_path / "results.json").read_text())["rows"])

    return run


@pytest.mark.slow
def test_a_study_scores_validation_classes_measures_shift_and_resumes(study, tmp_path, monkeypatch):
    first = study("augmentation", only=("ta/ta", "aa/r"), seeds=2)
    assert json.loads((tmp_path / "aa_vs_r/seed1/results.json").read_text())["split"] == "val"
    shifts = {
        row["variant"]: row["notes"]
        for row in json.loads((tmp_path / "results.json").read_text())["rows"]
    }
    assert shifts["aa/r"]["MMD"] > shifts["ta/ta"]["MMD"]
    monkeypatch.setattr(training, "run_training", lambda *_: pytest.fail("trained again"))
    assert study("augmentation", only=("ta/ta", "aa/r"), seeds=2) == first
    assert (
        visualize.command(as_flags(figure="shift", runs=tmp_path, output=tmp_path / "s.png")) == 0
    )


@pytest.mark.parametrize(
    ("name", "count"),
    [("augmentation", 9), ("composite", 6), ("alpha", 4), ("backbones", 5), ("ingredients", 4)],
)
def test_each_variant_is_a_different_run(study, monkeypatch, name, count):
    configs = []
    result = {"ways": 5, "shots": 1, "accuracy": 30.0, "ci95": 1.0}
    monkeypatch.setattr(
        training, "run_training", lambda config, _: configs.append(config) or {"results": [result]}
    )
    monkeypatch.setattr(training, "_shift", lambda *_: {})
    assert len(study(name)) == len(set(configs)) == count


@pytest.mark.slow
def test_baselines_do_better_than_chance(study):
    only = ("scratch", "knn", "cluster_matching", "cactus_maml", "umtra", "metaoptnet")
    results = study("baselines", only=only, clusters=6, partitions=2, queries=2)
    assert set(results) == set(only)
    assert all(measures["5-way 1-shot (%)"][0] > 35 for measures in results.values())


def test_studies_on_frozen_features(study):
    assert study("heads", only=("cosine", "lorentz"))["lorentz"]["5-way 1-shot (%)"][0] > 60
    assert study("predict")["5 each for half the classes"]["AUROC (%)"][0] > 80


@pytest.mark.slow
def test_a_study_of_published_weights_says_that_they_saw_other_data(study, tmp_path, capsys):
    study("heads", only=("cosine",), model=write_transformer(tmp_path / "tiny"), image_size=28)
    assert "tiny saw other data" in capsys.readouterr().err


@pytest.mark.slow
def test_stripes_are_known_by_their_shape_and_not_by_their_histogram(study):
    results = study("pretext", query_augment=("jitter",))
    accuracy = {name: measures["5-way 1-shot (%)"][0] for name, measures in results.items()}
    assert accuracy["grey"] == accuracy["unchanged"] > accuracy["shuffled_tiles"]
    assert accuracy["unchanged"] > accuracy["colour_histogram"] + 20


def test_shuffling_moves_whole_tiles_and_keeps_the_histogram():
    tiles = np.random.default_rng(0).integers(256, size=(2, 3, 3, 3), dtype=np.uint8)
    images = tiles.repeat(8, axis=1).repeat(8, axis=2)
    shuffled = pretext.shuffled_tiles(images)
    assert (shuffled != images).any()
    assert (shuffled == shuffled[:, ::8, ::8].repeat(8, axis=1).repeat(8, axis=2)).all()
    expected = np.histogramdd(images[0].reshape(-1, 3)[:, ::-1], 4, [(0, 256)] * 3)[0].ravel()
    np.testing.assert_allclose(pretext.histograms(shuffled)[0] ** 2, expected, rtol=1e-5)
    assert pretext.matched(np.eye(4), np.eye(4)[[0, 1, 3, 2]]) == pytest.approx((50, 49))


def test_intervals_over_seeds_and_calibration_error_have_their_textbook_values():
    rows = [{"variant": "a", "measures": {"x": value}} for value in (1.0, 2.0, 3.0)]
    assert summarise(rows)["a"]["x"] == pytest.approx((2.0, 4.303 / 3**0.5), rel=1e-3)
    assert calibration_error(
        np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])
    ) == pytest.approx(45)
