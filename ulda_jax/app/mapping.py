"""The map of the folder: where each image lies, and the colours that it can have."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import as_answer
from ulda_jax.labelling import tables
from ulda_jax.labelling.folder_map import FolderMap, colours, folder_map
from ulda_jax.labelling.snapshot import Snapshot

_CONFIDENCES = (0.5, 0.7, 0.9, 0.99)
_BANDS = {"under 50%": "#cc3311", "50 to 70%": "#ee7733", "70 to 90%": "#ccbb44"}
_BANDS |= {"90 to 99%": "#44aa99", "over 99%": "#0077bb"}


class Mapper:
    """Places the images as they are embedded. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._map: FolderMap | None = None
        self._sampled = 0
        self._id, self._paths, self._places = "", list[str](), np.zeros((0, 2))

    def __call__(self, snapshot: Snapshot, by: str, known: str) -> dict[str, Any]:
        """The colours `by` a label, a prediction and so on, and the layout unless it is `known`."""
        with self._lock:
            self._extend(snapshot)
            layout_id, paths, places = self._id, self._paths, self._places
        layout = None
        if known != layout_id:
            x, y = places.astype(float).round(5).T.tolist()
            layout = {"id": layout_id, "paths": paths, "x": x, "y": y}
        return {"layout": layout, "colouring": _colouring(snapshot, paths, by)}

    def paths(self, layout_id: str, rows: Sequence[int]) -> list[str]:
        with self._lock:
            if layout_id != self._id or not all(0 <= row < len(self._paths) for row in rows):
                raise UldaError("The map has changed. Select the images again.")
            return [self._paths[row] for row in rows]

    def _extend(self, snapshot: Snapshot) -> None:
        duplicates = snapshot.features.graph().duplicates
        embedded = snapshot.features.embedded()
        paths, features = [entry.name for entry in embedded.entries], embedded.rows.mapped()
        kept = len(self._paths) if paths[: len(self._paths)] == self._paths else 0
        # A layout of the first few images is made again once there are many more.
        if not self._map or len(duplicates) >= 2 * self._sampled:
            self._map = folder_map(features[: len(duplicates)], duplicates)
            self._sampled, kept = len(duplicates), 0
        if paths != self._paths or not kept:
            self._places = np.concatenate([self._places[:kept], self._map.place(features[kept:])])
            self._id, self._paths = secrets.token_hex(8), paths


def _colouring(snapshot: Snapshot, paths: list[str], by: str) -> dict[str, Any]:
    scored = None
    with suppress(UldaError):  # there are too few labels
        scored = tables.scored(snapshot)
    choices = ["prediction"] * bool(scored) + ["label"]
    choices += ["confidence"] * bool(scored and scored.classifier.check.calibrated)
    choices += ["group"] * bool(snapshot.groups)
    by, events = by if by in choices else choices[0], snapshot.standing.events
    texts = [
        tables.answer_in_words(as_answer(events[x].cells)) if x in events else "" for x in paths
    ]
    if by == "group":
        texts = [snapshot.groups.get(path, "") for path in paths]
    elif by == "prediction":
        texts = tables.in_words(snapshot, len(paths))
    elif by == "confidence" and scored:
        chances = scored.scores.probabilities[: len(paths)]
        sure = (
            np.maximum(chances, 1 - chances).min(1) if scored.classifier.tagged else chances.max(1)
        )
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
