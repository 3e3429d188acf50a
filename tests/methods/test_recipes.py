"""Each method's recipe, from a folder with no labels to every command that takes a model."""

import dataclasses
import importlib.util
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from experiments import embed, evaluate, export, predict, suggest
from experiments.support.options import recipe
from tests.helpers import Tiny, read_rows, tiny_config, true_labels
from ulda_jax import UldaError, backbones, load_model, train
from ulda_jax.recipes import parts

SMALL = {
    "deepcluster": {"clusters": 6, "ways": 3},
    "acai": {},
    "aal_maml": {"ways": 2, "queries": 1, "inner_steps": 2, "finetune_steps": 2},
}


@pytest.mark.slow
@pytest.mark.parametrize("method", SMALL)
def test_a_recipe_resumes_exactly_and_every_command_opens_its_run(
    method, benchmark_folder, photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    # Conv4's second derivatives take a minute to compile.
    monkeypatch.setitem(parts.BACKBONES, "conv4_adaptable", backbones.adaptable(Tiny))
    Path("flat").mkdir()
    for number, file in enumerate(sorted((benchmark_folder / "train").rglob("*.png"))):
        shutil.copy(file, f"flat/{number}.png")
    lengths = {"epochs": 2, "episodes_per_epoch": 2, "episodes_per_step": 1, "save_seconds": 0}
    config = dataclasses.replace(
        recipe("omniglot.flags", f"baseline_{method}.flags"),
        **SMALL[method] | lengths | {"data": "flat", "image_size": 16, "crop_padding": 1},
    )
    unbroken, steps = list(train(config, "unbroken")), train(config, "run")
    rows = [next(steps) for _ in range(3)]
    steps.close()
    assert rows + list(train(config, "run")) == unbroken
    assert load_model("run").digest == load_model("unbroken").digest

    scoring = ["--ways=2", "--shots=1", "--queries=2", "--episodes=10", "--output=scores.json"]
    assert evaluate.command(["--model=run", "--data=photos", *scoring]) == 0
    assert json.loads(Path("scores.json").read_text())["results"][0]["accuracy"] > 60
    given = ["--model=run", "--images=photos"]
    assert embed.command(given) == 0
    with np.load("features.npz") as arrays:
        assert len(np.unique(arrays["features"], axis=0)) == 40
    assert suggest.command([*given, "--budget=4"]) == 0
    assert len(read_rows(Path("labels.csv"))) == 4
    given.append(f"--labels={true_labels(Path('known.csv'), photos, 3)}")
    assert predict.command(given) == 0
    onnx = importlib.util.find_spec("jax2onnx") is not None
    assert export.command([*given, f"--onnx={onnx}"]) == 0
    assert Path("classifier.onnx").exists() == onnx
    assert predict.command(["--model=classifier.ulda", "--images=photos", "--output=2.csv"]) == 0
    assert read_rows(Path("2.csv")) == read_rows(Path("predictions.csv"))


def test_deepcluster_refuses_a_sampler_that_has_no_clusters(benchmark_folder, tmp_path):
    with pytest.raises(UldaError, match="clusters of sampler=reclustered"):
        next(train(tiny_config(benchmark_folder, objective="deepcluster"), tmp_path))
