"""The answers that stand, as a fit needs them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.decoding import Entry
from ulda_jax.importers.cells import LABEL, SKIPPED, TAG, answered
from ulda_jax.importers.names import ImageIndex
from ulda_jax.record.events import Event


class Answers(NamedTuple):
    """An image from outside the folder goes by its full path. A disputed one is not among them."""

    entries: list[Entry]  # those that are answered and there, in order of name, with their class
    tags: list[str]  # none if the answers are classes
    events: Mapping[str, Event]  # by name: each row, answered or not, there or gone

    @classmethod
    def of(cls, events: Mapping[str, Event], tags: Sequence[str], images: ImageIndex) -> "Answers":
        entries = [
            entry._replace(label=cells.get(LABEL, ""))
            for name in sorted(events)
            if (cells := answered(events[name].cells)) and (entry := images.entry(name))
        ]
        return cls(entries, list(tags), events)

    @property
    def skipped(self) -> set[str]:
        return {name for name, event in self.events.items() if SKIPPED in (event.cells or {})}

    def marks(self, name: str) -> dict[str, bool]:
        """The tags that are answered for an image."""
        cells = answered(self.events[name].cells).items()
        return {c.removeprefix(TAG): text == "yes" for c, text in cells if c != LABEL}

    def matrix(self) -> np.ndarray:
        """[entries, tags]: 1 for yes, 0 for no, and NaN where nobody has said."""
        marks = (self.marks(entry.name) for entry in self.entries)
        rows = [[said.get(tag, np.nan) for tag in self.tags] for said in marks]
        return np.array(rows, np.float32).reshape(len(self.entries), len(self.tags))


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
