"""Timing the whole training step, ours beside PyTorch's."""

import dataclasses
import importlib.util
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

from experiments.support.display import Bars
from experiments.timing import jax_step, pillow_episodes
from experiments.timing.contenders import Steps, alone, race
from ulda_jax import Config
from ulda_jax._base.errors import warn
from ulda_jax.files import DiskArray, cache_dir

_OURS = "ulda_jax"
_EAGER = {"PyTorch": {"channels_last": False}, "PyTorch, channels_last": {}}
_COMPILED = {
    "torch.compile": {"compiled": True},
    "torch.compile, with no augmentation or loading": {"compiled": True, "augmenting": False},
}


def machine() -> dict[str, Any]:
    """Call it `alone`, since it takes hold of the device."""
    device = jax.devices()[0]
    found = {"platform": device.platform, "device": device.device_kind}
    return found | {"cores": os.cpu_count(), "jax": jax.__version__}


def _torch_platform() -> str:
    import torch

    return "gpu" if torch.cuda.is_available() else "cpu"


def can_time_torch(platform: str) -> bool:
    """Whether PyTorch can run on the device that JAX has. If not, it warns."""
    if importlib.util.find_spec("torch") is None:
        warn('PyTorch is not installed, so it is left out. Add it with pip install ".[benchmark]".')
        return False
    if (theirs := alone(_torch_platform)) != platform:
        warn(f"PyTorch is left out, since it would run on a {theirs}, and JAX on a {platform}.")
    return theirs == platform


def _torch_steps(config: Config, **options: bool) -> Steps:
    from experiments.timing.torch_step import torch_steps

    return torch_steps(config, jax_step.pool_of(config).pixels, **options)


def _streaming_steps(config: Config, copies: int, path: Path) -> Steps:
    pool = jax_step.pool_of(config)
    with path.open("wb") as file:
        for _ in range(copies):
            pool.pixels.mapped().tofile(file)
        os.fsync(file.fileno())  # or writing it back would slow the first turns
    pixels = DiskArray(path, pool.pixels.shape[1:], np.uint8)
    large = pool._replace(pixels=pixels, labels=np.tile(pool.labels, copies))
    return jax_step.jax_steps(dataclasses.replace(config, stream_above_gb=0.0), large)


def measure(config: Config, values: flags.FlagValues, with_torch: bool) -> dict[str, Any]:
    jax_step.pool_of(config, Bars())  # decoded once, for all the workers
    builders: dict[str, Callable[[], Steps]] = {_OURS: partial(jax_step.jax_steps, config)}
    if with_torch and not pillow_episodes.supports(config):
        warn("PyTorch is left out, since its step covers only the paper's ULDA-ProtoNets.")
    elif with_torch:
        for name, options in (_COMPILED if values.torch_compile else _EAGER).items():
            builders[name] = partial(_torch_steps, config, **options)
    with tempfile.TemporaryDirectory(dir=cache_dir("images")) as folder:
        if copies := values.stream_copies:
            streaming = partial(_streaming_steps, config, copies, Path(folder, "pixels.u8"))
            builders[f"{_OURS}, streaming {copies} copies"] = streaming
        timings = race(
            builders, values.rounds, values.dispatches, alone(jax_step.dispatch_size, config)
        )
    others = alone(jax_step.other_figures, config)
    ours, matmul = timings[_OURS]["step_seconds"], 1e9 * others["matmul_gflops"]
    for timing in timings.values():
        timing["images_per_second"] = config.images_per_step / timing["step_seconds"]
        timing["our_speed_ratio"] = timing["step_seconds"] / ours
        if config.backbone in ("", "conv4"):
            timing["matmul_fraction"] = (
                jax_step.conv4_flops(config) / timing["step_seconds"] / matmul
            )
    others["augmentation_share"] = others["augmentation_seconds"] / ours
    if values.start_up:
        others["start_up_seconds"] = jax_step.start_up_seconds(config)
    return {"contenders": timings, **others}
