"""The map of the folder: where each image lies, and the colours that it can have."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import as_answer
from ulda_jax.labelling import tables
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.labelling.folder_map import FolderMap, colours, folder_map
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.project import Project

_CONFIDENCES = (0.5, 0.7, 0.9, 0.99)
_BANDS = {"under 50%": "#cc3311", "50 to 70%": "#ee7733", "70 to 90%": "#ccbb44"}
_BANDS |= {"90 to 99%": "#44aa99", "over 99%": "#0077bb"}


class _Layout(NamedTuple):
    id: str
    map: FolderMap
    sampled: int  # how many images the map was made from
    paths: list[str]
    places: np.ndarray


class Mapper:
    """Places the images as they are embedded. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._layouts = WeakKeyDictionary[FolderFeatures, _Layout]()
        self._sent: tuple[str, int, list[str]] = "", 0, []  # an id, `Project.losses`, the paths

    def __call__(self, project: Project, by: str, known: str) -> dict[str, Any]:
        """The colours `by` a label, a prediction and so on, and the layout unless it is `known`."""
        with self._lock:
            losses, snapshot = project.losses, project.snapshot()
            features = snapshot.features
            layout = self._layouts[features] = _extended(self._layouts.get(features), features)
            self._sent = layout.id, losses, layout.paths
        news = None
        if known != layout.id:
            x, y = layout.places.astype(float).round(5).T.tolist()
            news = {"id": layout.id, "paths": layout.paths, "x": x, "y": y}
        return {"layout": news, "colouring": _colouring(snapshot, layout.paths, by)}

    def paths(self, project: Project, layout_id: str, rows: Sequence[int]) -> list[str]:
        sent_id, losses, paths = self._sent
        is_current = (layout_id, project.losses) == (sent_id, losses)
        if not (is_current and all(0 <= row < len(paths) for row in rows)):
            raise UldaError("The map has changed. Select the images again.")
        return [paths[row] for row in rows]


def _extended(last: _Layout | None, features: FolderFeatures) -> _Layout:
    """A layout of the first few images is made again once there are many more."""
    duplicates = features.graph().duplicates
    embedded, sampled = features.embedded(), len(duplicates)
    rows = embedded.rows.mapped()
    if not last or sampled >= 2 * last.sampled:
        last = _Layout("", folder_map(rows[:sampled], duplicates), sampled, [], np.zeros((0, 2)))
    if len(last.paths) == len(rows):
        return last
    return last._replace(
        id=secrets.token_hex(8),
        paths=[entry.name for entry in embedded.entries],
        places=np.concatenate([last.places, last.map.place(rows[len(last.paths) :])]),
    )


def _colouring(snapshot: Snapshot, paths: list[str], by: str) -> dict[str, Any]:
    scored = None
    with suppress(UldaError):  # there are too few labels
        scored = tables.scored(snapshot)
    offered = {
        "prediction": scored,
        "label": True,
        "confidence": scored and scored.classifier.check.calibrated,
        "group": snapshot.groups,
    }
    choices = [name for name, possible in offered.items() if possible]
    by, events = by if by in choices else choices[0], snapshot.standing.events
    if by == "group":
        texts = [snapshot.groups.get(path, "") for path in paths]
    elif by == "prediction":
        texts = tables.in_words(snapshot, len(paths))
    else:
        answers = (as_answer(events[path].cells) if path in events else "" for path in paths)
        texts = [tables.answer_in_words(answer) for answer in answers]
    if by == "confidence" and scored:
        chances = scored.scores.probabilities[: len(paths)]
        tagged = scored.classifier.tagged
        sure = np.maximum(chances, 1 - chances).min(1) if tagged else chances.max(1)
        bands = np.array(list(_BANDS), object)[np.digitize(sure, _CONFIDENCES)]
        texts = ["" if own else band for own, band in zip(texts, bands, strict=True)]
    names = list(_BANDS) if by == "confidence" else sorted(set(texts) - {""})
    code_of = {name: code for code, name in enumerate(names)}
    return {
        "by": by,
        "choices": choices,
        "names": names,
        "colours": list(_BANDS.values()) if by == "confidence" else colours(len(names)),
        "none": "labelled" if by == "confidence" else "no label",
        "codes": [code_of.get(text, -1) for text in texts],
    }
