"""Reading the classes of boxes as the labels of regions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.boxes import Box, Region, split_name
from ulda_jax.images.file_types import suffix_of
from ulda_jax.images.folder_names import is_container, split_in
from ulda_jax.images.reading import whole_frame
from ulda_jax.images.reports import counted
from ulda_jax.importers.headings import is_file_name
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.row_paths import joined_path
from ulda_jax.importers.sheets import cell_text, guard
from ulda_jax.regions import tables
from ulda_jax.regions.annotations import Annotations, Mark, Marked, files_in
from ulda_jax.regions.formats import local_folder, read_boxes
from ulda_jax.regions.matching import match
from ulda_jax.regions.placing import place

_LEAST_OVERLAP = 0.5  # of two boxes' union, for them to show one object


def needs_boxes(path: Path) -> UldaError:
    return UldaError(
        f"{path} has the classes of boxes, and not of whole images. Give it to --boxes too."
    )


def annotations_in(path: Path, images: ImageIndex) -> Annotations | None:
    """None if this is a table or a folder per class, and no detector's file or folder."""
    root = local_folder(path)
    if root.is_dir():
        files = files_in(root)
        folders = {x for name in files if is_file_name(name) for x in name.split("/")[:-1]}
        by_class = not images.regions and any(not (is_container(x) or split_in(x)) for x in folders)
        if by_class or not any(suffix_of(name) in (".xml", ".txt") for name in files):
            return None
    elif suffix_of(root.name) not in (".json", ".xml"):
        return None
    elif images.regions:
        return read_boxes(root, str(path))
    with suppress(UldaError):
        found = read_boxes(root, str(path))
        return found if any(image.marks for image in found.images) else None
    return None


def boxed_regions(path: Path, found: Annotations, images: ImageIndex) -> list[tuple[Mark, str]]:
    """Each box that stands for a region, and that region's name."""
    if not images.regions:
        raise needs_boxes(path)
    marked = [image for image in found.images if image.marks]
    names = match([x.names for x in marked], list(images.regions), images.root, str(path))
    if marked and not any(names):
        raise UldaError(f"{path} names none of the images. It has {marked[0].names[0]}.")
    pairs = list(zip(names, marked, strict=True))
    if absent := [x.names[0] for name, x in pairs if not name and x.marks[0].score is None]:
        warn(f"{path} has boxes in {counted(len(absent), 'other image')}, such as {absent[0]}.")
    placed = (_regions(path, x, found, images.regions[name]) for name, x in pairs if name)
    return [pair for some in placed for pair in some]


def box_columns(header: Sequence[str], body: list[list[str]], path: int) -> list[int]:
    """The columns that give each row a box, unless the rows name their regions."""
    columns = [header.index(heading) for heading in tables.box_headings(header)]
    return [] if columns and any(split_name(cells[path].strip())[1] for cells in body) else columns


def name_regions(
    source: Path, header: list[str], body: list[list[str]], paths: Sequence[int], images: ImageIndex
) -> None:
    """Change the cell in which each row of a table of boxes names an image, to name its region.

    A row that stands for none is emptied.
    """
    columns = box_columns(header, body, paths[-1])
    rows = [cells for cells in body if cells != header and cells[paths[-1]].strip()]
    boxes = (
        {"image": joined_path(cells, paths)} | {header[at]: cell_text(cells[at]) for at in columns}
        for cells in rows
    )
    placed = boxed_regions(source, tables.read(boxes, str(source)), images) if rows else []
    names = {mark.key: name for mark, name in placed}
    for at, cells in enumerate(rows):
        for column in paths if at in names else range(len(cells)):
            cells[column] = ""
        cells[paths[-1]] = guard(names.get(at, ""))


def _regions(
    source: Path, marked: Marked, found: Annotations, regions: list[Region]
) -> Iterator[tuple[Mark, str]]:
    """A box is the region that has its pixels, or else one that it mostly shares them with."""
    boxes = place(marked, whole_frame(regions[0].whole), found.fractions, str(source))
    placed = [(mark, box) for mark, box in zip(marked.marks, boxes, strict=True) if box]
    known = {region.box for region in regions}
    free, taken = known.difference(boxes), set()
    for mark, box in sorted(placed, key=lambda x: -(x[0].score or 0)):
        if box not in known and (mark.score is None or mark.score >= found.threshold):
            best = max(sorted(free), key=lambda x: _overlap(box, x), default=box)
            box = best if _overlap(box, best) >= _LEAST_OVERLAP else box
            free.discard(box)
        # A detector's box may have been cut, or outdone. A person's box with no region is counted.
        if mark.score is None or (box in known and box not in taken):
            taken.add(box)
            yield mark, Region(regions[0].whole, regions[0].image, box).name


def _overlap(one: Box, other: Box) -> float:
    width = min(one.corners[2], other.corners[2]) - max(one.x, other.x)
    height = min(one.corners[3], other.corners[3]) - max(one.y, other.y)
    shared = max(width, 0) * max(height, 0)
    return shared / (one.width * one.height + other.width * other.height - shared)
