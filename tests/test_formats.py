"""What users have stored must keep opening. See samples/README.md."""

import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest

from experiments.support.options import recipe
from tests.helpers import SAMPLE_RUN, SAMPLES, read_rows, true_labels, write_classes, write_labels
from ulda_jax import Classifier, UldaError, fit_classifier, load_model, suggest, train
from ulda_jax.store.folder import read_record
from ulda_jax.store.metrics import read_metrics


def test_version_1_run_and_classifier_predict_what_they_did(model, photos, tmp_path):
    expected = [
        (row["label"], pytest.approx(float(row["confidence"]), abs=1e-3))
        for row in read_rows(SAMPLES / "classifier_v1.csv")
    ]
    fitted = fit_classifier(
        model, true_labels(tmp_path / "t.csv", photos, 3), photos, head="cosine"
    )
    stored = Classifier.load(SAMPLES / "classifier_v1.ulda")
    # A new fit finds its own temperature. All else comes from the run's weights.
    fitted = dataclasses.replace(fitted, rule=fitted.rule._replace(scale=stored.rule.scale))
    for classifier in (fitted, stored):
        assert [(p.label, p.confidence) for p in classifier.predict(photos)] == expected


@pytest.mark.slow
def test_version_1_run_is_finished_and_takes_more_epochs(tmp_path):
    workdir = shutil.copytree(SAMPLE_RUN, tmp_path / "run")
    data = write_classes(tmp_path / "stripes", range(18), 8)
    config = dataclasses.replace(recipe(workdir / "config.flags"), data=str(data))
    assert list(train(config, workdir)) == []
    assert json.loads((workdir / "results.json").read_text())["step"] == 100
    before = [row["loss"] for row in read_metrics(workdir)]
    more = list(itertools.islice(train(dataclasses.replace(config, epochs=2), workdir), 10))
    assert [row["step"] for row in more] == list(range(101, 111))
    assert np.mean([row["loss"] for row in more]) == pytest.approx(np.mean(before[-10:]), abs=0.3)
    assert np.mean(before[:3]) > np.mean(before[-10:]) + 0.6


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_that_was_stopped_halfway_ends_as_it_would_have(tmp_path, version):
    """Version 1 did not mask repeated images, which this run draws at every step."""
    workdir = shutil.copytree(SAMPLES / f"run_v{version}_halfway", tmp_path / "run")
    data = write_classes(tmp_path / "stripes", range(3), 8)
    config = dataclasses.replace(read_record(workdir).config, data=str(data))
    unbroken = json.loads((SAMPLES / f"run_v{version}_halfway.json").read_text())
    losses = [row["loss"] for row in train(config, workdir)]
    np.testing.assert_allclose(losses, unbroken[6:], atol=1e-4)


def test_version_1_iwal_state_goes_on(model, photos, tmp_path):
    state = json.loads(
        shutil.copy(SAMPLES / "round_v1.iwal.json", tmp_path / "1.iwal.json").read_text()
    )
    answers = [(q["labelled_as"], q["labelled_as"].split("/")[0]) for q in state["queries"]]
    tables = [true_labels(tmp_path / "0.csv", photos, 1), write_labels(tmp_path / "1.csv", answers)]
    suggest(model, photos, 2, labels=tables, method="iwal", output=tmp_path / "2.csv")
    assert json.loads((tmp_path / "2.iwal.json").read_text())["round"] == 2


def test_later_formats_and_damaged_files_are_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UldaError, match="format version 99.*Upgrade"):
        load_model(tmp_path)
    content = (SAMPLES / "classifier_v1.ulda").read_bytes()
    for damaged in (content[:-9], content[:-9] + bytes(9 * [7])):
        (tmp_path / "c.ulda").write_bytes(damaged)
        with pytest.raises(UldaError, match="damaged"):
            Classifier.load(tmp_path / "c.ulda")
