"""Decoding a split once, into a cache that is keyed by its files."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir, fingerprint
from ulda_jax._base.housekeeping import cached_folder
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.records import Records
from ulda_jax.images.decoding import Entry, decode_all
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import DECODING_VERSION, decode
from ulda_jax.images.reports import report_skipped, summarise


class Listing(NamedTuple):
    """A split's images, why other files are left out, and what else its owner should be told."""

    size: int
    entries: Iterable[Entry]
    skipped: Mapping[str, str] = {}
    remarks: Sequence[str] = ()


class Source(NamedTuple):
    """One split. What `read` gives depends on `files` and `settings` alone."""

    files: Sequence[Path]
    read: Callable[[], Listing]
    settings: tuple[object, ...] = ()

    @classmethod
    def of(cls, files: Sequence[Path], list_entries: Callable[[], Sequence[Entry]]) -> "Source":
        """Make a source that leaves nothing out and has no remarks.

        Args:
            files: All that the split depends on.
            list_entries: Lists its images.

        Returns:
            The source.
        """

        def read() -> Listing:
            entries = list_entries()
            return Listing(len(entries), entries)

        return cls(files, read)

    def key(self, *more: object) -> str:
        """Name a cached result of this split.

        Args:
            *more: Whatever else the result depends on.

        Returns:
            A key that changes with the files, the settings or the decoder.
        """
        return fingerprint(self.files, self.settings, DECODING_VERSION, *more)

    def remembered(self, question: object, answer: Callable[[Iterable[Entry]], Any]) -> Any:
        """Find something out from the entries once, and cache it.

        Args:
            question: What is asked, as a part of the key.
            answer: Works it out, as something that JSON can hold.

        Returns:
            The answer.
        """
        records, key = Records(cache_dir("survey") / "splits.sqlite"), self.key(question).encode()
        if not (known := records.get([key])):
            records.put(known := {key: json.dumps(answer(self.read().entries)).encode()})
        return json.loads(known[key])


class ImageSet(NamedTuple):
    """A decoded split, with its pixels on disk."""

    name: str
    pixels: DiskArray
    labels: np.ndarray  # indices into `classes`
    classes: list[str]  # "" is for images that have none
    digest: str  # of the pixels, so it survives moving the files


def load(
    name: str, source: Source, preprocessing: Preprocessing, progress: Progress = silent
) -> ImageSet:
    """Decode a split, or take it from the cache, and report what was left out.

    Args:
        name: What to call it in messages.
        source: Its images.
        preprocessing: How they become pixels.
        progress: Told how many are decoded.

    Returns:
        The pixels and their classes.
    """
    folder = cached_folder(
        "images",
        source.key(name, preprocessing.to_record()),
        lambda draft: _decode_into(draft, name, source, preprocessing, progress),
        outdated=lambda folder: any(
            _decodes(Path(f), preprocessing) for f in _index(folder)["failed"]
        ),
    )
    index = _index(folder)
    pixels = DiskArray(folder / "pixels.u8", preprocessing.shape, np.uint8)
    report_skipped(name, len(index["labels"]), index["skipped"])
    for remark in index["remarks"]:
        warn(remark)
    labels = np.array(index["labels"], np.int32)
    return ImageSet(name, pixels, labels, index["classes"], index["digest"])


def _index(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "index.json").read_bytes())


def _decodes(file: Path, preprocessing: Preprocessing) -> bool:
    """A failure may have been for want of a decoder, a permission or memory, so none is final."""
    try:
        decode(file, preprocessing)
    except UldaError:
        return False
    return True


def _decode_into(
    folder: Path, name: str, source: Source, preprocessing: Preprocessing, progress: Progress
) -> None:
    listing = source.read()
    labels: list[str] = []
    notes: list[tuple[str, str]] = []
    files: dict[str, Path] = {}
    skipped: dict[str, str] = {}
    digest = hashlib.sha256()

    def noting_files() -> Iterable[Entry]:
        for entry in listing.entries:
            if isinstance(entry.content, Path):
                files[entry.name] = entry.content
            yield entry

    with (folder / "pixels.u8").open("wb") as file:
        for window in decode_all(noting_files(), listing.size, preprocessing):
            file.write(window.pixels.data)
            digest.update(window.pixels.data)
            labels += [entry.label for entry in window.entries]
            notes += zip((entry.name for entry in window.entries), window.notes, strict=True)
            skipped |= window.skipped
            progress(f"Decoding {name}", len(labels) + len(skipped), listing.size)
    classes, indices = np.unique(labels, return_inverse=True)
    index = {
        "classes": classes.tolist(),
        "labels": indices.tolist(),
        "skipped": skipped | dict(listing.skipped),
        "failed": [str(files[failed].absolute()) for failed in skipped if failed in files],
        "remarks": [*listing.remarks, *summarise(name, notes)],
        "digest": digest.hexdigest(),
    }
    (folder / "index.json").write_text(json.dumps(index))
