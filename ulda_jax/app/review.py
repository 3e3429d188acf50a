"""The lists of images that the review screen pages through."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.app.scoring import Scored, Scorer
from ulda_jax.app.searches import Searches
from ulda_jax.labelling.project import Project
from ulda_jax.labels.history import LABEL, SKIPPED, TAG, answered

PAGE_SIZE = 24  # few enough to be seen whole before they are accepted
_PREDICTED, _TO_CHECK, _ANSWERED, _FOUND = "Predicted", "To check", "Answered", "Found"
_TARGET = "target:0.95"


class Listing(NamedTuple):
    id: str
    section: str
    title: str
    paths: Any  # a sequence, or None if they are found only when the list is opened
    empty: str = ""  # what to say if it is
    about: str = ""
    accepts: bool = True  # whether its images' predictions are on offer
    column: str = ""  # that all its images are predicted alike in. `paths` has the surest first
    notes: Mapping[str, str] = {}

    def summary(self) -> dict[str, Any]:
        names = ("id", "section", "title", "empty", "about", "accepts")
        size = None if self.paths is None else len(self.paths)
        return {n: getattr(self, n) for n in names} | {"size": size, "predicts": bool(self.column)}


def review(
    project: Project,
    scorer: Scorer,
    searches: Searches,
    wanted: str,
    surest: bool,
    passed: Sequence[str],
    held: Sequence[str] | None,
) -> dict[str, Any]:
    """The first page of the list `wanted` that has none of the images `passed`.

    Given the images `held` on screen, it is those again. With no such list, it is of the first
    that has any images.
    """
    search = searches.find(project, wanted, again=not held)
    lists = [Listing(wanted, _FOUND, *search)] if search else []
    try:
        scored = scorer(project)
    except UldaError:
        if not search:
            raise
        scored = None  # a search works from one label, or none
    if scored:
        predicted = _predicted_tags if scored.classifier.tagged else _predicted_classes
        lists += [*predicted(scored), *_to_check(project, scored)]
    if wanted.startswith("target:"):
        lists.append(lists.pop(0)._replace(section=_TO_CHECK))
    elif scored:
        lists.append(Listing(_TARGET, _TO_CHECK, "For a target accuracy", None))
    lists += _answered(project)
    listing = max(lists, key=lambda x: (x.id == wanted, x.paths is not None and len(x.paths) > 0))
    paths = listing.paths[::-1] if listing.column and not surest else listing.paths
    held = [p for p in held or () if listing.id == wanted and p in project.labels.names.entries]
    left_out = {*passed, *held}
    rest = [path for path in paths if path not in left_out]
    shown, rest = (held, rest) if held else (rest[:PAGE_SIZE], rest[PAGE_SIZE:])
    items = [
        {
            "path": path,
            "prediction": scored and scored.prediction(path, listing.column),
            "note": listing.notes.get(path, ""),
        }
        for path in shown
    ]
    return {
        "lists": [each.summary() for each in lists],
        "list": listing.summary(),
        "items": items,
        "more": -(-len(rest) // PAGE_SIZE),
    }


def _surest_first(scored: Scored, mask: np.ndarray, chances: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return scored.paths[rows[np.argsort(-chances[rows], kind="stable")]]


def _predicted_classes(scored: Scored) -> Iterator[Listing]:
    is_open, best = scored.unanswered(LABEL), scored.scores.best
    empty = "No unlabelled image is predicted to be in this class. Choose another list."
    for index, name in enumerate(scored.classifier.classes):
        chances = scored.scores.probabilities[:, index]
        paths = _surest_first(scored, is_open & (best == index), chances)
        yield Listing(f"class:{name}", _PREDICTED, name, paths, empty, column=LABEL)


def _predicted_tags(scored: Scored) -> Iterator[Listing]:
    empty = "No unanswered image has this prediction. Choose another list."
    for tag, chances in zip(scored.classifier.classes, scored.scores.probabilities.T, strict=True):
        is_open, column = scored.unanswered(TAG + tag), TAG + tag
        paths = _surest_first(scored, is_open & (chances > 0.5), chances)
        yield Listing(f"yes:{tag}", _PREDICTED, tag, paths, empty, column=column)
        paths = _surest_first(scored, is_open & (chances <= 0.5), -chances)
        yield Listing(f"no:{tag}", _PREDICTED, f"not {tag}", paths, empty, column=column)


def _to_check(project: Project, scored: Scored) -> Iterator[Listing]:
    doubts, tagged = dict[str, str](), scored.classifier.tagged
    for path, given, likelier, _ in scored.classifier.doubts:
        if path in project.labels.names.entries:
            doubts.setdefault(path, f"{given if tagged else likelier}?")
    yield Listing(
        "wrong",
        _TO_CHECK,
        "Likely wrong labels",
        list(doubts),
        "No label is clearly contradicted by the others.",
        "Your other labels speak against these. Correct each, or say that it is right.",
        accepts=False,
        notes=doubts,
    )
    if not tagged:
        unknown = scored.scores.unknown & scored.unanswered(LABEL)
        yield Listing(
            "unknown",
            _TO_CHECK,
            "Resemble no class",
            _surest_first(scored, unknown, -scored.scores.likeness),
            "Every image resembles one of your classes. Choose another list.",
            "The least familiar first. A class that you have not named would show here.",
        )


def _answered(project: Project) -> Iterator[Listing]:
    rows = [
        (path, event, event.cells or {})
        for path, event in project.labels.snapshot.labels.items()
        if path in project.labels.names.entries
    ]
    rows.sort(key=lambda row: row[2].get(LABEL, ""))
    own = [path for path, event, cells in rows if answered(cells).keys() - set(event.accepted)]
    accepted = [path for path, event, _ in rows if event.accepted]
    skipped = [path for path, _, cells in rows if SKIPPED in cells]
    for name, title, paths, about in (
        ("labelled", "Your labels", own, ""),
        ("accepted", "Accepted", accepted, "Predictions that you let stand. They are learnt from."),
        ("skipped", "Skipped", skipped, "They are not asked again, but you can label them here."),
    ):
        yield Listing(name, _ANSWERED, title, paths, "There are none yet.", about, accepts=False)
