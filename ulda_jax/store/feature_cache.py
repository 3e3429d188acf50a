"""One network's features, cached by the network and by each image's content."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np

from ulda_jax._base import housekeeping
from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir
from ulda_jax._base.progress import Progress
from ulda_jax._base.records import Records
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry, by_image, decode_all
from ulda_jax.images.preprocessing import AUTO, UNSTATED
from ulda_jax.images.reading import DECODING_VERSION
from ulda_jax.images.survey import Facts
from ulda_jax.store.model import Model

ROWS_AT_A_TIME = 2048

Computed = tuple[dict[int, bytes], dict[int, str]]
"""By index: the records of some images, and why others have none."""
Compute = Callable[[Model, Mapping[int, Entry], Progress], Iterator[Computed]]


class Rows(NamedTuple):
    """A row for every entry. Those that `skipped` explains, by their index, mean nothing."""

    features: DiskArray
    skipped: dict[int, str]
    notes: dict[int, str]  # as `Decoded.notes`


def scratch_file() -> IO[bytes]:
    """It has no name, so that nothing is left however the process ends."""
    cache_dir("features").mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_dir("features"))


class _Writer:
    """Takes records in any order. A record is an image's notes, a zero, and its features."""

    def __init__(self) -> None:
        self.file = scratch_file()
        self.notes: dict[int, str] = {}
        self.row_bytes = self._next = 0

    def write(self, index: int, record: bytes) -> None:
        note, _, row = record.partition(b"\0")
        if index != self._next:
            self.file.seek(index * len(row))
        self.file.write(row)
        self.notes[index] = sys.intern(note.decode())
        self.row_bytes, self._next = len(row), index + 1


def compute(model: Model, wanted: Mapping[int, Entry], progress: Progress) -> Iterator[Computed]:
    """Decode and embed, a window at a time."""
    done = 0

    def report(task: str, within_window: int, _: int) -> None:
        progress(task, done + within_window, len(wanted))

    # Named by their index, since two files may have one name.
    entries = (entry._replace(name=str(index)) for index, entry in wanted.items())
    for window in decode_all(entries, len(wanted), model.preprocessing, skip_blank=True):
        done += len(window.skipped)
        features = model.embed(window.pixels, report) if window.entries else np.empty((0, 0))
        if not np.isfinite(features).all():
            raise UldaError("The model gives features that are not finite.")
        done += len(window.entries)
        made = zip(window.entries, window.notes, strict=True)
        yield (
            {int(e.name): as_record(notes, features[i]) for i, (e, notes) in enumerate(made)},
            {int(name): why for name, why in window.skipped.items()},
        )


def cached_rows(
    model: Model,
    entries: Sequence[Entry],
    facts: Sequence[Facts],
    progress: Progress,
    compute: Compute = compute,
) -> Rows:
    """Memory does not grow with the features: they go from the cache, or the network, to disk."""
    records, keys, writer = _records(model), _keys(model, facts), _Writer()
    missing: dict[bytes, list[int]] = defaultdict(list)  # copies of a file share a key
    for start in range(0, len(keys), ROWS_AT_A_TIME):
        known = records.get(some := keys[start : start + ROWS_AT_A_TIME])
        for index, key in enumerate(some, start):
            if key in known:
                writer.write(index, known[key])
            else:
                missing[key].append(index)
    skipped: dict[int, str] = {}
    firsts = [first for first, *_ in missing.values()]
    new = {firsts[at]: entries[firsts[at]] for at in by_image([entries[i] for i in firsts])}
    for made, failed in compute(model, new, progress) if new else ():
        skipped |= {copy: why for index, why in failed.items() for copy in missing[keys[index]]}
        for index, record in made.items():
            for copy in missing[keys[index]]:
                writer.write(copy, record)
        records.put({keys[i]: made[i] for i in made if survey.still_holds(facts[i], entries[i])})
    if new:
        housekeeping.tidy(keep=records.path)
    width = writer.row_bytes // 4 or model.feature_size  # which takes a trace of the network
    writer.file.truncate(4 * width * len(entries))
    return Rows(DiskArray(writer.file, (width,), np.float32), skipped, writer.notes)


def as_record(notes: str, features: np.ndarray) -> bytes:
    return notes.encode() + b"\0" + features.astype(np.float32).tobytes()


def _records(model: Model) -> Records:
    """The range of deep pixels is left to the keys, so that 8-bit images do not depend on it."""
    if model.preprocessing.pixel_range != UNSTATED:
        model = model.with_preprocessing(
            lambda preprocessing: replace(preprocessing, pixel_range=AUTO)
        )
    return Records(cache_dir("features") / f"{model.cache_key[:32]}-{DECODING_VERSION}.sqlite")


def _keys(model: Model, facts: Sequence[Facts]) -> list[bytes]:
    pixel_range = model.preprocessing.pixel_range
    slices = b"first slice" if model.preprocessing.first_slice else b""
    rules = {
        survey.DEEP: repr(pixel_range).encode() + slices,
        survey.COMPOSITE: b"first page" if pixel_range == UNSTATED else slices,
    }
    return [digest + rules.get(kind, b"") for digest, kind, _ in facts]
