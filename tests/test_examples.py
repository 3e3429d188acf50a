"""The scripts in docs/examples."""

import ast
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import ulda_jax
from tests.helpers import OPTIMISED, ROOT, tiny_config
from ulda_jax.store import checkpoints
from ulda_jax.store.metrics import read_metrics
from ulda_jax.store.model import tree_digest

EXAMPLES = ROOT / "docs" / "examples"


def printed(name, folder):
    environment = os.environ | OPTIMISED | {"PYTHONPATH": str(ROOT)}
    script = [sys.executable, EXAMPLES / name]
    done = subprocess.run(script, env=environment, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [float(line.split()[-1]) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_examples_are_short_and_use_public_names_alone(script):
    assert len(script.read_text().splitlines()) < 60
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ulda_jax"):
            assert node.module == "ulda_jax"
            assert {name.name for name in node.names} <= set(ulda_jax.__all__)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ulda_jax.__all__:
            owner = getattr(ulda_jax, node.value.id)
            assert not inspect.ismodule(owner) or node.attr in owner.__all__


@pytest.mark.slow
def test_a_loop_of_ones_own_learns_alike_on_one_device_and_on_four(tmp_path):
    (*one, accuracy), (*four, accuracy_on_four) = (
        printed(name, tmp_path) for name in ("own_loop.py", "four_devices.py")
    )
    assert np.mean(one[-20:]) < one[0] - 0.5
    np.testing.assert_allclose(four[:3], one[:3], atol=2e-3)
    np.testing.assert_allclose(np.mean(four[-20:]), np.mean(one[-20:]), atol=0.1)
    assert min(accuracy, accuracy_on_four) > 45


@pytest.mark.slow
def test_the_momentum_teacher_learns_and_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(EXAMPLES / "momentum_teacher.py"), run_name="__main__")
    whole, broken = tmp_path / "runs/moco", tmp_path / "broken"
    summary = json.loads((whole / "results.json").read_text())
    assert summary["results"][0]["accuracy"] > summary["untrained"][0]["accuracy"] + 5

    def training():
        objective = script["momentum_teacher"]()
        return ulda_jax.train(script["config"], broken, views=script["views"], objective=objective)

    steps = training()
    while next(steps)["step"] < 110:
        pass
    steps.close()
    assert [row["step"] for row in training()] == list(range(101, 201))
    assert read_metrics(broken) == read_metrics(whole)
    states = [
        checkpoints.subtree(checkpoints.restore(run / "checkpoints"), "state")
        for run in (whole, broken)
    ]
    assert states[0]["objective"]["queue"].any()
    assert tree_digest(states[0]) == tree_digest(states[1])


def test_the_api_reference_is_that_of_the_docstrings():
    """If not, run `python docs/write_api.py`."""
    script = runpy.run_path(str(ROOT / "docs/write_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


@pytest.mark.slow
def test_the_parts_in_the_docs_work_by_name(benchmark_folder, tmp_path, monkeypatch):
    page = (ROOT / "docs/research.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", page, re.S)[1])
    monkeypatch.syspath_prepend(tmp_path)
    named = {"head": "mine:manhattan", "query_augment": ("crop", "mine:noise")}
    config = tiny_config(benchmark_folder, episodes_per_epoch=80, learning_rate=0.02, **named)
    losses = [row["loss"] for row in ulda_jax.train(config, tmp_path / "run")]
    assert np.mean(losses[-10:]) < np.mean(losses[:3])


@pytest.mark.slow
def test_the_program_in_the_readme_learns(capsys):
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[-1], {})
    assert float(re.search(r"accuracy=([\d.]+)", capsys.readouterr().out)[1]) > 70


def test_the_notebook_predicts_digits_from_an_array(capsys):
    script = runpy.run_path(str(EXAMPLES / "notebook.py"))
    right = np.mean(script["frame"]["label"].astype(int) == script["truth"])
    assert right > 0.7
    assert script["accuracy"]["low"] <= right <= script["accuracy"]["high"]
    assert len(capsys.readouterr().out) < 1000


@pytest.mark.slow
def test_the_project_program_runs_on_steel(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(real_data("fields/steel.tar.xz")) as archive:
        archive.extractall(members=[m for m in archive if m.isfile()][::6], filter="data")
    (tmp_path / "steel").rename("photos")
    script = runpy.run_path(str(EXAMPLES / "project.py"))
    truth, report = script["truth"], script["report"]
    rows = ulda_jax.Classifier.load("classifier.ulda").predict("photos")
    assert np.mean([row.label == truth[row.path] for row in rows]) > 0.95
    events = script["project"].answers().events
    accepted = [path for path, event in events.items() if event.origin == "accepted"]
    assert [row.path for row in rows if row.author == "accepted"] == sorted(accepted) != []
    for name, share in report["shares"].items():
        assert share["low"] <= np.mean([x == name for x in truth.values()]) <= share["high"]
