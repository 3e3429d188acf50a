"""Five folders per class that stand for a user's own images."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from experiments.studies.study import Study
from ulda_jax import UldaError
from ulda_jax.data import open_dataset
from ulda_jax.images import Entry

_FIELDS = "steel", "solar", "blood"
_ALPHABET = "Greek"
_PHOTOGRAPHS_A_CLASS = 100


def folders(study: Study) -> dict[str, Path]:
    """By name: `--data` alone if it is given, or else the five sets, from the data folder."""
    if data := study.typed.get("data"):
        return {Path(data).name: Path(data)}
    data_dir = study.config().data_dir or os.environ.get("ULDA_DATA_DIR", "")
    found = {name: _field(Path(data_dir).expanduser() / "fields", name) for name in _FIELDS}
    for name, entries in (("miniImageNet", _photographs), (_ALPHABET, _alphabet)):
        found[name] = _written(study.workdir / "sets" / name, entries(data_dir))
    return found


def _field(root: Path, name: str) -> Path:
    for path in (root / name, *sorted(root.glob(f"{name}.*"))):
        if path.exists():
            return path
    raise UldaError(
        f"Cannot find {root / name}, as a folder per class or an archive of one. Set --data_dir, "
        "or give one set of your own as --data."
    )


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
