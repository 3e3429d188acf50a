"""Omniglot (Lake, Salakhutdinov and Tenenbaum), split by character as in Antoniou and Storkey."""

from functools import partial
from pathlib import Path

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.data.cache import Source
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import files_of, find_images

URL = "https://github.com/brendenlake/omniglot/raw/master/python/"
SHA256 = {
    "images_background": "ad41ab679c8b5d90b271ef46be6987cc81211774a695c29dcc5367b2b26ee640",
    "images_evaluation": "1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee",
}
_CHARACTERS = 1623
_SPLITS = {"train": slice(0, 1150), "val": slice(1150, 1200), "test": slice(1200, None)}


def _halves(folder: Path) -> list[Path]:
    """The two zips, or the folders that they unpack to."""
    options = ([folder / f"{name}.zip", folder / name] for name in SHA256)
    return [found[0] for paths in options if (found := [p for p in paths if p.exists()])]


def is_in(folder: Path) -> bool:
    """Tell whether a folder holds Omniglot.

    Args:
        folder: Any folder.

    Returns:
        True if both halves are there, as zips or folders.
    """
    return len(_halves(folder)) == 2


def download(folder: Path) -> None:
    """Fetch both zips, and check their checksums.

    Args:
        folder: Where to put them.
    """
    import pooch

    for name, checksum in SHA256.items():
        try:
            pooch.retrieve(f"{URL}{name}.zip", f"sha256:{checksum}", f"{name}.zip", folder)
        except (OSError, ValueError) as error:
            cause = "wrong checksum" if type(error) is ValueError else type(error).__name__
            raise UldaError(
                f"Cannot download {URL}{name}.zip ({cause}). Put images_background.zip and "
                f"images_evaluation.zip in {folder}."
            ) from error


def source(folder: Path, split: str) -> Source:
    """Describe one split of the characters.

    Args:
        folder: Where Omniglot is.
        split: `train`, `val` or `test`.

    Returns:
        Its images.
    """
    halves = _halves(folder)
    files = [
        f for half in halves for f in ([half] if half.is_file() else files_of(find_images(half)))
    ]
    return Source.of(files, partial(_entries, halves, split))


def _entries(halves: list[Path], split: str) -> list[Entry]:
    entries = [
        Entry("/".join(name.split("/")[-3:]), "/".join(label.split("/")[-2:]), content)
        for half in halves
        for name, label, content in find_images(half)
    ]
    characters = sorted({entry.label for entry in entries})
    if len(characters) != _CHARACTERS:
        raise UldaError(
            f"{halves[0].parent} holds {len(characters)} characters; Omniglot has {_CHARACTERS}."
        )
    order = np.arange(_CHARACTERS)
    np.random.RandomState(985773).shuffle(order)
    chosen = {characters[i] for i in order[_SPLITS[split]]}
    return sorted((entry for entry in entries if entry.label in chosen), key=lambda e: e.name)
