"""Boxes as the rows of a table, in pixels from 0 at the top left, or as shares of the image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Files, split_name
from ulda_jax.regions.annotations import (
    Annotations,
    Answers,
    Corners,
    Mark,
    Marked,
    from_xywh,
    number,
    reading,
)

TABLE = "boxes.csv"
_IMAGE = "image imagepath imagename imagefile path filepath relativepath file filename imageid"
_CLASS = "label class classname labelname species category categoryname"
_SCORE = "score confidence conf"
# Corners come first, since beside them `width` and `height` are the image's.
_CORNERS = "xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"
_SIZES = (
    *("bboxx bboxy bboxwidth bboxheight", "bboxx bboxy bboxw bboxh", "bx by width height"),
    *("x y w h", "x y width height", "left top width height", "xmin ymin width height"),
)


def read(table: Iterable[Mapping[str, Any]], origin: str) -> Annotations:
    """Take a box from each row.

    Args:
        table: The rows. One whose box is left empty stands for an image with no objects.
        origin: What to call the table.

    Returns:
        The boxes of each image.
    """
    with reading(origin, "as rows of boxes, each a dict"):
        rows = [dict(row) for row in table]
    headings = _by_plain_name(x for row in rows[:1] for x in row)
    image, label, score = (
        next((headings[x] for x in names.split() if x in headings), None)
        for names in (_IMAGE, _CLASS, _SCORE)
    )
    form = _form(headings)
    if image is None or not form:
        raise UldaError(
            f"{origin} needs the columns image, x, y, width and height, or image, xmin, ymin, xmax "
            f"and ymax. It has {', '.join(map(str, list(headings.values())[:20])) or 'no rows'}."
        )
    _check_points([_text(row.get(headings[x])) for row in rows for x in form.split()], origin)
    marks: dict[str, list[Mark]] = defaultdict(list)
    for at, row in enumerate(rows):
        cells, name = [_text(row.get(headings[x])) for x in form.split()], _text(row.get(image))
        if name or any(cells):
            own = marks[split_name(name)[0]]
        if any(cells):
            with reading(f"Box {at + 1} of {origin}", "as a box"):
                sure = _text(row.get(score or "")).replace(",", ".")
                given = _text(row.get(label)) if label else ""
                own.append(Mark(at, _corners(cells, form), given, number(sure) if sure else None))
    ends = [end for own in marks.values() for mark in own for end in mark.corners]
    fractions = any(end % 1 for end in ends) and max(ends) < 1.5

    def rewrite(answers: Answers) -> Files:
        column = label or "label"
        changed = [
            row | {column: answers[at].label if at in answers else row.get(column, "")}
            for at, row in enumerate(rows)
        ]
        return {TABLE: changed}

    images = [Marked([name], own) for name, own in marks.items()]
    return Annotations("table", images, rewrite, fractions, omits_empty=True)


def box_headings(header: Iterable[str]) -> list[str]:
    """The four headings that give a table's boxes and then that of any score, or none."""
    headings = _by_plain_name(header)
    names = _form(headings).split()
    scores = [name for name in _SCORE.split() if names and name in headings]
    return [headings[name] for name in names + scores[:1]]


def _by_plain_name(header: Iterable[str]) -> dict[str, str]:
    return {re.sub(r"[\W_]", "", str(x)).casefold(): x for x in header}


def _form(headings: Mapping[str, str]) -> str:
    return next((x for x in (*_CORNERS, *_SIZES) if set(x.split()) <= headings.keys()), "")


def _text(cell: object) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()  # pandas has NaN for a blank


def _check_points(cells: Sequence[str], origin: str) -> None:
    """Among whole numbers and decimal commas, 1.200 is likelier 1200."""
    pointed = [cell for cell in cells if "." in cell]
    alike = all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}(,\d+)?", cell) for cell in pointed)
    if alike and 0 < len(pointed) < sum(map(bool, cells)):
        raise UldaError(f"In {origin}, the point in {pointed[0]} may mark thousands.")


def _corners(cells: Sequence[str], form: str) -> Corners:
    for cell in cells:
        if not cell or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(
                f"the comma in {cell} may mark thousands" if cell else "a cell is empty"
            )
    left, top, right, bottom = numbers = [number(cell.replace(",", ".")) for cell in cells]
    return (left, top, right, bottom) if form in _CORNERS else from_xywh(numbers)
