"""The answers that stand, as a fit needs them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.decoding import Entry
from ulda_jax.labels.history import LABEL, SKIPPED, TAG, Event, answered
from ulda_jax.labels.label_set import LabelSet, Snapshot
from ulda_jax.labels.sources import Labels
from ulda_jax.labels.statements import ImageNames


class Answers(NamedTuple):
    """The labels, or else the audit's answers. An image from elsewhere goes by its full path."""

    entries: list[Entry]  # those that are answered and there, in order of name, with their class
    tags: list[str]  # none if the answers are classes
    events: Mapping[str, Event]  # by name: each row, answered or not, there or gone

    @classmethod
    def of(cls, snapshot: Snapshot, names: ImageNames, audit: bool = False) -> "Answers":
        events = snapshot.audit if audit else snapshot.labels
        entries = [
            entry._replace(label=cells.get(LABEL, ""))
            for name in sorted(events)
            if (cells := answered(events[name].cells)) and (entry := names.entry(name))
        ]
        return cls(entries, snapshot.tags, events)

    @property
    def skipped(self) -> set[str]:
        rows = ((name, event.cells or {}) for name, event in self.events.items())
        return {name for name, cells in rows if SKIPPED in cells and not answered(cells)}

    def marks(self, name: str) -> dict[str, bool]:
        """The tags that are answered for an image."""
        cells = answered(self.events[name].cells).items()
        return {c.removeprefix(TAG): text == "yes" for c, text in cells if c != LABEL}

    def matrix(self) -> np.ndarray:
        """[entries, tags]: 1 for yes, 0 for no, and NaN where nobody has said."""
        marks = (self.marks(entry.name) for entry in self.entries)
        rows = [[said.get(tag, np.nan) for tag in self.tags] for said in marks]
        return np.array(rows, np.float32).reshape(len(self.entries), len(self.tags))


def read_answers(labels: Labels, pool: Sequence[Entry], *, label_column: str = "") -> Answers:
    """The labels to fit on, from sources that must all exist."""
    found = LabelSet(pool, labels, label_column=label_column)
    found.check_exists()
    return Answers.of(found.snapshot, found.names)


def read_labels(labels: Labels, pool: Sequence[Entry]) -> list[Entry]:
    """Each image that is labelled for fitting, once."""
    return read_answers(labels, pool).entries


def class_indices(entries: Sequence[Entry]) -> tuple[list[str], np.ndarray]:
    return number_classes([entry.label for entry in entries])


def number_classes(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The classes in order, and each label's index among them."""
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise UldaError(
            f"Classifying needs labels for 2 or more classes, but there are {len(labels)} "
            f"labelled images in {len(classes)}."
        )
    return classes.tolist(), indices


def refuse_unreadable(skipped: Mapping[str, str]) -> None:
    """Skipping a labelled image could drop a whole class unnoticed."""
    for name, reason in skipped.items():
        raise UldaError(
            f"The labelled image {name} cannot be read ({reason}). Take its label away."
        )
