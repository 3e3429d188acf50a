"""An embedded folder with its label table, and what the library makes of the two."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax import propagation
from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.app.book import Book, Version
from ulda_jax.app.changes import Change, Edit
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder
from ulda_jax.labelling.audit import draw_audit
from ulda_jax.labelling.decider import Decider, Scores, fit_classes, fit_tags
from ulda_jax.labelling.fitting import check_answers
from ulda_jax.labelling.previews import shown_as
from ulda_jax.labels.answers import Answers, refuse_unreadable
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import embed_entries, embed_folder, with_pixel_range

_FIRST_ROUND, _LATER_ROUNDS = 30, 10


class Fit(NamedTuple):
    """The classifier of one version of the table, and its scores for the whole folder."""

    version: Version
    answers: Answers
    decider: Decider
    scores: Scores


class Project:
    def __init__(
        self, model: AnyModel, folder: Folder, book: Book, head: str, progress: Progress
    ) -> None:
        self.folder, self.book, self.head = folder, book, head
        labelled = self._answers(book.current).entries
        self.model = with_pixel_range(model, folder, labelled, progress, new_classifier=True)
        self.preprocessing = shown_as(self.model)
        self.embedded = embed_folder(self.model, folder, progress)
        self.row_of = {entry.name: row for row, entry in enumerate(self.embedded.entries)}
        self._graph = propagation.neighbour_graph(self.embedded.rows.mapped())
        self._fitting = threading.Lock()
        self._fit: Fit | None = None

    def rows(self, names: Iterable[str]) -> list[int]:
        return [self.row_of[name] for name in names if name in self.row_of]

    def features(self, entries: Sequence[Entry]) -> np.ndarray:
        inside = np.array([entry.name in self.row_of for entry in entries], bool)
        features = np.empty((len(entries), self.embedded.rows.shape[1]), np.float32)
        features[inside] = self.embedded.rows.take(
            np.array(self.rows(e.name for e in entries), int)
        )
        if outside := [entry for entry in entries if entry.name not in self.row_of]:
            embedded = embed_entries(self.model, outside, silent)
            refuse_unreadable(embedded.skipped)
            features[~inside] = embedded.rows[:]
        return features

    def fit(self) -> Fit:
        """The fit to the table as it is now. It is made when first asked for."""
        with self._fitting:
            version = self.book.current
            if not self._fit or self._fit.version is not version:
                self._fit = self._refit(version)
            return self._fit

    def suggest(self, waiting: Sequence[str]) -> list[str]:
        """The next round. The `waiting` images are in a page's queue already."""
        answers = self._answers(self.book.current)
        entries = answers.entries
        said = answers.matrix(entries) if answers.tags else np.array([e.label for e in entries])
        rows = propagation.next_rows(
            self._graph,
            self.features(entries),
            said,
            max(_FIRST_ROUND - len(entries) - len(waiting), _LATER_ROUNDS),
            excluded=self._settled(answers) + self.rows(waiting),
        )
        return [self.embedded.entries[row].name for row in rows]

    def extend_audit(self, size: int) -> Version:
        settled = self._settled(self._answers(self.book.current))
        rows = draw_audit(len(self.embedded.entries), size, excluded=settled)
        if not len(rows):
            raise UldaError("Every image is labelled or skipped, so none is left to predict.")
        names = [self.embedded.entries[row].name for row in rows]
        return self.book.change(Change([Edit(name, {}, {"audit": "yes"}) for name in names]))

    def _answers(self, version: Version) -> Answers:
        return version.table.answers(self.book.path, self.book.images)

    def _settled(self, answers: Answers) -> list[int]:
        return self.rows(
            {entry.name for entry in answers.entries} | answers.skipped | answers.asked
        )

    def _refit(self, version: Version) -> Fit:
        answers = self._answers(version)
        entries = answers.entries
        if not answers.tags and len({entry.label for entry in entries}) < 2:
            raise UldaError("Label at least one image of each of two classes first.")
        check_answers(answers, self.folder, self.head, refine=False)
        features = self.features(entries)
        if answers.tags:
            decider = fit_tags(features, answers.matrix(entries), answers.tags)
        else:
            labels = [entry.label for entry in entries]
            decider = fit_classes(features, labels, head=self.head, graph=self._graph)
        return Fit(version, answers, decider, decider.scores(self.embedded.rows))
