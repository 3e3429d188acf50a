"""The map of the folder: where each image lies, and the colours that it can have."""

import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.app.scoring import Scored, Scorer, in_words
from ulda_jax.labelling.folder_map import FolderMap, folder_map
from ulda_jax.labelling.project import Project
from ulda_jax.labels.history import TAG, answered
from ulda_jax.labels.label_table import yes_or_no

_CONFIDENCES = (0.5, 0.7, 0.9, 0.99)
_CONFIDENCE_NAMES = ["under 50%", "50 to 70%", "70 to 90%", "90 to 99%", "over 99%"]


class Mapper:
    """Places the images as they are embedded. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._map: FolderMap | None = None
        self._sampled = 0
        self._id, self._paths, self._places = "", list[str](), np.zeros((0, 2))

    def __call__(self, project: Project, scorer: Scorer, by: str, known: str) -> dict[str, Any]:
        """The colours `by` a label, a prediction and so on, and the layout unless it is `known`."""
        with self._lock:
            self._extend(project)
            layout_id, paths, places = self._id, self._paths, self._places
        layout = None
        if known != layout_id:
            x, y = places.astype(float).round(5).T.tolist()
            layout = {"id": layout_id, "paths": paths, "x": x, "y": y}
        return {"layout": layout, "colouring": _colouring(project, scorer, paths, by)}

    def _extend(self, project: Project) -> None:
        duplicates = project.features.graph().duplicates
        embedded = project.features.embedded()
        paths, features = [entry.name for entry in embedded.entries], embedded.rows.mapped()
        kept = len(self._paths) if paths[: len(self._paths)] == self._paths else 0
        # A layout of the first few images is made again once there are many more.
        if not self._map or len(duplicates) >= 2 * self._sampled:
            self._map = folder_map(features[: len(duplicates)], duplicates)
            self._sampled, kept = len(duplicates), 0
        if kept < len(paths):
            self._places = np.concatenate([self._places[:kept], self._map.place(features[kept:])])
            self._id, self._paths = secrets.token_hex(8), paths


def _colouring(project: Project, scorer: Scorer, paths: list[str], by: str) -> dict[str, Any]:
    scored = None
    with suppress(UldaError):  # there are too few labels
        scored = scorer(project)
    choices = ["prediction"] * bool(scored) + ["label"]
    choices += ["confidence"] * bool(scored and scored.classifier.check.calibrated)
    choices += ["group"] * bool(project.group)
    by = by if by in choices else choices[0]
    rows = project.labels.snapshot.labels.items()
    given = {path: answered(event.cells) for path, event in rows if answered(event.cells)}
    if by == "group":
        texts = project.groups
    elif by == "label" or not scored:
        texts = {path: in_words(cells) for path, cells in given.items()}
    elif by == "prediction":
        texts = _predicted(scored, given)
    else:
        chances = scored.scores.probabilities
        sure = (
            np.maximum(chances, 1 - chances).min(1) if scored.classifier.tagged else chances.max(1)
        )
        bands = np.array(_CONFIDENCE_NAMES, object)[np.digitize(sure, _CONFIDENCES)]
        texts = {p: band for p, band in zip(scored.paths, bands, strict=True) if p not in given}
    names = _CONFIDENCE_NAMES if by == "confidence" else sorted(set(texts.values()))
    return {
        "by": by,
        "choices": choices,
        "names": names,
        "none": "labelled" if by == "confidence" else "no label",
        "ordered": by == "confidence",
        "codes": _codes(names, map(texts.get, paths)),
    }


def _predicted(scored: Scored, given: dict[str, dict[str, str]]) -> dict[str, str]:
    """As in the table of predictions, the user's own answers stand."""
    classes = scored.classifier.classes
    if not scored.classifier.tagged:
        texts = dict(zip(scored.paths, np.array(classes, object)[scored.scores.best], strict=True))
        return texts | {path: in_words(cells) for path, cells in given.items()}
    patterns, which = np.unique(scored.scores.probabilities > 0.5, axis=0, return_inverse=True)
    cells = [
        {TAG + t: yes_or_no(x) for t, x in zip(classes, p, strict=True)} for p in patterns.tolist()
    ]
    words = np.array([in_words(each) for each in cells], object)
    texts = dict(zip(scored.paths, words[which], strict=True))
    for path in given.keys() & scored.row_of.keys():
        texts[path] = in_words(cells[which[scored.row_of[path]]] | given[path])
    return texts


def _codes(names: list[str], texts: Iterable[str | None]) -> list[int]:
    code_of: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    return [code_of.get(text, -1) for text in texts]
