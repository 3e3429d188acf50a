"""What a run says of its results."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

from tests.helpers import TINY, stripes, tiny_config, write_classes
from ulda_jax import UldaWarning, evaluate, train


def test_classes_that_training_saw_are_not_passed_off_as_unseen(tmp_path):
    write_classes(tmp_path / "data/train", range(6), 4)
    write_classes(tmp_path / "data/test", range(4, 10), 4)
    with pytest.warns(UldaWarning, match="2 of the 6 classes .* not unseen classes"):
        list(train(tiny_config(tmp_path / "data", epochs=0), tmp_path / "run"))
    summary = json.loads((tmp_path / "run/results.json").read_text())
    assert summary["shared_classes"] == ["kind04", "kind05"]
    assert "no few-shot result" in summary["warning"]
    with pytest.warns(UldaWarning, match="not unseen classes"):
        evaluate(tmp_path / "run", backbone=TINY, episodes=5)


def test_resuming_with_fewer_ways_leaves_validation_as_it_was(benchmark_folder, tmp_path):
    config = tiny_config(benchmark_folder)
    whole, steps = list(train(config, tmp_path / "whole")), train(config, tmp_path / "broken")
    rows = [next(steps) for _ in range(4)]
    steps.close()
    changed = dataclasses.replace(config, eval_ways=(2,), val_ways=3)
    assert rows + list(train(changed, tmp_path / "broken")) == whole
    assert json.loads((tmp_path / "broken/results.json").read_text())["results"][0]["ways"] == 2


@pytest.mark.parametrize(
    ("classes", "asked", "ways"), [(24, {}, 20), (24, {"val_ways": 5}, 5), (7, {}, 7)]
)
def test_validation_takes_twenty_ways_or_all_that_there_are(tmp_path, classes, asked, ways):
    labels = np.arange(3 * classes) // 3
    pixels = np.stack([stripes(kind, i) for i, kind in enumerate(labels)])[..., None]
    config = tiny_config("", epochs=1, eval_episodes=0, **asked)
    *_, last = train(config, tmp_path, images={"train": pixels, "val": (pixels, labels)})
    assert last["val_ways"] == ways
    assert 0 < last["val_ci95"] < 10


def test_copies_change_neither_validation_nor_the_results(benchmark_folder, tmp_path):
    data = shutil.copytree(benchmark_folder, tmp_path / "data")
    for file in [*data.glob("val/*/*"), *data.glob("test/*/[012].png")]:
        shutil.copy(file, file.with_name(f"copy of {file.name}"))
    with pytest.warns(UldaWarning, match="as copies of another in their class"):
        rows = list(train(tiny_config(data, epochs=1), tmp_path / "copied"))
    assert rows == list(train(tiny_config(benchmark_folder, epochs=1), tmp_path / "clean"))
    copied, clean = (
        json.loads((tmp_path / run / "results.json").read_text()) for run in ("copied", "clean")
    )
    assert (copied["results"], copied["copies"], clean["copies"]) == (clean["results"], 18, 0)
