"""Fitting a run to the time, and giving a finished one more epochs."""

import dataclasses

import numpy as np
import pytest

from tests.helpers import tiny_config
from ulda_jax import Config, UldaError, train
from ulda_jax.store.folder import read_record
from ulda_jax.training import budget


@pytest.mark.parametrize(("seconds", "step"), [(600, 0.1), (600, 5.0), (36_000, 0.5), (20, 0.01)])
def test_the_fitted_lengths_fill_the_time(seconds, step):
    fitted = budget.lengths(Config(minutes=1), seconds, step, after_epoch=3.0)
    assert 0.95 * seconds <= fitted.total_steps * step + 3.0 * fitted.epochs <= seconds


def test_the_fitted_lengths_allow_for_larger_final_views():
    config = Config(minutes=1, view_size=32, final_view_size=48, episodes_per_epoch=1600)
    fitted = budget.lengths(config, 1050, 1.0, after_epoch=0.0, final_growth=2.25)
    assert (fitted.epochs, fitted.steps_per_epoch) == (8, 100)  # 6 × 100 + 2 × 225 seconds


def test_a_fitted_run_ends_its_schedule_and_keeps_its_lengths_on_a_resume(
    benchmark_folder, tmp_path, monkeypatch
):
    measure, measured = budget._seconds_per_step, []
    monkeypatch.setattr(budget, "_seconds_per_step", lambda *x: measured.append(measure(*x)) or 300)
    config = tiny_config(
        benchmark_folder, minutes=62, schedule="cosine", val_episodes=0, eval_episodes=0
    )
    steps = train(config, tmp_path)
    rows = [next(steps) for _ in range(4)]
    steps.close()
    rows += train(config, tmp_path)
    assert len(measured) == 1
    assert len(rows) == read_record(tmp_path).config.total_steps == 12
    assert rows[-1]["learning_rate"] < 0.2 * config.learning_rate
    with pytest.raises(UldaError, match="minutes was 62"):
        next(train(dataclasses.replace(config, minutes=5), tmp_path))


def test_a_finished_run_takes_more_epochs_with_a_schedule_of_their_own(benchmark_folder, tmp_path):
    config = tiny_config(benchmark_folder, schedule="cosine")
    first = list(train(config, tmp_path))
    more = list(train(dataclasses.replace(config, epochs=4), tmp_path))
    assert [row["step"] for row in more] == list(range(9, 17))
    np.testing.assert_allclose(*([row["learning_rate"] for row in x] for x in (first, more)))
    assert list(train(dataclasses.replace(config, epochs=4), tmp_path)) == []


def test_minutes_that_leave_no_time_to_train_are_refused(benchmark_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "_seconds_per_step", lambda _: 600)
    with pytest.raises(
        UldaError, match=r"minutes=60 leaves no time.*more than 1\d\d(\.\d)? minutes"
    ):
        next(train(tiny_config(benchmark_folder, minutes=60), tmp_path))
    assert not list(tmp_path.glob("[!.]*"))
