"""`embed` on a folder of JPEGs, from launch to exit, against the same job in PyTorch.

python -m experiments.timing.embedding --jobs=resnet18

Use an idle machine.
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import flags
from PIL import Image

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import table
from experiments.support.flagfiles import Given
from ulda_jax._base.errors import UldaError, warn
from ulda_jax.adaptation import Recipe, tune
from ulda_jax.backbones import configs, hub, pretrained
from ulda_jax.labelling.onnx_export import export_onnx
from ulda_jax.memory import MemoryWatch
from ulda_jax.store import load_network

OURS, BOTH_ENDS, TORCH = "ulda_jax", "ulda_jax, after adapt", "PyTorch"
Program = Callable[[Path, Path], list[Any]]
"""The command that embeds a folder of images into a file."""
_PHOTO = (500, 375)  # the commonest size in ImageNet
_TOLERANCE = 1e-3
# What `runtime.keep_freed_memory` gives our commands.
_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": f"{2**40}",
    "MALLOC_ARENA_MAX": "1",
}


class Job(NamedTuple):
    model: str
    image_size: int
    images: int
    patches: bool = False  # with it, all may round, and ONNX Runtime and an adapted model join in


JOBS = {
    "resnet18": Job("timm/resnet18.a1_in1k", 224, 2000),
    "dinov2": Job("facebook/dinov2-small", 224, 500),
    "class_token": Job("facebook/dinov2-small", 168, 500),
    "default": Job("facebook/dinov2-small", 168, 500, patches=True),
}


def write_photos(folder: Path, count: int) -> None:
    """Different crops of one picture with detail at every scale, which compress as photos do."""
    folder.mkdir()
    random, (width, height) = np.random.default_rng(0), _PHOTO
    layers = (
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize((1024, 1024))
        for side in (8, 32, 128, 512)
    )
    scene = np.mean([np.asarray(layer) for layer in layers], axis=0).astype(np.uint8)
    corners = (1024 - height, 1024 - width)
    for number, corner in enumerate(random.choice(np.prod(corners), count, replace=False)):
        top, left = np.unravel_index(corner, corners)
        crop = scene[top : top + height, left : left + width]
        Image.fromarray(crop).save(folder / f"{number:06d}.jpg", quality=90)


def published(model: str) -> Path:
    """The folder of its files."""
    hub.fetch(model, configs.CONFIG)
    return hub.fetch(model, pretrained.WEIGHTS).parent


def _programs(job: Job, folder: Path, torch_python: str) -> dict[str, Program]:
    source = f"{job.model}@{job.image_size}" + ":patches" * job.patches

    def ours(model: object) -> Program:
        start = [sys.executable, "-m", "experiments.embed", f"--model={model}"]
        return lambda images, output: [*start, f"--images={images}", f"--output={output}"]

    def other(python: str, module: str, model: Path, *rest: str) -> Program:
        start = [python, "-m", f"experiments.timing.{module}", model, job.image_size]
        return lambda images, output: [*start, images, output, *rest]

    programs = {OURS: ours(source)}
    if torch_python:
        readout = ["patches"] * job.patches
        programs[TORCH] = other(torch_python, "torch_embed", published(job.model), *readout)
    if job.patches:
        model = load_network(source)
        pixels = np.random.default_rng(0).integers(256, size=(8, *model.preprocessing.shape))
        brief = Recipe(images=8, views=2, steps=1, ways=2, operators=())
        tune(model, pixels.astype(np.uint8), recipe=brief).save(folder / "tuned.safetensors")
        programs[BOTH_ENDS] = ours(folder / "tuned.safetensors")
        if importlib.util.find_spec("onnxruntime"):
            from onnxruntime.quantization import quantize_dynamic

            exact, rounded = folder / "float32.onnx", folder / "int8.onnx"
            export_onnx(exact, model, lambda features: [features], ["features"], {})
            quantize_dynamic(exact, rounded, ["MatMul", "Gemm"], per_channel=True)
            for file in (exact, rounded):
                programs[f"ONNX Runtime, {file.stem}"] = other(sys.executable, "onnx_embed", file)
    return programs


def time_job(job: Job, rounds: int, torch_python: str = "") -> dict[str, dict[str, Any]]:
    """For each contender, the median of `rounds` turns, and how far its features are from ours.

    A first launch on a few images warms our compilation cache and the disk's. Nothing about an
    image is cached for a turn.

    Args:
        torch_python: A Python that has PyTorch, which is otherwise left out.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_photos(folder / "few", min(job.images, 16))
        write_photos(folder / "photos", job.images)
        programs = _programs(job, folder, torch_python)

        def turn(images: str) -> dict[str, dict[str, float]]:
            return {
                name: launch(program(folder / images, folder / f"{name}.npz"), folder)
                for name, program in programs.items()
            }

        turn("few")
        figures = medians([turn("photos") for _ in range(rounds)])
        found = {name: np.load(folder / f"{name}.npz")["features"] for name in programs}
    ours = found.pop(OURS)
    for name in found.keys() - {BOTH_ENDS}:
        if not job.patches and (difference := np.abs(ours - found[name]).max()) > _TOLERANCE:
            raise UldaError(f"{name}'s features differ from ours by {difference:.1e}.")
        figures[name]["difference"] = np.linalg.norm(ours - found[name]) / np.linalg.norm(ours)
    return figures


def medians(turns: list[dict[str, dict[str, float]]]) -> dict[str, dict[str, Any]]:
    return {
        name: {key: statistics.median(one[name][key] for one in turns) for key in first}
        | {"rounds": [one[name]["seconds"] for one in turns]}
        for name, first in turns[0].items()
    }


def launch(command: list[Any], folder: Path) -> dict[str, float]:
    from huggingface_hub.constants import HF_HUB_CACHE

    shutil.rmtree(folder / "cache", ignore_errors=True)
    settings = {
        "XDG_CACHE_HOME": str(folder / "cache"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "HF_HUB_CACHE": HF_HUB_CACHE,
    }
    with tempfile.TemporaryFile("w+") as log:
        start, before = time.perf_counter(), os.times()
        with subprocess.Popen(
            list(map(str, command)),
            cwd=Path(__file__).parents[2],
            env=os.environ | _ALLOCATOR | settings,
            stdout=log,
            stderr=log,
        ) as process:
            memory = MemoryWatch(process.pid)
        seconds, after = time.perf_counter() - start, os.times()
        memory.close()
        if process.returncode:
            log.seek(0)
            raise UldaError(f"{command[2]} failed: {log.read()[-300:]}")
    first, last = (x.children_user + x.children_system for x in (before, after))
    return {"seconds": seconds, "cpu_seconds": last - first, "peak_memory_gb": memory.peak / 1e9}


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "jobs", tuple(JOBS), "Which to time.")
    options.define(values, "count", 0, "How many images to make. Default: the job's own number.")
    options.define(values, "rounds", 3, "Turns that each contender takes. The median counts.")
    options.define(values, "torch_python", "", "A Python that has PyTorch. Default: this one.")


def run(values: flags.FlagValues, _: Given) -> None:
    if not set(values.jobs) <= JOBS.keys() or values.rounds < 1 or values.count < 0:
        raise UldaError(f"--jobs takes {', '.join(JOBS)}, and --rounds and --count 1 or more.")
    python = python_with_torch(values.torch_python)
    for name in values.jobs:
        job = JOBS[name]._replace(images=values.count or JOBS[name].images)
        figures = time_job(job, values.rounds, python)
        print(f"\n{name}: {job.model} on {job.images:,} JPEGs at {job.image_size} pixels\n")
        show(figures)


def python_with_torch(given: str) -> str:
    python = given or (sys.executable if importlib.util.find_spec("torch") else "")
    if not python:
        warn('PyTorch is not installed, so it is left out. Add it with pip install ".[benchmark]".')
    return python


def show(figures: dict[str, dict[str, Any]]) -> None:
    rows = (
        {
            "Contender": contender,
            "Seconds": f"{x['seconds']:.1f}",
            "Our speed": f"{x['seconds'] / figures[OURS]['seconds']:.2f}×",
            "CPU seconds": f"{x['cpu_seconds']:.1f}",
            "Peak memory (GB)": f"{x['peak_memory_gb']:.1f}",
        }
        | ({"From our features": f"{x['difference']:.1%}"} if "difference" in x else {})
        for contender, x in figures.items()
    )
    print(table(rows), flush=True)


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
