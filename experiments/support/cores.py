"""Training and embedding on all of a CPU's cores."""

import os

import jax
import joblib

from ulda_jax import Config
from ulda_jax.recipes import parts

_MOST_CPU_DEVICES = 8  # each holds the weights and the optimiser's state
# By default XLA starts each operation as early as it can, and so keeps more results at once.
_LEAST_MEMORY = "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
_ONE_THREAD_AN_OPERATION = (
    "--xla_cpu_multi_thread_eigen=false --xla_disable_hlo_passes=cpu-parallel-task-assigner"
)


def prepare_for_training(config: Config) -> None:
    """Have the CPU's cores share out a step's episodes. Call it before JAX computes anything.

    XLA otherwise splits each operation among them, and Conv4's are too short for that. A larger
    network loses more by a copy of its weights for each core, and an objective of the user's own
    may not expect a second device. Every network has its operations ordered for the least memory.
    """
    os.environ["XLA_FLAGS"] = f"{_LEAST_MEMORY} {os.environ.get('XLA_FLAGS', '')}"
    backbone = config.backbone or ("" if config.init else "conv4")
    if backbone.startswith("conv4") and not any(map(parts.is_own, (backbone, config.objective))):
        counts = range(1, _most_devices() + 1)  # the CPU's own kernels need equal shares
        _use_devices(max(count for count in counts if config.episodes_per_step % count == 0))


def embed_on_one_device_per_core() -> None:
    """As `prepare_for_training` does, for batches of images, which any backbone takes apart."""
    _use_devices(_most_devices())


def _most_devices() -> int:
    return min(joblib.cpu_count(), _MOST_CPU_DEVICES)


def _use_devices(devices: int) -> None:
    flags = os.environ.get("XLA_FLAGS", "")
    if "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in flags:
        return
    jax.config.update("jax_num_cpu_devices", devices)
    if devices == joblib.cpu_count():
        os.environ["XLA_FLAGS"] = f"{_ONE_THREAD_AN_OPERATION} {flags}"
