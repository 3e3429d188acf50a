"""Joining the other hosts of a job: by an address, under Slurm, or on a TPU pod."""

import ipaddress
import os
import re
import signal
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

import jax
import numpy as np

from ulda_jax import UldaError

_PORT = 8476  # JAX's own choice on a pod


def join_hosts(coordinator: str, hosts: int, host_id: int) -> None:
    """`auto` leaves it to JAX to find the cluster."""
    if not coordinator or (coordinator == "auto" and _is_lone_slurm_task(os.environ)):
        return
    options: dict[str, object] = {"local_device_ids": slurm_gpus(os.environ)}
    if coordinator != "auto":
        address, listen_on = coordinator_addresses(coordinator)
        options |= {"coordinator_address": address, "coordinator_bind_address": listen_on}
        options |= {"num_processes": hosts, "process_id": host_id}
        options["cluster_detection_method"] = "deactivate"
    elif "SLURM_STEP_NODELIST" in os.environ:
        options["cluster_detection_method"] = "slurm"
    # Only host 0 writes to the cache. GPU hosts tune their kernels together as they compile, so
    # they would wait for ever for one that found the step there.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's cannot end this wait
    try:
        jax.distributed.initialize(**options)  # type: ignore[arg-type]
    except ValueError as error:
        raise UldaError(
            f"--coordinator={coordinator} found no cluster ({str(error).rstrip('.')}). Give host "
            "0's ADDRESS:PORT, with --hosts and --host_id."
        ) from error
    finally:
        signal.signal(signal.SIGINT, interrupt)


def coordinator_addresses(text: str) -> tuple[str, str]:
    """Where the hosts find the coordinator, and where host 0 listens: there alone, if it can."""
    try:
        url = urlsplit(f"//{text}")
        name, port = url.hostname, url.port or _PORT
        if not name or url.netloc != text:
            raise ValueError(text)
        found = [ipaddress.ip_address(x[4][0]) for x in socket.getaddrinfo(name, port)]
    except ValueError as error:
        raise UldaError(f"--coordinator must be auto or ADDRESS:PORT, not {text}.") from error
    except socket.gaierror as error:
        raise UldaError(f"Cannot find the coordinator {name}: {error.strerror}.") from error
    address = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    # Debian and Ubuntu give a host's own name the address 127.0.1.1, which no other can reach.
    meant_local = name == "localhost" or name in map(str, found)
    hidden = not meant_local and any(x.is_loopback for x in found)
    return address, f"[::]:{port}" if hidden else address


def _is_lone_slurm_task(environment: Mapping[str, str]) -> bool:
    """A batch script is one process. Only `srun` starts a task on each node."""
    if "SLURM_JOB_ID" not in environment or "SLURM_STEP_NODELIST" in environment:
        return False
    if "OMPI_COMM_WORLD_SIZE" in environment:  # mpirun started them, and JAX knows it
        return False
    if (nodes := int(environment.get("SLURM_JOB_NUM_NODES", 1))) > 1:
        raise UldaError(
            f"This job has {nodes} nodes. Put srun before the command, to use them all."
        )
    return True


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. Left to itself, JAX gives each task one."""
    visible = environment.get("CUDA_VISIBLE_DEVICES", environment.get("ROCR_VISIBLE_DEVICES"))
    in_step = "SLURM_STEP_NUM_NODES" in environment
    if not (in_step and visible) or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    gpus, task = list(range(len(visible.split(",")))), int(environment["SLURM_LOCALID"])
    if each := _gpus_per_task(environment):
        return gpus if len(gpus) <= each else gpus[each * task :][:each] or gpus[:each]
    tasks = _tasks_on_this_node(environment)
    listed = environment.get("SLURM_STEP_GPUS", "").count(",") + 1
    if len(gpus) < max(tasks, listed, int(environment.get("SLURM_GPUS_ON_NODE", 0))):
        return gpus  # it is bound to its own
    return np.array_split(gpus, tasks)[task].tolist()


def _gpus_per_task(environment: Mapping[str, str]) -> int:
    """0 if the job does not say. Slurm has three ways to, such as `a100:2`."""
    for name, pattern in (
        ("SLURM_GPUS_PER_TASK", r"(\d+)$"),
        ("SLURM_TRES_PER_TASK", r"gpu(?::[^:=,]+)?[:=](\d+)(?:,|$)"),
        ("SLURM_GPU_BIND", r"per_task:(\d+)"),
    ):
        if said := re.search(pattern, environment.get(name, "")):
            return int(said[1])
    return 0


def _tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """`2(x3),1` is two tasks on each of three nodes, and one on a fourth."""
    listed = environment.get("SLURM_STEP_TASKS_PER_NODE", environment.get("SLURM_TASKS_PER_NODE"))
    if not listed:
        return -(-int(environment["SLURM_NTASKS"]) // int(environment["SLURM_STEP_NUM_NODES"]))
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed)
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    return counts[int(environment.get("SLURM_NODEID", 0))]
