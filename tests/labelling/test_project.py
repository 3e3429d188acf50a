"""One pipeline from images to predictions, in a script or a notebook."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import ulda_jax
from experiments import label, predict, suggest
from tests.helpers import SAMPLE_RUN, read_rows, stripes, true_labels, write_classes
from ulda_jax import Classifier, Project, UldaError, UldaWarning, fit_classifier
from ulda_jax.labelling import features
from ulda_jax.store.model import Model


def truth(paths):
    return {path: path.split("/")[0] for path in paths}


def accuracy(predictions):
    return np.mean(
        [path[:6] == x for path, x in zip(predictions["path"], predictions["label"], strict=True)]
    )


@pytest.fixture
def project(model, photos, tmp_path):
    project = Project(photos, tmp_path / "labels.csv", model=model)
    project.label(truth(project.suggest(8)))
    return project


def test_the_defaults_are_the_same_in_python_and_in_the_commands():
    from absl import flags

    functions = (Project, Project.suggest, fit_classifier, ulda_jax.suggest)
    found = [
        x.default
        for f in functions
        for name, x in inspect.signature(f).parameters.items()
        if name in ("head", "method")
    ]
    for command in (label, predict, suggest):
        command.define_flags(values := flags.FlagValues())
        found += [values[name].default for name in ("head", "method") if name in values]
    assert found == ["auto"] * 7


def test_each_label_knows_how_it_came_about_after_a_restart(project, model, photos):
    predictions = project.predict()
    assert accuracy(predictions) > 0.9
    first, second, third = [row.path for row in predictions.rows if not row.given][:3]
    own = next(row.path for row in predictions.rows if row.given)
    project.accept([first, second, own])
    project.label(truth([second, third]))
    again = Project(photos, project.record.path, model=model)
    origins = {path: event.origin for path, event in again.answers().events.items()}
    assert [origins[x] for x in (own, first, second, third)] == [
        "suggested",
        "accepted",
        "typed",
        "typed",
    ]
    by_path = pd.DataFrame(again.predict()).set_index("path")["origin"]
    assert (by_path[first], by_path[second]) == (f"accepted: {first[:6]}", f"you: {second[:6]}")
    again.undo([first])
    assert first not in project.answers().events


def test_running_a_cell_again_adds_nothing_and_none_takes_a_label_back(project):
    before = project.answers().events
    project.label(truth(before))
    assert project.answers().events == before
    project.label({next(iter(before)): None})
    assert len(project.answers().entries) == 7


def test_skipping_erases_no_label_and_the_image_is_not_asked_again(project):
    before, (first,) = project.answers().entries, project.suggest(1)
    project.skip([first, before[0].name])
    assert (project.answers().entries, project.answers().skipped) == (before, {first})
    assert first not in project.suggest(20)


def test_an_audits_answers_are_labels_and_nobody_is_asked_twice(project):
    own, asked = set(project.answers().events), project.audit(20)
    assert own.isdisjoint(asked)
    project.label(dict.fromkeys(asked, "other"), audit=True)
    said = dict(zip(*(project.predict()[column] for column in ("path", "origin")), strict=True))
    assert {said[path] for path in asked} == {"you: other"}
    assert "other" in project.classifier().classes
    assert set(project.audit(100)) == said.keys() - own - set(asked)


def test_the_audit_goes_by_seed_and_content_and_a_longer_one_extends_it(model, photos, tmp_path):
    sample = Project(photos, model=model).audit(20)
    assert Project(photos, model=model).audit(10) == sample[:10]
    assert Project(photos, model=model, seed=1).audit(20) != sample
    for file in list(photos.glob("*/*")):
        file.rename(file.with_name(f"x{file.name}"))
    assert [path.replace("x", "") for path in Project(photos, model=model).audit(20)] == sample


@pytest.mark.parametrize("kind", ["array", "pictures", "paths"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_images_and_labels_in_memory_give_what_files_do(model, photos, tmp_path, kind, as_frame):
    files = sorted(photos.glob("*/*.png"))[::-1]
    table = true_labels(tmp_path / "t.csv", photos, 2)
    expected = Project(photos, table, model=model, head="cosine").predict().probabilities[::-1]
    pictures = [Image.open(file) for file in files]
    images = {"array": np.stack(pictures), "pictures": pictures, "paths": files}[kind]
    names = files if kind == "paths" else range(40)
    labels = {x: file.parent.name for x, file in zip(names, files, strict=True) if file.stem < "2"}
    if as_frame:
        labels = pd.DataFrame({"path": list(labels), "label": list(labels.values())})
    project = Project(images, labels, model=model, head="cosine")
    predictions = project.predict()
    np.testing.assert_allclose(predictions.probabilities, expected, atol=1e-4)
    assert predictions["path"] == [str(x) if kind == "paths" else x for x in names]
    rows = project.classifier().predict(images)
    assert list(rows[0].probabilities.values()) == pytest.approx(expected[0], abs=1e-4)
    assert (
        max(len(repr(x)) for x in (project, predictions, rows, rows[0], project.classifier())) < 300
    )
    project.label({project.suggest(1)[0]: np.int64(3)})
    assert "3" in project.classifier().classes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.label(["a", "b"]), "Give the answers as"),
        (lambda p: p.label({"absent.png": "a"}), "absent.png is not one of the images"),
        (lambda p: p.label({"kind00/0.png": ["a", "b"]}), "is no label"),
        (lambda p: p.label({"kind00/0.png": {"wet": True}}), "takes no tag"),
        (lambda p: Project(p.folder, np.arange(40)), r"dict\(enumerate"),
        (lambda p: Project(p.folder, group="site"), "none is named site"),
    ],
)
def test_a_slip_gets_a_message_and_changes_nothing(project, call, message):
    before = project.record.path.read_bytes(), project.answers().events
    with pytest.raises(UldaError, match=message):
        call(project)
    assert (project.record.path.read_bytes(), project.answers().events) == before


def test_tags_are_accepted_one_by_one(model, photos):
    project = Project(photos, model=model)
    project.label({f"kind{k:02}/0.png": {"fine": k > 5, "odd": k == 4} for k in (0, 4, 9, 14)})
    project.label({"kind09/1.png": {"odd": True}})
    project.accept(["kind09/1.png"])
    assert project.predict()["origin"][21] == "accepted: fine=yes; you: odd=yes"


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
def test_carried_columns_do_not_come_back_as_tags_or_classes(model, photos, tmp_path):
    (tmp_path / "m.csv").write_text("path,treated,species\nkind00/1.png,yes,fox\n")
    labels = {"kind00/0.png": {"fine": True}, "kind04/0.png": {"fine": False}}
    predictions = Project(photos, labels, model=model, metadata=tmp_path / "m.csv").predict()
    pd.DataFrame(predictions).to_csv(tmp_path / "p.csv", index=False)
    answers = Project(photos, tmp_path / "p.csv", model=model).answers()
    assert {entry.name: answers.marks(entry.name) for entry in answers.entries} == labels


def test_a_file_that_was_on_its_way_in_is_read_once_it_is_whole(model, photos):
    content = (photos / "kind00/0.png").read_bytes()
    (photos / "kind00/0.png").write_bytes(content[:60])
    project = Project(photos, model=model)
    with pytest.warns(UldaWarning, match="Skipped 1 of 40"):
        project.features.embedded()
    (photos / "kind00/0.png").write_bytes(content)
    assert project.rescan()
    assert (len(project.features.embedded().entries), project.features.unreadable) == (40, {})


def test_new_labels_are_never_silently_left_in_memory(model, photos, tmp_path):
    pd.DataFrame({"path": ["kind00/0.png"], "label": ["a"]}).to_excel(tmp_path / "l.xlsx")
    with pytest.raises(UldaError, match="Give a .csv table before it"):
        Project(photos, tmp_path / "l.xlsx", model=model).label({"kind00/1.png": "a"})


def test_the_users_columns_are_carried_into_the_predictions(model, photos, tmp_path):
    rows = [f"{name},{name[:6]},ok" for name in ("kind00/0.png", "kind04/0.png")]
    (tmp_path / "l.csv").write_text("\n".join(["path,label,note", *rows]))
    (tmp_path / "m.csv").write_text("file,Site\nkind00/1.png,north\n")
    project = Project(
        photos, tmp_path / "l.csv", model=model, metadata=tmp_path / "m.csv", group="site"
    )
    predictions = project.predict()
    assert (predictions["your_note"][:2], predictions["Site"][:2]) == (["ok", ""], ["", "north"])
    assert set(project.groups.values()) == {"north", "(none)"}


def test_the_commands_go_on_without_a_labelled_image(photos, monkeypatch, capsys):
    monkeypatch.chdir(photos.parent)
    true_labels(Path("labels.csv"), photos, 2)
    (photos / "kind00/0.png").unlink()
    common = [f"--model={SAMPLE_RUN}", "--images=photos", "--labels=labels.csv"]
    assert predict.command([*common, "--sort_into=sorted"]) == 0
    assert suggest.command([*common, "--budget=2", "--output=more.csv"]) == 0
    assert capsys.readouterr().err.count("1 of 8 labelled images, such as kind00/0.png") == 2
    assert len(read_rows(Path("predictions.csv"))) == len(list(Path("sorted").glob("*/*"))) == 39
    assert predict.command([*common, "--images=photos/kind04/0.png"]) == 1
    assert "Is --images the right folder?" in capsys.readouterr().err


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """Counts the images that go through the network, from an empty cache."""
    counts, embed = [], Model.embed
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(features, "FIRST_IMAGES", 10)
    monkeypatch.setattr(
        Model, "embed", lambda self, x, *rest: counts.append(len(x)) or embed(self, x, *rest)
    )
    return counts


def test_suggest_embeds_only_what_it_chooses_among(model, photos, embedded, monkeypatch):
    monkeypatch.setattr(features, "_NODES", 24)
    project = Project(photos, model=model)
    assert not embedded
    project.label(truth(project.suggest(6)))
    assert sum(embedded) == 24
    predictions = project.predict()
    assert sum(embedded) == 40
    at_once = Project(photos, truth(project.answers().events), model=model).predict()
    np.testing.assert_allclose(predictions.probabilities, at_once.probabilities, atol=1e-5)


def test_an_early_start_takes_what_there_is_and_follows_the_folder(model, photos, embedded):
    project = Project(photos, model=model)
    project.features.early = True
    project.label(truth(project.suggest(6)))
    assert sum(embedded) == len(project.predict()["path"]) == 10
    write_classes(photos, [2], 3)
    (photos / project.features.embedded().entries[0].name).unlink()
    assert (project.rescan(), project.rescan()) == (True, False)
    while project.features.remaining:
        project.features.embed_more()
    fresh = Project(photos, model=model).features.embedded()
    assert project.predict()["path"] == sorted(entry.name for entry in fresh.entries)
    np.testing.assert_allclose(project.features.of(fresh.entries)[1], fresh.rows[:], atol=1e-5)


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
def test_deep_images_share_one_range_however_late_they_come(model, photos, embedded, monkeypatch):
    monkeypatch.setattr(features, "_shuffled", lambda entries: sorted(entries))
    for name, gain in (("y_dim", 3), ("z_bright", 16)):
        tifffile.imwrite(photos / f"{name}.tif", stripes(0, 0).astype("u2") * gain)
    stepwise, at_once = (Project(photos, model=model).features for _ in range(2))
    for count in (10, 41, 42):
        stepwise.embedded(count)
    np.testing.assert_allclose(stepwise.embedded().rows[:], at_once.embedded().rows[:], atol=1e-5)
    assert stepwise.model.preprocessing.pixel_range == (0, 4095)


def test_an_accepted_label_stays_accepted_in_the_export_and_in_corrections(
    project, photos, tmp_path
):
    path = next(row.path for row in project.predict().rows if not row.given)
    project.accept(path)
    project.classifier().save(tmp_path / "c.ulda")
    exported = Project(photos, model=Classifier.load(tmp_path / "c.ulda")).predict()
    assert exported["origin"] == project.predict()["origin"]
    frame = pd.DataFrame(exported).set_index("path")
    own = frame.index[frame["origin"].str.startswith("you")][0]
    frame.loc[own, "label"] = "corrected"
    frame.to_csv(tmp_path / "p.csv")
    with pytest.warns(UldaWarning, match="only the 1 that"):
        both = Project(
            photos, [project.record.path, tmp_path / "p.csv"], model=project.features.model
        )
    events = both.answers().events
    assert (events[own].cells["label"], events[path].origin) == ("corrected", "accepted")


def test_past_a_fits_limit_the_commonest_class_gives_way(model, photos, monkeypatch):
    monkeypatch.setattr("ulda_jax.labelling.examples._MOST_OWN", 7)
    paths = [f"kind00/{n}.png" for n in range(10)] + ["kind04/0.png", "kind04/1.png"]
    project = Project(photos, truth(paths), model=model)
    assert sorted(project.classifier().examples.answers) == ["kind00"] * 5 + ["kind04"] * 2
    assert sum(row.given for row in project.predict().rows) == 12
