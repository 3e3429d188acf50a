"""The commands, as a person uses them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments import embed, evaluate, export, predict, suggest, train, visualize
from tests.helpers import (
    OPTIMISED,
    ROOT,
    SAMPLE_RUN,
    TINY,
    as_flags,
    finish,
    read_rows,
    start,
    tiny_settings,
    true_labels,
    write_labels,
)
from ulda_jax.store import shipped
from ulda_jax.store.folder import read_record

MODEL = f"--model={SAMPLE_RUN}"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_folder_to_a_table_of_predictions(photos, capsys):
    assert suggest.command([MODEL, "--images=photos", "--budget=12"]) == 0
    rows = read_rows(Path("labels.csv"))
    assert [row["label"] for row in rows] == [""] * 12
    write_labels(Path("labels.csv"), [(row["path"], row["path"][:6]) for row in rows])

    assert predict.command([MODEL, "--images=photos", "--labels=labels.csv"]) == 0
    assert "Leave-one-out accuracy" not in capsys.readouterr().out
    predicted = read_rows(Path("predictions.csv"))
    assert list(predicted[0]) == ["path", "label", "confidence", "note", "origin", "runner_up"]
    assert sum(row["label"] == row["path"][:6] for row in predicted) >= 38

    assert export.command([MODEL, "--images=photos", "--labels=labels.csv", "--noonnx"]) == 0
    assert predict.command(["--model=classifier.ulda", "--images=photos"]) == 0
    assert read_rows(Path("predictions.csv")) == predicted

    assert embed.command(["--model=classifier.ulda", "--images=photos"]) == 0
    with np.load("features.npz") as arrays:
        assert arrays["features"].shape == (40, 64)
        assert arrays["paths"].tolist() == [row["path"] for row in predicted]


def test_a_table_with_someones_labels_is_never_overwritten(photos, capsys):
    labels, predictions = true_labels(Path("labels.csv"), photos, 2), Path("predictions.csv")
    predicting = [MODEL, "--images=photos", "--labels=labels.csv"]
    assert predict.command(predicting) == 0
    predictions.write_text(predictions.read_text().replace(",kind00,", ",corrected,", 1))
    before = labels.read_bytes(), predictions.read_bytes()
    assert suggest.command([MODEL, "--images=photos"]) == 1
    assert predict.command([*predicting, "--output=labels.csv"]) == 1
    assert predict.command(predicting) == 1
    assert capsys.readouterr().err.count("Choose another output") == 3
    assert (labels.read_bytes(), predictions.read_bytes()) == before


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        (predict, [MODEL], "Give --images"),
        (predict, [MODEL, "--images=photos"], "Give --labels"),
        (predict, [MODEL, "--images=photos", "--labels=photos/kind00"], "2 or more classes"),
        (embed, ["--model=photos", "--images=photos"], "not a run folder"),
        (embed, [MODEL, "--images=absent"], "absent does not exist"),
        (evaluate, [MODEL, "--data=photos"], "need 5 classes, but the data has 4"),
        (suggest, [MODEL, "--images=photos", "--budget=0"], "budget must be"),
        (train, ["--flagfile=folder.flags"], "No data was given"),
    ],
)
def test_errors_are_one_line(photos, capsys, command, arguments, message):
    assert command.command(arguments) == 1
    assert re.search(f"Error: .*{message}.*\n$", capsys.readouterr().err)


@pytest.mark.slow
def test_config_flags_runs_again_and_evaluate_writes_the_same_results(benchmark_folder):
    assert (
        train.command(
            ["--flagfile=omniglot.flags", *as_flags(**tiny_settings(benchmark_folder, eval_ways=5))]
        )
        == 0
    )
    assert train.command(["--flagfile=runs/omniglot/config.flags", "--workdir=again"]) == 0
    assert (
        Path("again/metrics.jsonl").read_text() == Path("runs/omniglot/metrics.jsonl").read_text()
    )
    assert Image.open("again/curves.png").width > 500
    assert (
        evaluate.command(
            ["--model=again", f"--backbone={TINY}", "--episodes=20", "--output=e.json"]
        )
        == 0
    )
    written, expected = (
        json.loads(Path(name).read_text()) for name in ("e.json", "again/results.json")
    )
    assert written["results"] == expected["results"]


@pytest.mark.parametrize(
    "figure",
    [
        "curves",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("episode", "operators", "tsne")),
    ],
)
def test_figures(photos, figure):
    flags = as_flags(
        **tiny_settings(photos, query_augment=("r", "crop")), figure=figure, runs=SAMPLE_RUN
    )
    assert visualize.command([MODEL, *flags]) == 0
    assert np.asarray(Image.open(f"{figure}.png").convert("L")).std() > 10


def test_progress_is_drawn_against_the_images_seen(photos, monkeypatch, capsys):
    assert visualize.command(["--figure=progress", f"--runs={SAMPLE_RUN}"]) != 0
    assert "no accuracy on validation" in capsys.readouterr().err
    shutil.copytree(SAMPLE_RUN, "scored")
    Path("scored/metrics.jsonl").write_text('{"step": 1}\n{"step": 2, "val_accuracy": 61.5}\n')
    figures = []
    monkeypatch.setattr(visualize.plots, "save", lambda figure, _: figures.append(figure))
    assert visualize.command(["--figure=progress", "--runs=scored"]) == 0
    images = 2 * read_record(SAMPLE_RUN).config.images_per_step
    assert figures[0].axes[0].lines[0].get_xydata().tolist() == [[images, 61.5]]


def test_epochs_are_drawn_beside_a_reference_table(monkeypatch, capsys):
    figures, flags = [], ["--figure=epochs", f"--runs={SAMPLE_RUN}", "--reference=log.csv"]
    monkeypatch.setattr(visualize.plots, "save", lambda figure, _: figures.append(figure))
    Path("log.csv").write_text(
        "Log\nVal accuracy;Epoch;train_loss\n31;2;2,5\n;;\n29;1;2.7\n40;60;1\n"
    )
    assert visualize.command(flags) == 0
    (ours, theirs), (_, accuracy) = (panel.lines for panel in figures[0].axes)
    logged = Path(SAMPLE_RUN, "metrics.jsonl").read_text().splitlines()
    assert ours.get_ydata() == pytest.approx([np.mean([json.loads(x)["loss"] for x in logged])])
    assert theirs.get_xydata().tolist() == [[1, 2.7], [2, 2.5]]
    assert accuracy.get_ydata().tolist() == [29, 31]
    for text, cause in [
        ("a,b\n", "needs the columns"),
        ("epoch,train_loss,val_accuracy\n", "no epochs"),
        ("epoch,train_loss,val_accuracy\n1,x,3", "'x'"),
    ]:
        Path("log.csv").write_text(text)
        assert visualize.command(flags) != 0
        assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_the_demo_learns_when_installed_from_a_wheel(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in ("README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, source)
    for name in ("ulda_jax", "experiments"):
        shutil.copytree(ROOT / name, source / name)
    uv = [sys.executable, "-m", "uv"]
    subprocess.run([*uv, "build", "-q", "--wheel", "-p", sys.executable, source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    subprocess.run(
        [*uv, "pip", "install", "-q", "-p", sys.executable, "--no-deps", "--target=site", wheel],
        check=True,
    )
    assert Path("site/ulda_jax/labelling/page.html").exists()
    for file in shipped.FOLDER.rglob("*"):
        assert Path("site", file.relative_to(ROOT)).exists()
    short = as_flags(
        epochs=1,
        episodes_per_epoch=400,
        eval_ways=20,
        eval_shots=1,
        eval_episodes=200,
        val_episodes=0,
    )
    finish(start("train", ["--flagfile=demo.flags", *short], OPTIMISED | {"PYTHONPATH": "site"}))
    summary = json.loads(Path("runs/demo/results.json").read_text())
    assert summary["results"][0]["accuracy"] > summary["untrained"][0]["accuracy"] + 5
