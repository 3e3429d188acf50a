"""One row of predictions for each image, in which the user's own labels stand."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical
from ulda_jax.images.survey import digests
from ulda_jax.labelling.decider import Scores
from ulda_jax.labels.answers import Answers
from ulda_jax.labels.corrections import UNKNOWN as UNKNOWN

SKIPPED_NOTE, UNKNOWN_NOTE, DISAGREEING_NOTE = NOTES = (
    "skipped: ",
    "unlike every class; nearest is ",
    "your label; the model says ",
)

Answer = str | dict[str, bool]
"""A class, or the tags that are answered."""


class Tag(NamedTuple):
    present: bool
    probability: float
    given: bool  # whether `present` is the user's own answer


class _Fields(NamedTuple):
    path: str
    label: str
    confidence: float | None
    note: str


class Prediction(_Fields):
    """A tuple of four. An image that could not be read has no label, and the reason as its note.

    With tags, `label` lists those present, and `confidence` is that of the least sure answer.
    """

    runner_up: str = ""  # the likeliest class but for `label`
    given: bool = False  # whether `label` is the user's own
    tags: Mapping[str, Tag] = MappingProxyType({})

    @property
    def groups(self) -> list[str]:
        """Its class, or the tags that are present. An image that was skipped is in no group."""
        if self.tags:
            return [name for name, tag in self.tags.items() if tag.present] or ["no tags"]
        return [self.label] if self.label else []


def _prediction(*fields: Any, **attributes: Any) -> Prediction:
    prediction = Prediction(*fields)
    vars(prediction).update(attributes)
    return prediction


class Given(NamedTuple):
    """A user's answer, and how to know its image again wherever it lies."""

    path: str
    digest: str
    answer: Answer


def remember(entries: Sequence[Entry], answers: Answers) -> list[Given]:
    return [
        Given(_tail(entry.name), digest.hex(), entry.label or answers.marks[entry.name])
        for entry, digest in zip(entries, digests(entries), strict=True)
    ]


def _tail(name: str) -> str:
    """An image from outside the folder has a full path, which is of no use on another machine."""
    return canonical(Path(name).name) if Path(name).is_absolute() else name


def recognise(
    given: Sequence[Given], entries: Sequence[Entry], known: Sequence[bytes] = ()
) -> dict[int, Answer]:
    """The answers for those of `entries` that are labelled files or copies, by `known` digests."""
    by_digest, found = _by_digest(given), {}
    for row, digest in enumerate((known or digests(entries)) if given else ()):
        if same := by_digest.get(digest.hex()):
            same = [one for one in same if one.path == entries[row].name] or same
            if all(one.answer == same[0].answer for one in same):
                found[row] = same[0].answer
    return found


def contradictions(given: Sequence[Given]) -> list[tuple[Given, Given]]:
    """Copies of one file that were put in different classes."""
    return [
        (first, other)
        for first, *others in _by_digest(given).values()
        for other in others
        if isinstance(first.answer, str) and other.answer != first.answer
    ]


def _by_digest(given: Sequence[Given]) -> dict[str, list[Given]]:
    groups: dict[str, list[Given]] = {}
    for one in given:
        groups.setdefault(one.digest, []).append(one)
    return groups


def class_rows(
    names: Sequence[str],
    scores: Scores,
    classes: list[str],
    own: Mapping[int, Answer],
    unknown: bool,
) -> list[Prediction]:
    rows = []
    columns = scores.best, scores.runner_up, scores.confidence, scores.unknown & unknown
    for row, (best, second, confidence, unlike) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        label, note, runner_up = classes[best], "", classes[second]
        if row in own and own[row] != label:
            label, note, runner_up = str(own[row]), DISAGREEING_NOTE + label, label
            known = label in classes  # an audit may find a class that was never fitted
            confidence = float(scores.probabilities[row, classes.index(label)]) if known else None
        elif unlike and row not in own:
            label, confidence, note, runner_up = UNKNOWN, None, UNKNOWN_NOTE + label, label
        rows.append(
            _prediction(names[row], label, confidence, note, runner_up=runner_up, given=row in own)
        )
    return rows


def tag_rows(
    names: Sequence[str], probabilities: np.ndarray, tags: list[str], own: Mapping[int, Answer]
) -> list[Prediction]:
    rows = []
    for row, chances in enumerate(probabilities.tolist()):
        answers = own.get(row, {})
        assert isinstance(answers, dict)
        said = {
            tag: Tag(answers.get(tag, chance > 0.5), chance, tag in answers)
            for tag, chance in zip(tags, chances, strict=True)
        }
        disputed = [
            f"{name}: {'no' if tag.present else 'yes'}"
            for name, tag in said.items()
            if tag.present != (tag.probability > 0.5)
        ]
        label = "; ".join(name for name, tag in said.items() if tag.present)
        confidence = min(t.probability if t.present else 1 - t.probability for t in said.values())
        note = DISAGREEING_NOTE + ", ".join(disputed) if disputed else ""
        rows.append(_prediction(names[row], label, confidence, note, tags=said))
    return rows
