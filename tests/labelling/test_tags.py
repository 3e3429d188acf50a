"""Several labels an image, with some of them missing."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import normalize

from experiments import export, predict, suggest
from experiments.studies.frozen import calibration_error
from tests.helpers import SAMPLE_RUN, read_rows
from ulda_jax import UldaError, UldaWarning, fit_classifier
from ulda_jax.importers.tables import write_table
from ulda_jax.labelling import tags
from ulda_jax.labelling.fitting import fit_tags

TAGS = {"fine": {"kind09", "kind14"}, "odd, rare": {"kind04"}}


def problem(count, seed):
    random = np.random.default_rng(seed)
    truth = (random.random((count, 4)) < 0.35).astype(float)
    return (truth @ np.eye(4, 24) + random.normal(0.5, 0.35, (count, 24))).astype("f"), truth


def test_as_precise_as_logistic_regression_and_an_empty_cell_is_not_a_no():
    (features, truth), (fresh, wanted) = problem(150, 0), problem(2000, 1)
    marks = np.where(np.random.default_rng(2).random(truth.shape) < 0.5, np.nan, truth)
    ours = fit_tags(features, marks, list("abcd")).scores(fresh).probabilities
    features, fresh = normalize(features), normalize(fresh)  # we see only directions
    theirs = [
        LogisticRegression(C=16).fit(features[rows], answers[rows]).decision_function(fresh)
        for answers, rows in zip(marks.T, ~np.isnan(marks.T), strict=True)
    ]
    precisions = [average_precision_score(wanted, x) for x in (ours, np.transpose(theirs))]
    assert precisions[0] > precisions[1] - 0.01
    assert ours.mean() == pytest.approx(wanted.mean(), abs=0.05)  # half of it, were they noes
    assert calibration_error(ours.ravel(), wanted.ravel()) < 10


@pytest.mark.parametrize("count", [12, 40])
def test_the_closed_form_of_leaving_one_out_is_scikit_learns(count):
    points, answers = problem(count, 0)
    points = points.astype(float)
    ridge = Ridge(tags._PENALTIES[2] * points.var(axis=0).sum())
    expected = cross_val_predict(ridge, points, answers, cv=LeaveOneOut())
    np.testing.assert_allclose(tags.ridges(points, answers)[2][2], expected, atol=1e-8)


def test_a_flipped_answer_is_doubted():
    features, marks = problem(150, 0)
    row = int(features[:, 2].argmax())
    marks[row, 2] = 0
    assert fit_tags(features, marks, list("abcd")).doubts[0][:3] == (row, "c: no", "yes")


def answers(path):
    return ["yes" if path[:6] in kinds else "no" for kinds in TAGS.values()]


@pytest.mark.slow
def test_from_suggest_to_predict_and_export(photos, monkeypatch, capsys):
    monkeypatch.chdir(photos.parent)
    common = [f"--model={SAMPLE_RUN}", "--images=photos"]
    write_table(Path("0.csv"), ["path", *TAGS], [("kind04/0.png", "", "yes")])
    assert suggest.command([*common, "--labels=0.csv", "--budget=14", "--audit=8"]) == 0
    asked = read_rows(Path("labels.csv"))
    assert list(asked[0]) == ["path", *TAGS, "audit"]
    rows = [(row["path"], *answers(row["path"]), row["audit"]) for row in asked]
    write_table(Path("labels.csv"), list(asked[0]), rows)

    common += ["--labels=0.csv", "--labels=labels.csv"]
    assert predict.command(common) == 0
    assert "fine: yes" in capsys.readouterr().out
    predicted = read_rows(Path("predictions.csv"))
    assert np.mean([[row[t] for t in TAGS] == answers(row["path"]) for row in predicted]) > 0.9
    assert predicted[10]["origin"] == "model: fine=no; you: odd, rare=yes"

    assert export.command(common) == 0
    assert predict.command(["--model=classifier.ulda", "--images=photos", "--output=2.csv"]) == 0
    assert read_rows(Path("2.csv")) == predicted
    session = onnxruntime.InferenceSession("classifier.onnx")
    pixels = np.stack([np.asarray(Image.open(photos / row["path"])) for row in predicted])
    (chances,) = session.run(None, {"pixels": pixels[..., None]})
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(TAGS)
    expected = [[float(row[f"{tag}_probability"]) for tag in TAGS] for row in predicted]
    np.testing.assert_allclose(chances, expected, atol=2e-3)


def test_a_tag_waits_until_it_has_a_yes_and_a_no(model, photos, tmp_path):
    table, rows = tmp_path / "t.csv", [("kind00/0.png", "yes", "yes"), ("kind04/0.png", "no", "")]
    write_table(table, ["path", "a", "b"], rows)
    with pytest.warns(UldaWarning, match="both a yes and a no: the tags b"):
        assert fit_classifier(model, table, photos).classes == ["a"]
    with pytest.raises(UldaError, match="take no other"):
        fit_classifier(model, table, photos, head="svm")
    write_table(table, ["path", "a", "b"], rows[:1])
    with pytest.raises(UldaError, match="No tag has both"):
        fit_classifier(model, table, photos)
