"""The model's word on the images embedded so far, made once for each version of the labels."""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.decision import Scores
from ulda_jax.labelling.project import Project
from ulda_jax.labels.history import LABEL, SKIPPED, TAG, answered
from ulda_jax.labels.label_set import Snapshot
from ulda_jax.labels.label_table import yes_or_no


class Scored(NamedTuple):
    snapshot: Snapshot
    classifier: Classifier
    row_of: dict[str, int]
    paths: np.ndarray
    scores: Scores

    def rows(self, paths: Iterable[str]) -> list[int]:
        return [self.row_of[path] for path in paths if path in self.row_of]

    def unanswered(self, column: str) -> np.ndarray:
        """Which images await an answer in `column`. The audit's are like any others."""
        rows = self.snapshot.labels.items()
        mask = np.ones(len(self.paths), bool)
        mask[self.rows(p for p, e in rows if {column, SKIPPED} & (e.cells or {}).keys())] = False
        return mask

    def prediction(self, path: str, column: str = "") -> dict[str, Any] | None:
        """What a tile shows, and the cells that accepting it writes: those of a tag's `column`."""
        if path not in self.row_of:
            return None
        classes, chances = self.classifier.classes, self.scores.probabilities[self.row_of[path]]
        if self.classifier.tagged:
            event = self.snapshot.labels.get(path)
            given = answered(event.cells) if event else {}
            open_tags = [t for t in classes if column in ("", TAG + t) and TAG + t not in given]
            said = {tag: float(chances[classes.index(tag)]) for tag in open_tags}
            if not said:
                return None
            cells = {TAG + tag: yes_or_no(chance > 0.5) for tag, chance in said.items()}
            confidence = min(max(chance, 1 - chance) for chance in said.values())
            text, explains = in_words(cells), max(said, key=said.__getitem__)
        else:
            text = explains = classes[chances.argmax()]
            cells, confidence = {LABEL: text}, float(chances.max())
        # Until it is calibrated, a confidence orders the images but is no probability.
        shown = confidence if self.classifier.check.calibrated else None
        return {"text": text, "cells": cells, "confidence": shown, "explains": explains}


def in_words(cells: dict[str, str]) -> str:
    """As `answerOf`, in table.js."""
    tags = {c.removeprefix(TAG): text for c, text in cells.items() if c.startswith(TAG)}
    present = [tag for tag, text in tags.items() if text == "yes"]
    return cells.get(LABEL) or ", ".join(present or [f"not {tag}" for tag in tags])


def check_two_classes(project: Project) -> None:
    snapshot = project.labels.snapshot
    classes = {(event.cells or {}).get(LABEL) for event in snapshot.labels.values()} - {None}
    if not snapshot.tags and len(classes) < 2:
        raise UldaError("Label at least one image of each of two classes first.")


class Scorer:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: object = None
        self._last: Scored | None = None

    def __call__(self, project: Project) -> Scored:
        check_two_classes(project)
        with self._lock:
            snapshot, classifier = project.labels.snapshot, project.classifier()
            embedded, last = project.features.embedded(), self._last
            if not last or embedded.entries is not self._entries:
                paths = np.array([entry.name for entry in embedded.entries], object)
                row_of = {path: row for row, path in enumerate(paths)}
            elif last.classifier is classifier and last.snapshot is snapshot:
                return last
            else:
                paths, row_of = last.paths, last.row_of
            scored = Scored(snapshot, classifier, row_of, paths, classifier.scores(embedded.rows))
            self._entries, self._last = embedded.entries, scored
            return scored
