"""Finding the column that names the images, or the folder and name that do so together."""

import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.boxes import split_name
from ulda_jax.importers.headings import (
    FOLDERS,
    PATHS,
    VAGUE_PATHS,
    is_file_name,
    is_types_row,
    plain,
)
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.partial_paths import is_from_elsewhere
from ulda_jax.importers.row_paths import Reading, joined_path
from ulda_jax.importers.sheets import cell_text, is_number

_SAMPLE = 300
_MOST_FOLDERS = 3
_UNKNOWN = len(PATHS + VAGUE_PATHS)  # the rank of any other heading
_ROW_NUMBERS = ("", "unnamed0", "index", "#", "x", "1", "row")


def find_path_columns(
    source: Path,
    header: Sequence[str],
    body: Sequence[Sequence[str]],
    images: ImageIndex | None,
    taken: Collection[int | None] = (),
    label: int | None = None,
) -> tuple[int, ...]:
    """The columns of any folders, from the outermost, and then that of the name.

    They are found by what they hold. Headings decide between equals, or when no image is found.
    The `label` gives the folder only where names alone are ambiguous.
    """
    if header[0] == "path" and {"origin", "note"} <= set(header):
        return (0,)  # our predictions, whatever columns of the user's they carry
    search = _Search(source, header, body, images or ImageIndex([]), label)
    free = [at for at in range(len(header)) if at not in taken and at != label]
    files = [at for at in free if search.holds_files(at)]
    files = [at for at in files if any(split_name(x)[1] for x in search.cells(at))] or files
    chosen = search.best(files, free)
    if chosen is None or not chosen.found:
        ids = [at for at in free if at not in files and search.may_hold_ids(at, files)]
        by_id = search.best(ids, free)
        chosen = by_id if by_id and by_id.found else chosen
    if chosen is not None:
        if any(map(is_from_elsewhere, chosen.paths)):
            paths = (joined_path(cells, chosen.columns).strip() for cells in body)
            search.images.partial.rule_out_neighbours(paths)
        return chosen.columns
    if named := sorted((at for at in free if search.rank(at) < _UNKNOWN), key=search.rank):
        return search.by_headings(named, free)
    raise UldaError(
        f"{source} has no column that names the images. Its columns are {listed_columns(header)}. "
        "Check --images, or head the column of paths with path."
    )


def listed_columns(header: Sequence[str]) -> str:
    """List a table's columns for a message."""
    names = [" ".join(heading.split())[:60] for heading in header if heading.strip()]
    return ", ".join(names[:40]) + (f" and {len(names) - 40} more" if names[40:] else "")


class _Search:
    def __init__(
        self,
        source: Path,
        header: Sequence[str],
        body: Sequence[Sequence[str]],
        images: ImageIndex,
        label: int | None,
    ) -> None:
        self.source, self.header, self.images, self.label = source, header, images, label
        self._lost: list[Reading] = []  # with a column of folders that leads nowhere
        self.names = [plain(heading) for heading in header]
        rows = [cells for cells in body if any(cells)]
        # A long list of images may have a few labels, and those rows matter most.
        labelled = [cells for cells in rows if label is None or cells[label].strip()]
        blank = [cells for cells in rows if label is not None and not cells[label].strip()]
        sample = _spread(labelled) + _spread(blank)
        self.rows = [cells for cells in sample if not is_types_row(cells) and cells != header]

    def cells(self, column: int) -> list[str]:
        return [text for cells in self.rows if (text := cell_text(cells[column]))]

    def rank(self, column: int) -> int:
        known, name = PATHS + VAGUE_PATHS, self.names[column]
        return known.index(name) if name in known else _UNKNOWN

    def holds_files(self, column: int) -> bool:
        cells = self.cells(column)
        files = sum(is_file_name(cell) or self.images.has(cell) for cell in cells)
        return 2 * files > len(cells) or bool(files and self.rank(column) < len(PATHS))

    def may_hold_ids(self, column: int, files: list[int]) -> bool:
        """Names without an extension. A count or a row's number may match one by chance."""
        if not (cells := self.cells(column)):
            return False
        if not all(map(is_number, cells)):
            return self.rank(column) < _UNKNOWN or 2 * len(set(cells)) > len(cells)
        # Addresses that all end in `medium.jpg` cannot be what the files are called.
        names = ([posixpath.basename(cell) for cell in self.cells(at)] for at in files)
        telling = any(2 * len(set(ends)) > len(ends) for ends in names)
        named = self.rank(column) < _UNKNOWN or self.names[column].endswith("id")
        alone = len(self.header) == 2 and self.names[column] not in _ROW_NUMBERS
        return not telling and (named or alone)

    def read(self, columns: tuple[int, ...]) -> Reading:
        paths = [joined_path(cells, columns).strip().replace("\\", "/") for cells in self.rows]
        matches = [self.images.matches(path, self.source) for path in paths]
        exact = sum(is_exact for _, is_exact in matches)
        return Reading(columns, paths, [images for images, _ in matches], exact)

    def with_folders(self, reading: Reading, free: list[int]) -> Reading:
        """Put other columns in front for as long as that says more of where the images are."""
        if len(reading.columns) > _MOST_FOLDERS or any(map(is_from_elsewhere, reading.paths)):
            return reading
        ambiguous = any(len(images) > 1 for images in reading.images)
        options = []
        for at in free + ([self.label] if ambiguous and self.label is not None else []):
            cells, headed = self.cells(at), self.names[at] in FOLDERS
            if at in reading.columns or not cells or self.holds_files(at):
                continue
            if not headed and not any(map(self.images.partial.has_folder, set(cells))):
                continue
            longer = self.read((at, *reading.columns))
            if longer.repeats_a_folder_of(reading):
                continue
            pairs = zip(longer.images, reading.images, strict=True)
            gained = longer.exact > reading.exact or any(new and new != old for new, old in pairs)
            if gained and (headed or 2 * longer.found >= reading.found):
                options.append(longer)
            elif headed and len(reading.columns) == 1 and not longer.found:
                (options if self._outranks(longer, reading) else self._lost).append(longer)
        if not options:
            return reading
        best = max(options, key=lambda x: (x.columns[0] != self.label, x.found, x.exact))
        return self.with_folders(best, free)

    def best(self, columns: list[int], free: list[int]) -> Reading | None:
        readings = [self.with_folders(self.read((at,)), free) for at in columns]
        # A namesake in another folder must not stand in for the image that a longer path names.
        readings = [
            short
            for short in readings
            if not any(x.extends(short) and self._outranks(x, short) for x in readings)
        ] or readings
        if not readings:
            return None
        most = max(reading.found for reading in readings)
        good = [reading for reading in readings if 2 * reading.found >= most]
        good = [reading for reading in good if 2 * reading.exact >= max(x.exact for x in good)]
        good.sort(key=lambda x: (self.rank(x.columns[-1]), -x.found, -x.exact))
        first = good[0]
        rivals = [x for x in good[1:] if self._tier(x) == self._tier(first)]
        if other := next((x for x in rivals if not x.agrees_with(first)), None):
            raise UldaError(
                f"{self.source} names different images in {self._heading(first)} and in "
                f"{self._heading(other)}. Head the column that is meant, and no other, with path."
            )
        for lost in readings + self._lost:
            if lost.extends(first) and first.found and not lost.found:
                self._warn_of_lost(lost, first)
        return max((x for x in good if x.agrees_with(first)), key=lambda x: (x.found, x.exact))

    def by_headings(self, named: list[int], free: list[int]) -> tuple[int, ...]:
        """For a table that is still empty, or whose images are not here."""
        first = named[0]
        if self.names.count(self.names[first]) > 1:
            raise UldaError(f"{self.source} has several columns named {self.names[first]}.")
        names = [at for at in named[1:] if self.rank(at) < len(PATHS)]
        return (first, names[0]) if self.names[first] == "relativepath" and names else (first,)

    def _outranks(self, longer: Reading, short: Reading) -> bool:
        """Paths that lead nowhere give way to names, unless a name stands for several files."""
        if longer.found or not short.found or longer.parts_namesakes_of(short):
            return True
        names = (path for path in short.paths if path and "/" not in path)
        return any(len(self.images.partial.guesses(name)) > 1 for name in names)

    def _warn_of_lost(self, lost: Reading, used: Reading) -> None:
        if not is_from_elsewhere(example := max(lost.paths)):
            warn(
                f"In {self.source}, no path in {self._heading(lost)}, such as {example}, is among "
                f"the images, so they are matched by {self._heading(used)}."
            )

    def _tier(self, reading: Reading) -> int:
        rank = self.rank(reading.columns[-1])
        return (rank > 0) + (rank >= len(PATHS)) + (rank >= _UNKNOWN)

    def _heading(self, reading: Reading) -> str:
        return " + ".join(self.header[at].strip() for at in reading.columns)


def _spread(rows: list[Sequence[str]]) -> list[Sequence[str]]:
    return rows[:: max(1, -(-len(rows) // _SAMPLE))]
