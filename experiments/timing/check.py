"""The first run on a new accelerator: does it compute what a CPU does, and how fast?"""

import dataclasses
import tempfile
import traceback
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.timing import jax_step
from experiments.timing.contenders import alone, first_line
from ulda_jax import Config, evaluation, train
from ulda_jax.augment import lookups
from ulda_jax.backbones import Conv4
from ulda_jax.store import checkpoints
from ulda_jax.store.folder import CHECKPOINTS
from ulda_jax.store.loading import load_network
from ulda_jax.training import variants
from ulda_jax.training.assembly import choose_network
from ulda_jax.training.own_images import ArrayDataset

_CLASSES, _EXAMPLES = 8, 16
_PACKAGES = ("ulda_jax", "jax", "jaxlib", "flax", "optax", "orbax.checkpoint")


class Row(NamedTuple):
    check: str
    result: str
    passed: bool | None = None  # None where nothing is judged


def _images(config: Config) -> np.ndarray:
    """Blocks of colour that tell the class, under noise."""
    random, side = np.random.default_rng(0), config.image_size
    blocks = random.integers(0, 192, (_CLASSES, 4, 4, config.channels), np.uint8)
    place = np.arange(side) * 4 // side
    images = blocks[:, place][:, :, place].repeat(_EXAMPLES, axis=0)
    return images + random.integers(0, 64, images.shape, np.uint8)


def _stepping(config: Config, workdir: Path) -> Any:
    """Three steps, each saved. After the first, SGD's momentum is the gradient."""
    short = dataclasses.replace(
        config, epochs=3, episodes_per_epoch=1, optimizer="sgd", learning_rate=1e-3
    )
    return train(short, workdir, images=_images(config))


def _first_step(config: Config, workdir: Path, on_cpu: bool) -> dict[str, Any]:
    if on_cpu:
        jax.config.update("jax_platforms", "cpu")
        config = dataclasses.replace(config, precision="float32")
    with closing(_stepping(config, workdir)) as steps:
        loss = next(steps)["loss"]
    saved, images = checkpoints.restore(workdir / CHECKPOINTS) or {}, _images(config)
    momentum = [x.ravel() for name, x in sorted(saved.items()) if "/trace/" in name]
    # Both embed with the CPU's weights, which it saved first.
    features = load_network(workdir.with_name("cpu"), backbone=config.backbone).embed(images)
    labels = np.arange(len(images)) // _EXAMPLES
    return {
        "loss": loss,
        "gradient": np.concatenate(momentum).astype(float),
        "views": jax_step.joined(jax_step.views_of_a_step(config, images)()),
        "features": features,
        "accuracy": evaluation.few_shot(features, labels, episodes=100).accuracy,
    }


def _share_that_differ(views: np.ndarray, others: np.ndarray) -> float:
    return float(np.mean(np.abs(views - others) > 2 / 127.5))


def _against_the_cpu(ours: dict[str, Any], cpu: dict[str, Any]) -> list[Row]:
    moved = _share_that_differ(ours["views"], cpu["views"])
    loss = abs(ours["loss"] - cpu["loss"])
    cosine = np.corrcoef(ours["gradient"], cpu["gradient"])[0, 1]
    features = np.abs(ours["features"] - cpu["features"]).max() / np.abs(cpu["features"]).max()
    accuracy = abs(ours["accuracy"] - cpu["accuracy"])
    # Accelerators round a step's products to 8 or 11 bits. Evaluation is float32 everywhere.
    return [
        Row("Pixels of the views that differ from the CPU's", f"{moved:.2%}", moved < 0.01),
        Row("Loss, against the CPU's", f"{ours['loss']:.4f}, {cpu['loss']:.4f}", loss < 0.03),
        Row("Gradient's correlation with the CPU's", f"{cosine:.4f}", cosine > 0.9),
        Row("Features' greatest error", f"{features:.1e}", features < 1e-3),
        Row("Accuracy's error, in points", f"{accuracy:.2f}", accuracy < 0.2),
    ]


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.2f} ms"


def _resuming(config: Config, scratch: Path) -> list[Row]:
    resumed, whole = (
        [row["loss"] for row in _stepping(config, scratch / name)] for name in ("broken", "whole")
    )
    drift = np.abs(np.subtract(resumed, whole[1:])).max()
    return [Row("Loss after a save and a resume, error", f"{drift:.1e}", drift < 1e-2)]


def _parts(config: Config) -> list[Row]:
    pool = ArrayDataset(_images(config), config).load("train", config.preprocessing)
    return [Row(part, _milliseconds(x)) for part, x in jax_step.part_seconds(config, pool).items()]


def _variants(config: Config) -> list[Row]:
    module = choose_network(config).training
    if not isinstance(module, Conv4):
        return []
    trials = variants.trials(module, variants.batch_shape(config))
    rows = [Row("Conv4's variant in training", module.variant)]
    for name in variants.VARIANTS:
        trial = trials.get(name)
        result = _milliseconds(trial.seconds) if trial else "does not run"
        rows.append(Row(f"Conv4 on the queries, {name}", result, bool(trial and trial.agrees)))
    return rows


def _lookups(config: Config, cpu_views: np.ndarray) -> list[Row]:
    rows = []
    for form in lookups.FORMS:
        with lookups.forced(form):
            views = jax_step.views_of_a_step(config, _images(config))
            agrees = _share_that_differ(jax_step.joined(views()), cpu_views) < 0.01
            seconds = jax_step.best_seconds(views, 3)
        rows.append(Row(f"Augmenting, {form}", _milliseconds(seconds), agrees))
    return rows


def _on_the_device(config: Config, scratch: Path, cpu: dict[str, Any]) -> list[Row]:
    rows = [
        Row("Devices", f"{jax.device_count()} × {jax.devices()[0].device_kind}"),
        Row("Back end", " ".join(jax.devices()[0].client.platform_version.split())[:80]),
        *(Row(name, import_module(name).__version__) for name in _PACKAGES),
        Row("Network", f"{config.backbone or 'conv4'}, {config.precision}"),
    ]
    stages: dict[str, Callable[[], list[Row]]] = {
        "A step": lambda: _against_the_cpu(_first_step(config, scratch / "broken", False), cpu),
        "Resuming": lambda: _resuming(config, scratch),
        "The step's parts": lambda: _parts(config),
        "Conv4's variants": lambda: _variants(config),
        "Augmenting": lambda: _lookups(config, cpu["views"]),
    }
    for name, stage in stages.items():
        try:
            rows += stage()
        except Exception as error:  # the other rows help to find its cause
            traceback.print_exc()
            rows.append(Row(name, first_line(error)[:200], False))
    return rows


def check(config: Config) -> list[Row]:
    """It needs no data. Each side runs in a process of its own."""
    config = dataclasses.replace(config, data="", labels="", minutes=0.0)
    with tempfile.TemporaryDirectory() as folder:
        cpu = alone(_first_step, config, Path(folder, "cpu"), True)
        return alone(_on_the_device, config, Path(folder), cpu)
