"""Data sets prepared by tensorflow-datasets, split by class."""

import hashlib
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.data.cache import Listing, Source
from ulda_jax.images.decoding import Entry
from ulda_jax.images.reports import counted

_SHARES = {"train": (0.0, 0.64), "val": (0.64, 0.8), "test": (0.8, 1.0)}
_MAIN_SPLITS = ("train", "validation", "val", "test")
_NO_LABEL = -1


class Prepared(NamedTuple):
    """A prepared data set, divided by class."""

    splits: dict[str, Source]
    first_train: Source  # as the first release read it: with repeats, and labelled images only
    eight_bit: bool


def _prepared_folder(name: str, data_dir: Path | None) -> Path:
    """Look on disk only: TFDS's own look-up by name may go to the network."""
    import tensorflow_datasets as tfds

    roots = [*([data_dir] if data_dir else []), Path(tfds.core.constants.get_default_data_dir())]
    for root in roots:
        infos = (root / Path(name.replace(":", "/")).expanduser()).glob("**/dataset_info.json")
        folders = [info.parent for info in infos if "incomplete" not in info.parent.name]
        if len({folder.parent for folder in folders}) > 1:
            configs = ", ".join(sorted({f"{name}/{folder.parent.name}" for folder in folders}))
            raise UldaError(f"tfds:{name} has several configurations. Name one: {configs}.")
        if folders:
            return max(folders, key=lambda f: [part.zfill(9) for part in f.name.split(".")])
    raise UldaError(
        f"tfds:{name} is not prepared in {' or '.join(map(str, roots))}. Prepare it with "
        f"`tfds build {name}`, which needs TensorFlow."
    )


def _reader(name: str, builder: Any) -> Callable[[str, dict[str, Any]], Iterator[Any]]:
    """What gives a split's records, given their decoders. Neither way needs TensorFlow."""

    def from_array_records(split: str, decoders: dict[str, Any]) -> Iterator[Any]:
        data = builder.as_data_source(split, decoders=decoders)
        return (data[index] for index in range(len(data)))

    def from_tfrecords(split: str, decoders: dict[str, Any]) -> Iterator[Any]:
        for shard in builder.info.splits[split].filepaths:
            for record in _tfrecords(Path(shard)):
                yield builder.info.features.deserialize_example_np(record, decoders=decoders)

    stored_as = builder.info.file_format.value if builder.info.file_format else "tfrecord"
    if stored_as == "tfrecord":
        return from_tfrecords
    advice = "Prepare it with --file_format=tfrecord."
    if stored_as != "array_record":
        raise UldaError(f"tfds:{name} is stored as {stored_as}, which is not read. {advice}")
    try:
        import array_record.python.array_record_data_source  # noqa: F401
    except ImportError as error:
        raise UldaError(
            f"tfds:{name} needs `pip install array-record`. Is there none for your system? {advice}"
        ) from error
    return from_array_records


def _tfrecords(shard: Path) -> Iterator[bytes]:
    """Each record is its length, a checksum, its content and another checksum."""
    with shard.open("rb") as file:
        while head := file.read(12):
            (length,) = struct.unpack_from("<Q", head.ljust(8))
            if length + 4 > shard.stat().st_size - file.tell():
                raise UldaError(f"{shard} is cut short or damaged. Prepare the data set again.")
            yield file.read(length + 4)[:length]


def open_prepared(name: str, data_dir: Path | None) -> Prepared:
    """Open a prepared data set.

    Its own splits usually share classes, so they are pooled and dealt out 64:16:20 by class.

    Args:
        name: As TFDS calls it.
        data_dir: Where to look before TFDS's own folder.

    Returns:
        The splits. Images with no label are trained on, and without a class label that is all of
        them.
    """
    import tensorflow_datasets as tfds

    folder = _prepared_folder(name, data_dir)
    builder = tfds.builder_from_directory(folder)

    def feature(kind: type, preferred: str) -> str | None:
        keys = [key for key, value in builder.info.features.items() if isinstance(value, kind)]
        return preferred if preferred in keys else min(keys, default=None)

    image, label = feature(tfds.features.Image, "image"), feature(tfds.features.ClassLabel, "label")
    if image is None:
        raise UldaError(f"tfds:{name} has no image feature.")
    read_split = _reader(name, builder)

    def records(split: str) -> Iterator[tuple[str, bytes, int]]:
        # Our own decoder gets the bytes: TFDS reads 1-bit PNGs as 0 and 1.
        for index, record in enumerate(read_split(split, {image: tfds.decode.SkipDecoding()})):
            its_label = _NO_LABEL if label is None else int(record[label])
            yield f"{split}[{index}]", bytes(record[image]), its_label

    def pooled(repeats: bool) -> Iterator[tuple[str, bytes, int]]:
        """Further splits, such as Omniglot's `small1`, may be drawn from the main ones."""
        names = sorted(builder.info.splits)
        seen: set[bytes] = set()
        if repeats or set(names) <= set(_MAIN_SPLITS):
            yield from (record for split in names for record in records(split))
            return
        for split in sorted(names, key=lambda split: split not in _MAIN_SPLITS):
            earlier = frozenset() if split in _MAIN_SPLITS else frozenset(seen)
            for record in records(split):
                seen.add(digest := hashlib.sha256(record[1]).digest())
                if digest not in earlier:
                    yield record

    def source(classes: set[int], repeats: bool = False) -> Source:
        def entries() -> Iterator[Entry]:
            for position, content, number in pooled(repeats):
                if number in classes:
                    yield Entry(position, "" if number == _NO_LABEL else f"{number:06d}", content)

        def read() -> Listing:
            labels = [entry.label for entry in entries()]
            remarks = []
            if label is not None and (count := labels.count("")):
                remarks.append(
                    f"tfds:{name} has {counted(count, 'image')} with no label. Such images are "
                    "trained on, and may show classes of the val and test splits."
                )
            return Listing(len(labels), entries(), remarks=remarks)

        return Source(sorted(folder.iterdir()), read, ("repeats",) if repeats else ())

    eight_bit = builder.info.features[image].np_dtype == np.uint8
    if label is None:
        return Prepared({"train": source({_NO_LABEL})}, source({_NO_LABEL}, True), eight_bit)
    order = np.random.RandomState(0).permutation(builder.info.features[label].num_classes).tolist()
    dealt = {
        split: set(order[round(start * len(order)) : round(stop * len(order))])
        for split, (start, stop) in _SHARES.items()
    }
    splits = {split: source(classes) for split, classes in dealt.items()}
    splits["train"] = source(dealt["train"] | {_NO_LABEL})
    return Prepared(splits, source(dealt["train"], repeats=True), eight_bit)
