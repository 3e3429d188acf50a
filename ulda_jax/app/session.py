"""One run of the app: how far it has got, as the pages are told."""

import threading
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.app.book import Version
from ulda_jax.app.changes import Change, Edit
from ulda_jax.app.project import Project
from ulda_jax.images.folders import canonical

_SECONDS_TO_TELL = 4


class Session:
    """The server starts before the images are embedded, so that its page can show the progress."""

    def __init__(self, images: str) -> None:
        self.project: Project | None = None
        self._failure = ""
        self._watched = False
        self._told = threading.Event()
        self._name = canonical(Path(images).expanduser().resolve().name)
        self._progress = {"task": "Starting", "done": 0, "total": 0}

    def report(self, task: str, done: int = 0, total: int = 0) -> None:
        """A `Progress`."""
        self._progress = {"task": task, "done": done, "total": total}

    def fail(self, reason: str, expect_a_page: bool) -> None:
        """Returns once a page has heard why, if one is open or on its way."""
        self._failure = reason
        if self._watched or expect_a_page:
            self._told.wait(_SECONDS_TO_TELL)

    def ready(self) -> Project:
        if not self.project:
            raise UldaError("The images are not ready yet.")
        return self.project

    def state(self, known_version: int) -> dict[str, Any]:
        """It has the table only if that is newer than the one that the page knows."""
        self._watched = True
        if self._failure:
            self._told.set()
            return {"folder": self._name, "phase": "failed", "problem": self._failure}
        if not (project := self.project):
            return {"folder": self._name, "phase": "loading", **self._progress}
        book, version = project.book, project.book.current
        return {
            "folder": self._name,
            "phase": "ready",
            "images": len(project.row_of),
            "tableName": canonical(book.path.name),
            "tablePath": canonical(str(book.path.absolute())),
            "table": self.table(version) if version.number > known_version else None,
            "problem": book.problem,
            "notices": _notices(project),
        }

    def table(self, version: Version) -> dict[str, Any]:
        listed = self.ready().row_of
        return {
            "version": version.number,
            "tags": version.table.tags,
            "rows": list(version.rows.items()),
            "unlisted": [path for path in version.rows if path not in listed],
        }


def _notices(project: Project) -> list[dict[str, Any]]:
    notices: list[dict[str, Any]] = []
    if skipped := project.embedded.skipped:
        name, reason = next(iter(skipped.items()))
        text = f"Files left out: {len(skipped):,}, such as {name} ({reason}). "
        notices.append({"id": "skipped", "text": text + "The predictions table names each."})
    table, (number, restored, lost) = canonical(project.book.path.name), project.book.reread
    if count := sum(edit.matters for edit in restored):
        text = (
            f"{table} was saved from an older copy. Its edits are kept, and the rows changed here "
            f"since ({count:,}) were put back."
        )
        notices.append(_reversible(f"restored {number}", text, "Take them out again", restored))
    if lost:
        text = f"{table} was saved elsewhere without some of its answers ({len(lost):,})."
        notices.append(_reversible(f"lost {number}", text, "Put them back", lost))
    return notices


def _reversible(name: str, text: str, verb: str, edits: list[Edit]) -> dict[str, Any]:
    return {"id": name, "text": text, "verb": verb, "change": Change(edits).to_json()}
