"""The estimate, on made-up clocks."""

import numpy as np
import pytest

from experiments.support.time_left import TimeLeft
from ulda_jax import Config
from ulda_jax.training import RunInfo


@pytest.mark.parametrize(("dispatch", "start"), [(1, 0), (1, 130), (25, 0)])
@pytest.mark.parametrize("growth", [1.0, 2.25])
def test_compiling_does_not_count_and_pauses_and_larger_views_do(dispatch, start, growth):
    views = {"view_size": 32, "final_view_size": 48} if growth > 1 else {}
    config = Config(epochs=8, episodes_per_epoch=200, episodes_per_step=1, **views)
    seconds = np.full(1600, 0.1)
    seconds[1200:] *= growth
    seconds[199::200] += 2  # validating and saving
    seconds[::200] += 1  # finding neighbours
    once = np.zeros(1600)
    once[start], once[199] = 25, 9  # compiling the step, and the validation
    arrives = np.repeat(np.cumsum(seconds + once)[dispatch - 1 :: dispatch], dispatch)

    left, said = TimeLeft(RunInfo(config, start, "", 0, 1, 1, dispatch, growth, 0)), {}
    for step in range(start + 1, 1601):
        left.record(step, arrives[step - 1])
        said[step] = left.seconds
    assert said[start + 1] is None
    for step, estimate in said.items():
        if estimate is not None and step % dispatch == 0:
            error = 0.16 if step < 400 else 1e-6  # until a pause has been measured
            spent = 1 if step % 200 else 0  # an epoch's other work counts until that epoch ends
            assert estimate == pytest.approx(seconds[step:].sum() + spent, rel=error, abs=1e-6)
    assert said[start + 4 * dispatch] is not None
