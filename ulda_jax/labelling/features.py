"""A folder's features, embedded in a random order and only as far as they are needed."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ulda_jax import __version__
from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.files import cache_dir
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.records import Records
from ulda_jax.adaptation.weighing import EQUAL, half_scales
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder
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
_MOST_REMEMBERED = 5
_LEAST_STEP, _MOST_STEP, _STEP_SECONDS = 64, 2048, 2.0

T = TypeVar("T")


class FolderFeatures:
    """Any thread may call it. The rows so far are a random sample of the folder, and never move.

    Args:
        model: As it was loaded.
        folder: The images.
        labelled: Those that have labels, which may lie elsewhere.
        progress: Told of the work that a caller waits for.
        fixed: Whether the model is a classifier's, whose rule for deep pixels must stay.
        tune: Fits the model to the folder when it is first needed. An early start goes without.
    """

    def __init__(
        self,
        model: AnyModel,
        folder: Folder,
        labelled: Sequence[Entry] = (),
        progress: Progress = silent,
        *,
        fixed: bool = False,
        tune: Callable[..., AnyModel] | None = None,
    ) -> None:
        self.loaded_model, self.folder, self.tune = model, folder, tune
        self.early = False
        """Whether `embed_more` is at work, so that callers take what there is and do not wait."""
        self._labelled, self._progress, self._fixed = labelled, progress, fixed
        self._model: AnyModel | None = None
        self._waiting = _shuffled(folder.entries)
        self._embedding, self._linking = threading.RLock(), threading.RLock()
        self._file, self._step = scratch_file(), _LEAST_STEP
        self._embedded = Embedded([], self._rows(1), dict(folder.skipped), [])
        self._row_of: dict[str, int] = {}
        self._single: dict[str, np.ndarray | str] = {}  # out of turn: a row, or why there is none
        self._graph: Graph | None = None
        self._weighed: tuple[Graph | None, dict[float, Graph]] = None, {}
        self._sample_size, self._duplicates = _NODES, np.zeros(0, int)
        self._remembering, self._remembered = threading.RLock(), dict[Hashable, Any]()
        self.scored: Any = None
        """What the latest classifier says of the rows."""

    @property
    def model(self) -> AnyModel:
        """The model with this folder's range of deep pixels, and tuned if it is to be."""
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
        features = np.empty((len(kept), model.feature_size), np.float32)
        if inside := [at for at, entry in enumerate(kept) if entry.name not in single]:
            features[inside] = stored[[row_of[kept[at].name] for at in inside]]
        for at in (at for at, entry in enumerate(kept) if entry.name in single):
            features[at] = single[kept[at].name]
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
                groups = _duplicate_groups(pool)
                if len(pool) < size or size >= _MOST_SAMPLED or 2 * len(set(groups)) > _NODES:
                    break
                size = self._sample_size = 2 * size
            self._graph = neighbour_graph(pool, duplicates=groups, most_nodes=_NODES)
            return self._graph

    def weighed(self, graph: Graph, tuned_share: float) -> Graph:
        """A `graph` of these features again, with another share for their tuned half."""
        with self._linking:
            if self._weighed[0] is not graph:
                self._weighed = graph, {EQUAL: graph}
            if tuned_share not in (graphs := self._weighed[1]):
                graphs[tuned_share] = neighbour_graph(
                    self._embedded.rows.mapped()[: graph.pool_size],
                    duplicates=graph.duplicates,
                    most_nodes=_NODES,
                    scales=half_scales(self.model, tuned_share),
                )
            return graphs[tuned_share]

    def duplicates(self) -> np.ndarray:
        """For each row of `embedded()`, the first row of its copies and near-duplicates."""
        with self._linking:
            pool = self.embedded().rows.mapped()
            if len(pool) <= _NODES and len(self.graph().duplicates) == len(pool):
                return self.graph().duplicates
            if len(self._duplicates) != len(pool):
                self._duplicates = _duplicate_groups(pool)
            return self._duplicates

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Something dear that was worked out from these features. The last few are kept."""
        with self._remembering:
            found = self._remembered.pop(key) if key in self._remembered else compute()
            self._remembered = dict([*self._remembered.items()][-_MOST_REMEMBERED:]) | {key: found}
            return found

    def embed_more(self) -> None:
        """Embed a few more images. With `early` set, call it from a thread until none remain."""
        started = time.monotonic()
        with self._embedding:
            self._extend(self._step, silent, "")
        quick = time.monotonic() - started < _STEP_SECONDS / 2  # as from the cache
        self._step = min(2 * self._step, _MOST_STEP) if quick else _LEAST_STEP

    def by(self, model: AnyModel, folder: Folder) -> "FolderFeatures":
        """A new start, with a model that needs no tuning."""
        new = FolderFeatures(model, folder, self._labelled, self._progress, fixed=self._fixed)
        new.early = self.early
        return new

    def following(self, folder: Folder, changed: Collection[str]) -> "FolderFeatures":
        """The features of the folder as it is now. Those of the unchanged files are kept."""
        new = self.by(self.loaded_model, folder)
        embedded, now = self._embedded, {entry.name for entry in folder.entries} - {*changed}
        new.tune, new._model, new._sample_size = self.tune, self._model, self._sample_size
        kept = [row for row, entry in enumerate(embedded.entries) if entry.name in now]
        new._append(embedded._replace(skipped={}), kept)
        new._waiting = [entry for entry in new._waiting if entry.name not in new._row_of]
        new._graph = self._graph if len(kept) == len(embedded.entries) else None
        return new

    def _fit_model(self) -> AnyModel:
        model, labelled = self.loaded_model, self._labelled
        first = self._waiting[:FIRST_IMAGES]
        folder = self.folder if _any_deep([*first, *labelled]) and first else None
        model = embedding.with_pixel_range(
            model, folder, labelled, self._progress, new_classifier=not self._fixed
        )
        if self.tune and not self.early:
            model, self.tune = self.tune(model, self.folder, progress=self._progress), None
        return model

    def _ranged(self, entries: Sequence[Entry], part: Folder | None = None) -> AnyModel:
        """The first deep image settles the range for all. No 8-bit image's features change."""
        if self.folder.entries and _any_deep(entries, part):
            self._model = embedding.with_pixel_range(self.model, self.folder, entries[:1])
        return self.model

    def _extend(self, count: int, progress: Progress, origin: str) -> None:
        if not (some := self._waiting[:count]):
            return
        at_once = bool(origin) and len(some) == len(self.folder.entries)
        if at_once:  # which other hosts may share
            whole = replace(self.folder, entries=some, _facts=[])
            whole.facts(progress)
            found = embedding.embed_folder(self._ranged(some, whole), whole, progress)
        else:
            found = embedding.embed_entries(self._ranged(some), some, progress, origin)
        self._append(found, range(len(found.entries)))
        self._waiting = self._waiting[count:]
        if not self._waiting and not at_once:
            report_skipped(str(self.folder), len(self._embedded.entries), self._embedded.skipped)

    def _append(self, found: Embedded, rows: Sequence[int]) -> None:
        before = self._embedded
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            self._file.write(found.rows[np.array(rows[start : start + ROWS_AT_A_TIME])].tobytes())
        entries = [found.entries[row] for row in rows]
        digests = [found.digests[row] for row in rows] if found.digests else []
        self._embedded = Embedded(
            before.entries + entries,
            self._rows(found.rows.shape[1]),
            before.skipped | found.skipped,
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


def _duplicate_groups(pool: np.ndarray) -> np.ndarray:
    """They take longer to find than all else in a repeated prediction, so they are cached."""
    records = Records(cache_dir("survey") / "duplicates.sqlite")
    key = (
        hashlib.sha256(np.ascontiguousarray(pool).data).digest()
        + f"{pool.shape} {__version__}".encode()
    )
    if not (found := records.get([key])):
        records.put(found := {key: duplicate_groups(pool).astype(np.int64).tobytes()})
    return np.frombuffer(found[key], np.int64)


def _any_deep(entries: Sequence[Entry], folder: Folder | None = None) -> bool:
    facts = folder.facts() if folder else survey.facts_of(entries)
    return any(fact.kind == survey.DEEP for fact in facts)
