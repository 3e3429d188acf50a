"""Folders of label images, as Cellpose, CellProfiler and napari write them."""

import math
import pickle
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.unpickling import ArraysOnly
from ulda_jax.images import label_images
from ulda_jax.images.file_types import IMAGE_SUFFIXES, suffix_of
from ulda_jax.images.pictures import check_size
from ulda_jax.images.reading import explained
from ulda_jax.regions.annotations import Mark, Marked

_WORD = r"(?:masks?|labels?)"
# Cellpose leaves its masks among the images, beside pictures of its flows and outlines.
_PLAINEST_NAMES = rf"{_WORD}\.\w+$", r"_seg\.npy$", ""
_NEXT_WORD = re.compile(r"(?<=[^\W_])(?=[_\-. ]|[A-Z][a-z])")


def mask_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """Choose the masks among a folder's files.

    Args:
        files: By their paths in it.

    Returns:
        Those whose names say that they are masks, or if none does, every image and array.
    """
    found = {n: path for n, path in files.items() if suffix_of(n) in IMAGE_SUFFIXES | {".npy"}}
    choices = ({n: found[n] for n in found if re.search(x, n, re.I)} for x in _PLAINEST_NAMES)
    return next(filter(None, choices), {})


def image_names(mask: str) -> list[str]:
    """List what a mask's image may be called: its own name, less the words that a tool added.

    Args:
        mask: Its path, such as `day1/well_2_cp_masks.png`.

    Returns:
        Paths without an extension, the longest first.
    """
    folder, slash, stem = mask.rpartition(".")[0].rpartition("/")
    shorter = [stem[: found.start()] for found in _NEXT_WORD.finditer(stem)]
    stems = [stem, re.sub(rf"^{_WORD}[_\- ]", "", stem, flags=re.I), *reversed(shorter)]
    return [folder + slash + stem for stem in dict.fromkeys(stems)]


def read(path: Path, image: str) -> Marked:
    """Take the box around each object in a mask.

    Args:
        path: A label image, or a `.npy` file.
        image: The name of its image.

    Returns:
        The boxes, each with its object's number as its key.
    """
    try:
        is_array = suffix_of(path.name) == ".npy"
        labels, is_colour = (_array(path), False) if is_array else label_images.read_labels(path)
        objects = label_images.objects_in(labels, is_colour)
    except UldaError as error:
        raise UldaError(f"Cannot read the mask {path}: {error}.") from error
    marks = [Mark(number, box.corners) for number, box in objects]
    return Marked([image], marks, (labels.shape[-1], labels.shape[-2]))


def _array(path: Path) -> np.ndarray:
    """Cellpose pickles a dict, which is read by an unpickler that runs no code."""
    with explained(), path.open("rb") as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        header = getattr(np.lib.format, f"read_array_header_{1 if is_first else 2}_0")
        shape, _, dtype = header(file)
        if not dtype.hasobject:
            check_size(shape[-1], shape[-2], math.prod(shape) * dtype.itemsize)
            return np.load(path)
        try:
            return np.asarray(ArraysOnly(file).load().item()["masks"])
        except (KeyError, pickle.UnpicklingError) as error:
            raise UldaError("it is no array and no result of Cellpose; save it as PNG") from error
