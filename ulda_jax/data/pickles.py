"""Benchmarks that are distributed as pickles, read without running their code."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.unpickling import ArraysOnly
from ulda_jax.data.cache import Source
from ulda_jax.images.decoding import Entry


def _refuse_web_page(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise UldaError(
                f"{path} is an HTML page, left by a failed download. Download it again."
            )


def _unpickle(path: Path) -> Any:
    _refuse_web_page(path)
    try:
        with path.open("rb") as file:
            return ArraysOnly(file, encoding="latin-1").load()
    except Exception as error:  # a damaged pickle can raise anything
        raise UldaError(f"Cannot read {path}: {error}.") from error


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _fields(path: Path, *wanted: tuple[str, ...]) -> list[Any]:
    """For each tuple of spellings, the value of the first that the pickled dict has."""
    content = _unpickle(path)
    fields = {_text(k): v for k, v in content.items()} if isinstance(content, dict) else {}
    for spellings in wanted:
        if not fields.keys() & spellings:
            raise UldaError(f"{path} has no '{spellings[0]}'.")
    return [next(fields[name] for name in spellings if name in fields) for spellings in wanted]


def _entries(path: Path, images: Any, labels: Any) -> list[Entry]:
    if len(images) != len(labels):
        raise UldaError(f"{path} has {len(images)} images but {len(labels)} labels.")
    # Numbers are padded so that classes sort in their numeric order.
    names = (f"{x:06d}" if isinstance(x, int | np.integer) else _text(x) for x in labels)
    return [Entry(f"{path.name}[{i}]", name, images[i]) for i, name in enumerate(names)]


def _read_ren(path: Path) -> list[Entry]:
    images, classes = _fields(path, ("image_data",), ("class_dict",))
    members = sorted((int(i), name) for name, indices in classes.items() for i in indices)
    if members and not 0 <= members[0][0] <= members[-1][0] < len(images):
        raise UldaError(f"{path} has {len(images)} images, and its class_dict points past them.")
    return _entries(path, [images[i] for i, _ in members], [name for _, name in members])


def _read_metaoptnet(path: Path) -> list[Entry]:
    return _entries(path, *_fields(path, ("data",), ("labels",)))


def _read_tiered(path: Path, labels_path: Path) -> list[Entry]:
    (labels,) = _fields(labels_path, ("labels", "label_specific"))
    if path.suffix == ".pkl":
        encoded = (x.encode("latin-1") if isinstance(x, str) else bytes(x) for x in _unpickle(path))
        return _entries(path, list(encoded), labels)
    _refuse_web_page(path)
    try:
        with np.load(path) as arrays:
            return _entries(path, arrays["images"][..., ::-1], labels)  # OpenCV wrote them as BGR
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UldaError(f"Cannot read the array 'images' from {path}: {error}.") from error


def source(folder: Path, split: str) -> Source | None:
    """Describe a split in whichever layout of pickles a folder has.

    Args:
        folder: The data set's folder.
        split: The split, spelt as in its files' names.

    Returns:
        Its images, or None if there are no such files.
    """
    if (path := folder / f"mini-imagenet-cache-{split}.pkl").exists():
        return Source.of([path], partial(_read_ren, path))
    # The files train_phase_val and train_phase_test hold training classes, and are never used.
    phase = "train_phase_train" if split == "train" else split
    for stem in (f"miniImageNet_category_split_{phase}", f"CIFAR_FS_{split}"):
        if (path := folder / f"{stem}.pickle").exists():
            return Source.of([path], partial(_read_metaoptnet, path))
    labels = folder / f"{split}_labels.pkl"
    for name in (f"{split}_images.npz", f"{split}_images_png.pkl"):
        if (path := folder / name).exists():
            return Source.of([path, labels], partial(_read_tiered, path, labels))
    return None
