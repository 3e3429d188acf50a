"""The headings that people and tools give to columns, and finding the row that holds them."""

import re
from collections.abc import Sequence

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import split_name
from ulda_jax.images.file_types import IMAGE_SUFFIXES, suffix_of

AUDIT, SKIPPED, EVENT, KEY = "audit", "skipped", "ulda_event", "key"
EXACT = "exact"  # yes in a row keeps its label apart from other spellings
PROBABILITY = "_probability"  # ends the heading of a tag's probability in our predictions
CARRIED = "your_"  # in our predictions, starts a user's heading that could be misread
LINES_ABOVE_HEADER = 1000

# All are compared in their `plain` form. Among paths, an earlier heading wins a tie.
PATHS = (
    *("path", "filepath", "imagepath", "imgpath", "fullpath", "relativepath", "filename"),
    *("imagename", "imagefilename", "imgfilename", "imagefile", "imgname", "fname", "file"),
    *("image", "img", "paths", "filenames", "files", "images", "photo", "picture"),
)
VAGUE_PATHS = ("imageurl", "url", "imageid", "name", "id")
FOLDERS = (
    *("relativepath", "folder", "subfolder", "folderpath", "foldername", "directory", "dir"),
    *("dirname", "subdir", "subdirectory", "imagefolder", "imagedir", "pathname", "path"),
)
LABELS = (
    *("label", "classname", "class", "choice", "labelname", "classlabel", "imagelabel"),
    *("labels", "classes"),
)
VAGUE_LABELS = ("choices", "category", "categoryname", "annotation", "target", "species")
_LAST_WORDS = {"label", "class", "category", "species", "taxon"}
_OTHER_LABELS = {"scientificname", "commonname", "groundtruth", "categories"}
_WEAK_LABELS = {
    *("classid", "labelid", "categoryid", "speciesid", "speciescode", "classification"),
    *("diagnosis", "dx", "breed", "klasse", "classe", "clase", "kategorie", "catégorie"),
    *("categoria", "categoría", "espèce", "especie", "espécie", "etiqueta", "étiquette"),
}
# With one of these, a heading names a model's guess, a wider class or a count.
_NOT_THE_LABEL = {
    *("predicted", "prediction", "predictions", "pred", "model", "auto", "suggested"),
    *("parent", "super", "is", "has", "n", "num", "per"),
}
NEVER_TAGS = {
    *(AUDIT, SKIPPED, "uldaevent", "key", "note", "notes", "comment", "comments", "origin"),
    *("confirmed", "checked", "index", "annotator", "annotationid", "unnamed0", "", "#"),
    *("name", "id", "deleteflag", EXACT),
}


def plain(heading: str) -> str:
    """A heading in lower case, without spaces or punctuation."""
    return re.sub(r"""[\s_.:*"'()\ufeff-]+""", "", heading.casefold())


def label_fit(heading: str) -> int:
    """3 for `label`, 2 for `class` and the like, 1 for a last resort such as `class_id`, or 0."""
    name = plain(heading)
    if name == "label":
        return 3
    if name in LABELS or name in VAGUE_LABELS or name in _OTHER_LABELS:
        return 2
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    if not words or not _NOT_THE_LABEL.isdisjoint(words):
        return 0
    if words[-1 - (words[-1] == "name" and len(words) > 1)] in _LAST_WORDS:
        return 2
    remarked = "(" in heading and label_fit(heading.partition("(")[0])  # Species (Latin)
    return int(name in _WEAK_LABELS or bool(remarked))


def is_file_name(cell: str) -> bool:
    """Whether a cell ends in an image's extension, before any query or region."""
    return any(
        suffix_of(x) in IMAGE_SUFFIXES for x in (split_name(cell)[0], cell.rpartition("?")[0])
    )


def is_types_row(cells: Sequence[str]) -> bool:
    """Recognise the row in which EcoTaxa gives each column's type."""
    return {cell.strip('" \r\n') for cell in cells} - {""} in ({"[t]"}, {"[f]"}, {"[t]", "[f]"})


def header_row(rows: Sequence[Sequence[str]], label_column: str = "") -> int | None:
    """Find the header among the first rows of a table, below any title."""
    filled = [[text for cell in cells if (text := cell.strip('" \t\r\n'))] for cells in rows]
    wide = [n for n, cells in enumerate(filled) if len(cells) > 1 and not is_types_row(cells)]
    first_image = next((n for n in wide if any(map(is_file_name, filled[n]))), len(rows))
    chosen = plain(label_column) or None
    above = [n for n in wide if n < first_image]

    def has_path(n: int) -> bool:
        return any(plain(cell) in PATHS + VAGUE_PATHS for cell in filled[n])

    def has_label(n: int) -> bool:
        return any(label_fit(cell) or plain(cell) == chosen for cell in filled[n])

    # A title may hold any word, and even a file's name, but seldom both kinds of heading.
    both = [n for n in above if has_path(n) and has_label(n)]
    either = [n for n in above if has_path(n) or has_label(n)]
    if first_image < len(rows):  # then the header is likeliest just above it, and as wide
        wide_enough = [n for n in above if len(filled[n]) >= len(filled[first_image]) - 1]
        later = (n for n in wide if has_path(n) and has_label(n))
        ranked = both[::-1] or [n for n in either[::-1] if n in wide_enough] or either[::-1]
        return next(iter(ranked), next(later, next(reversed(wide_enough), None)))
    return max(both or either or above, key=lambda n: len(rows[n]), default=None)


def check_tag_name(name: str, header: Sequence[str] = ()) -> None:
    """Refuse a name for a tag that, as a heading, would mean something else."""
    taken = {*PATHS, *VAGUE_PATHS, *LABELS, *VAGUE_LABELS, *NEVER_TAGS, *map(plain, header)}
    reserved = label_fit(name) or plain(name).endswith(plain(PROBABILITY))
    pieces = {plain(piece) for piece in re.split("[,;\t]", name)}
    if "\n" in name or not pieces.isdisjoint(taken) or reserved:
        raise UldaError(f"A tag cannot be called '{name}': that heading means something else.")
