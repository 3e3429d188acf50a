"""The table of predictions for a snapshot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import as_answer
from ulda_jax.labelling import fitting, grouping
from ulda_jax.labelling.classifier import Classifier, answer_of, prediction_rows
from ulda_jax.labelling.decision import Scores
from ulda_jax.labelling.predictions import Given, Predictions
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.store.embedding import Embedded


class Scored(NamedTuple):
    classifier: Classifier
    embedded: Embedded
    scores: Scores  # of its rows
    names: np.ndarray


def scored(snapshot: Snapshot) -> Scored:
    """The model's word on the images that are embedded. Only the latest is kept, as it is large."""
    fitting.check(snapshot)  # before any image is embedded
    embedded, features = snapshot.features.embedded(), snapshot.features
    classifier, last = fitting.fit(snapshot).classifier, features.scored
    if not (last and last.classifier is classifier and last.embedded is embedded):
        features.scored = last = None
        names = np.array([entry.name for entry in embedded.entries], object)
        features.scored = last = Scored(
            classifier, embedded, classifier.scores(embedded.rows), names
        )
    return last


def predictions(snapshot: Snapshot, unknown: bool = False) -> Predictions:
    (classifier, embedded, scores, _), stated = scored(snapshot), snapshot.stated
    events = ((row, stated.get(entry.name)) for row, entry in enumerate(embedded.entries))
    own = {row: Given("", as_answer(event.cells), event.accepted) for row, event in events if event}
    own = {row: x for row, x in own.items() if isinstance(x.answer, dict) == classifier.tagged}
    disputed = snapshot.standing.disputes
    rows = prediction_rows(classifier, embedded, snapshot.folder, scores, own, unknown, disputed)
    columns, groups, group = snapshot.columns, snapshot.groups, snapshot.settings.group
    return Predictions(rows, grouping.carried(snapshot.folder, columns, groups, group, rows))


def predicted(snapshot: Snapshot, names: Sequence[str]) -> dict[str, Any]:
    """The model's answer for each of some images: a class, or `{tag: True or False}`."""
    classifier = fitting.fit(snapshot).classifier
    entries, features, _ = snapshot.features.of(
        [e for x in names if (e := snapshot.images.entry(x))]
    )
    if lacking := {*names} - {entry.name for entry in entries}:
        raise UldaError(f"{min(lacking)} has no prediction to accept.")
    chances = classifier.scores(features).probabilities
    return {
        entry.name: answer_of(classifier, row) for entry, row in zip(entries, chances, strict=True)
    }


def answer_in_words(answer: Any) -> str:
    """As `answerOf`, in table.js."""
    if isinstance(answer, str):
        return answer
    return ", ".join(
        [tag for tag, present in answer.items() if present] or [f"not {tag}" for tag in answer]
    )


def in_words(snapshot: Snapshot, count: int) -> list[str]:
    """What the table says of the first `count` rows that were embedded."""
    (classifier, _, scores, names), events = scored(snapshot), snapshot.standing.events
    given: list[Any] = [as_answer(events[x].cells) if x in events else {} for x in names[:count]]
    if not classifier.tagged:
        return [
            own or classifier.classes[best] for own, best in zip(given, scores.best, strict=False)
        ]
    pairs = zip(given, scores.probabilities, strict=False)
    return [answer_in_words(answer_of(classifier, chances) | own) for own, chances in pairs]
