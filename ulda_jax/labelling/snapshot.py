"""A project at one moment. Fitting, choosing and reporting are functions of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import warn
from ulda_jax.images.folders import Folder
from ulda_jax.importers.cells import ACCEPTED, AUDIT, TYPED, answered, as_cells
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sources import Columns
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.record.answers import Answers
from ulda_jax.record.draws import Drawn, is_checked
from ulda_jax.record.events import Event, Picture
from ulda_jax.record.locating import Locator
from ulda_jax.record.standing import Standing


class Settings(NamedTuple):
    seed: int
    head: str
    refine: bool
    group: str
    exported: Classifier | None  # that the project goes on from


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Any thread may read it. Its images are embedded only as far as they are needed."""

    settings: Settings
    features: FolderFeatures
    locator: Locator
    standing: Standing
    draws: Sequence[Drawn]
    columns: Columns
    groups: Mapping[str, str]
    past: Callable[[], Sequence[tuple[str, Event]]]  # every answer so far, with its picture's name
    taught: Callable[[], Standing]  # less the rows checked for a target, which change no other

    @property
    def folder(self) -> Folder:
        return self.locator.folder

    @property
    def images(self) -> ImageIndex:
        return self.locator.images

    @cached_property
    def answers(self) -> Answers:
        return Answers.of(self.standing.events, self.standing.tags, self.images)

    @cached_property
    def stated(self) -> dict[str, Event]:
        """Each image's answer: its own, that of a copy, or what the exported classifier holds."""
        events = {name: e for name, e in self.standing.events.items() if answered(e.cells)}
        exported, by_digest = self.settings.exported, dict[str, Event]()
        for digest, answer, accepted in exported.given if exported else ():
            origin = ACCEPTED if accepted else TYPED
            by_digest[digest] = Event(
                "", Picture(""), as_cells(answer), origin, "", "", (), accepted
            )
        by_digest |= zip(self.locator.digests(events), events.values(), strict=True)
        copies = self.locator.copies if by_digest else {}
        found = {name: e for digest, e in by_digest.items() for name in copies.get(digest, ())}
        return {n: e for n, e in found.items() if n not in self.standing.disputes} | events

    def is_checked(self, name: str) -> bool:
        return is_checked(self.standing.event(name), self.standing.tags)

    def is_settled(self, name: str) -> bool:
        """Whether a person has answered for an image outside any audit, which need not ask."""
        return self.is_checked(name) and self.standing.events[name].origin != AUDIT

    def embedded_answers(self, answers: Answers | None = None) -> tuple[Answers, np.ndarray]:
        """The answers, less the images that cannot be read, and a row of features for each."""
        answers = self.answers if answers is None else answers
        entries, features, unread = self.features.of(answers.entries)
        if unread:
            lost = {entry.label for entry in answers.entries} - {entry.label for entry in entries}
            name, why = next(iter(unread.items()))
            warn(
                f"{len(unread):,} labelled images cannot be read, such as {name} ({why}). Their "
                f"rows are kept, and left out{f', as is the class {min(lost)}' if lost else ''}."
            )
        return answers._replace(entries=entries), features
