"""The layouts of the cross-domain benchmark BSCD-FSL (Guo et al., 2020), as they are downloaded.

EuroSAT is a plain folder of classes, and needs nothing here.
"""

import csv
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path
from ulda_jax.data.cache import Source
from ulda_jax.data.datasets import Dataset, open_dataset
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import files_of
from ulda_jax.images.reports import counted
from ulda_jax.importers.sheets import read_text

_ISIC = "ISIC2018_Task3_Training_GroundTruth"
_FINDINGS = (
    "Atelectasis",
    "Cardiomegaly",
    "Effusion",
    "Infiltration",
    "Mass",
    "Nodule",
    "Pneumothorax",
)

Labeller = Callable[[list[str], list[list[str]]], Iterator[tuple[str, str]]]
"""From a table's header and rows, the file name and class of each image that counts."""


def _isic(header: list[str], rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """A column for each diagnosis, of which one is 1."""
    for name, *marks in rows:
        (label,) = (column for column, x in zip(header[1:], marks, strict=True) if float(x))
        yield f"{name}.jpg", label


def _chest(header: list[str], rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """The benchmark keeps the images that have just one finding, and that one of its seven."""
    return ((name, findings) for name, findings, *_ in rows if findings in _FINDINGS)


# Where the table may be, and where its images are.
_TABLES: dict[str, tuple[Labeller, tuple[str, ...]]] = {
    f"{_ISIC}/{_ISIC}.csv": (_isic, ("ISIC2018_Task3_Training_Input/*.jpg",)),
    f"{_ISIC}.csv": (_isic, ("ISIC2018_Task3_Training_Input/*.jpg",)),
    "Data_Entry_2017.csv": (_chest, ("images/*.png", "images_*/images/*.png")),
    "Data_Entry_2017_v2020.csv": (_chest, ("images/*.png", "images_*/images/*.png")),
}


def _source(folder: Path, table: str) -> Source:
    path, (labeller, patterns) = folder / table, _TABLES[table]
    try:
        header, *rows = filter(None, csv.reader(read_text(path, "Download it again.").splitlines()))
        labels = dict(labeller(header, rows))
    except (ValueError, csv.Error) as error:
        raise UldaError(f"{path} is not the table that the data set publishes: {error}.") from error
    files = {file.name: file for pattern in patterns for file in folder.glob(pattern)}
    if missing := sorted(labels.keys() - files.keys()):
        raise UldaError(
            f"{path} names {counted(len(missing), 'image')}, such as {missing[0]}, that cannot be "
            f"found in {' or '.join(patterns)}."
        )
    entries = [Entry(name, label, files[name]) for name, label in sorted(labels.items())]
    return Source.of([path, *files_of(entries)], lambda: entries)


def open_scored(data: str, data_dir: str = "") -> Dataset:
    """As `open_dataset`, and it also reads ISIC 2018 and ChestX, whose classes are in a table."""
    for table in _TABLES if data else ():
        if (as_path(data) / table).is_file():
            return Dataset(data, {"train": cache(partial(_source, local_copy(data), table))})
    return open_dataset(data, data_dir)
