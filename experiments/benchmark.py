"""Time the whole training step against the same step in PyTorch. Use an idle machine.

python -m experiments.benchmark --output=benchmark.json

On a new accelerator, run it with --check first.
Any training flag changes every recipe, as --precision=bfloat16 does.
"""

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

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars, table
from experiments.support.flagfiles import Given
from experiments.timing import check, jax_step, pillow_episodes
from experiments.timing.contenders import Steps, alone, race
from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir, write_json
from ulda_jax.recipes.config import Config

_OURS = "ulda_jax"
_JOBS = {"embed": "embedding", "predict": "predict_again", "app": "app"}  # in experiments.timing


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "check", False, "Only test the device against the CPU, with no data.")
    options.define(values, "jobs", ("steps",), f"What to time, from steps, {', '.join(_JOBS)}.")
    options.define(values, "recipes", ("omniglot.flags", "mini.flags"), "The recipes to time.")
    options.define(values, "rounds", 5, "Turns that each contender takes. The median counts.")
    options.define(values, "dispatches", 5, "Timed dispatches in a turn, after one that is not.")
    options.define(values, "torch", True, "Also time PyTorch. Needs the benchmark extra.")
    options.define(values, "start_up", True, "Also time train's start, with warm caches.")
    options.define(values, "stream_copies", 0, "Also stream from this many copies of the pool.")
    options.define(values, "output", "benchmark.json", "The figures, as JSON.")
    options.define_config(values)


def _torch_steps(config: Config, channels_last: bool) -> Steps:
    from experiments.timing.torch_step import torch_steps

    return torch_steps(config, jax_step.pool_of(config).pixels, channels_last)


def _streaming_steps(config: Config, copies: int, path: Path) -> Steps:
    pool = jax_step.pool_of(config)
    with path.open("wb") as file:
        for _ in range(copies):
            pool.pixels.mapped().tofile(file)
        os.fsync(file.fileno())  # or writing it back would slow the first turns
    pixels = DiskArray(path, pool.pixels.shape[1:], np.uint8)
    large = pool._replace(pixels=pixels, labels=np.tile(pool.labels, copies))
    return jax_step.jax_steps(dataclasses.replace(config, stream_above_gb=0.0), large)


def _measure(config: Config, values: flags.FlagValues, with_torch: bool) -> dict[str, Any]:
    jax_step.pool_of(config, Bars())  # decoded once, for all the workers
    builders: dict[str, Callable[[], Steps]] = {_OURS: partial(jax_step.jax_steps, config)}
    if with_torch:
        pillow_episodes.check_supported(config)
        builders["PyTorch"] = partial(_torch_steps, config, False)
        builders["PyTorch, channels_last"] = partial(_torch_steps, config, True)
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


def _show(figures: dict[str, Any]) -> None:
    columns = {
        "Images/s": ("images_per_second", "{:,.0f}"),
        "Step (s)": ("step_seconds", "{:.3f}"),
        "Our speed": ("our_speed_ratio", "{:.2f}×"),
        "Compile (s)": ("compile_seconds", "{:.0f}"),
        "Peak memory (GB)": ("peak_memory_gb", "{:.1f}"),
        "Of matmul rate": ("matmul_fraction", "{:.0%}"),
    }
    rows = (
        {"Contender": name}
        | {t: form.format(x[key]) for t, (key, form) in columns.items() if key in x}
        for name, x in figures["contenders"].items()
    )
    print(table(rows))
    print(f"\nMatmul rate: {figures['matmul_gflops']:,.0f} GFLOP/s")
    print(f"Augmentation: {figures['augmentation_share']:.1%} of the step")
    print(f"5,000 episodes of 5-way 1-shot: {figures['scoring_seconds']:.1f} s")
    if "start_up_seconds" in figures:
        print(f"From launch to the end of the first step: {figures['start_up_seconds']:.1f} s")


def _check(config: Config) -> int:
    rows, verdicts = check.check(config), {True: "ok", False: "FAILED", None: ""}
    print(
        table({"Check": x.check, "Result": x.result, "Verdict": verdicts[x.passed]} for x in rows)
    )
    return int(any(verdicts[row.passed] == "FAILED" for row in rows))


def run(values: flags.FlagValues, given: Given) -> int:
    if values.check:
        return _check(options.config_from(values))
    if unknown := set(values.jobs) - {"steps", *_JOBS}:
        raise UldaError(f"There is no job '{min(unknown)}'. Choose from steps, {', '.join(_JOBS)}.")
    for job in values.jobs:
        if job == "steps":
            _time_steps(values, given)
        elif status := importlib.import_module(f"experiments.timing.{_JOBS[job]}").command([]):
            return status
    return 0


def _time_steps(values: flags.FlagValues, given: Given) -> None:
    output = options.output_path(values.output, ".json")
    if min(values.rounds, values.dispatches) < 1:
        raise UldaError("--rounds and --dispatches must be 1 or more.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the contenders share a GPU
    with_torch = values.torch and importlib.util.find_spec("torch") is not None
    if values.torch and not with_torch:
        warn('PyTorch is not installed, so it is left out. Add it with pip install ".[benchmark]".')
    figures = {}
    for name in map(str, given.files or values.recipes):
        print(f"\n{name}\n", flush=True)
        settings = options.typed_settings(values, given)
        settings["epochs"] = 1000  # so that the steps never run out
        figures[name] = _measure(
            dataclasses.replace(options.recipe(name), **settings), values, with_torch
        )
        _show(figures[name])
    machine = {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "jax": jax.__version__,
    }
    write_json(output, {"machine": machine, "recipes": figures})


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
