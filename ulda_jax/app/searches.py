"""Review's lists that the user asks for: more of a kind, a lasso's catch, the rows to check."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.app.results import report
from ulda_jax.labelling.project import Project
from ulda_jax.labels.history import LABEL, SKIPPED, TAG

_MOST_FOUND = 240
_MOST_KEPT = 16


class Search(NamedTuple):
    title: str
    paths: list[str]
    empty: str
    about: str


class Searches:
    """A list's id is its kind and its argument, as in `like:cat/1.png` or `target:0.95`."""

    def __init__(self) -> None:
        self._kept: dict[object, list[str]] = {}

    def select(self, paths: Sequence[str]) -> str:
        """The id of a new list of these images."""
        self._keep(list_id := f"selected:{secrets.token_hex(4)}", list(paths))
        return list_id

    def find(self, project: Project, list_id: str, again: bool) -> Search | None:
        """None for any other list. A search is run `again` only when the user turns the page."""
        kind, _, argument = list_id.partition(":")
        if kind not in ("selected", "like", "text", "target"):
            return None
        title = {"selected": "Selected on the map", "text": f"“{argument}”"}.get(kind, "")
        try:
            if kind == "selected":
                images = project.labels.names.entries
                paths = [path for path in self._kept.get(list_id, []) if path in images]
                paths = list(dict.fromkeys([*_unanswered(project, paths), *paths]))
                return Search(title, paths, "Select the images again.", "The unanswered first.")
            if kind == "target":
                return self._for_target(project, argument)
            title = title or f"Like {argument.rpartition('/')[2]}"
            if again or list_id not in self._kept:
                self._keep(list_id, _like(project, argument, kind == "text"))
        except UldaError as error:
            return Search(title or "For a target accuracy", [], str(error), "")
        paths = _unanswered(project, self._kept[list_id])
        return Search(title, paths, "No unlabelled image is left to find.", "The most alike first.")

    def _for_target(self, project: Project, argument: str) -> Search:
        try:
            target = float(argument)
        except ValueError as error:
            raise UldaError(f"A target is a fraction, such as 0.95, not {argument}.") from error
        if not project.answers(audit=True).entries:
            raise UldaError("This needs an audit. Answer 30 random images or more in that step.")
        # Each answer would reorder the queue, so it stands until the audit or the folder changes.
        audit = tuple(event.id for event in project.labels.snapshot.audit.values())
        if (key := (target, audit, len(project.folder.entries))) not in self._kept:
            self._keep(key, report(project, target)["target"]["paths"])
        queue = self._kept[key]
        paths = _unanswered(project, queue)
        done = f"You have checked all {len(queue):,}." if queue else "No row needs checking."
        about = f"{len(paths):,} of {len(queue):,} rows are left, the least sure first. With those "
        about += f"right, the table reaches {target:.0%}, with 90% confidence."
        empty = f"{done} The Audit step has the table's accuracy."
        return Search(f"To reach {target:.0%}", paths, empty, about if paths else "")

    def _keep(self, key: object, paths: list[str]) -> None:
        self._kept = dict([*self._kept.items()][-_MOST_KEPT:]) | {key: paths}


def _like(project: Project, query: str, is_text: bool) -> list[str]:
    if not is_text and query not in project.labels.names.entries:
        raise UldaError(f"{query} is not one of the images.")
    return project.suggest(_MOST_FOUND, like=query if is_text else [query])


def _unanswered(project: Project, paths: list[str]) -> list[str]:
    snapshot = project.labels.snapshot
    columns = {TAG + tag for tag in snapshot.tags} or {LABEL}
    cells = ((path, (event.cells or {}).keys()) for path, event in snapshot.labels.items())
    done = {path for path, given in cells if SKIPPED in given or columns <= given}
    return [path for path in paths if path not in done]
