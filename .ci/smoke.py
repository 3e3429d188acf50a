"""A short train, predict and export from the installed wheel, run by the Python that has it."""

import csv
import importlib.metadata
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

SOURCES = Path(__file__).resolve().parent.parent
PACKAGES = ("ulda_jax", "experiments")
KINDS, EACH = 6, 8


def check_the_wheel_is_whole() -> None:
    for package in PACKAGES:
        installed = Path(importlib.import_module(package).__path__[0])
        assert installed != SOURCES / package, f"{package} comes from the checkout"
        for file in (SOURCES / package).rglob("[!.]*.*"):
            shipped = installed / file.relative_to(SOURCES / package)
            assert file.suffix == ".pyc" or shipped.exists(), f"The wheel lacks {file}"
    for module in pkgutil.walk_packages(sys.modules["ulda_jax"].__path__, "ulda_jax."):
        importlib.import_module(module.name)


def check_the_cpus_kernels_run() -> None:
    """They give way with only a warning, and everything else would pass without them."""
    from ulda_jax.backbones import cpu
    from ulda_jax.backbones.cpu.native import processor

    assert cpu.in_use(), "The CPU's convolutions do not work with these libraries"
    if processor().pairs:
        assert cpu.transformer_layers_in_use(), "The CPU's transformer layers do not work"


def write_images(folder: Path) -> None:
    """Stripes, with an angle for each class, as JPEG, PNG and compressed TIFF."""
    folder.mkdir()
    random, (y, x) = np.random.default_rng(0), np.indices((32, 32))
    for kind, example in np.ndindex(KINDS, EACH):
        angle = np.pi * kind / KINDS
        wave = np.sin(0.6 * (x * np.cos(angle) + y * np.sin(angle)))
        pixels = (128 + 90 * wave + random.uniform(-20, 20, wave.shape)).astype(np.uint8)
        if example == EACH - 1:
            tifffile.imwrite(folder / f"{kind}_{example}.tif", pixels, compression="lzw")
        else:
            Image.fromarray(pixels).save(folder / f"{kind}_{example}.{('png', 'jpg')[example % 2]}")
    rows = (f"{kind}_{example}.png,{kind}\n" for kind in range(KINDS) for example in (0, 2))
    (folder.parent / "labels.csv").write_text("path,label\n" + "".join(rows))


def run(folder: Path, command: str, flags: str) -> None:
    done = subprocess.run(
        [sys.executable, "-m", f"experiments.{command}", *flags.split()],
        cwd=folder,
        env=os.environ | {"TQDM_DISABLE": "1", "XDG_CACHE_HOME": str(folder / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command} {flags}\n{done.stdout}{done.stderr}"
    assert command != "export" or not done.stderr, f"export is not quiet:\n{done.stderr}"


def check_predictions(path: Path) -> None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        right = sum(row["path"][0] == row["label"] for row in csv.DictReader(file))
    assert right >= 0.9 * KINDS * EACH, f"{path.name} has only {right} right"


def main(folder: Path) -> None:
    check_the_wheel_is_whole()
    check_the_cpus_kernels_run()
    write_images(folder / "photos")
    short = "--image_size=16 --epochs=1 --episodes_per_epoch=4 --episodes_per_step=2 --queries=1"
    plain = "--support_augment= --query_augment=crop"
    run(folder, "train", f"--data=photos --workdir=run {short} {plain}")
    labelled = "--images=photos --labels=labels.csv"
    run(folder, "predict", f"--model=run {labelled} --output=run.csv")
    check_predictions(folder / "run.csv")
    # A transformer and a Conv4 in one file, under the default head.
    run(folder, "export", f"--image_size=28 --combine=run@16 {labelled}")
    assert (folder / "classifier.onnx").exists()
    run(folder, "predict", "--model=classifier.ulda --images=photos --output=exported.csv")
    check_predictions(folder / "exported.csv")
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("jax", "flax", "optax"))
    print(f"Python {sys.version.split()[0]}, {', '.join(versions)}: trains, predicts and exports.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
