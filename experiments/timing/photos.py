"""Reading the benchmark's JPEGs as we do, for the programs that must not import ulda_jax."""

import os
from pathlib import Path

import numpy as np
from PIL import Image


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def decode(path: Path, size: int) -> np.ndarray:
    with Image.open(path) as image:
        image.draft(None, (2 * size, 2 * size))
        return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.LANCZOS))
