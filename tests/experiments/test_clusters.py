"""What is asked of `jax.distributed`, which is replaced here, so that nothing is contacted."""

import os
import socket

import jax
import pytest

from experiments.support import clusters
from ulda_jax import UldaError

STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_NODES": "2", "SLURM_STEP_NODELIST": "n[1-2]"}
UNEVEN = {"SLURM_STEP_TASKS_PER_NODE": "2,1"}
FIRST = {"SLURM_LOCALID": "0"}


@pytest.mark.parametrize(
    ("tasks", "visible", "more", "expected"),
    [
        (2, "0,1,2,3", FIRST, [0, 1, 2, 3]),
        (4, "4,5,6,7", {}, [2, 3]),
        (8, "0,1,2,3", {}, [1]),
        (8, "3", {}, [0]),
        (2, "", {}, None),
        (3, "0,1,2,3", UNEVEN | FIRST | {"SLURM_NODEID": "0"}, [0, 1]),
        (3, "0,1,2,3", UNEVEN | {"SLURM_NODEID": "0"}, [2, 3]),
        (3, "0,1,2,3", UNEVEN | FIRST | {"SLURM_NODEID": "1"}, [0, 1, 2, 3]),
        (6, "0,1,2,3", FIRST | {"SLURM_STEP_TASKS_PER_NODE": "3(x2)", "SLURM_NODEID": "1"}, [0, 1]),
        (6, "0,1,2,3", {"SLURM_STEP_TASKS_PER_NODE": "3(x2)", "SLURM_NODEID": "1"}, [2]),
        (4, "2,3", {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        (4, "0,1,2,3", {"SLURM_GPUS_PER_TASK": "a100:2"}, [2, 3]),  # --gpu-bind=none
        (4, "2,3", {"SLURM_TRES_PER_TASK": "cpu=8,gres/gpu=2"}, [0, 1]),
        (4, "2,3", {"SLURM_GPU_BIND": "per_task:2"}, [0, 1]),
        (4, "2,3", {"SLURM_GPUS_ON_NODE": "4"}, [0, 1]),  # --gpu-bind=closest
    ],
)
def test_slurm_tasks_share_out_all_the_gpus_of_two_nodes(tasks, visible, more, expected):
    task = {"SLURM_NTASKS": str(tasks), "SLURM_LOCALID": "1", "CUDA_VISIBLE_DEVICES": visible}
    assert clusters.slurm_gpus(STEP | task | more) == expected


@pytest.fixture
def join(monkeypatch):
    """Gives what JAX was asked for, or None."""
    known = {"node0": "127.0.1.1", "node1": "10.0.0.2", "localhost": "127.0.0.1"}

    def resolve(name, port):
        if name == "absent":
            raise socket.gaierror(-2, "Name or service not known")
        return [(0, 0, 0, "", (known.get(name, name), port))]

    def run(coordinator, **environment):
        asked = []
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            patch.setattr(socket, "getaddrinfo", resolve)
            patch.setattr(jax.config, "update", lambda *_: None)
            patch.setattr(jax.distributed, "initialize", lambda **options: asked.append(options))
            clusters.join_hosts(coordinator, 2, 0)
        return asked[0] if asked else None

    return run


def test_a_batch_script_without_srun_is_one_host(join):
    batch = {"SLURM_JOB_ID": "7", "SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "0,1"}
    assert join("auto", **batch) is None
    with pytest.raises(UldaError, match="2 nodes. Put srun before"):
        join("auto", **batch, SLURM_JOB_NUM_NODES="2")
    asked = join("auto", **batch | STEP, SLURM_NTASKS="2")
    assert asked == {"local_device_ids": [0, 1], "cluster_detection_method": "slurm"}


@pytest.mark.parametrize(
    ("given", "address", "listens_on"),
    [
        ("node1:7000", "node1:7000", "node1:7000"),
        ("node1", "node1:8476", "node1:8476"),
        ("node0:7000", "node0:7000", "[::]:7000"),  # its own name is 127.0.1.1 there
        ("localhost:7000", "localhost:7000", "localhost:7000"),
        ("127.0.0.1", "127.0.0.1:8476", "127.0.0.1:8476"),
        ("[::1]:7000", "[::1]:7000", "[::1]:7000"),
    ],
)
def test_the_coordinator_listens_where_the_others_reach_it(join, given, address, listens_on):
    asked = join(given)
    assert (asked["coordinator_address"], asked["coordinator_bind_address"]) == (
        address,
        listens_on,
    )


@pytest.mark.parametrize(
    "given", ["node1:port", ":7000", "node1:70000", "http://node1:1", "absent"]
)
def test_a_coordinator_that_makes_no_sense_is_named(join, given):
    with pytest.raises(UldaError, match=given):
        join(given)
