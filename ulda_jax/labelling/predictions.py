"""One row of predictions for each image, in which the user's own labels stand."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ulda_jax.images.folders import Folder
from ulda_jax.importers.cells import ACCEPTED, LABEL, TAG, yes_or_no
from ulda_jax.importers.corrections import CLASS_HEADER, MODEL, UNKNOWN, USER, tag_header
from ulda_jax.labelling.decision import Scores
from ulda_jax.labelling.trees import is_under
from ulda_jax.record.events import DIGEST_LENGTH
from ulda_jax.store.embedding import Embedded

SKIPPED_NOTE, UNKNOWN_NOTE, DISAGREEING_NOTE, NARROWER_NOTE, DISPUTED_NOTE = NOTES = (
    "skipped: ",
    "unlike every class; nearest is ",
    "your label; the model says ",
    "within your label, the model says ",
    "disputed; predicted, ahead of ",
)
_MOST_SHOWN = 5


class Given(NamedTuple):
    """A user's answer, with the digest by which its image is known wherever it lies."""

    digest: str
    answer: str | dict[str, bool]  # a class, or the tags that are answered
    accepted: Sequence[str] = ()  # as `Event.accepted`

    def author(self, column: str) -> str:
        return ACCEPTED if column in self.accepted else USER


class Tag(NamedTuple):
    present: bool
    probability: float
    author: str  # model, you or accepted

    @property
    def given(self) -> bool:
        return self.author != MODEL


class _Fields(NamedTuple):
    path: Any  # text, or for an image in memory its position
    label: str
    confidence: float | None
    note: str


class Prediction(_Fields):
    """A tuple of four. An image that could not be read has no label, and the reason as its note.

    With tags, `label` lists those present, and `confidence` is that of the least sure answer.
    """

    runner_up: str = ""  # the likeliest class but for `label`
    author: str = MODEL  # of a class: model, you or accepted
    tags: Mapping[str, Tag] = MappingProxyType({})
    _classes: Sequence[str] = ()
    _chances: Iterable[float] = ()

    @property
    def given(self) -> bool:
        """Whether `label` is the user's own, or one that they accepted."""
        return self.author != MODEL

    @property
    def probabilities(self) -> dict[str, float]:
        """The model's probability for each class or tag."""
        return dict(zip(self._classes, map(float, self._chances), strict=True))

    @property
    def origin(self) -> str:
        """Whose word each answer is, and the answer, by which a correction is told later."""
        if self.tags:
            said = self.tags.items()
            return "; ".join(f"{t.author}: {name}={yes_or_no(t.present)}" for name, t in said)
        return f"{self.author}: {self.label}" if self.label else ""

    @property
    def groups(self) -> list[str]:
        """Its class, or the tags that are present. An image that was skipped is in no group."""
        if self.tags:
            return [name for name, tag in self.tags.items() if tag.present] or ["no tags"]
        return [self.label] if self.label else []


class PredictionList(list[Prediction]):
    """A `Prediction` for each image. It prints as a summary."""

    def __init__(self, rows: Iterable[Prediction] = (), classes: Sequence[str] = ()) -> None:
        super().__init__(rows)
        self.classes = list(classes)

    @property
    def probabilities(self) -> np.ndarray:
        """[images, classes]: what the model says. NaN for an image that could not be read."""
        blank = np.full(len(self.classes), np.nan)
        rows = [row._chances if row._classes else blank for row in self]
        return np.array(rows, np.float32).reshape(len(self), len(self.classes))

    def __repr__(self) -> str:
        counts = Counter(name for row in self for name in row.groups or ["(skipped)"])
        shown = [f"{name} {count:,}" for name, count in counts.most_common(_MOST_SHOWN)]
        more = ["…"] * (len(counts) > _MOST_SHOWN)
        return f"<{len(self):,} predictions: {', '.join(shown + more)}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # a notebook would list every row


class Predictions(dict[str, list[Any]]):
    """The table of predictions, as a list for each column. `pandas.DataFrame` takes it.

    The columns are `path`, `label`, `confidence`, `note`, `origin`, `runner_up` and the user's own.
    With tags they are `path`, each tag, each `TAG_probability`, `note` and `origin`. Regions also
    have `image`, `x`, `y`, `width` and `height`, and any `box_class` and `box_score` of their file.

    Attributes:
        rows: The same, as a `Prediction` for each image.
        classes: The classes or tags, in the order of `probabilities`.
    """

    def __init__(self, rows: PredictionList, own: Mapping[str, Mapping[str, Any]] = {}) -> None:
        self.rows, self.classes = rows, rows.classes
        if any(row.tags for row in rows):
            tags = [[row.tags.get(name) for row in rows] for name in self.classes]
            columns: list[list[Any]] = [
                [row.path for row in rows],
                *([yes_or_no(tag.present) if tag else "" for tag in column] for column in tags),
                *([tag.probability if tag else None for tag in column] for column in tags),
                [row.note for row in rows],
                [row.origin for row in rows],
            ]
            super().__init__(zip(tag_header(self.classes), columns, strict=True))
        else:
            super().__init__({name: [getattr(r, name) for r in rows] for name in CLASS_HEADER})
        for heading, texts in own.items():
            self[heading] = [texts.get(str(row.path), "") for row in rows]

    @property
    def probabilities(self) -> np.ndarray:
        """[images, classes]: what the model says. NaN for an image that could not be read."""
        return self.rows.probabilities

    def __repr__(self) -> str:
        return f"{repr(self.rows)[:-1]}. Columns: {', '.join(self)}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def as_paths(folder: Folder, names: Sequence[str]) -> list[Any]:
    """Images in memory go by their positions, which index what the user gave."""
    return [int(x) if x.isdecimal() else x for x in names] if folder.numbered else list(names)


def in_order(folder: Folder, rows: Iterable[Prediction]) -> list[Prediction]:
    """By path, or for a list of images as it was given."""
    names = [entry.name for entry in folder.entries]
    if folder.numbered or names == sorted(names):
        return sorted(rows, key=lambda row: row.path)
    places = {name: place for place, name in enumerate(names)}
    return sorted(rows, key=lambda row: places.get(row.path, len(places)))


def recognise(given: Sequence[Given], embedded: Embedded, folder: Folder) -> dict[int, Given]:
    """The answers for those rows of `embedded` that are labelled files, or copies of them."""
    by_digest, known = {one.digest: one for one in given}, embedded.digests
    if given and not known:  # stored features are not looked up by content
        facts = dict(zip((entry.name for entry in folder.entries), folder.facts(), strict=True))
        known = [facts[entry.name].digest for entry in embedded.entries]
    digests = (digest.hex()[:DIGEST_LENGTH] for digest in (known if given else ()))
    return {row: by_digest[digest] for row, digest in enumerate(digests) if digest in by_digest}


def _prediction(*fields: Any, **attributes: Any) -> Prediction:
    prediction = Prediction(*fields)
    vars(prediction).update(attributes)
    return prediction


def class_rows(
    paths: Sequence[Any],
    scores: Scores,
    classes: list[str],
    own: Mapping[int, Given],
    unknown: bool,
    disputed: Collection[Any] = (),
) -> list[Prediction]:
    rows = []
    columns = scores.best, scores.runner_up, scores.confidence, scores.unknown & unknown
    for row, (best, second, confidence, unlike) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        label, note, runner_up = classes[best], "", classes[second]
        chances, author = scores.probabilities[row], own[row].author(LABEL) if row in own else MODEL
        if row in own and own[row].answer != label:
            label, note, runner_up = str(own[row].answer), DISAGREEING_NOTE + label, label
            # It may be a branch of the classes' tree, or a class that has not been fitted.
            under = [at for at, name in enumerate(classes) if is_under(name, label)]
            confidence = float(chances[under].sum()) if under else None
            note = NARROWER_NOTE + runner_up if best in under else note
        elif unlike and row not in own:
            label, confidence, note, runner_up = UNKNOWN, None, UNKNOWN_NOTE + label, label
        note = note or (DISPUTED_NOTE + runner_up) * (str(paths[row]) in disputed)
        about = {"runner_up": runner_up, "author": author, "_classes": classes, "_chances": chances}
        rows.append(_prediction(paths[row], label, confidence, note, **about))
    return rows


def tag_rows(
    paths: Sequence[Any], probabilities: np.ndarray, tags: list[str], own: Mapping[int, Given]
) -> list[Prediction]:
    rows = []
    for row, chances in enumerate(probabilities.tolist()):
        answers = own[row].answer if row in own else {}
        assert isinstance(answers, dict)
        said = {
            tag: Tag(answers[tag], chance, own[row].author(TAG + tag))
            if tag in answers
            else Tag(chance > 0.5, chance, MODEL)
            for tag, chance in zip(tags, chances, strict=True)
        }
        disputed = [
            f"{name}: {yes_or_no(not tag.present)}"
            for name, tag in said.items()
            if tag.present != (tag.probability > 0.5)
        ]
        label = "; ".join(name for name, tag in said.items() if tag.present)
        confidence = min(t.probability if t.present else 1 - t.probability for t in said.values())
        note = DISAGREEING_NOTE + ", ".join(disputed) if disputed else ""
        about = {"tags": said, "_classes": tags, "_chances": chances}
        rows.append(_prediction(paths[row], label, confidence, note, **about))
    return rows
