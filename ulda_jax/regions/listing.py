"""From a folder of images to a folder of their regions."""

import operator
import os
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import tiles
from ulda_jax.images.boxes import Answer, Box, Files, Frame, Layout, Region, whole_of
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder, Images, files_of, scan
from ulda_jax.images.reading import whole_frame
from ulda_jax.images.reports import counted, report_skipped
from ulda_jax.regions import masks as mask_folders
from ulda_jax.regions.annotations import Annotations, Mark, Marked, files_in
from ulda_jax.regions.formats import Boxes, local_folder, read_boxes
from ulda_jax.regions.matching import match
from ulda_jax.regions.placing import place
from ulda_jax.regions.tables import TABLE

MAX_REGIONS = 2_000_000
LEAST_TILE = 8

Marks = dict[str, list[tuple[Box, Mark]]]
"""By the name of each image that was searched."""


def find_regions(
    images: Images,
    *,
    boxes: Boxes | None = None,
    masks: PathLike | None = None,
    tile: int = 0,
    box_threshold: float | None = None,
    progress: Progress = silent,
) -> Folder:
    """List the objects inside some images, to be used wherever images are.

    Args:
        images: A folder, an archive, a list of paths or of PIL images, or a uint8 array.
        boxes: A COCO or MegaDetector JSON file, a folder of Pascal VOC or YOLO files, or the rows
            of a table, as dicts.
        masks: A folder of label images, named after their images.
        tile: The side of a grid's tiles, in pixels. Blank tiles are left out.
        box_threshold: The least score of a box that is kept. By default, the detector's own.
        progress: Told how far the work has come.

    Returns:
        A folder whose entries are named like `tray1.jpg#xywh=120,40,64,64`, image by image from
        top to bottom. With no boxes, masks or tile, its entries are the whole images.
    """
    boxes = None if isinstance(boxes, str) and not boxes else boxes
    if (boxes is not None) + bool(masks) + bool(tile) > 1:
        raise UldaError("Give only one of boxes, masks and tile.")
    if box_threshold is not None and (boxes is None or not 0 <= box_threshold <= 1):
        raise UldaError("box_threshold is a score from 0 to 1, and needs boxes.")
    folder = scan(images)
    if boxes is None and not masks and not tile:
        return folder
    if folder.layout:
        raise UldaError(f"{folder} is cut into regions already.")
    if boxes is not None:
        origin = os.fspath(boxes) if isinstance(boxes, str | os.PathLike) else "the table of boxes"
        found = read_boxes(boxes, origin)
        found = found if box_threshold is None else found._replace(threshold=box_threshold)
        return _from_annotations(folder, found, origin, progress)
    return _from_masks(folder, masks, progress) if masks else _from_tiles(folder, tile, progress)


def _from_masks(folder: Folder, masks: PathLike, progress: Progress) -> Folder:
    origin, files = os.fspath(masks), mask_folders.mask_files(files_in(local_folder(masks)))
    taken = {path.resolve() for path in files.values()}
    own = {file for file in files_of(folder.entries) if file.resolve() in taken}
    entries = [e for e in folder.entries if not own.intersection(files_of([e]))]
    if not entries:
        raise UldaError(
            f"In {origin}, masks cannot be told from images. End their names in _masks."
        )
    skipped = {name: why for name, why in folder.skipped.items() if not name.endswith(".npy")}
    folder = replace(folder, entries=entries, skipped=skipped, _facts=[])
    wanted = list(map(mask_folders.image_names, files))
    matched = match(wanted, [entry.name for entry in entries], folder.path, origin)
    _check_once(matched, list(files), origin)
    marked = []
    for done, ((name, path), image) in enumerate(zip(files.items(), matched, strict=True), 1):
        marked.append(mask_folders.read(path, image) if image else Marked([name]))
        progress("Reading masks", done, len(files))
    return _from_annotations(folder, Annotations("masks", marked, None), origin, progress)


def _from_tiles(folder: Folder, side: int, progress: Progress) -> Folder:
    if not hasattr(side, "__index__") or (side := operator.index(side)) < LEAST_TILE:
        raise UldaError(f"tile is a whole number of pixels, at least {LEAST_TILE}, not {side}.")
    frames, skipped = _frames(folder.entries, progress)
    total = sum(-(-frame.width // side) * -(-frame.height // side) for frame in frames.values())
    _check_count(total, f"{folder} in tiles of {side}")
    marks: Marks = {}
    for entry, facts in zip(folder.entries, folder.facts(progress), strict=True):
        try:
            if frame := frames.get(entry.name):
                filled = tiles.filled_tiles(entry, facts, frame.upright, side, progress)
                marks[entry.name] = [(box, Mark(None, box.corners)) for box in filled]
        except UldaError as error:
            skipped[entry.name] = str(error)
    looked_at = sum(len(tiles.grid(frames[name].upright, side)) for name in marks)
    if blank := looked_at - sum(map(len, marks.values())):
        warn(f"Left out {blank:,} of {counted(looked_at, 'tile')} of {folder} as blank.")
    return _listed(folder, Annotations("tiles", (), None), marks, frames, skipped)


def _from_annotations(
    folder: Folder, found: Annotations, origin: str, progress: Progress
) -> Folder:
    marked = _by_image(folder, found, origin)
    skipped = {name: one.failure for name, one in marked.items() if one.failure}
    searched = [e for e in folder.entries if e.name in marked and e.name not in skipped]
    frames, unreadable = _frames(searched, progress)
    marks: Marks = {name: [] for name in frames}
    left_out: Counter[str] = Counter()
    for name, frame in frames.items():
        placed = place(marked[name], frame, found.fractions, origin)
        for box, mark in zip(placed, marked[name].marks, strict=True):
            if mark.score is not None and mark.score < found.threshold:
                left_out[f"a score under {found.threshold:g} (--box_threshold sets it)"] += 1
            elif box is None:
                left_out["no pixel in the image"] += 1
            else:
                marks[name].append((box, mark))
    _check_count(sum(map(len, marks.values())), origin)
    for why, count in left_out.items():
        warn(f"Left out {count:,} of the boxes in {origin}, for {why}.")
    return _listed(folder, found, marks, frames, skipped | unreadable)


def _by_image(folder: Folder, found: Annotations, origin: str) -> dict[str, Marked]:
    """What the file says of each image. It warns of what either lacks."""
    names = [entry.name for entry in folder.entries]
    matched = match([one.names for one in found.images], names, folder.path, origin)
    _check_once(matched, [one.names[0] for one in found.images], origin)
    pairs = list(zip(matched, found.images, strict=True))
    marked = {name: one for name, one in pairs if name is not None}
    if fault := next((one.fault for one in marked.values() if one.fault), ""):
        raise UldaError(fault)
    absent = [one.names[0] for name, one in pairs if name is None and not one.fault]
    if not marked:
        example = f", such as {names[0]}. It has {absent[0]}" if absent else ""
        raise UldaError(f"{origin} names no image of {folder}{example}.")
    if absent:
        warn(f"{folder} lacks {counted(len(absent), 'image')} of {origin}, such as {absent[0]}.")
    others = [name for name in names if name not in marked]
    if others and not found.omits_empty:
        warn(f"{origin} says nothing of {counted(len(others), 'image')}, such as {others[0]}.")
    return marked | {name: Marked([name]) for name in others if found.omits_empty}


def _check_once(matched: list[str | None], names: list[str], origin: str) -> None:
    first: dict[str, int] = {}
    for at, image in enumerate(matched):
        if image is not None and first.setdefault(image, at) != at:
            raise UldaError(f"In {origin}, both {names[first[image]]} and {names[at]} fit {image}.")


def _check_count(count: int, origin: str) -> None:
    if count > MAX_REGIONS:
        raise UldaError(f"{origin} has {count:,} regions, more than the limit of {MAX_REGIONS:,}.")


def _frames(entries: list[Entry], progress: Progress) -> tuple[dict[str, Frame], dict[str, str]]:
    frames, skipped = {}, {}
    for done, entry in enumerate(entries, 1):
        try:
            frames[entry.name] = whole_frame(whole_of(entry.content))
        except UldaError as error:
            skipped[entry.name] = str(error)
        progress("Reading sizes", done, len(entries))
    return frames, skipped


def _listed(
    folder: Folder,
    found: Annotations,
    marks: Marks,
    frames: Mapping[str, Frame],
    skipped: dict[str, str],
) -> Folder:
    """Boxes with the same pixels are one region, which has the class of the surest."""
    entries: dict[str, Entry] = {}
    keys: list[tuple[Hashable, Region]] = []
    for image, label, content in folder.entries:
        own = marks.get(image, [])
        for box, mark in sorted(own, key=lambda x: (x[0].y, x[0].x, x[0], -(x[1].score or 0))):
            region = Region(whole_of(content), image, box, mark.label, mark.score)
            entries.setdefault(region.name, Entry(region.name, label, region))
            keys.append((mark.key, region))
    skipped = dict(sorted((folder.skipped | skipped).items()))
    if not marks:
        report_skipped(folder.path, 0, skipped)
    if not entries:
        raise UldaError(f"No regions are left in the {counted(len(marks), 'image')} of {folder}.")
    sizes = {name: frames[name].upright for name in marks}
    layout = Layout(found.kind, sizes, partial(_rewrite, found, keys))
    return replace(
        folder,
        entries=[*entries.values()],
        skipped=skipped,
        _facts=[],
        numbered=False,
        layout=layout,
    )


def _rewrite(
    found: Annotations, keys: list[tuple[Hashable, Region]], answers: Mapping[str, Answer]
) -> Files:
    if found.rewrite:
        return found.rewrite({key: answers[x.name] for key, x in keys if x.name in answers})
    rows = [
        {"image": region.image}
        | ({"object": key} if key is not None else {})
        | region.box._asdict()
        | {"label": answers.get(region.name, Answer("")).label}
        for key, region in keys
    ]
    return {TABLE: rows}
