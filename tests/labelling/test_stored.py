"""Stored classifiers, IWAL states and sorted folders keep opening. See samples/README.md."""

import json
import shutil

import pytest

from tests.helpers import SAMPLES, read_rows, true_labels, write_labels
from ulda_jax import Classifier, Project, UldaError, UldaWarning, suggest
from ulda_jax.importers.sorted_folders import SORTED_RECORD
from ulda_jax.labelling.outputs import check_folder, check_replaceable, write_predictions
from ulda_jax.store.bundle import read_bundle


def cells(table):
    return [
        float(text) if text and heading.endswith(("confidence", "probability")) else text
        for row in read_rows(table)
        for heading, text in row.items()
    ]


@pytest.mark.parametrize("name", ["classifier_v2", "tags_v2"])
def test_version_2_predicts_what_it_did(photos, tmp_path, name):
    classifier = Classifier.load(SAMPLES / f"{name}.ulda")
    assert classifier.model.parts[0].preprocessing.pixel_range == (0, 4095)
    write_predictions(
        tmp_path / "p.csv", Project(photos, model=classifier).predict(unknown=not classifier.tagged)
    )
    assert cells(tmp_path / "p.csv") == pytest.approx(cells(SAMPLES / f"{name}.csv"), abs=2e-3)
    classifier.save(tmp_path / "again.ulda")
    again = Classifier.load(tmp_path / "again.ulda")
    assert all(network.preprocessing.first_slice for network in again.model.parts)
    assert again.predict(photos) == classifier.predict(photos)
    assert len(again.given) == 12
    assert b"kind00/" not in (tmp_path / "again.ulda").read_bytes()


@pytest.mark.parametrize("name", ["classifier_v2", "tags_v2"])
def test_a_stored_table_of_predictions_is_known_as_ours(model, photos, name):
    table = shutil.copy(SAMPLES / f"{name}.csv", photos / "p.csv")
    check_replaceable(table)
    with pytest.warns(UldaWarning, match="only the 0 that.*the 12 that you had labelled"):
        assert len(Project(photos, table, model=model).answers().entries) == 12


def test_version_1_keeps_its_one_threshold_and_all_else_when_saved_again(photos, tmp_path):
    stored, arrays = read_bundle(SAMPLES / "classifier_v1.ulda")
    classifier = Classifier.load(SAMPLES / "classifier_v1.ulda")
    assert classifier.check._asdict() == stored["check"]
    assert (classifier.rule.threshold, classifier.rule.offsets) == (arrays["rule/threshold"], 0)
    classifier.save(tmp_path / "c.ulda")
    again = Classifier.load(tmp_path / "c.ulda")
    assert again.model.preprocessing == classifier.model.preprocessing
    assert again.predict(photos, unknown=True) == classifier.predict(photos, unknown=True)


def next_round(model, photos, tmp_path, version):
    first = shutil.copy(SAMPLES / f"round_v{version}.iwal.json", tmp_path / "1.iwal.json")
    asked = [query["labelled_as"] for query in json.loads(first.read_text())["queries"]]
    answers = write_labels(tmp_path / "1.csv", [(path, path[:6]) for path in asked])
    tables = [true_labels(tmp_path / "0.csv", photos, 1), answers]
    picks = suggest(model, photos, 4, labels=tables, method="iwal", output=tmp_path / "2.csv")
    return picks, json.loads((tmp_path / "2.iwal.json").read_text())


def test_an_iwal_state_of_version_1_goes_on_as_in_the_first_release(model, photos, tmp_path):
    picks, state = next_round(model, photos, tmp_path, 1)
    (learner,) = state["learners"]
    assert picks == ["kind14/3.png", "kind00/5.png", "kind14/4.png", "kind00/6.png"]
    assert (state["format_version"], learner["seen"]) == (2, 174)
    assert sum(learner["weighted_losses"]) == pytest.approx(0.92655, abs=1e-3)


def test_an_iwal_state_of_version_2_keeps_its_scale_and_its_sums(model, photos, tmp_path):
    (before,) = json.loads((SAMPLES / "round_v2.iwal.json").read_text())["learners"]
    _, state = next_round(model, photos, tmp_path, 2)
    (after,) = state["learners"]
    assert (state["format_version"], state["round"], state["scale"]) == (2, 2, 0.1)
    assert 0 < after["probability_sum"] - before["probability_sum"] < after["seen"] - before["seen"]


def test_a_sorted_folders_record_tells_labels_from_predictions(model, photos, tmp_path):
    for kind, number in (("kind00", 0), ("kind04", 7)):
        (tmp_path / "sorted" / kind).mkdir(parents=True)
        shutil.copy(
            photos / f"{kind}/{number}.png", tmp_path / f"sorted/{kind}/{kind}_{number}.png"
        )
    shutil.copy(SAMPLES / "sorted_v1.json", tmp_path / "sorted" / SORTED_RECORD)
    with pytest.warns(UldaWarning, match="only the 1 that"):
        answers = Project(photos, tmp_path / "sorted", model=model).answers()
    assert [entry.label for entry in answers.entries] == ["kind00"]


def test_version_4_predicts_what_it_did_and_goes_on(photos, tmp_path):
    project = Project(photos, model=SAMPLES / "classifier_v4.ulda")
    write_predictions(tmp_path / "p.csv", project.predict())
    assert cells(tmp_path / "p.csv") == pytest.approx(
        cells(SAMPLES / "classifier_v4.csv"), abs=2e-3
    )
    stored = json.loads((SAMPLES / "classifier_v4.json").read_text())
    assert project.report()["counts"] == stored["counts"]
    project.label({"kind00/0.png": "new"})
    assert len(project.classifier().examples.answers) == 32


def test_a_folder_of_results_of_version_1_is_known_as_ours(tmp_path):
    shutil.copy(SAMPLES / "written_v1.json", tmp_path / ".ulda_files.json")
    assert check_folder(tmp_path) == []
    (tmp_path / "figures.csv").write_text("edited")
    with pytest.raises(UldaError, match="has been edited"):
        check_folder(tmp_path)
