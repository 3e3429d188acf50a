"""Every figure of the report is valid for what it names, or is absent."""

import dataclasses
import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments import export, predict
from tests.helpers import SAMPLE_RUN, read_rows, true_labels, write_labels
from ulda_jax import Classifier, Project, UldaError, compare, fit_classifier, load_model
from ulda_jax.labelling import report_html, write_results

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


def project_of(features, truth, labelled, audit=0, labels=None, sample=None, **options):
    images, model = stand_ins(features)
    project = Project(images, labels, model=model, audit=sample, **options)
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


def audit(project, truth, count):
    project.label({row: truth[row] for row in project.audit(count)}, audit=True)


def write_sites(*columns):
    names = ["site", "week"][: len(columns)]
    rows = (",".join(map(str, [n, *row])) for n, row in enumerate(zip(*columns, strict=True)))
    Path("m.csv").write_text("\n".join([",".join(["path", *names]), *rows]))
    return {"metadata": "m.csv", "group": ",".join(names)}


def test_an_audit_of_everything_gives_the_truth():
    features, truth = blobs([120, 60, 20])
    project = project_of(features, truth, range(0, 180, 15), audit=200)  # none of the class c
    report = project.report(target=1.0)
    assert right(project, truth).all()
    assert list(report["accuracy"]["table"].values()) == pytest.approx([1] * 3)
    assert "predicted" not in report["accuracy"]
    assert list(report["shares"]["c"].values()) == pytest.approx([0.1] * 3)
    assert report["target"]["paths"] == []


def test_accepted_mistakes_count_and_what_is_still_predicted_is_measured_apart():
    features, truth = blobs([300, 300], noise=0.7)
    project = project_of(features, truth, range(0, 600, 40))
    rows = sorted(project.predict().rows, key=lambda row: -row.confidence)
    project.accept(row.path for row in rows[:300])
    audit(project, truth, 200)
    accuracy, hits = project.report()["accuracy"], right(project, truth)
    assert holds(accuracy["table"], hits.mean())
    assert holds(accuracy["predicted"], hits[[not x.given for x in project.predict().rows]].mean())
    assert accuracy["predicted"]["value"] < accuracy["table"]["value"] < 0.95


def test_giving_the_audits_answers_again_changes_no_figure():
    features, truth = blobs([200, 200], noise=0.7)
    project = project_of(features, truth, range(0, 400, 40), audit=100)
    before = project.report()
    project.label({int(x.name): x.label for x in project.answers(audit=True).entries})
    assert project.report() == before
    assert before["accuracy"]["table"]["high"] < 0.97


def test_the_surest_images_are_no_audit():
    features, truth = blobs([200, 200], noise=0.7)
    project = project_of(features, truth, range(0, 400, 20))
    rows = sorted((x for x in project.predict().rows if not x.given), key=lambda x: -x.confidence)
    surest = {row.path: truth[row.path] for row in rows[:100]}
    brought = project_of(
        features, truth, [], labels=dict(list(enumerate(truth))[::20]), sample=surest
    )
    project.label(surest, audit=True)
    for report in (project.report(), brought.report()):
        assert not {"accuracy", "shares"} & set(report)
        assert "at random" not in report["methods"]


def test_imported_labels_are_measured_and_not_believed():
    features, truth = blobs([200, 200], noise=0.2)
    given = np.where(np.arange(400) % 4, truth, truth[::-1])
    project = project_of(features, truth, [], labels=dict(enumerate(given)), audit=100)
    figure = project.report()["accuracy"]["table"]
    assert holds(figure, right(project, truth).mean())
    assert figure["high"] < 0.9


def test_checking_for_a_target_changes_no_other_row_and_reaches_it():
    features, truth = blobs([300, 300], noise=0.6)
    project = project_of(features, truth, range(0, 600, 40))
    project.accept(range(1, 600, 3))
    audit(project, truth, 150)
    before, queue = project.predict()["label"], project.report(target=0.95)["target"]["paths"]
    project.label({row: truth[row] for row in queue})
    assert list(np.delete(project.predict()["label"], queue)) == list(np.delete(before, queue))
    assert right(project, truth).mean() >= 0.95
    assert holds(project.report()["accuracy"]["table"], right(project, truth).mean())


def test_a_share_is_never_below_what_was_answered_and_the_groups_add_up():
    features, truth = blobs([300, 292, 8], noise=0.6)
    options = write_sites(np.arange(600) % 3, np.arange(600) // 300)
    project = project_of(features, truth, [*range(0, 592, 30), *range(592, 600)], 90, **options)
    report = project.report()
    assert list(report["groups"]) == ["0/0", "0/1", "1/0", "1/1", "2/0", "2/1"]
    assert all(abs(group["audited"] - 15) <= 1 for group in report["groups"].values())
    assert report["shares"]["c"]["low"] >= 8 / 600 - 1e-9
    assert sum(x["value"] for x in report["shares"].values()) == pytest.approx(1)
    for name, share in report["shares"].items():
        parts = [x["shares"][name]["value"] / 6 for x in report["groups"].values()]
        assert sum(parts) == pytest.approx(share["value"])
    new = report["accuracy"]["new_images"]
    assert new["high"] - new["low"] < 0.3


def test_two_groups_are_compared():
    features, truth = blobs([300, 300], noise=0.3)
    north = np.where(truth == "a", np.arange(600) % 4 > 0, np.arange(600) % 4 == 0)
    options = write_sites(np.where(north, "north", "south"))
    project = project_of(features, truth, range(0, 600, 30), audit=150, **options)
    found = project.difference("north", "south")
    assert (holds(found["a"], 0.5), holds(found["b"], -0.5)) == (True, True)
    assert found["a"]["low"] > 0.3
    assert project.report(contrast=["north", "south"])["contrast"]["shares"] == found
    with pytest.raises(UldaError, match="no group named east"):
        project.difference("north", "east")


def test_classes_form_a_tree_and_a_branch_is_no_rival():
    features, letters = blobs([150, 150, 150], noise=0.3)
    truth = np.array([{"a": "grass/maize", "b": "grass/wheat", "c": "weed"}[x] for x in letters])
    project = project_of(features, truth, range(0, 450, 15))
    project.label(dict.fromkeys(range(1, 300, 10), "grass"))
    audit(project, truth, 120)
    report, shares = project.report(), project.report()["shares"]
    assert project.classifier().classes == ["grass/maize", "grass/wheat", "weed"]
    assert holds(shares["grass"], 2 / 3)
    assert holds(shares["grass/maize"], 1 / 3)
    parts = shares["grass/maize"]["value"] + shares["grass/wheat"]["value"]
    assert shares["grass"]["value"] == pytest.approx(parts)
    assert report["levels"]["1"]["value"] >= report["accuracy"]["table"]["value"]


def test_a_classifier_goes_on_from_what_it_learned(model, photos):
    Project(photos, true_labels(Path("l.csv"), photos, 3), model=model).classifier().save("c.ulda")
    for file in [*photos.glob("*/[0-2].png")]:
        file.unlink()
    project = Project(photos, model="c.ulda")
    project.label({"kind00/5.png": "kind00", "kind04/5.png": "new"})
    assert project.classifier().classes == ["kind00", "kind04", "kind09", "kind14", "new"]
    assert project.predict()["label"][-7:] == ["kind14"] * 7
    assert "12 earlier labels was fitted again" in project.report()["methods"]
    project.classifier().save("d.ulda")
    assert len(Classifier.load("d.ulda").examples.answers) == 14


def test_images_unlike_those_of_the_fit_are_called_unfamiliar():
    features, truth = blobs([150, 150], noise=0.15)
    classifier = project_of(features, truth, range(0, 300, 5)).classifier()
    shifted = features + np.random.default_rng(1).normal(0, 0.3, 24)
    found = []
    for season in (features[::-1] + 0.01, shifted):
        images, path = stand_ins(season)
        moved = dataclasses.replace(classifier, model=load_model(path), given=())
        found.append(Project(images, model=moved).report())
    assert found[0]["unfamiliar"] < 0.2 < 0.5 < found[1]["unfamiliar"]
    assert ["unfamiliar" in " ".join(x["notes"]) for x in found] == [False, True]


def test_the_learning_curve_rises_and_a_longer_audit_is_advised_for_a_large_folder():
    features, truth = blobs([800, 800, 800], noise=0.35)
    report = project_of(features, truth, [0, 800, 1600], audit=60).report(target=0.9)
    curve = report["learning"]["curve"]
    assert curve[0]["labels"] < curve[1]["labels"] < curve[2]["labels"] <= 63
    assert 0 <= report["learning"]["gain"] < 1 - curve[-1]["value"]
    assert report["target"]["longer_audit"]["rows"] < report["target"]["rows"] - 60


@pytest.mark.parametrize("related", ["bursts", "groups"])
def test_meaningless_labels_score_chance_on_new_images_and_in_compare(related):
    random, scenes = np.random.default_rng(0), np.arange(360) // 6
    spread = 0.02 if related == "bursts" else 0.7
    features = random.normal(random.normal(size=(60, 100))[scenes], spread)
    truth = random.choice(list("abcd"), 60)[scenes]
    Path("m.csv").write_text("path,scene\n" + "".join(f"{n},{x}\n" for n, x in enumerate(scenes)))
    options = {"metadata": "m.csv", "group": "scene"} if related == "groups" else {}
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
    project.label({row: truth[row] for row in asked[:40]}, audit=True)
    assert project.report()["audit"]["unanswered"] == 0
    project.label({row: truth[row] for row in asked[40:] if hits[row]}, audit=True)
    report = project.report()
    assert report["audit"]["unanswered"] > 15
    assert "passed over" in report["notes"][0]
    assert holds(report["accuracy"]["table"], right(project, truth).mean())


def test_images_that_joined_later_are_not_spoken_for():
    features, truth = blobs([150, 150, 100], noise=0.1)
    before = project_of(features[:300], truth, range(0, 300, 30), audit=80, labels="l.csv")
    assert before.report()["accuracy"]["table"]["low"] > 0.9
    report = project_of(features, truth, [], labels="l.csv").report()
    assert holds(report["accuracy"]["table"], 0.75)
    assert holds(report["shares"]["a"], 0.375)
    assert "new_images" not in report["accuracy"]
    report = project_of(features, truth, [], audit=40, labels="l.csv").report()
    assert holds(report["shares"]["c"], 0.25)
    assert report["shares"]["c"]["low"] > 0.18


def test_the_last_releases_audit_was_drawn_among_the_unlabelled_and_still_counts():
    features, truth = blobs([200, 200], noise=2)
    drawn = np.random.default_rng(0).permutation(range(1, 400, 2))[:60]
    lines = [f"{n},{truth[n]},\n" for n in range(0, 400, 2)] + [
        f"{n},{truth[n]},yes\n" for n in drawn
    ]
    Path("old.csv").write_text("path,label,audit\n" + "".join(lines))
    project = project_of(features, truth, [], labels="old.csv")
    report, hits = project.report(), right(project, truth)
    assert (report["audit"]["size"], report["audit"]["unanswered"]) == (60, 0)
    assert holds(
        report["accuracy"]["predicted"], hits[np.setdiff1d(range(1, 400, 2), drawn)].mean()
    )
    assert holds(report["accuracy"]["table"], hits.mean())


def test_unknown_counts_as_wrong_in_the_table_that_has_it():
    features, truth = blobs([300, 300], noise=0.2)
    project = project_of(features, truth, range(0, 600, 10), audit=200)
    report, said = project.report(unknown=True), np.array(project.predict(unknown=True)["label"])
    assert holds(report["accuracy"]["table"], np.mean(said == truth))
    assert report["accuracy"]["table"]["high"] < project.report()["accuracy"]["table"]["value"]
    assert report["counts"]["unknown"] == np.sum(said == "unknown") > 0
    assert "unknown" in report["methods"]


def test_tags_have_shares_and_a_row_is_right_if_all_its_tags_are():
    random = np.random.default_rng(0)
    marks = random.random((200, 2)) < [0.5, 0.15]
    truth = [{"x": bool(x), "y": bool(y)} for x, y in marks]
    project = project_of(
        random.normal(marks @ np.eye(2, 12) + 0.5, 0.3), truth, range(50), audit=80
    )
    report, table = project.report(target=0.99), project.predict()
    hits = ((np.transpose([table["x"], table["y"]]) == "yes") == marks).all(axis=1)
    assert holds(report["accuracy"]["table"], hits.mean())
    assert all(map(holds, report["shares"].values(), marks.mean(axis=0)))
    audited = [int(entry.name) for entry in project.answers(audit=True).entries]
    assert report["audit"]["recalls"]["y: yes"]["of"] == marks[audited, 1].sum()
    assert np.sum(~np.delete(hits, report["target"]["paths"])) <= 2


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


def test_a_classifiers_audit_is_scored_without_its_answers_or_their_copies(model, photos):
    for path in sorted(photos.glob("*/[5-9].png")):
        Image.open(path).save(path.with_stem(f"copy{path.stem}"))
    # Only a copy could tell these meaningless labels.
    rows = [(f"{p.parent.name}/{p.name}", p.stem[-1]) for p in sorted(photos.glob("*/*[5-9].png"))]
    found = fit_classifier(model, None, photos, audit=write_labels(Path("a.csv"), rows)).audit
    assert found.size == 40
    assert found.accuracy.value < 50


@pytest.mark.slow
def test_the_page_loads_nothing_and_keeps_a_users_text_as_text():
    features, truth = blobs([30, 30], noise=0.1)
    truth = np.where(truth == "a", '"><script>{{ 7 * 7 }}', truth)
    Path("m.csv").write_text("path,site\n" + "".join(f"{n},<b>{n % 2}\n" for n in range(60)))
    project = project_of(features, truth, [0, 1, 58, 59], audit=30, metadata="m.csv", group="site")
    page = report_html(project, report := project.report())
    assert not re.search("<script|<b>[01]<|src=|href=|http:|https:", page)
    assert "&lt;script&gt;{{ 7 * 7 }}" in page
    assert page.count("h0") == 60
    assert f"{report['groups']['<b>1']['shares']['b']['high']:.1%}" in page


def test_the_figures_are_files_with_every_class_and_edited_ones_are_kept():
    truth = np.repeat([f"=class {n:02}" for n in range(15)], 20)
    features = np.random.default_rng(0).normal(np.eye(24)[np.arange(300) // 20], 0.2)
    options = write_sites(np.arange(300) % 2)
    project = project_of(features, truth, range(0, 300, 10), audit=60, **options)
    report = write_results(project, "p.csv", contrast=["0", "1"]).report
    rows = {tuple(x.values())[:3]: x for x in read_rows(Path("p_figures/figures.csv"))}
    for name in set(truth):
        share = report["groups"]["1"]["shares"][name]["high"]
        assert float(rows["1", "share", f"'{name}"]["high"]) == pytest.approx(share, abs=1e-5)
        assert f"Share of {name}" in Path("p.html").read_text()
    plots = sorted(Path("p_figures").glob("*.svg"))
    assert [ET.parse(plot).getroot().tag[-3:] for plot in plots] == ["svg"] * 18
    write_results(project, "p.csv")
    assert len(list(Path("p_figures").glob("*.svg"))) == 17
    plots[0].write_text(plots[0].read_text().replace("Share", "Part"))
    with pytest.raises(UldaError, match="has been edited"):
        write_results(project, "p.csv")


def test_predict_writes_the_report_and_marks_the_rows_to_check(model, photos, capsys):
    project = Project(photos, true_labels(Path("labels.csv"), photos, 2), model=model)
    project.label({"kind00/0.png": "kind04"})
    project.label({path: path[:6] for path in project.audit(12)}, audit=True)
    (photos / "empty.png").touch()
    assert predict.command([*COMMON, "--target=95"]) == 1
    for _ in range(2):
        assert predict.command([*COMMON, "--target=0.99", "--group=folder"]) == 0
    report = json.loads(Path("predictions.json").read_text())
    marked = [row["path"] for row in read_rows(Path("predictions.csv")) if row["check"]]
    assert marked == sorted(report["target"]["paths"]) != []
    assert (report["format_version"], report["images"], report["unreadable"]) == (2, 40, 1)
    assert report["groups"]["kind09"]["shares"]["kind09"]["high"] == 1
    assert report["made_by"]["model"][0]["digest"] == model.digest
    assert "Methods" in Path("predictions.html").read_text()
    assert "still predictions" in capsys.readouterr().out


def test_an_export_measures_itself_and_deletes_no_onnx(model, photos, capsys):
    project = Project(photos, true_labels(Path("labels.csv"), photos, 3), model=model)
    project.label({path: path[:6] for path in project.audit(20)}, audit=True)
    Path("classifier.onnx").write_bytes(b"\x08\x0a an older one by ulda_jax")
    assert export.command([*COMMON, "--noonnx"]) == 0
    printed = capsys.readouterr()
    assert "on more images like those that the audit drew from: " in printed.out
    assert "it is not this classifier" in printed.err
    assert Path("classifier.onnx").exists()
    assert b"kind00/" not in Path("classifier.ulda").read_bytes()
    Path("mine.onnx").write_bytes(b"the user's own")
    project.classifier().save("mine.ulda")
    assert Path("mine.onnx").exists()
