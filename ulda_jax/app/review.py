"""The lists of images that the review screen pages through."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.app.searches import TO_CHECK, Listing, Searches
from ulda_jax.importers.cells import LABEL, SKIPPED, TAG, as_answer
from ulda_jax.labelling import tables
from ulda_jax.labelling.classifier import answer_of
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.labelling.tables import Scored
from ulda_jax.project import Project

PAGE_SIZE = 24  # few enough to be seen whole before they are accepted
_PREDICTED, _ANSWERED = "Predicted", "Answered"
_TARGET = Listing("target:0.95", TO_CHECK, "For a target accuracy", None)

OpenRows = Callable[[str], np.ndarray]


def review(
    project: Project,
    searches: Searches,
    wanted: str,
    surest: bool,
    passed: Sequence[str],
    held: Sequence[str],
) -> dict[str, Any]:
    """The first page of the list `wanted` that has none of the images `passed`.

    Given the images `held` on screen, it is those again. With no such list, it is of the first
    that has any images.
    """
    snapshot = project.snapshot()
    search, disputes = searches.find(project, wanted, again=not held), list(_disputes(snapshot))
    try:
        scored = tables.scored(snapshot)
    except UldaError:
        if not (search or disputes):
            raise
        scored = None  # a search works from one label, or none
    lists = [search] if search and search.section != TO_CHECK else []
    if scored:
        open_rows = cache(partial(_open_rows, snapshot, scored))
        lists += [*_predicted(scored, open_rows), *disputes]
        lists += _to_check(snapshot, scored, open_rows)
    else:
        lists += disputes
    if search and search.section == TO_CHECK:
        lists.append(search)
    elif scored:
        lists.append(_TARGET)
    lists += _answered(snapshot, wanted)
    listing = max(lists, key=lambda x: (x.id == wanted, x.paths is not None and len(x.paths) > 0))
    paths = listing.paths[::-1] if listing.column and not surest else listing.paths
    held = [path for path in held if listing.id == wanted and path in snapshot.images.by_name]
    left_out = {*passed, *held}
    rest = [path for path in paths if path not in left_out]
    shown, rest = (held, rest) if held else (rest[:PAGE_SIZE], rest[PAGE_SIZE:])
    items = [
        {
            "path": x,
            "prediction": scored and _prediction(snapshot, scored, x, listing),
            "note": listing.notes.get(x, ""),
            "checked": snapshot.is_checked(x),
        }
        for x in shown
    ]
    return {
        "lists": [each.summary() for each in lists],
        "list": listing.summary(),
        "items": items,
        "pictures": dict(zip(shown, snapshot.locator.digests(shown), strict=True)),
        "more": -(-len(rest) // PAGE_SIZE),
    }


def _prediction(
    snapshot: Snapshot, scored: Scored, path: str, listing: Listing
) -> dict[str, Any] | None:
    """What a tile shows, and the answer that accepting it gives."""
    rows = [row for row in snapshot.features.rows_of([path]) if row < len(scored.names)]
    if not rows or listing.action == "label":  # whose predictions are mostly wrong
        return None
    classifier, chances = scored.classifier, scored.scores.probabilities[rows[0]]
    answer, event = answer_of(classifier, chances), snapshot.standing.event(path)
    given: Any = as_answer(event.cells) if event else {}
    chance_of = dict(zip(classifier.classes, chances.tolist(), strict=True))
    if not classifier.tagged:
        answer = explains = given if given and listing.action == "check" else answer
        confidence = chance_of.get(answer, 0.0)
    else:
        open_tags = {
            t: x for t, x in answer.items() if listing.column in ("", TAG + t) and t not in given
        }
        if not (answer := answer | given if listing.action == "check" else open_tags):
            return None
        chance_of = {tag: chance_of.get(tag, 0.5) for tag in answer}
        confidence = min(max(chance, 1 - chance) for chance in chance_of.values())
        explains = max(chance_of, key=chance_of.__getitem__)
    # Until it is calibrated, a confidence orders the images but is no probability.
    shown = confidence if classifier.check.calibrated else None
    return {
        "text": tables.answer_in_words(answer),
        "answer": answer,
        "confidence": shown,
        "explains": explains,
    }


def _open_rows(snapshot: Snapshot, scored: Scored, column: str) -> np.ndarray:
    """The rows that await an answer in a column."""
    events = snapshot.standing.events.items()
    done = [name for name, e in events if column in (cells := e.cells or ()) or SKIPPED in cells]
    mask = np.ones(len(snapshot.folder.entries), bool)
    mask[snapshot.features.rows_of([*done, *snapshot.standing.disputes])] = False
    return np.flatnonzero(mask[: len(scored.names)])


def _predicted(scored: Scored, open_rows: OpenRows) -> Iterator[Listing]:
    classes, chances = scored.classifier.classes, scored.scores.probabilities
    empty = "No unanswered image has this prediction. Choose another list."
    if not scored.classifier.tagged:
        rows = open_rows(LABEL)
        best = scored.scores.best[rows]
        order = np.lexsort((-chances[rows, best], best))
        ends = np.cumsum(np.bincount(best, minlength=len(classes)))
        parts = np.split(scored.names[rows[order]], ends[:-1])
        for name, paths in zip(classes, parts, strict=True):
            yield Listing(f"class:{name}", _PREDICTED, name, paths, empty, column=LABEL)
        return
    for tag, column in zip(classes, chances.T, strict=True):
        rows = open_rows(TAG + tag)
        rows = rows[np.argsort(-column[rows], kind="stable")]
        yes, no = np.split(scored.names[rows], [np.sum(column[rows] > 0.5)])
        yield Listing(f"yes:{tag}", _PREDICTED, tag, yes, empty, column=TAG + tag)
        yield Listing(f"no:{tag}", _PREDICTED, f"not {tag}", no[::-1], empty, column=TAG + tag)


def _disputes(snapshot: Snapshot) -> Iterator[Listing]:
    if paths := [name for name in snapshot.standing.disputes if name in snapshot.images.by_name]:
        about = "People gave these different answers. Give each its right one."
        yield Listing("disputed", TO_CHECK, "Disputed", paths, about=about, action="")


def _to_check(snapshot: Snapshot, scored: Scored, open_rows: OpenRows) -> Iterator[Listing]:
    doubts, tagged = dict[str, str](), scored.classifier.tagged
    for path, given, likelier, _ in scored.classifier.doubts:
        if path in snapshot.images.by_name:
            doubts.setdefault(path, f"{given if tagged else likelier}?")
    empty = "No label is clearly contradicted by the others."
    about = "Your other labels speak against these. Correct each, or say that it is right."
    title = "Likely wrong labels"
    yield Listing("wrong", TO_CHECK, title, list(doubts), empty, about, "", notes=doubts)
    if not tagged:
        rows = open_rows(LABEL)
        rows = rows[scored.scores.unknown[rows]]
        paths = scored.names[rows[np.argsort(scored.scores.likeness[rows], kind="stable")]]
        empty = "Every image resembles one of your classes. Choose another list."
        about = "The least familiar first. A class that you have not named would show here."
        yield Listing("unknown", TO_CHECK, "Resemble no class", paths, empty, about, "label")


def _answered(snapshot: Snapshot, wanted: str) -> Iterator[Listing]:
    own, accepted, skipped = list[str](), list[str](), list[str]()
    there, events = snapshot.images.by_name, snapshot.standing.events
    for name, event in events.items():
        if name not in there or not (cells := event.cells):
            continue
        if event.accepted:
            accepted.append(name)
        if SKIPPED in cells:
            skipped.append(name)
        elif len(cells) > len(event.accepted):
            own.append(name)
    for name, title, paths, about in (
        ("labelled", "Your labels", own, ""),
        ("accepted", "Accepted", accepted, "Predictions that you let stand. They are learnt from."),
        ("skipped", "Skipped", skipped, "They are not asked again, but you can label them here."),
    ):
        if name == wanted:
            paths.sort(key=lambda path: (events[path].cells or {}).get(LABEL, ""))
        yield Listing(name, _ANSWERED, title, paths, "There are none yet.", about, "")
