"""One run of the app: the work that goes on behind it, and how far that has got."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path, in_bucket
from ulda_jax.app.changes import cells_of
from ulda_jax.app.explaining import abilities
from ulda_jax.app.notices import notices
from ulda_jax.app.watching import FolderWatcher
from ulda_jax.images.folders import canonical
from ulda_jax.labelling.project import Project

_SECONDS_TO_TELL = 4
_REFRESH_SECONDS, _RESCAN_SECONDS, _BUCKET_SECONDS = 0.3, 2.0, 60.0
_MOST_BUSY = 0.05  # the share of the time that is spent looking for changes to a large folder


class NotReadyError(UldaError):
    """The same request may work later."""


class Session:
    """What the app serves. The server starts first, so that its page can show the progress.

    Args:
        images: The folder, for its name.
        table: The label table that the project keeps up to date.
    """

    def __init__(self, images: PathLike, table: PathLike) -> None:
        self.table = as_path(table)
        self._project: Project | None = None
        self._watcher = FolderWatcher(images)
        self._name = canonical(os.path.basename(os.path.abspath(images)))  # noqa: PTH100, PTH119
        self._start = secrets.token_hex(8)  # the table's versions are counted from each start
        self._progress = {"task": "Starting", "done": 0, "total": 0}
        self._problems = dict.fromkeys(("embed", "refresh", "rescan"), "")  # each is tried again
        self._failure, self._watched, self._told = "", False, threading.Event()

    def report(self, task: str, done: int = 0, total: int = 0) -> None:
        """Say what the user is waiting for. It is a `Progress`.

        Args:
            task: Its name.
            done: How much of it is done.
            total: How much there is, or 0 if that is not known.
        """
        self._progress = {"task": task, "done": done, "total": total}

    def fail(self, reason: str, expect_a_page: bool) -> None:
        """Tell the pages why the app cannot start, and wait briefly until one has heard.

        Args:
            reason: The error's message.
            expect_a_page: Whether to wait even though no page is open yet.
        """
        self._failure = reason
        if self._watched or expect_a_page:
            self._told.wait(_SECONDS_TO_TELL)

    @contextmanager
    def working_on(self, project: Project) -> Iterator[None]:
        """Let the user begin, while the images are embedded and the files are followed behind.

        Args:
            project: One that keeps this session's table.

        Returns:
            A context that is entered once the first images are embedded, and ends the work behind.
        """
        if project.labels.path != self.table:
            raise UldaError(f"{self.table} holds predictions. Give a label table before it.")
        project.features.early = True
        project.features.embedded()
        project.labels.save()
        pause = _RESCAN_SECONDS if in_bucket(self.table) else _REFRESH_SECONDS
        rescan_pause = _BUCKET_SECONDS if in_bucket(project.folder.path) else _RESCAN_SECONDS
        stop = threading.Event()
        work = {
            "embed": (lambda: project.features.embed_behind(stop), _RESCAN_SECONDS, 1.0),
            "refresh": (project.labels.save, pause, 0.1),
            "rescan": (lambda: self._watcher.check(project), rescan_pause, _MOST_BUSY),
        }
        threads = [
            threading.Thread(target=self._repeat, args=(name, stop, *task), daemon=True)
            for name, task in work.items()
        ]
        self._project = project
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            project.labels.save()
            for thread in threads:
                thread.join()

    def _repeat(
        self, name: str, stop: threading.Event, task: Callable[[], Any], pause: float, busy: float
    ) -> None:
        wait = 0.0 if name == "embed" else pause
        while not stop.wait(wait):
            started = time.thread_time()
            try:
                task()
                self._problems[name] = ""
            except Exception as error:  # or the work would stop, with no word of it on the page
                self._problems[name] = str(error) or repr(error)
            wait = max(pause, (time.thread_time() - started) * (1 / busy - 1))

    @property
    def project(self) -> Project:
        """The project, once the user can begin."""
        if not self._project:
            raise NotReadyError("The app is starting.")
        return self._project

    def state(self, start: str, version: int) -> dict[str, Any]:
        """Give a page what it shows on every screen.

        Args:
            start: The start of the app from which the page has the table.
            version: That table's version.

        Returns:
            The phase, progress and notices, and the table unless the page has it.
        """
        self._watched = True
        if self._failure:
            self._told.set()
            return {"folder": self._name, "phase": "failed", "problem": self._failure}
        if not (project := self._project):
            return {"folder": self._name, "phase": "loading", **self._progress}
        known = (start, version) == (self._start, project.labels.snapshot.version)
        images = len(project.folder.entries)
        return {
            "folder": self._name,
            "phase": "ready",
            **self._progress,
            "images": images,
            "embedded": images - project.features.remaining,
            "tableName": canonical(self.table.name),
            "tablePath": canonical(str(self.table)),
            "table": None if known else self.rows(),
            "problem": project.labels.problem or max(self._problems.values(), default=""),
            "notices": notices(project),
            **abilities(project),
        }

    def rows(self) -> dict[str, Any]:
        """Give a page the table.

        Returns:
            Its version, its tags, and the cells of the labels and of the audit's answers.
        """
        labels = self.project.labels
        snapshot = labels.snapshot
        return {
            "start": self._start,
            "version": snapshot.version,
            "tags": snapshot.tags,
            "rows": [(path, cells_of(event)) for path, event in snapshot.labels.items()],
            "audit": [(path, cells_of(event)) for path, event in snapshot.audit.items()],
            "missing": list(
                (snapshot.labels | snapshot.audit).keys() - labels.names.entries.keys()
            ),
        }
