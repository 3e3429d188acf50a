"""What each column of a label table holds."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.images.folder_names import is_unlabelled
from ulda_jax.importers.cells import we_wrote
from ulda_jax.importers.headings import (
    AUDIT,
    CARRIED,
    EVENT,
    LABELS,
    NEVER_TAGS,
    PROBABILITY,
    SKIPPED,
    VAGUE_LABELS,
    is_file_name,
    is_types_row,
    label_fit,
    plain,
)
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.path_columns import find_path_columns, listed_columns
from ulda_jax.importers.sheets import cell_text, is_minus_one, is_number, unguard

YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}
_MEASURE = re.compile(r"area|centroid|bbox|perimeter|eccentricity|numpixels|(mean|max)?intensity")
_NO_ANSWER = {"", "na", "n/a", "nan", "<na>", "null", "?", "unknown"}  # where yes or no belongs
# Also as Python prints a list or a dict, which is how pandas writes one.
_JSON = re.compile(r"""\[\s*([\[{"'].*|[-\d.]+\s*,[-\d.,\s]*)?\]|\{\s*(["'].*:.*)?\}""", re.DOTALL)


class Columns(NamedTuple):
    """Positions in a row. A table has a label column or tags, never both."""

    path: int
    label: int | None
    tags: dict[str, int]
    audit: int | None
    skipped: int | None
    others: dict[str, int]
    folders: tuple[int, ...] = ()  # those of `others` that go in front of `path`

    def not_tags(self) -> str:
        """The columns of a table of tags that their owner may have meant as more of them."""
        doubtful = (
            heading
            for heading, at in self.others.items()
            if plain(heading) not in NEVER_TAGS and at not in self.folders
        )
        return ", ".join(doubtful) if self.tags else ""

    def without(self, gone: int) -> "Columns":
        """The positions once a column is removed."""

        def moved(at: Any) -> Any:
            if isinstance(at, dict):
                return {name: moved(column) for name, column in at.items() if column != gone}
            if isinstance(at, tuple):
                return tuple(map(moved, at))
            return None if at is None else at - (at > gone)

        return Columns(*map(moved, self))


def is_no_answer(cell: str) -> bool:
    """In a tag's column. CheXpert's -1 means uncertain."""
    if (word := cell.casefold()) in YES_OR_NO:
        return False
    return word in _NO_ANSWER or is_minus_one(word) or is_unlabelled(word)


def is_json(cell: str) -> bool:
    """Whether it is a list or an object, as annotation tools write. `[blurred]` is none."""
    return cell.startswith(("[", "{")) and _JSON.fullmatch(cell) is not None


def find_columns(
    source: Path,
    header: list[str],
    body: list[list[str]],
    images: ImageIndex | None = None,
    label_column: str = "",
) -> Columns:
    """Work out what each column of a label table means."""
    names = [plain(cell) for cell in header]
    rows = body[1:] if body and is_types_row(body[0]) else body

    def named(name: str) -> int | None:
        if (count := names.count(name)) > 1:
            raise UldaError(f"{source} has {count} columns named {name}, and needs one.")
        return names.index(name) if count else None

    audit, skipped, event = named(AUDIT), named(SKIPPED), named(plain(EVENT))
    ours = event is not None or "origin" in header
    carried = [at for at, cell in enumerate(header) if ours and cell.strip().startswith(CARRIED)]
    if label_column:
        exact = [at for at, cell in enumerate(header) if cell.strip() == label_column.strip()]
        label = exact[0] if len(exact) == 1 else named(plain(label_column))
        # It may be meant for another of several tables, and then ours needs no help.
        if label is None and (event is None or (label := named("label")) is None):
            raise _which_label(source, header, f"has no column named {label_column}")
    else:
        named("label")
        label = _label_column(source, header, rows, carried)
    taken = (audit, skipped, event, *carried)
    *folders, path = find_path_columns(source, header, body, images, taken, label)
    rest = [
        (EVENT if at == event else unguard(cell.strip()), at)
        for at, cell in enumerate(header)
        if at not in (path, label, audit, skipped)
    ]
    tags = [
        x for x in rest if label is None and x[1] not in (*folders, *taken) and _is_tag(*x, rows)
    ]
    last = dict(tags)
    if twice := [name for name, at in tags if last[name] != at]:
        raise UldaError(f"{source} has more than one column for the tag {twice[0]}, and needs one.")
    others = {name: at for name, at in rest if last.get(name) != at}
    columns = Columns(path, label, last, audit, skipped, others, tuple(folders))
    # Any export has empty columns. They are tags only where nothing else could be the labels.
    answered = event is not None or any(_answers(at, rows) for _, at in tags)
    if label is None and (not tags or (not answered and columns.not_tags())):
        raise _which_label(source, header, "has no column named label, class or the like, nor tags")
    return columns


def _which_label(source: Path, header: Sequence[str], problem: str) -> UldaError:
    return UldaError(
        f"{source} {problem}. Its columns are {listed_columns(header)}. Choose the one with the "
        "labels by --label_column."
    )


def _label_column(
    source: Path, header: list[str], rows: list[list[str]], carried: list[int]
) -> int | None:
    fits = {
        at: fit
        for at, heading in enumerate(header)
        if at not in carried and (fit := label_fit(heading))
    }
    cells = {at: [cell_text(row[at]) for row in rows] for at in fits}
    fitting = sorted(fits.keys() - _tags_among(fits, header, rows))
    # Beside its labels, a tool may export regions as JSON, and columns that nobody filled in.
    fitting = [at for at in fitting if not any(map(is_json, cells[at]))] or fitting
    fitting = [at for at in fitting if fits[at] == 3 or any(cells[at])] or fitting
    fitting = [at for at in fitting if not any(map(is_file_name, cells[at][:1]))] or fitting
    if EVENT in header:  # the column that we wrote labels in
        stamps = [row[header.index(EVENT)] for row in rows]
        fitting = [at for at in fitting if any(map(we_wrote, cells[at], stamps))] or fitting
    else:
        fitting = _without_numbering(source, header, {at: cells[at] for at in fitting})
    top = max((fits[at] for at in fitting), default=0)
    best = [at for at in fitting if fits[at] == top]
    worded = [at for at in best if not all(is_number(cell) for cell in cells[at] if cell)]
    if len(worded) == 1 and EVENT in header:  # we have since added labels, and no numbers
        return worded[0]
    for at in worded or best:  # others may repeat it, or give each of its classes a number
        if all(
            (cells[other] == cells[at] and any(cells[at]))
            or (other not in worded and at in worded and _one_to_one(cells[at], cells[other]))
            for other in best
            if other != at
        ):
            return at
    if best:
        rivals = " or ".join(header[at].strip() for at in best)
        raise _which_label(source, header, f"could have its labels in {rivals}")
    return None


def _without_numbering(source: Path, header: list[str], cells: dict[int, list[str]]) -> list[int]:
    """In the tables of regionprops and napari, `label` numbers the objects."""
    label = next((at for at in cells if label_fit(header[at]) == 3), None)
    numbers = [x.removesuffix(".0") for x in cells[label] if x] if label is not None else []
    if label is None or len(set(numbers)) < 3 or not all(map(str.isdecimal, numbers)):
        return list(cells)
    rivals = [at for at in cells if at != label]
    if any(_one_to_one(cells[label], cells[at]) for at in rivals):
        return list(cells)
    values = [float(x) for x in numbers]
    unique = len(set(values)) == len(values)
    rising = min(values) > 0 and 5 * sum(a < b for a, b in pairwise(values)) >= 3 * len(values)
    measured = any(_MEASURE.match(plain(heading)) for heading in header)
    counts_objects = measured and (unique or rising)
    if counts_objects and rivals:
        return rivals
    # A class lies within one wider class, but the objects of one number do not.
    pairs = ({x for x in zip(cells[label], cells[at], strict=True) if all(x)} for at in rivals)
    crossed = any(len(some) > len(dict(some)) > len({x for _, x in some}) for some in pairs)
    if counts_objects or (unique and rivals) or crossed:
        raise _which_label(source, header, "may number its objects in label")
    return list(cells)


def _one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _tags_among(columns: Iterable[int], header: list[str], rows: list[list[str]]) -> set[int]:
    """A tag may be called `target` or `rare species`, and tags may have a `species` beside them."""
    names = [plain(heading) for heading in header]
    probabilities = {name + plain(PROBABILITY) for name in names if name not in ("", "class")}
    if not probabilities.isdisjoint(names):
        ours = "origin" in names  # our predictions of tags
        return {at for at in columns if ours and names[at] != "label"}
    if not (doubtful := {at for at in columns if names[at] not in LABELS}):
        return set()
    spoken = {at for at in range(len(header)) if set(_answers(at, rows)) <= {"yes", "no"}}
    answered = {at for at in spoken if _answers(at, rows) and names[at] not in NEVER_TAGS}
    vague = {at for at in doubtful if names[at] in VAGUE_LABELS}
    tags = (doubtful - vague) & spoken if answered else set()
    return tags | (vague & answered if len(answered) > 1 else set())


def _answers(column: int, rows: list[list[str]]) -> list[str]:
    return [cell for row in rows if not is_no_answer(cell := cell_text(row[column]).casefold())]


def _is_tag(heading: str, column: int, rows: list[list[str]]) -> bool:
    """Empty, or mostly yes and no: a stray word is then reported, and does not cost the tag."""
    if plain(heading) in NEVER_TAGS or plain(heading).endswith(plain(PROBABILITY)):
        return False
    cells = _answers(column, rows)
    strays = [cell for cell in cells if cell not in YES_OR_NO]
    counts = strays and all(map(is_number, cells))
    return not counts and 2 * len(strays) <= len(cells)
