"""Folders per class that stand for a user's own images."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.studies.study import Study
from ulda_jax import UldaError
from ulda_jax.data import open_dataset
from ulda_jax.images import Entry, scan

_ALPHABET = "Greek"
USUAL = "steel", "solar", "blood", "miniImageNet", _ALPHABET
ALL = "steel", "solar", "blood", "seedlings", "trash", "tiles", "miniImageNet", _ALPHABET
_PHOTOGRAPHS_A_CLASS = 100


class Published(NamedTuple):
    """A zip file of JPEGs, in a folder per class."""

    url: str
    class_level: int  # how many folders above a file its class's is
    most: int  # images a class, which are taken evenly in the order of their names


PUBLISHED = {
    "trash": Published(
        "https://github.com/garythung/trashnet/raw/6fa2b878c6c1b4304b91109070ce0edf9279bb31"
        "/data/dataset-resized.zip",
        class_level=1,
        most=200,
    ),
    "tiles": Published(
        "https://github.com/abin24/Magnetic-tile-defect-datasets./archive"
        "/cc4eb530b57b9cb7225bf76023873043ffd50655.zip",
        class_level=2,
        most=400,
    ),
}


def folders(study: Study, names: Iterable[str] = USUAL) -> dict[str, Path]:
    """By name: `--data` alone if it is given, or else the named sets."""
    if data := study.typed.get("data"):
        return {Path(data).name: Path(data)}
    data_dir = study.config().data_dir or os.environ.get("ULDA_DATA_DIR", "")
    root = Path(data_dir).expanduser() / "fields"
    sets = study.workdir / "sets"
    drawn = {"miniImageNet": _photographs, _ALPHABET: _alphabet}

    def folder(name: str) -> Path:
        if name in PUBLISHED:
            return _written(sets / name, _published(name, root, sets))
        return _written(sets / name, drawn[name](data_dir)) if name in drawn else _field(root, name)

    return {name: folder(name) for name in names}


def _field(root: Path, name: str) -> Path:
    for path in (root / name, *sorted(root.glob(f"{name}.*"))):
        if path.exists():
            return path
    raise UldaError(
        f"Cannot find {root / name}, as a folder per class or an archive of one. Set --data_dir, "
        "or give one set of your own as --data."
    )


def _published(name: str, root: Path, downloads: Path) -> Iterator[Entry]:
    """From `root`'s copy of the zip file, or else from its makers."""
    import pooch

    (url, class_level, most), archive = PUBLISHED[name], root / f"{name}.zip"
    if not archive.exists():
        try:
            archive = Path(pooch.retrieve(url, None, archive.name, downloads))
        except OSError as error:
            raise UldaError(f"Cannot download {url}. Save it as {archive}.") from error
    by_class = defaultdict(list)
    for entry in scan(archive).entries:
        parts = entry.name.split("/")
        if entry.name.endswith(".jpg") and len(parts) > class_level:  # the rest are masks
            by_class[parts[-1 - class_level]].append(entry)
    for label, entries in by_class.items():
        for number in np.unique(np.linspace(0, len(entries) - 1, most).round().astype(int)):
            yield entries[number]._replace(label=label)


def _photographs(data_dir: str) -> Iterator[Entry]:
    counts: Counter[str] = Counter()
    entries = open_dataset("mini_imagenet", data_dir).splits["val"]().read().entries
    for entry in sorted(entries, key=lambda entry: entry.name):
        counts[entry.label] += 1
        if counts[entry.label] <= _PHOTOGRAPHS_A_CLASS:
            yield entry


def _alphabet(data_dir: str) -> Iterator[Entry]:
    for source in open_dataset("omniglot", data_dir).splits.values():
        for entry in source().read().entries:
            if entry.label.startswith(f"{_ALPHABET}/"):
                yield entry._replace(label=Path(entry.label).name)


def _written(folder: Path, entries: Iterable[Entry]) -> Path:
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        for name, label, content in entries:
            if not isinstance(content, Path):
                raise UldaError(f"This study needs {folder.name} as image files, not as arrays.")
            (draft / label).mkdir(parents=True, exist_ok=True)
            (draft / label / Path(name).name).write_bytes(content.read_bytes())
        draft.rename(folder)
    return folder
