"""Finding more of a kind in a folder: like some images, like a class, or like a text."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path
from ulda_jax._base.progress import silent
from ulda_jax.images.folders import scan
from ulda_jax.importers.cells import as_text
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.selection.similar import best_distinct, more_like
from ulda_jax.store.embedding import embed_entries
from ulda_jax.store.text import reads_text, text_scores


def search(snapshot: Snapshot, like: Any, count: int, settled: set[str]) -> list[str]:
    """The names of the `count` images most like `like`, in the whole folder, but none `settled`.

    A labelled example stands for its class too, so every answer so far guides the search.
    """
    answers, known = snapshot.embedded_answers()
    labels = [entry.label for entry in answers.entries]
    classes = answers.tags or sorted(set(labels))
    said = answers.matrix() if answers.tags else np.array(labels)[:, None] == np.array(classes)
    named, names, elsewhere, texts = _sort_out(snapshot, like, classes)
    sought = np.isin(classes, named)
    examples = [known[(said[:, sought] == 1).any(axis=1)], _features(snapshot, names, elsewhere)]
    if not texts and not sum(map(len, examples)):
        raise UldaError(f"No image has the tag {named[0]} yet, so there is none to search by.")
    given = np.isin([entry.name for entry in answers.entries], names)
    sought |= (said[given] == 1).any(axis=0)

    duplicates = snapshot.features.duplicates()
    embedded = snapshot.features.embedded()  # which may have grown since
    pool = embedded.rows.mapped()[: len(duplicates)]
    excluded = [x for x in snapshot.features.rows_of([*settled, *names]) if x < len(pool)]
    if texts:
        scores = text_scores(snapshot.features.model, pool, texts).mean(axis=1)
        rows = best_distinct(scores, duplicates, count, excluded)
    else:
        rows = more_like(
            pool,
            snapshot.features.graph(),
            np.concatenate(examples),
            count,
            members=known[(said[:, sought] == 1).any(axis=1)],
            others=known[(said[:, sought] == 0).all(axis=1) & sought.any()],
            duplicates=duplicates,
            excluded=excluded,
        )
    return [embedded.entries[row].name for row in rows]


def _sort_out(
    snapshot: Snapshot, like: Any, classes: list[str]
) -> tuple[list[str], list[str], list[Any], list[str]]:
    """Classes, the names of images, images in memory, and texts."""
    one = isinstance(like, str | os.PathLike | int | np.integer) or _is_picture(like)
    items, images = [like] if one else list(like), snapshot.images
    named, names, elsewhere, texts = [], [], [], []
    for item in items:
        if _is_picture(item):
            elsewhere.append(item)
            continue
        text = as_text(item)
        position = snapshot.folder.numbered and not isinstance(item, str)
        if text in classes and not position:
            named.append(text)
        elif text in images.by_name:
            names.append(text)
        elif text and (file := as_path(text)).is_file():
            names.append(images.name_of(file))
        elif (
            not isinstance(item, str) or Path(text).suffix.lower() in Image.registered_extensions()
        ):
            if not (found := images.find(text, Path("labels"))):
                raise UldaError(f"{text} is not one of the images, nor a file.")
            names.append(found.name)
        else:
            texts.append(text)
    if not items:
        raise UldaError("A search needs an image, a class's name or a text.")
    if texts and not reads_text(snapshot.features.loaded_model):
        there = f" The classes are {', '.join(classes)}." if classes else ""
        raise UldaError(
            f"'{texts[0]}' is no image and no class.{there} To search by a text, use --model=best."
        )
    if 0 < len(texts) < len(items):
        raise UldaError(f"The text '{texts[0]}' cannot be joined with images or classes.")
    return named, names, elsewhere, texts


def _is_picture(item: Any) -> bool:
    return isinstance(item, Image.Image) or getattr(item, "ndim", 0) in (2, 3)


def _features(snapshot: Snapshot, names: list[str], elsewhere: list[Any]) -> np.ndarray:
    entries = [entry for name in names if (entry := snapshot.images.entry(name))]
    _, features, unread = snapshot.features.of(entries)
    if elsewhere:
        found = embed_entries(snapshot.features.model, scan(elsewhere).entries, silent)
        features, unread = np.concatenate([features, found.rows[:]]), unread | found.skipped
    for name, why in unread.items():
        raise UldaError(f"The example {name} cannot be read ({why}).")
    return features
