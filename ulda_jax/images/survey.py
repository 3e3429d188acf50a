"""What can be known of many images without decoding them all: identity, depth and range."""

import hashlib
import heapq
import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.records import Records
from ulda_jax.images import ranges
from ulda_jax.images.boxes import Whole, image_key, whole_of
from ulda_jax.images.decoding import Entry, by_image
from ulda_jax.images.pictures import EIGHT_BIT
from ulda_jax.images.preprocessing import AUTO, Preprocessing
from ulda_jax.images.reading import DECODING_VERSION, Content, Reader, opened

_AT_A_TIME, _PER_TASK, _MOST_THREADS = 4096, 32, 8
_DECIDING_IMAGES = 100
_DIGEST_BYTES = 16
PLAIN, COMPOSITE, DEEP, UNREADABLE = b"p", b"c", b"d", b"u"


class Facts(NamedTuple):
    """What is known of an image from its bytes and its header."""

    digest: bytes  # of the content, so it survives moving the file
    kind: bytes  # PLAIN if no rule for deep pixels or channels changes how it decodes
    stamp: bytes  # the file's, when it was read


_UNKNOWN = Facts(b"", UNREADABLE, b"")


def _records(name: str) -> Records:
    return Records(cache_dir("survey") / f"{name}-{DECODING_VERSION}.sqlite")


def _stamp(content: Whole, cwd: str) -> bytes:
    """Changes whenever the file does. Empty for anything but a file that is there."""
    if not isinstance(content, Path):
        return b""
    name = str(content)
    try:
        status = os.stat(name)  # noqa: PTH116, as this is the inner loop of a cached run
    except OSError:
        return b""
    where = name if name.startswith("/") else f"{cwd}/{name}"
    text = f"{where} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return hashlib.blake2b(os.fsencode(text), digest_size=_DIGEST_BYTES).digest()


def facts_of(entries: Sequence[Entry], progress: Progress = silent) -> list[Facts]:
    """Survey some images. A file is read only if it is new, has changed, or was unreadable before.

    Args:
        entries: The images.
        progress: Told how many files have been read.

    Returns:
        The facts of each. A region has its image's, with a digest of that one's and its box.
    """
    if not any(entry.region for entry in entries):
        return _facts_of([whole_of(entry.content) for entry in entries], progress)
    wholes = {image_key(entry.content): whole_of(entry.content) for entry in entries}
    known = dict(zip(wholes, _facts_of(list(wholes.values()), progress), strict=True))

    def of(entry: Entry) -> Facts:
        facts = known[image_key(entry.content)]
        if entry.region is None:
            return facts
        digest = hashlib.sha256(facts.digest + b"#xywh=%d,%d,%d,%d" % entry.region.box).digest()
        return facts._replace(digest=digest[:_DIGEST_BYTES])

    return list(map(of, entries))


def _facts_of(images: Sequence[Whole], progress: Progress) -> list[Facts]:
    records, cwd = _records("files"), str(Path.cwd())
    stamps = [_stamp(image, cwd) for image in images]
    known = records.get(stamps)
    facts = [Facts(v[1:], v[:1], key) if (v := known.get(key)) else _UNKNOWN for key in stamps]
    new = [index for index, found in enumerate(facts) if found is _UNKNOWN]

    def examine(indices: list[int]) -> int:
        for index in indices:
            facts[index] = _examine(images[index], stamps[index])
        return len(indices)

    # Reading and hashing run side by side, but headers are parsed one at a time.
    threads = ThreadPoolExecutor(int(np.clip((os.cpu_count() or 1) // 2, 1, _MOST_THREADS)))
    with threads:
        for start in range(0, len(new), _AT_A_TIME):
            some = new[start : start + _AT_A_TIME]
            tasks = (some[at : at + _PER_TASK] for at in range(0, len(some), _PER_TASK))
            for done in accumulate(threads.map(examine, tasks)):
                progress("Reading", start + done, len(new))
            sound = (facts[i] for i in some if stamps[i] and facts[i].kind != UNREADABLE)
            records.put({f.stamp: f.kind + f.digest for f in sound})
    return facts


def stamps_of(entries: Sequence[Entry]) -> dict[str, bytes]:
    """Take note of some images' files, without reading them.

    Args:
        entries: The images.

    Returns:
        By name, something that changes whenever the file does.
    """
    cwd = str(Path.cwd())
    return {entry.name: _stamp(whole_of(entry.content), cwd) for entry in entries}


def still_holds(facts: Facts, entry: Entry) -> bool:
    """Check that a file has not changed since it was surveyed.

    Args:
        facts: What was found then.
        entry: The image.

    Returns:
        False if the digest may now be another's.
    """
    now = _stamp(whole_of(entry.content), str(Path.cwd()))
    return facts.kind != UNREADABLE and facts.stamp == now


def digests(entries: Sequence[Entry]) -> list[bytes]:
    """Identify images by their content.

    Args:
        entries: The images.

    Returns:
        A digest of each, equal for copies of one file.
    """
    return [facts.digest for facts in facts_of(entries)]


def _examine(content: Whole, its_stamp: bytes) -> Facts:
    try:
        with opened(content, Preprocessing(1)) as picture:
            kind = DEEP if picture.depth != EIGHT_BIT else COMPOSITE if picture.composite else PLAIN
            if isinstance(content, Path):
                with content.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256")
            elif isinstance(content, bytes):
                digest = hashlib.sha256(content)
            else:  # the same bytes make other pictures in other shapes
                digest = hashlib.sha256(f"{np.atleast_3d(content).shape} {content.dtype}".encode())
                digest.update(content.tobytes())
            return Facts(digest.digest()[:_DIGEST_BYTES], kind, its_stamp)
    except UldaError:
        return Facts(os.urandom(_DIGEST_BYTES), UNREADABLE, its_stamp)  # like no other


def deep_sample(entries: Sequence[Entry], facts: Sequence[Facts]) -> dict[bytes, Entry]:
    """Choose the deep images that decide the range. Names and copies do not sway the choice.

    Args:
        entries: All the images.
        facts: Those of each.

    Returns:
        Up to 100 of them, by digest.
    """
    deep = {f.digest: entry for entry, f in zip(entries, facts, strict=True) if f.kind == DEEP}
    return _smallest(deep)


def deep_sample_of_stream(entries: Iterable[Entry], progress: Progress) -> dict[bytes, Entry]:
    """Choose as `deep_sample` does, from more images than fit in memory.

    Args:
        entries: All the images, gone through once.
        progress: Told how many have been read.

    Returns:
        Up to 100 of them, by digest.
    """
    remaining = iter(entries)
    sample: dict[bytes, Entry] = {}
    while some := list(islice(remaining, _AT_A_TIME)):
        sample = _smallest(sample | deep_sample(some, facts_of(some, progress)))
    return sample


def _smallest(sample: dict[bytes, Entry]) -> dict[bytes, Entry]:
    return {digest: sample[digest] for digest in heapq.nsmallest(_DECIDING_IMAGES, sample)}


def find_range(
    sample: dict[bytes, Entry], preprocessing: Preprocessing, progress: Progress
) -> tuple[float, ...] | None:
    """Find the range from black to white that deep images share.

    Args:
        sample: From `deep_sample`.
        preprocessing: Gives the bands and slices that are shown.
        progress: Told how many have been measured.

    Returns:
        The range, or None if no image has any data.
    """
    records, preprocessing = _records("extents"), replace(preprocessing, pixel_range=AUTO)
    shown = repr((preprocessing.bands, preprocessing.first_slice)).encode()
    keyed = {digest + shown: entry for digest, entry in _smallest(sample).items()}
    known = records.get(list(keyed))
    new = [key for key in keyed if key not in known]
    with Reader(preprocessing) as reader:
        for done, at in enumerate(by_image([keyed[key] for key in new]), 1):
            if measured := _measure(reader, keyed[new[at]].content):
                known[new[at]] = measured
            progress("Measuring brightness", done, len(new))
    records.put({key: known[key] for key in new if key in known})
    if not (rows := [row for row in map(json.loads, known.values()) if any(row["extents"])]):
        return None
    return ranges.shared_range(
        [[extent and ranges.Extent(*extent) for extent in row["extents"]] for row in rows],
        floating=any(row["float"] for row in rows),
        colour=all(row["colour"] for row in rows),
    )


def _measure(reader: Reader, content: Content) -> bytes | None:
    try:
        with reader.opened(content) as picture:
            raster = picture.load()
            values = np.asarray(raster.values)
            extents = ranges.extents(values, raster.no_data)
    except UldaError:  # it is named when it is decoded
        return None
    colour = values.shape[2] == 1 or (raster.colour and not reader.preprocessing.bands)
    floating = values.dtype.kind == "f"
    return json.dumps({"extents": extents, "float": floating, "colour": colour}).encode()


def report_range(origin: str, found: Sequence[float]) -> None:
    """Tell the user which range was found.

    Args:
        origin: What to call the set.
        found: Black and white, for all channels or for each.
    """
    taken = (
        f"{found[0]:g} is taken as black and {found[1]:g} as white"
        if len(found) == 2
        else f"the channels run from black to white over {ranges.in_words(tuple(found))}"
    )
    warn(
        f"{origin} has images of more than 8 bits. In all of them {taken}. "
        "--pixel_range=BLACK,WHITE sets another range."
    )
