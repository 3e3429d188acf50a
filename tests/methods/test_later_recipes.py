"""The overlays of the later methods, and the study that compares them."""

import json
from dataclasses import replace

import jax
import optax
import pytest

from experiments import ablate
from experiments.studies import training
from experiments.studies.later import METHODS
from experiments.support.options import recipe
from tests.helpers import SAMPLE_RUN, as_flags, tiny_config, tiny_settings
from ulda_jax import Learner, UldaError, train
from ulda_jax.recipes import parts


@pytest.mark.parametrize("method", METHODS)
def test_an_overlay_keeps_the_budget_and_fits_views_that_grow(method):
    for base in ("omniglot_fast.flags", "mini_fast.flags"):
        plain, config = recipe(base), recipe(base, f"method_{method}.flags")
        assert parts.base_name(config.objective) == method
        assert set(config.differences(plain)) == {"objective", "eval_head"}

    def shapes(side):
        network = parts.backbone("conv4")
        objective = parts.objective(replace(config, view_size=side), network, False)
        learner = Learner(network, objective, optax.identity())
        return jax.eval_shape(lambda: learner.init(jax.random.key(0), (side, side, 3)))

    assert shapes(config.view_size) == shapes(config.final_view_size)


def test_a_teacher_that_would_be_ignored_or_misled_is_refused(benchmark_folder, tmp_path, model):
    config = tiny_config(
        benchmark_folder, teacher=SAMPLE_RUN, invert=not model.preprocessing.invert
    )
    with pytest.raises(UldaError, match="teacher is for objective=distil"):
        next(train(config, tmp_path))
    with pytest.raises(UldaError, match="needs channels=1 and invert="):
        next(train(replace(config, objective="distil"), tmp_path))


@pytest.mark.slow
def test_the_study_runs_a_row_at_a_time_and_resumes(benchmark_folder, tmp_path, monkeypatch):
    settings = tiny_settings(benchmark_folder, epochs=1, episodes_per_epoch=80, val_episodes=0)

    def rows(*only):
        flags = as_flags(**settings, study="methods", workdir=tmp_path, only=only)
        assert ablate.command(flags) == 0
        return {
            x["variant"]: x for x in json.loads((tmp_path / "results.json").read_text())["rows"]
        }

    first = rows("distil")["distil"]
    assert str(tmp_path / "unisiam") in (tmp_path / "distil/seed0/run.json").read_text()
    assert first["measures"]["5-way 1-shot (%)"] > 50
    assert first["measures"]["5-way 1-shot, transductive (%)"] > 50
    monkeypatch.setattr(training, "run_training", lambda *_: pytest.fail("trained again"))
    assert rows("unisiam", "distil")["distil"] == first


@pytest.mark.slow
def test_a_teacher_and_a_memory_resume_exactly(benchmark_folder, tmp_path):
    objective = "beclr(width=16, memory=30, clusters=3, warm_up=0)"
    config = tiny_config(benchmark_folder, objective=objective, val_episodes=0, eval_episodes=0)
    unbroken, steps = list(train(config, tmp_path / "unbroken")), train(config, tmp_path / "run")
    rows = [next(steps) for _ in range(config.steps_per_epoch)]
    steps.close()
    assert rows + list(train(config, tmp_path / "run")) == unbroken
    assert unbroken[0]["neighbours"] == 0 < unbroken[-1]["neighbours"]
