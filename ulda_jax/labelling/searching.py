"""Finding more of a kind in a project: like some images, like a class, or like a text."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path
from ulda_jax.images.folders import scan
from ulda_jax.labelling.project import Project
from ulda_jax.labels.statements import as_text
from ulda_jax.selection.similar import best_distinct, more_like
from ulda_jax.store.embedding import embed_entries
from ulda_jax.store.text import reads_text, text_scores


def search(project: Project, like: Any, count: int, settled: set[str]) -> list[str]:
    """The names of the `count` images most like `like`, in the whole folder, but none `settled`.

    A labelled example stands for its class too, so every answer so far guides the search.
    """
    answers, known = project.embedded_answers()
    labels = [entry.label for entry in answers.entries]
    classes = answers.tags or sorted(set(labels))
    said = answers.matrix() if answers.tags else np.array(labels)[:, None] == np.array(classes)
    named, names, elsewhere, texts = _sort_out(project, like, classes)
    sought = np.isin(classes, named)
    examples = [known[(said[:, sought] == 1).any(axis=1)], _features(project, names, elsewhere)]
    if not texts and not sum(map(len, examples)):
        raise UldaError(f"No image has the tag {named[0]} yet, so there is none to search by.")
    given = np.isin([entry.name for entry in answers.entries], names)
    sought |= (said[given] == 1).any(axis=0)

    duplicates = project.features.duplicates()
    embedded = project.features.embedded()  # which may have grown since
    pool = embedded.rows.mapped()[: len(duplicates)]
    excluded = [x for x in project.features.rows_of([*settled, *names]) if x < len(pool)]
    if texts:
        scores = text_scores(project.features.model, pool, texts).mean(axis=1)
        rows = best_distinct(scores, duplicates, count, excluded)
    else:
        rows = more_like(
            pool,
            project.features.graph(),
            np.concatenate(examples),
            count,
            members=known[(said[:, sought] == 1).any(axis=1)],
            others=known[(said[:, sought] == 0).all(axis=1) & sought.any()],
            duplicates=duplicates,
            excluded=excluded,
        )
    return [embedded.entries[row].name for row in rows]


def _sort_out(
    project: Project, like: Any, classes: list[str]
) -> tuple[list[str], list[str], list[Any], list[str]]:
    """Classes, the names of images, images in memory, and texts."""
    one = isinstance(like, str | os.PathLike | int | np.integer) or _is_picture(like)
    items, images = [like] if one else list(like), project.labels.names
    named, names, elsewhere, texts = [], [], [], []
    for item in items:
        if _is_picture(item):
            elsewhere.append(item)
            continue
        text = as_text(item)
        position = project.folder.numbered and not isinstance(item, str)
        if text in classes and not position:
            named.append(text)
        elif text in images.entries:
            names.append(text)
        elif text and (file := as_path(text)).is_file():
            names.append(images.of_file(file))
        elif (
            not isinstance(item, str) or Path(text).suffix.lower() in Image.registered_extensions()
        ):
            if not (name := images.find(text, Path("labels"))[0]):
                raise UldaError(f"{text} is not one of the images, nor a file.")
            names.append(name)
        else:
            texts.append(text)
    if not items:
        raise UldaError("A search needs an image, a class's name or a text.")
    if texts and not reads_text(project.features.loaded_model):
        there = f" The classes are {', '.join(classes)}." if classes else ""
        raise UldaError(
            f"'{texts[0]}' is no image and no class.{there} To search by a text, use --model=best."
        )
    if 0 < len(texts) < len(items):
        raise UldaError(f"The text '{texts[0]}' cannot be joined with images or classes.")
    return named, names, elsewhere, texts


def _is_picture(item: Any) -> bool:
    return isinstance(item, Image.Image) or getattr(item, "ndim", 0) in (2, 3)


def _features(project: Project, names: list[str], elsewhere: list[Any]) -> np.ndarray:
    entries = [entry for name in names if (entry := project.labels.names.entry(name))]
    _, features, unread = project.features.of(entries)
    if elsewhere:
        found = embed_entries(project.features.model, scan(elsewhere).entries, project.progress)
        features, unread = np.concatenate([features, found.rows[:]]), unread | found.skipped
    for name, why in unread.items():
        raise UldaError(f"The example {name} cannot be read ({why}).")
    return features
