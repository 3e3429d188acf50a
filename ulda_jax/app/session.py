"""One run of the app: the work that goes on behind it, and how far that has got."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path, in_bucket
from ulda_jax.app.explaining import abilities
from ulda_jax.app.table import PageTable
from ulda_jax.images.folders import canonical
from ulda_jax.images.reports import counted
from ulda_jax.project import Project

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
        where = os.fsencode(self.table if in_bucket(self.table) else self.table.resolve())
        self.name = _short_hash(where)  # the same at each start
        self.page_table, self.dismissed = PageTable(), set[str]()
        self._folder = canonical(os.path.basename(os.path.abspath(images)))  # noqa: PTH100, PTH119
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
        if project.record.path != self.table:
            raise UldaError(f"{self.table} holds predictions. Give a label table before it.")
        project.features.early = True
        project.features.embedded()
        project.record.save()
        pause = _RESCAN_SECONDS if in_bucket(self.table) else _REFRESH_SECONDS
        rescan_pause = _BUCKET_SECONDS if in_bucket(project.folder.path) else _RESCAN_SECONDS
        stop = threading.Event()
        work = {
            "embed": (lambda: self._embed(project, stop), _REFRESH_SECONDS, 1.0),
            "refresh": (project.record.save, pause, 0.1),
            "rescan": (project.rescan, rescan_pause, _MOST_BUSY),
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
            project.record.save()
            for thread in threads:
                thread.join(_SECONDS_TO_TELL)  # a tuning may be compiling

    def _embed(self, project: Project, stop: threading.Event) -> None:
        def tuning(task: str, done: int, total: int) -> None:
            if stop.is_set():
                raise UldaError("The app has stopped.")
            self.report(task, done, total)

        project.change_over(tuning)  # first, or the folder would be embedded twice
        while project.features.remaining and not stop.wait(0.01):
            project.features.embed_more()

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

    def state(self, revision: int) -> dict[str, Any]:
        """Give a page what it shows on every screen.

        Args:
            revision: Of the table that the page has.

        Returns:
            The phase, progress and notices, and whatever the page lacks of the table.
        """
        self._watched, about = True, {"folder": self._folder, "name": self.name}
        if self._failure:
            self._told.set()
            return about | {"phase": "failed", "problem": self._failure}
        if not (project := self._project):
            return about | {"phase": "loading", **self._progress}
        table, features = self.page_table.since(project, revision), project.features
        failed = features.unreadable.keys() - features.folder.skipped.keys()
        images = len(features.folder.entries) - len(failed)
        news = _notices(project, self.page_table.missing)
        return about | {
            "phase": "ready",
            **self._progress,
            "images": images,
            "embedded": images - features.remaining,
            "tuning": features.tune is not None,
            "losses": project.losses,
            "tableName": canonical(self.table.name),
            "tablePath": canonical(str(self.table)),
            "table": table,
            "problem": project.record.problem or max(self._problems.values(), default=""),
            "notices": [notice for notice in news if notice["id"] not in self.dismissed],
            **abilities(project),
        }


def _notices(project: Project, missing: list[str]) -> list[dict[str, str]]:
    """News for the user, each with an id by which it stays dismissed, and any action to undo."""
    found = {notice.text: notice.batch for notice in project.record.notices.values()}
    if skipped := project.features.unreadable:
        name, reason = next(iter(skipped.items()))
        found[f"{counted(len(skipped), 'file')} could not be read, such as {name} ({reason})."] = ""
    if missing:
        gone = f"{counted(len(missing), 'labelled image')}, such as {missing[0]}"
        found[f"The folder no longer has {gone}. Their rows are kept, and not fitted."] = ""
    return [
        {"id": _short_hash(ascii(text + undo).encode()), "text": text, "undo": undo}
        for text, undo in found.items()
    ]


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
