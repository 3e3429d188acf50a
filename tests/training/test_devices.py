"""A step that XLA splits. `test_processes.py` runs it on several devices and hosts."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT, tiny_config
from ulda_jax import train
from ulda_jax.training.devices import DeviceGroup

WORK = """
import sys, jax, numpy as np
from tests.helpers import tiny_config
from ulda_jax.training import devices
from ulda_jax.training.feed import dispatches
from ulda_jax.training.loop import open_run

config = tiny_config("", backbone="conv4", episodes_per_step=16)
with open_run(config, sys.argv[1], images=np.zeros((9, 16, 16, 1), "B")) as run:
    steps, shard = next(run.feed.shards(run.sampling.state, dispatches(config, 0)))
    given = run.opened_state, np.int32(0), steps, np.float32(steps), None, devices._stacked(shard)
    step = run.group.partitioned(run.parts.stepper.dispatch)
    print(step.lower(*given).compile().cost_analysis()["flops"])
"""


def test_the_whole_step_gives_the_losses_of_pmap(benchmark_folder, tmp_path, monkeypatch):
    config = tiny_config(benchmark_folder, objective="many_way", val_episodes=0, eval_episodes=0)
    expected = [row["loss"] for row in train(config, tmp_path / "pmap")]
    whole = DeviceGroup.of(config.episodes_per_step)._replace(equal_shares=False)
    monkeypatch.setattr(DeviceGroup, "of", lambda _: whole)
    np.testing.assert_allclose(
        [x["loss"] for x in train(config, tmp_path / "b")], expected, atol=1e-4
    )


@pytest.mark.slow
def test_each_of_32_devices_does_its_share_of_16_episodes(tmp_path):
    def operations_on_each(count):
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(count)}
        command = [sys.executable, "-c", WORK, tmp_path / str(count)]
        return float(subprocess.check_output(command, cwd=ROOT, env=environment))

    assert 9 < operations_on_each(3) / operations_on_each(32) <= 32 / 3 * 1.05
