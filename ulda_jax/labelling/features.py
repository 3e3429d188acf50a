"""A folder's features, embedded in a random order and only as far as they are needed."""

import hashlib
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder, files_of
from ulda_jax.images.reports import report_skipped
from ulda_jax.propagation import Graph, neighbour_graph
from ulda_jax.propagation.duplicates import duplicate_groups
from ulda_jax.store import embedding
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedded
from ulda_jax.store.feature_cache import ROWS_AT_A_TIME, scratch_file

FIRST_IMAGES = 256  # that an early start waits for
_NODES = 5000
_MOST_SAMPLED = 4 * _NODES  # to find that many nodes among near-duplicates
_GROWTH = 1.2  # of what is embedded, at which an early start makes its graph again
_CLOCK_SECONDS = 2  # by which a file system may round its times
_LEAST_STEP, _MOST_STEP, _STEP_SECONDS = 64, 256, 2.0


class FolderFeatures:
    """Any thread may call it. The rows so far are a random sample of the folder, and never move.

    Args:
        model: As it was loaded.
        folder: The images.
        labelled: Those that have labels, which may lie elsewhere.
        progress: Told of the work that a caller waits for.
        fixed: Whether the model is a classifier's, whose rule for deep pixels must stay.
    """

    def __init__(
        self,
        model: AnyModel,
        folder: Folder,
        labelled: Sequence[Entry] = (),
        progress: Progress = silent,
        *,
        fixed: bool = False,
    ) -> None:
        self.loaded_model, self.folder = model, folder
        self.early = False
        """Whether `embed_behind` is at work, so that callers take what there is and do not wait."""
        self._labelled, self._progress, self._fixed = labelled, progress, fixed
        self._model: AnyModel | None = None
        self._waiting = _shuffled(folder.entries)
        self._embedding, self._linking = threading.RLock(), threading.RLock()
        self._file = scratch_file()
        self._embedded = Embedded([], self._rows(1), dict(folder.skipped), [])
        self._row_of: dict[str, int] = {}
        self._single: dict[str, np.ndarray | str] = {}  # out of turn: a row, or why there is none
        self._graph: Graph | None = None
        self._sample_size, self._duplicates = _NODES, np.zeros(0, int)
        self._failures: dict[Entry, float] = {}  # when each file proved unreadable

    @property
    def model(self) -> AnyModel:
        """The model with this folder's range of deep pixels."""
        if self._model is None:
            with self._embedding:
                self._model = self._model or self._fit_model()
        return self._model

    @property
    def remaining(self) -> int:
        """How many images are not embedded yet."""
        return len(self._waiting)

    @property
    def unreadable(self) -> dict[str, str]:
        """Why each file that has been left out so far was."""
        return self._embedded.skipped

    def embedded(self, count: int | None = None) -> Embedded:
        """At least the first `count` images, or all. After an early start, those there are."""
        if self.early:
            count = FIRST_IMAGES
        while self._waiting and (count is None or len(self._embedded.entries) < count):
            with self._embedding:
                lacking = self.remaining if count is None else count - len(self._embedded.entries)
                self._extend(max(lacking, 0), self._progress, str(self.folder))
        return self._embedded

    def rows_of(self, names: Sequence[str]) -> list[int]:
        """The rows of those of `names` that are embedded."""
        return [row for name in names if (row := self._row_of.get(name)) is not None]

    def of(self, entries: Sequence[Entry]) -> tuple[list[Entry], np.ndarray, dict[str, str]]:
        """Those of any `entries` that can be read, their features, and why the others cannot."""
        model = self.model
        if new := [e for e in entries if e.name not in self._row_of and e.name not in self._single]:
            with self._embedding:
                origin = "" if self.folder.entries else "the labelled images"
                found = embedding.embed_entries(self._ranged(new), new, self._progress, origin)
            names = (entry.name for entry in found.entries)
            self._single |= found.skipped | dict(zip(names, found.rows[:], strict=True))
        row_of = self._row_of
        single = {e.name: self._single[e.name] for e in entries if e.name not in row_of}
        unread = {name: why for name, why in single.items() if isinstance(why, str)}
        kept, stored = [e for e in entries if e.name not in unread], self._embedded.rows.mapped()
        rows = [single[e.name] if e.name in single else stored[row_of[e.name]] for e in kept]
        features = np.array(rows, np.float32) if rows else np.zeros((0, model.feature_size), "f")
        return kept, features, unread

    def graph(self) -> Graph:
        """The graph of a fixed sample: the first `len(graph.duplicates)` rows of `embedded`."""
        with self._linking:
            size = self._sample_size
            if self._graph:
                there = len(self._graph.duplicates)
                ready = min(len(self._embedded.entries), size)
                if ready == there or (self._waiting and ready < min(there * _GROWTH, size)):
                    return self._graph
            while True:
                pool = self.embedded(size).rows.mapped()[:size]
                groups = duplicate_groups(pool)
                if len(pool) < size or size >= _MOST_SAMPLED or 2 * len(set(groups)) > _NODES:
                    break
                size = self._sample_size = 2 * size
            self._graph = neighbour_graph(pool, duplicates=groups, most_nodes=_NODES)
            return self._graph

    def duplicates(self) -> np.ndarray:
        """For each row of `embedded()`, the first row of its copies and near-duplicates."""
        with self._linking:
            pool = self.embedded().rows.mapped()
            if len(pool) <= _NODES and len(self.graph().duplicates) == len(pool):
                return self.graph().duplicates
            if len(self._duplicates) != len(pool):
                self._duplicates = duplicate_groups(pool)
            return self._duplicates

    def embed_behind(self, stop: threading.Event) -> None:
        """Embed a few images at a time until `stop`. Run it on a thread, with `early` set."""
        step = _LEAST_STEP
        while not stop.wait(0.01 if self._waiting else 0.5):
            started = time.monotonic()
            with self._embedding:
                self._extend(step, silent, "")
            quick = time.monotonic() - started < _STEP_SECONDS / 2  # as from the cache
            step = min(2 * step, _MOST_STEP) if quick and self._waiting else _LEAST_STEP

    def has_mended(self) -> bool:
        """Whether a file has changed since it proved unreadable, as one on its way in does."""
        failures = list(self._failures.items())
        return any(_changed_at(entry) > when - _CLOCK_SECONDS for entry, when in failures)

    def set_folder(self, folder: Folder) -> None:
        """Queue the images that are new, and drop those that are gone."""
        with self._linking, self._embedding:
            before, now = ({entry.name for entry in x.entries} for x in (self.folder, folder))
            embedded, self.folder = self._embedded, folder
            self._failures = {}  # all are tried again
            again = (now - before) | (embedded.skipped.keys() & now)
            new = _shuffled([entry for entry in folder.entries if entry.name in again])
            self._waiting = [entry for entry in self._waiting if entry.name in now] + new
            self._single = {name: x for name, x in self._single.items() if not isinstance(x, str)}
            self._embedded = embedded._replace(skipped=dict(folder.skipped))
            kept = [row for row, entry in enumerate(embedded.entries) if entry.name in now]
            if len(kept) < len(embedded.entries):
                self._row_of, self._graph, self._duplicates = {}, None, np.zeros(0, int)
                self._file = scratch_file()
                self._append(Embedded([], embedded.rows, dict(folder.skipped), []), embedded, kept)

    def _fit_model(self) -> AnyModel:
        model, labelled = self.loaded_model, self._labelled
        first = self._waiting[:FIRST_IMAGES]
        folder = self.folder if _any_deep([*first, *labelled]) and first else None
        return embedding.with_pixel_range(
            model, folder, labelled, self._progress, new_classifier=not self._fixed
        )

    def _ranged(self, entries: Sequence[Entry], part: Folder | None = None) -> AnyModel:
        """The first deep image settles the range for all. No 8-bit image's features change."""
        if self.folder.entries and _any_deep(entries, part):
            self._model = embedding.with_pixel_range(self.model, self.folder, entries[:1])
        return self.model

    def _extend(self, count: int, progress: Progress, origin: str) -> None:
        if not (some := self._waiting[:count]):
            return
        started, at_once = time.time(), bool(origin) and len(some) == len(self.folder.entries)
        if at_once:  # which other hosts may share
            whole = replace(self.folder, entries=some, _facts=[])
            whole.facts(progress)
            found = embedding.embed_folder(self._ranged(some, whole), whole, progress)
        else:
            found = embedding.embed_entries(self._ranged(some), some, progress, origin)
        self._append(self._embedded, found, range(len(found.entries)))
        self._waiting = self._waiting[count:]
        failed = (e for e in some if e.name in found.skipped and isinstance(e.content, Path))
        self._failures |= dict.fromkeys(failed, started)
        if not self._waiting and not at_once:
            report_skipped(str(self.folder), len(self._embedded.entries), self._embedded.skipped)

    def _append(self, before: Embedded, found: Embedded, rows: Sequence[int]) -> None:
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            self._file.write(found.rows[np.array(rows[start : start + ROWS_AT_A_TIME])].tobytes())
        entries = [found.entries[row] for row in rows]
        digests = [found.digests[row] for row in rows] if found.digests else []
        self._embedded = Embedded(
            before.entries + entries,
            self._rows(found.rows.shape[1]),
            before.skipped | (found.skipped if len(rows) == len(found.entries) else {}),
            [*before.digests, *digests],
        )
        numbered = enumerate(entries, len(before.entries))
        self._row_of = self._row_of | {entry.name: row for row, entry in numbered}

    def _rows(self, width: int) -> DiskArray:
        self._file.flush()
        return DiskArray(os.fdopen(os.dup(self._file.fileno()), "rb"), (width,), np.float32)


def _shuffled(entries: Sequence[Entry]) -> list[Entry]:
    """By a hash of each name, so that adding an image moves no other."""
    return sorted(entries, key=lambda e: hashlib.blake2b(e.name.encode(), digest_size=8).digest())


def _changed_at(entry: Entry) -> float:
    try:
        return files_of([entry])[0].stat().st_ctime
    except OSError:
        return 0.0


def _any_deep(entries: Sequence[Entry], folder: Folder | None = None) -> bool:
    facts = folder.facts() if folder else survey.facts_of(entries)
    return any(fact.kind == survey.DEEP for fact in facts)
