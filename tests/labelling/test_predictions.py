"""The table of predictions: whose labels it holds, and when it may be written over."""

import re
import shutil
from pathlib import Path

import pytest

from experiments import export, predict
from tests.helpers import SAMPLE_RUN, read_rows, true_labels, write_labels
from ulda_jax import Classifier, Project, UldaError, UldaWarning, fit_classifier
from ulda_jax.importers.tables import write_table
from ulda_jax.labelling.outputs import check_replaceable, write_predictions

COMMON = [f"--model={SAMPLE_RUN}", "--images=photos"]


@pytest.fixture(autouse=True)
def labelled(photos, monkeypatch):
    """Three true labels a class, and one that is wrong."""
    monkeypatch.chdir(photos.parent)
    with true_labels(Path("labels.csv"), photos, 3).open("a") as table:
        table.write("kind00/5.png,kind14\n")


def test_a_users_label_stands_wherever_a_copy_of_its_image_lies(model, photos):
    fit_classifier(model, "labels.csv", photos).save("c.ulda")
    shutil.copy(photos / "kind00/5.png", photos / "renamed.png")
    rows = {row.path: row for row in Classifier.load("c.ulda").predict(photos, unknown=True)}
    for row in (rows["kind00/5.png"], rows["renamed.png"]):
        assert (row.label, row.runner_up) == ("kind14", "kind00")
        assert row.note == "your label; the model says kind00"
        assert row.confidence < 0.5
    assert [row.label for row in rows.values() if row.given].count("unknown") == 0
    assert all(row.runner_up not in ("", row.label) for row in rows.values())


def test_copies_in_two_classes_are_named(model, photos):
    shutil.copy(photos / "kind00/0.png", photos / "kind04/0.png")
    with pytest.warns(UldaWarning, match="kind00/0.png and kind04/0.png are copies of one file"):
        rows = fit_classifier(model, "labels.csv", photos).predict(photos)
    assert (rows[0].given, rows[10].given) == (False, False)  # it knows only their content
    rows = Project(photos, "labels.csv", model=model).predict().rows
    assert (rows[0].label, rows[10].label) == ("kind00", "kind04")


def test_corrected_predictions_add_only_the_corrections(capsys):
    assert predict.command([*COMMON, "--labels=labels.csv"]) == 0
    assert re.search(
        r"second look.*\n\n.*\n.*\n\| kind00/5.png +\| kind14 +\| kind00", capsys.readouterr().out
    )
    rows = read_rows(Path("predictions.csv"))
    rows[5]["label"], rows[6]["note"], rows[17]["label"] = "kind00", "ok", "other"
    write_table(Path("predictions.csv"), list(rows[0]), (row.values() for row in rows))
    assert predict.command([*COMMON, "--labels=predictions.csv", "--output=2.csv"]) == 0
    out, err = capsys.readouterr()
    assert "of its 40 rows, only the 3 that you changed or confirmed" in err
    assert "15 labelled images in 5 classes" in out
    arguments = ["--labels=labels.csv", "--audit=predictions.csv", "--output=2.csv"]
    assert predict.command([*COMMON, *arguments]) == 1
    assert "no random sample" in capsys.readouterr().err


def test_a_sample_that_is_brought_is_scored_without_its_answers_and_stands(model, photos, capsys):
    audit = [("kind00/8.png", "kind00"), ("kind04/8.png", "kind04"), ("kind09/8.png", "new")]
    write_labels(Path("audit.csv"), [*audit, ("kind14/8.png", "")])
    assert predict.command([*COMMON, "--labels=labels.csv", "--audit=audit.csv"]) == 0
    out = capsys.readouterr().out
    for line in (
        "16 labelled images in 5",
        "3 images of your own sample",
        "new taken for kind09: 1",
    ):
        assert line in out
    assert read_rows(Path("predictions.csv"))[28]["origin"] == "you: new"
    fit_classifier(model, "labels.csv", photos).save("c.ulda")
    assert predict.command(["--model=c.ulda", "--images=photos", "--audit=audit.csv"]) == 0
    assert "16 labelled images in 5" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kind04/9.png,kind04", "kind04/9.png,kind09"),
        ("kind04/9.png,kind04", "kind04/9.png,"),
        (",,model: kind04", ",ok,model: kind04"),
        (",,model: kind04", ",look again,model: kind04"),
        ("says kind00", "says kind00 but it is blurred"),
        ("runner_up", "runner_up,mine"),
        ("path,", "Plate 4\npath,"),
    ],
)
def test_predictions_are_written_over_only_until_they_are_edited(
    model, photos, monkeypatch, old, new
):
    table = Path("p.csv")
    write_predictions(table, Project(photos, "labels.csv", model=model).predict())
    check_replaceable(table)
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(Path("empty").absolute()))
        check_replaceable(table)
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(UldaError, match="left alone"):
        check_replaceable(table)


@pytest.mark.parametrize(
    ("command", "name", "output"),
    [
        (predict, "mine.csv", "mine.csv"),
        (predict, "mine.json", "mine.csv"),
        (predict, "mine.html", "mine.csv"),
        (export, "mine.onnx", "mine.ulda"),
    ],
)
def test_no_other_file_of_the_users_is_written_over(capsys, command, name, output):
    Path(name).write_text("day,weight\n1,4.5\n")
    assert command.command([*COMMON, "--labels=labels.csv", f"--output={output}"]) == 1
    assert "left alone" in capsys.readouterr().err
    assert Path(name).read_text() == "day,weight\n1,4.5\n"
