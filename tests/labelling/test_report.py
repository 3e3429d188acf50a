"""Every figure of the report is valid for what it names, or is absent."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ulda_jax.labelling.report_page import report_html

from experiments import export, predict
from tests.helpers import SAMPLE_RUN, read_rows, true_labels, write_labels
from ulda_jax import Project, UldaError, compare, fit_classifier

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
COMMON = [f"--model={SAMPLE_RUN}", "--images=photos", "--labels=labels.csv"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blobs(counts, noise=0.4):
    labels = np.repeat(np.arange(len(counts)), counts)
    features = np.random.default_rng(0).normal(np.eye(24)[labels], noise)
    return features, np.array(list("abcd"))[labels]


def stand_ins(features):
    """Images in memory, and a model that gives them these features."""
    np.savez("f.npz", features=features, paths=np.arange(len(features)).astype(str))
    return np.random.default_rng(0).integers(0, 256, (len(features), 4, 4, 1), np.uint8), "f.npz"


def project_of(features, truth, labelled, audit=0, labels=None, **options):
    images, model = stand_ins(features)
    project = Project(images, labels, model=model, **options)
    project.label({row: truth[row] for row in labelled})
    project.label({row: truth[row] for row in project.audit(audit)}, audit=True)
    return project


def holds(figure, truth):
    return figure["low"] <= truth <= figure["high"]


def right(project, truth):
    return np.array(project.predict()["label"]) == truth


def test_with_no_audit_there_are_no_figures_and_no_target():
    project = project_of(*blobs([50, 50]), [0, 1, 98, 99])
    report = json.loads(json.dumps(project.report()))
    assert not {"accuracy", "shares", "audit"} & set(report)
    assert sum(report["counts"].values()) == 100
    assert "%" not in report["methods"]
    assert report["made_by"]["labels"]["typed"] == 4
    with pytest.raises(UldaError, match="needs an audit"):
        project.report(target=0.95)


def test_an_audit_of_everything_gives_the_truth_and_changes_no_prediction():
    features, truth = blobs([120, 60, 20])
    project = project_of(features, truth, range(0, 180, 15))  # none of the class c
    before = dict(project.predict())
    project.label(dict(enumerate(truth)), audit=True)
    report, hits = project.report(target=1.0), right(project, truth)
    assert dict(project.predict()) == before
    assert list(report["accuracy"]["table"].values()) == pytest.approx([hits.mean()] * 3)
    predicted = np.delete(hits, range(0, 180, 15)).mean()
    assert report["accuracy"]["predicted"]["value"] == pytest.approx(predicted)
    assert list(report["shares"]["c"].values()) == pytest.approx([0.1] * 3)
    assert report["audit"]["recalls"]["c"]["right"] == 0
    assert set(np.flatnonzero(~hits)) <= set(report["target"]["paths"])
    assert not hits[report["target"]["paths"][-1]]


def test_accepted_mistakes_count_and_what_is_still_predicted_is_measured_apart():
    features, truth = blobs([200, 200], noise=0.7)
    project = project_of(features, truth, range(0, 400, 40), audit=150)
    rows = sorted(project.predict().rows, key=lambda row: -row.confidence)
    project.accept(row.path for row in rows[:280])
    accuracy, hits = project.report()["accuracy"], right(project, truth)
    assert accuracy["table"]["value"] == pytest.approx(hits[project.audit(150)].mean())
    assert holds(accuracy["predicted"], hits[[not x.given for x in project.predict().rows]].mean())
    assert accuracy["predicted"]["value"] < accuracy["table"]["value"]


@pytest.mark.parametrize("kin", ["bursts", "groups"])
def test_meaningless_labels_score_chance_on_new_images_and_in_compare(kin):
    random, scenes = np.random.default_rng(0), np.arange(360) // 6
    spread = 0.02 if kin == "bursts" else 0.7
    features = random.normal(random.normal(size=(60, 100))[scenes], spread)
    truth = random.choice(list("abcd"), 60)[scenes]
    Path("m.csv").write_text("path,scene\n" + "".join(f"{n},{x}\n" for n, x in enumerate(scenes)))
    options = {"metadata": "m.csv", "group": "scene"} if kin == "groups" else {}
    project = project_of(features, truth, range(0, 360, 2), audit=100, **options)
    accuracy = project.report()["accuracy"]
    assert accuracy["table"]["value"] > 0.7
    assert holds(accuracy["new_images"], 0.25)
    labels = {row: truth[row] for row in range(0, 360, 2)}
    model = {"m": project.features.model}
    found = compare(model, labels, project.folder, heads=["auto"], **options)
    assert found.standings[0].accuracy.value < 45


def test_an_audit_may_stop_anywhere_but_what_it_passes_over_widens_the_intervals():
    features, truth = blobs([200, 200], noise=0.7)
    project = project_of(features, truth, range(0, 400, 40))
    asked, hits = project.audit(150), right(project, truth)
    project.labels.record({str(row): {} for row in asked}, "audit")
    project.label({row: truth[row] for row in asked[:40]}, audit=True)
    assert project.report()["audit"]["unanswered"] == 0
    project.label({row: truth[row] for row in asked[40:] if hits[row]}, audit=True)
    report = project.report()
    assert report["audit"]["unanswered"] > 15
    assert "passed over" in report["notes"][0]
    assert holds(report["accuracy"]["table"], hits.mean())


def test_images_that_joined_later_are_not_spoken_for():
    features, truth = blobs([150, 150, 100], noise=0.1)
    before = project_of(features[:300], truth, range(0, 300, 30), audit=80, labels="l.csv")
    assert before.report()["accuracy"]["table"]["low"] > 0.9
    report = project_of(features, truth, [], labels="l.csv").report()
    assert holds(report["accuracy"]["table"], 0.75)
    assert holds(report["shares"]["a"], 0.375)


def test_the_last_releases_audit_was_drawn_among_the_unlabelled_and_still_counts():
    features, truth = blobs([200, 200], noise=2)
    drawn = np.random.default_rng(0).permutation(range(1, 400, 2))[:60]
    lines = [f"{n},{truth[n]},\n" for n in range(0, 400, 2)] + [
        f"{n},{truth[n]},yes\n" for n in drawn
    ]
    Path("old.csv").write_text("path,label,audit\n" + "".join(lines))
    project = project_of(features, truth, [], labels="old.csv")
    report, share = project.report(), right(project, truth)[drawn].mean()
    assert (report["audit"]["size"], report["audit"]["unanswered"]) == (60, 0)
    assert report["accuracy"]["predicted"]["value"] == pytest.approx(share)
    assert report["accuracy"]["table"]["value"] == pytest.approx((share + 1) / 2)
    assert "200 labelled before" in report["notes"][0]


def test_an_old_audit_that_review_has_passed_by_says_so_until_a_new_one_replaces_it():
    features, truth = blobs([200, 200], noise=0.6)
    project = project_of(features, truth, range(0, 400, 20))
    rows = sorted(project.predict().rows, key=lambda row: -row.confidence)
    lines = [f"{n},{truth[n]},{'yes' * (n % 20 > 0)}\n" for n in range(0, 400, 4)]
    lines += [f"{row.path},{row.label},\n" for row in rows[:250] if row.path % 4]
    Path("old.csv").write_text("path,label,audit\n" + "".join(lines))
    project = project_of(features, truth, [], labels="old.csv")
    report = project.report()
    assert report["audit"]["size"] == 80
    assert "draw a new audit" in report["notes"][1]
    project.label({row: truth[row] for row in project.audit(60)}, audit=True)
    report = project.report()
    assert holds(report["accuracy"]["table"], right(project, truth).mean())
    assert not report["notes"]


def test_unknown_is_right_for_a_class_that_was_never_labelled():
    features, truth = blobs([100, 100, 50], noise=0.05)
    project = project_of(features, truth, range(0, 200, 10), audit=250)
    report, said = project.report(unknown=True), np.array(project.predict(unknown=True)["label"])
    expected = np.mean(said == np.where(truth == "c", "unknown", truth))
    assert report["accuracy"]["table"]["value"] == pytest.approx(expected)
    assert report["counts"]["unknown"] == np.sum(said == "unknown") >= 45
    assert report["shares"]["c"]["value"] == pytest.approx(0.2)


def test_tags_have_shares_and_a_row_is_right_if_all_its_tags_are():
    random = np.random.default_rng(0)
    marks = random.random((200, 2)) < [0.5, 0.15]
    truth = [{"x": bool(x), "y": bool(y)} for x, y in marks]
    project = project_of(
        random.normal(marks @ np.eye(2, 12) + 0.5, 0.3), truth, range(50), audit=200
    )
    report, table = project.report(target=0.99), project.predict()
    hits = ((np.transpose([table["x"], table["y"]]) == "yes") == marks).all(axis=1)
    assert report["accuracy"]["table"]["value"] == pytest.approx(hits.mean())
    assert [x["value"] for x in report["shares"].values()] == pytest.approx(marks.mean(axis=0))
    assert report["audit"]["recalls"]["y: yes"]["of"] == marks[:, 1].sum()
    assert np.sum(~np.delete(hits, report["target"]["paths"])) == 2


def test_accepting_the_surest_predictions_does_not_change_the_others():
    features, truth = blobs([380, 20])
    project = project_of(features, truth, [*range(0, 380, 10), 380, 390, 399])
    before = project.predict()
    project.accept(np.argsort(before["confidence"])[-80:].tolist())
    np.testing.assert_allclose(project.predict().probabilities, before.probabilities, atol=0.02)
    assert project.classifier().check.labelled > 100


def test_a_confirmed_label_leaves_the_doubts():
    features, truth = blobs([50, 50], noise=0.1)
    project = project_of(features, truth, range(0, 100, 3))
    assert project.report()["doubts"] == []
    project.label({3: "b"})
    assert [(x["label"], x["likelier"]) for x in project.report()["doubts"]] == [("b", "a")]
    project.confirm([3])
    assert project.report()["doubts"] == []


def test_copies_of_fitted_files_are_no_part_of_a_classifiers_audit(model, photos):
    for path in sorted(photos.glob("*/[0-2].png")):
        Image.open(path).save(path.with_stem(f"copy{path.stem}"))
    rows = [(f"{p.parent.name}/{p.name}", p.parent.name) for p in photos.glob("*/*[0-25].png")]
    audit = write_labels(Path("a.csv"), [r for r in rows if "copy" in r[0] or "5" in r[0]])
    found = fit_classifier(model, true_labels(Path("l.csv"), photos, 3), photos, audit=audit).audit
    assert (found.size, found.accuracy.value) == (4, 100)


@pytest.mark.slow
def test_the_page_loads_nothing_and_keeps_a_users_text_as_text():
    features, truth = blobs([30, 30], noise=0.1)
    truth = np.where(truth == "a", '"><script>{{ 7 * 7 }}', truth)
    Path("m.csv").write_text("path,site\n" + "".join(f"{n},<b>{n % 2}\n" for n in range(60)))
    project = project_of(features, truth, [0, 1, 58, 59], audit=30, metadata="m.csv", group="site")
    page = report_html(project, report := project.report())
    assert not re.search("<script|<b>[01]<|src=|href=|http:|https:", page)
    assert "&lt;script&gt;{{ 7 * 7 }}" in page
    assert page.count("<svg") == 4
    assert page.count("h0") == 60
    assert f"{report['groups']['<b>1']['shares']['b']['high']:.1%}" in page


def test_predict_writes_the_report_and_marks_the_rows_to_check(model, photos, capsys):
    project = Project(photos, true_labels(Path("labels.csv"), photos, 2), model=model)
    project.label({"kind00/0.png": "kind04"})
    project.label({path: path[:6] for path in project.audit(30)}, audit=True)
    (photos / "empty.png").touch()
    assert predict.command([*COMMON, "--target=95"]) == 1
    for _ in range(2):
        assert predict.command([*COMMON, "--target=0.99", "--group=folder"]) == 0
    report = json.loads(Path("predictions.json").read_text())
    marked = [row["path"] for row in read_rows(Path("predictions.csv")) if row["check"]]
    assert marked == sorted(report["target"]["paths"]) != []
    assert (report["format_version"], report["images"], report["unreadable"]) == (1, 40, 1)
    assert report["groups"]["kind09"]["shares"]["kind09"]["value"] == 1
    assert "new_images" not in report["accuracy"]  # each group is a class
    assert report["made_by"]["model"][0]["digest"] == model.digest
    assert "Methods" in Path("predictions.html").read_text()
    assert "still predictions" in capsys.readouterr().out


def test_an_export_measures_itself_and_leaves_no_stale_onnx(model, photos, capsys):
    project = Project(photos, true_labels(Path("labels.csv"), photos, 3), model=model)
    project.label({path: path[:6] for path in project.audit(20)}, audit=True)
    Path("classifier.onnx").write_bytes(b"\x08\x0a an older one by ulda_jax")
    assert export.command([*COMMON, "--noonnx"]) == 0
    assert "on more images like these: " in capsys.readouterr().out
    assert not Path("classifier.onnx").exists()
    Path("mine.onnx").write_bytes(b"the user's own")
    project.classifier().save("mine.ulda")
    assert Path("mine.onnx").exists()
