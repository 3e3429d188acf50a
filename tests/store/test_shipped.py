"""The trained networks that come with the package."""

import json
import shutil

import pytest

from experiments.studies import ship
from tests.helpers import OPTIMISED, ROOT, SAMPLE_RUN, SAMPLES, finish, start
from ulda_jax import UldaError, evaluate, load_model
from ulda_jax.analysis import epochs
from ulda_jax.store import read_record, shipped


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "FOLDER", tmp_path / "networks")
    monkeypatch.chdir(tmp_path)
    return shipped.FOLDER


def test_a_shipped_run_opens_by_its_name_with_its_own_episodes(package, model, benchmark_folder):
    assert ship.command([f"--run={SAMPLE_RUN}", "--name=sample"]) == 0
    assert (load_model("sample").digest, load_model("sample").source.name) == (
        model.digest,
        "sample",
    )
    assert load_model("sample@32").preprocessing.size == 32
    tasks = {"data": benchmark_folder, "queries": 3, "episodes": 20}
    assert evaluate("sample", **tasks) == evaluate(SAMPLE_RUN, **tasks)
    assert len(epochs.of_table(package / "sample/curve.csv")) == 1
    with pytest.raises(UldaError, match="Give best, sample, a folder"):
        load_model("smaple")
    shutil.copytree(SAMPLE_RUN, "sample")
    assert load_model("sample").source.location == "sample"


def test_an_unfinished_run_is_not_shipped(package, capsys):
    assert ship.command([f"--run={SAMPLES / 'run_v3_halfway'}", "--name=half"]) == 1
    assert "has not finished" in capsys.readouterr().err
    assert not package.exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped.names())
def test_evaluate_gives_the_figures_of_the_readme(name, real_data, tmp_path):
    real_data(read_record(shipped.FOLDER / name).config.data)
    flags = [f"--model={name}", "--ways=5", "--shots=1,5", f"--output={tmp_path / 'r.json'}"]
    finish(start("evaluate", flags, OPTIMISED))
    measured = [x["accuracy"] for x in json.loads((tmp_path / "r.json").read_text())["results"]]
    lines = (ROOT / "README.md").read_text("utf-8").splitlines()
    (row,) = (x.split("|") for x in lines if x.startswith("|") and f"`--model={name}`" in x)
    assert measured == pytest.approx([float(cell) for cell in row[3:5]], abs=0.06)
