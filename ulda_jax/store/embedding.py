"""The features of a user's images."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeVar, cast

import numpy as np

from ulda_jax._base import housekeeping
from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import warn
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry
from ulda_jax.images.file_types import suffix_of
from ulda_jax.images.folders import Folder, Images, scan
from ulda_jax.images.preprocessing import AUTO, UNSTATED, Preprocessing
from ulda_jax.images.reports import report_skipped, summarise
from ulda_jax.images.survey import Facts
from ulda_jax.importers.grids import read_grid
from ulda_jax.importers.sheets import WORKBOOK_SUFFIXES, cell_text
from ulda_jax.regions.formats import Boxes, local_folder
from ulda_jax.regions.listing import find_regions
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.feature_cache import (
    ROWS_AT_A_TIME,
    Compute,
    Rows,
    cached_rows,
    compute,
    scratch_file,
)
from ulda_jax.store.model import Model
from ulda_jax.store.sharing import SharedFolder
from ulda_jax.store.stored_features import StoredFeatures

_TABLES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

SomeModel = TypeVar("SomeModel", bound=AnyModel)


class Embedded(NamedTuple):
    """A row of `rows` for each of `entries`, and why each other file was left out."""

    entries: list[Entry]
    rows: DiskArray
    skipped: dict[str, str]
    digests: Sequence[bytes] = ()  # of the entries' content, if it was read


class Embedding(NamedTuple):
    """What `embed` gives: a row of `features` for each of `paths`."""

    features: np.ndarray
    paths: list[str]


def embed(
    model: AnyModel,
    images: Images,
    *,
    boxes: Boxes | None = None,
    masks: PathLike | None = None,
    tile: int = 0,
    box_threshold: float | None = None,
    progress: Progress = silent,
) -> Embedding:
    """Find the features of your images. They are cached, so the second time is quick.

    Args:
        model: From `load_model`.
        images: A folder, an archive, a list of paths or of PIL images, or a uint8 array.
        boxes: To embed objects in place of whole images: COCO or MegaDetector JSON, a folder of
            Pascal VOC or YOLO files, or a table.
        masks: Or a folder of label images.
        tile: Or the side of a grid's tiles, in pixels.
        box_threshold: The least score of a box that is kept. By default, the detector's own.
        progress: Told how far the work has come.

    Returns:
        `features[N,D]` of the images that could be read, and their `paths` from the folder. An
        object's path is like `tray1.jpg#xywh=120,40,64,64`.
    """
    folder = list_regions(images, boxes, masks, tile, box_threshold, progress)
    embedded = embed_folder(model, folder, progress)
    return Embedding(embedded.rows.mapped(), [entry.name for entry in embedded.entries])


def list_regions(
    images: Images,
    boxes: Boxes | None,
    masks: PathLike | None,
    tile: int,
    box_threshold: float | None,
    progress: Progress,
) -> Folder:
    """As `find_regions`, but `boxes` may also be the path of a table."""
    if isinstance(boxes, str | os.PathLike) and suffix_of(os.fspath(boxes)) in _TABLES:
        grid = read_grid(local_folder(boxes))
        boxes = [dict(zip(grid.header, map(cell_text, row), strict=True)) for row in grid.body]
    return find_regions(
        images, boxes=boxes, masks=masks, tile=tile, box_threshold=box_threshold, progress=progress
    )


def embed_folder(model: AnyModel, images: Images, progress: Progress) -> Embedded:
    folder = scan(images)
    facts = folder.facts(progress) if _decodes(model) else []
    work = folder.compute if isinstance(folder, SharedFolder) else compute
    embedded = _embed(model, folder.entries, facts, progress, folder.path, work)
    skipped = dict(sorted((embedded.skipped | folder.skipped).items()))
    report_skipped(folder.path, len(embedded.entries), skipped)
    return embedded._replace(skipped=skipped)


def embed_entries(
    model: AnyModel, entries: Sequence[Entry], progress: Progress, origin: str = ""
) -> Embedded:
    """Given an `origin` to call them by, it warns of their unused bands and mixed depths."""
    facts = survey.facts_of(entries, progress) if _decodes(model) else []
    return _embed(model, entries, facts, progress, origin, compute)


def with_pixel_range(
    model: SomeModel,
    images: Images | None,
    labelled: Sequence[Entry] = (),
    progress: Progress = silent,
    *,
    new_classifier: bool = False,
) -> SomeModel:
    """The model, with one range for all these images if any are deep and it has none yet.

    A model from before ranges were stored keeps its rule, unless it is to make a `new_classifier`.
    """
    if new_classifier:
        model = cast(SomeModel, model.with_preprocessing(_without_the_first_rule))
    if not _decodes(model):
        return model
    entries, facts = list(labelled), survey.facts_of(labelled, progress)
    origin = "The labelled set"
    if images is not None:
        origin = (folder := scan(images)).path
        entries, facts = entries + folder.entries, facts + folder.facts(progress)
    return _settled(model, entries, facts, progress, origin)


def _without_the_first_rule(preprocessing: Preprocessing) -> Preprocessing:
    return replace(preprocessing, pixel_range=preprocessing.pixel_range or AUTO).for_new_work()


def _decodes(model: AnyModel) -> bool:
    return any(isinstance(part, Model) for part in model.parts)


def _settled(
    model: SomeModel,
    entries: Sequence[Entry],
    facts: Sequence[Facts],
    progress: Progress,
    origin: str,
) -> SomeModel:
    @cache
    def range_of(bands: tuple[int, ...], first_slice: bool) -> tuple[float, ...] | None:
        shown = Preprocessing(1, bands=bands, first_slice=first_slice)
        if found := survey.find_range(survey.deep_sample(entries, facts), shown, progress):
            survey.report_range(origin, found)
        return found

    def settle(preprocessing: Preprocessing) -> Preprocessing:
        if preprocessing.pixel_range != AUTO:
            return preprocessing
        found = range_of(preprocessing.bands, preprocessing.first_slice)
        return replace(preprocessing, pixel_range=found) if found else preprocessing

    return cast(SomeModel, model.with_preprocessing(settle))


def _embed(
    model: AnyModel,
    entries: Sequence[Entry],
    facts: Sequence[Facts],
    progress: Progress,
    origin: str,
    work: Compute,
) -> Embedded:
    model = _settled(model, entries, facts, progress, origin or "The labelled set")
    with housekeeping.writing():
        parts = [
            cached_rows(part, entries, facts, progress, work)
            if isinstance(part, Model)
            else _looked_up(part, entries)
            for part in model.parts
        ]
        skipped = {index: why for part in parts for index, why in part.skipped.items()}
        kept = [index for index in range(len(entries)) if index not in skipped]
        rows = parts[0].features if len(parts) == 1 and not skipped else _joined(model, parts, kept)
    if origin:
        for line in _remarks(model, parts, entries, facts, origin):
            warn(line)
    named = {entries[index].name: skipped[index] for index in sorted(skipped)}
    digests = [facts[index].digest for index in kept] if facts else []
    return Embedded([entries[index] for index in kept], rows, named, digests)


def _remarks(
    model: AnyModel,
    parts: Sequence[Rows],
    entries: Sequence[Entry],
    facts: Sequence[Facts],
    origin: str,
) -> list[str]:
    lines = [
        line
        for part in parts
        for line in summarise(
            origin, ((entries[i].name, part.notes[i]) for i in sorted(part.notes))
        )
    ]
    rules = {part.preprocessing.pixel_range for part in model.parts if isinstance(part, Model)}
    if UNSTATED in rules and any(kind == survey.DEEP for _, kind, _ in facts):
        lines.append(
            f"{origin} has images of more than 8 bits, and this model scales each by itself, which "
            "loses their brightness. --pixel_range=auto finds one range for all."
        )
    return list(dict.fromkeys(lines))


def _looked_up(stored: StoredFeatures, entries: Sequence[Entry]) -> Rows:
    rows, absent = stored.features_of(entries)
    (file := scratch_file()).write(rows.data)
    return Rows(DiskArray(file, rows.shape[1:], np.float32), absent, {})


def _joined(model: AnyModel, parts: Sequence[Rows], kept: list[int]) -> DiskArray:
    file = scratch_file()
    for start in range(0, len(kept), ROWS_AT_A_TIME):
        some = kept[start : start + ROWS_AT_A_TIME]
        file.write(np.float32(model.join([part.features[some] for part in parts])).tobytes())
    return DiskArray(file, (sum(part.features.shape[1] for part in parts),), np.float32)
