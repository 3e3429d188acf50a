"""Review's lists that the user asks for: more of a kind, a lasso's catch, the rows to check."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ulda_jax._base.errors import UldaError
from ulda_jax.app.results import whole
from ulda_jax.importers.cells import SKIPPED, answered
from ulda_jax.labelling import fitting, suggestions
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.project import Project
from ulda_jax.reporting import report

TO_CHECK, _FOUND = "To check", "Found"
_MOST_FOUND = 240
_MOST_KEPT = 16


class Listing(NamedTuple):
    id: str
    section: str
    title: str
    paths: Any  # a sequence, or None if they are found only when the list is opened
    empty: str = ""  # what to say if it is
    about: str = ""
    action: str = "accept"  # for the rest of a page: accept, label, check, or none
    column: str = ""  # that all its images are predicted alike in. `paths` has the surest first
    notes: Mapping[str, str] = {}
    example: str = ""  # the image that they are like

    def summary(self) -> dict[str, Any]:
        names = ("id", "section", "title", "empty", "about", "action", "example")
        size = None if self.paths is None else len(self.paths)
        return {n: getattr(self, n) for n in names} | {"size": size, "predicts": bool(self.column)}


class Searches:
    """A list's id is its kind and its argument, as in `like:cat/1.png` or `target:0.95`."""

    def __init__(self) -> None:
        self._selections: dict[str, tuple[int, list[str]]] = {}  # each with `Project.losses` then
        self._found = WeakKeyDictionary[FolderFeatures, dict[str, Any]]()

    def select(self, project: Project, paths: Sequence[str]) -> str:
        """The id of a new list of these images."""
        list_id = f"selected:{secrets.token_hex(4)}"
        _keep(self._selections, list_id, (project.losses, list(paths)))
        return list_id

    def selected(self, project: Project, list_id: str) -> list[str]:
        """Once files have been renamed or removed, its paths may be those of other pictures."""
        losses, paths = self._selections.get(list_id, (None, []))
        if losses != project.losses:
            raise UldaError("Select the images again.")
        return paths

    def find(self, project: Project, list_id: str, again: bool) -> Listing | None:
        """None for any other list. A search is run `again` only when the user turns the page."""
        snapshot, (kind, _, argument) = project.snapshot(), list_id.partition(":")
        titles = {"selected": "Selected on the map", "text": f"“{argument}”"}
        titles |= {"like": f"Like {argument.rpartition('/')[2]}", "target": "For a target accuracy"}
        if kind not in titles:
            return None
        listing = Listing(list_id, TO_CHECK if kind == "target" else _FOUND, titles[kind], [])
        kept = self._found.setdefault(snapshot.features, {})
        try:
            if kind == "target":
                return _for_target(snapshot, listing, argument, kept)
            if kind == "selected":
                paths = self.selected(project, list_id)
                paths = list(dict.fromkeys([*_unanswered(snapshot, paths), *paths]))
                return listing._replace(paths=paths, about="The unanswered first.")
            if kind == "like" and argument not in snapshot.images.by_name:
                raise UldaError(f"{argument} is not one of the images.")
            if again or list_id not in kept:
                like = [argument] if kind == "like" else argument
                _keep(kept, list_id, suggestions.choose(snapshot, _MOST_FOUND, like=like))
        except UldaError as error:
            return listing._replace(empty=str(error))
        return listing._replace(
            paths=_unanswered(snapshot, kept[list_id]),
            example=argument if kind == "like" else "",
            empty="No unlabelled image is left to find.",
            about="The most alike first.",
        )


def _for_target(
    snapshot: Snapshot, listing: Listing, argument: str, kept: dict[str, Any]
) -> Listing:
    try:
        target = float(argument)
    except ValueError as error:
        raise UldaError(f"A target is a fraction, such as 0.95, not {argument}.") from error
    if not any(one.reached for one in snapshot.draws):
        raise UldaError("This needs an audit. Answer 30 random images or more in that step.")
    # Checking its rows changes no fit, so the queue stands until other work does.
    classifier = fitting.fit(whole(snapshot)).classifier
    fitted, found = kept.get(listing.id, (None, {}))
    if fitted is not classifier:
        found = report.build(snapshot, target)["target"]
        _keep(kept, listing.id, (classifier, found))
    queue = found["paths"]
    paths = [path for path in queue if not snapshot.is_checked(path)]
    done = f"You have checked all {len(queue):,}." if queue else "No row needs checking."
    about = f"Rows left: {len(paths):,} of {len(queue):,}, the least sure first. With those "
    about += f"right, the table reaches {target:.0%}, with 90% confidence."
    if longer := found.get("longer_audit"):
        about += " Auditing {answers:,} more would leave about {rows:,}.".format(**longer)
    return listing._replace(
        title=f"To reach {target:.0%}",
        paths=paths,
        empty=f"{done} The Audit step has the table's accuracy.",
        about=about if paths else "",
        action="check",
    )


def _keep(kept: dict[str, Any], list_id: str, found: Any) -> None:
    kept.pop(list_id, None)
    kept[list_id] = found
    for old in list(kept)[:-_MOST_KEPT]:
        kept.pop(old, None)


def _unanswered(snapshot: Snapshot, paths: list[str]) -> list[str]:
    standing, wanted = snapshot.standing, max(len(snapshot.standing.tags), 1)

    def is_open(path: str) -> bool:
        cells = (event.cells or {}) if (event := standing.event(path)) else {}
        return SKIPPED not in cells and len(answered(cells)) < wanted

    return [path for path in paths if path in snapshot.images.by_name and is_open(path)]
