"""What each column of a label table holds."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.sheets import is_number, unguard

# Headings are compared in lower case, without spaces or punctuation. An earlier one wins.
_PATHS = (
    *("path", "filename", "imagename", "filepath", "imagepath", "imgpath", "relativepath"),
    *("fullpath", "imagefilename", "imagefile", "imgname", "fname", "file", "image", "img"),
    *("paths", "filenames", "files", "images", "imageurl", "url", "imageid", "photo", "picture"),
)
_VAGUE_PATHS = ("name", "id")  # beside a label column only
_LABELS = ("label", "classname")
_OTHER_LABELS = ("class", "choice", "labelname", "classlabel", "imagelabel", "labels", "classes")
_VAGUE_LABELS = ("choices", "category", "categoryname", "annotation", "target", "species")
AUDIT, SKIPPED = "audit", "skipped"
_NEVER_TAGS = {
    *(AUDIT, SKIPPED, "key", "note", "notes", "comment", "comments", "origin", "confirmed"),
    *("checked", "index", "annotator", "annotationid", "unnamed0", "", "#", *_VAGUE_PATHS),
}
YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}
NO_ANSWER = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "<na>",
    "null",
    "?",
    "unknown",
}  # where yes or no belongs
PROBABILITY = "_probability"  # ends the heading of a tag's probability in our predictions


class Columns(NamedTuple):
    """Positions in a row. A table has a label column or tags, never both."""

    path: int
    label: int | None
    tags: dict[str, int]
    audit: int | None
    skipped: int | None
    others: dict[str, int]

    def not_tags(self) -> str:
        """In a table of tags, the headings that their owner may have meant as more of them."""
        doubtful = (heading for heading in self.others if plain(heading) not in _NEVER_TAGS)
        return ", ".join(doubtful) if self.tags else ""

    def without(self, gone: int) -> "Columns":
        def moved(at: Any) -> Any:
            if isinstance(at, dict):
                return {name: moved(column) for name, column in at.items() if column != gone}
            return None if at is None else at - (at > gone)

        return Columns(*map(moved, self))


def plain(heading: str) -> str:
    return re.sub(r"""[\s_.:*"'()-]+""", "", heading.casefold())


def header_line(path: Path, lines: list[str]) -> int:
    """The first line that names a path and a label, or else a path and what may be a tag."""
    found = []
    for number, line in enumerate(lines[:1000]):
        names = {plain(cell) for cell in re.split("[,;\t]", line)} - {""}
        labelled = not names.isdisjoint(_LABELS + _OTHER_LABELS + _VAGUE_LABELS)
        if labelled and not names.isdisjoint(_PATHS + _VAGUE_PATHS):
            return number
        if len(names) > 1 and not names.isdisjoint(_PATHS):
            found.append(number)
    if not found:
        raise UldaError(
            f"{path} has no header row with the columns path and label (or the like, such as "
            "filename and class), or with path and a column for each tag."
        )
    return found[0]


def find_columns(path: Path, header: list[str], rows: list[list[str]]) -> Columns:
    names = [plain(cell) for cell in header]

    def first(spellings: tuple[str, ...]) -> int | None:
        name = next((spelling for spelling in spellings if spelling in names), None)
        if name and names.count(name) > 1:
            raise UldaError(f"{path} has {names.count(name)} columns named {name}, and needs one.")
        return names.index(name) if name else None

    def only(spellings: tuple[str, ...]) -> int | None:
        if len(rivals := [header[names.index(name)] for name in spellings if name in names]) > 1:
            raise UldaError(
                f"{path} could have its labels in {' or '.join(rivals)}. Rename one to label."
            )
        return first(spellings)

    image, label = first(_PATHS + _VAGUE_PATHS), first(_LABELS)
    if image is None:
        raise UldaError(f"{path} has no column named path. Use one separator throughout.")
    if label is None:
        label = only(_OTHER_LABELS)
    if label is None:
        label = only(_VAGUE_LABELS)
        # Among other columns of yes and no, one with such a name is just another tag.
        spoken = [c for c in range(len(header)) if _holds_yes_and_no(c, rows)]
        label = None if label in spoken and len(spoken) > 1 else label
    audit, skipped = first((AUDIT,)), first((SKIPPED,))
    rest = [
        (unguard(cell.strip()), column)
        for column, cell in enumerate(header)
        if column not in (image, label, audit, skipped)
    ]
    tags = [] if label is not None else [x for x in rest if _is_tag(*x, rows)]
    if label is None and not tags:
        raise UldaError(
            f"{path} has no column named label (or class, or the like), nor a column of yes and no "
            "for a tag."
        )
    if twice := [name for name, column in tags if dict(tags)[name] != column]:
        raise UldaError(f"{path} has more than one column for the tag {twice[0]}, and needs one.")
    return Columns(image, label, dict(tags), audit, skipped, dict(x for x in rest if x not in tags))


def _holds_yes_and_no(column: int, rows: list[list[str]]) -> bool:
    cells = {row[column].strip().casefold() for row in rows} - NO_ANSWER
    return bool(cells) and cells <= {"yes", "no"}


def _is_tag(heading: str, column: int, rows: list[list[str]]) -> bool:
    """Empty, or mostly yes and no: a stray word is then reported, and does not cost the tag."""
    if plain(heading) in _NEVER_TAGS or plain(heading).endswith(plain(PROBABILITY)):
        return False
    cells = [cell for row in rows if (cell := row[column].strip().casefold()) not in NO_ANSWER]
    strays = [cell for cell in cells if cell not in YES_OR_NO]
    counts = strays and all(map(is_number, cells))
    return not counts and 2 * len(strays) <= len(cells)


def check_tag_name(name: str) -> None:
    """A tag is a heading, so it must not be one that means something else."""
    taken = {*_PATHS, *_LABELS, *_OTHER_LABELS, *_VAGUE_LABELS, *_NEVER_TAGS}
    pieces = {plain(piece) for piece in re.split("[,;\t]", name)}
    if "\n" in name or not pieces.isdisjoint(taken) or plain(name).endswith(plain(PROBABILITY)):
        raise UldaError(f"A tag cannot be called '{name}': that heading means something else.")
