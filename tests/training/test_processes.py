"""What only real processes show: signals, full disks, devices and hosts."""

import resource
import shutil
import signal
import socket
import time
from functools import partial

import numpy as np
import pytest

from tests.helpers import as_flags, finish, start, tiny_settings
from ulda_jax.store import checkpoints
from ulda_jax.store.metrics import read_metrics
from ulda_jax.store.model import tree_digest

pytestmark = pytest.mark.slow
STEPS = 1200


@pytest.fixture(scope="module")
def flags(benchmark_folder):
    settings = tiny_settings(
        benchmark_folder,
        epochs=4,
        episodes_per_epoch=STEPS,
        val_episodes=0,
        eval_episodes=0,
        optimizer="sgd",  # Adam would hide gradients that are summed in place of averaged
        learning_rate=1e-3,
    )
    return lambda workdir, **more: as_flags(**settings | more, workdir=workdir)


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    finish(start("train", flags(workdir)))
    return workdir


def outcome(workdir):
    saved = checkpoints.restore(workdir / "checkpoints")
    return tree_digest(checkpoints.subtree(saved, "state")), read_metrics(workdir)


def losses(workdir):
    return [row["loss"] for row in read_metrics(workdir)]


def wait_until(process, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_after_signals_and_a_full_disk_the_run_ends_as_an_unbroken_one(flags, unbroken, tmp_path):
    saved = tmp_path / "checkpoints"

    process = start("train", flags(tmp_path))
    wait_until(process, lambda: read_metrics(tmp_path))
    process.send_signal(signal.SIGTERM)
    assert "The same command resumes" in finish(process, 143)
    (stopped_at,) = checkpoints.saved_steps(saved)[:1]
    assert stopped_at == len(read_metrics(tmp_path)) < STEPS

    def fill_the_disk():  # room for the logs, but not for a checkpoint
        room = (tmp_path / "metrics.jsonl").stat().st_size + 20_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    no_cache = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    output = finish(start("train", flags(tmp_path), no_cache, preexec_fn=fill_the_disk), 1)
    assert "File too large" in output
    assert "Traceback" not in output
    assert checkpoints.saved_steps(saved)[0] == stopped_at

    process = start("train", flags(tmp_path))
    wait_until(process, lambda: any(saved.glob("*tmp*")))  # in the middle of a save
    process.kill()
    finish(process, -signal.SIGKILL)
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9')

    assert "Resuming from step" in finish(start("train", flags(tmp_path)))
    assert outcome(tmp_path) == outcome(unbroken)
    assert not any(saved.glob("*tmp*"))


@pytest.mark.parametrize(
    ("recipe", "counts"),
    [
        ({"backbone": "conv4", "query_augment": ("r",), "rotation_classifier": "release"}, (3, 4)),
        ({"objective": "many_way", "head": "normalised", "neighbours": 2}, (32,)),
    ],
)
def test_any_number_of_devices_gives_the_losses_of_one(flags, tmp_path, recipe, counts):
    for count in (1, *counts):
        short = flags(
            tmp_path / str(count), epochs=2, episodes_per_epoch=12, learning_rate=0.01, **recipe
        )
        output = finish(start("train", short, {"JAX_NUM_CPU_DEVICES": str(count)}))
        assert f"with {count} × cpu" in output
        np.testing.assert_allclose(losses(tmp_path / str(count)), losses(tmp_path / "1"), atol=1e-3)


def start_hosts(flags, workdirs, env=(), devices=(1, 1, 1)):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        start(
            "train",
            flags(workdir, coordinator=address, hosts=len(workdirs), host_id=host),
            dict(env) | {"JAX_NUM_CPU_DEVICES": str(devices[host])},
        )
        for host, workdir in enumerate(workdirs)
    ]


def test_three_hosts_match_one_stop_together_and_resume_on_other_devices(flags, unbroken, tmp_path):
    workdir, unused = tmp_path / "first", tmp_path / "second"
    shutil.copytree(unbroken, workdir)
    shutil.rmtree(workdir / f"checkpoints/{STEPS}")  # one process's checkpoint, from 3/4 of the way
    (workdir / "results.json").unlink()
    # The second host has the folder, as may happen when a pod starts again. The third has two
    # devices, as one of three tasks on two nodes may.
    hosts = start_hosts(flags, [tmp_path / "empty", workdir, unused], devices=(1, 1, 2))
    try:
        wait_until(hosts[1], lambda: 900 < len(read_metrics(workdir)) < STEPS)
        hosts[2].send_signal(signal.SIGTERM)
        assert "The same command resumes" in finish(hosts[1], 143)
        finish(hosts[0], 143), finish(hosts[2], 143)
    finally:
        for host in hosts:
            host.kill()
    assert [path.name for path in tmp_path.iterdir()] == ["first"]
    assert 900 < checkpoints.restore(workdir / "checkpoints")["step"] < STEPS  # saved by host 1
    finish(start("train", flags(workdir), {"JAX_NUM_CPU_DEVICES": "4"}))
    np.testing.assert_allclose(losses(workdir), losses(unbroken), atol=1e-3)


def test_hosts_share_a_samplers_state_and_a_refusal(flags, tmp_path):
    short = partial(flags, epochs=2, episodes_per_epoch=12, neighbours=2, eval_episodes=20)
    finish(start("train", short(tmp_path / "alone")))
    for host in start_hosts(short, [tmp_path / "shared"] * 2, {"XDG_CACHE_HOME": str(tmp_path)}):
        finish(host)
    assert not list(tmp_path.glob("*/compiled/*"))  # or host 0 alone would skip a compilation
    np.testing.assert_allclose(losses(tmp_path / "shared"), losses(tmp_path / "alone"), atol=1e-4)
    for host in start_hosts(partial(short, seed=1), [tmp_path / "shared"] * 2):
        assert "seed was 0 and is now 1" in finish(host, 1)
