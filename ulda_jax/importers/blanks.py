"""Telling what programs write for no label, such as NA or -1, from a class."""

from collections.abc import Collection
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.folder_names import is_unlabelled
from ulda_jax.images.reports import counted
from ulda_jax.importers.grids import Grid
from ulda_jax.importers.sheets import NULL_WORDS, cell_text, is_minus_one, is_number, quoted_cells


def placeholders(labels: Collection[str], where: str, is_text: bool) -> set[str]:
    """Those of `labels` that mean no label: `unlabeled`, and -1 among words.

    Among numbers, -1 is a class if they have signs or if it `is_text`, and is otherwise unclear.
    """
    words, minus = {*filter(is_unlabelled, labels)}, {*filter(is_minus_one, labels)}
    others = {label.replace(",", ".") for label in {*labels} - words - minus if label}
    if not (minus and all(map(is_number, others)) and (others or is_text)):
        return words | minus
    if is_text or {*map(float, others)} == {1} or any(x[0] in "+-" for x in others):
        return words
    raise UldaError(
        f"{where}: is -1 a class, or not labelled yet? If it is a class, make it text: "
        '="-1" in a table, or "-1" in Python. If not, empty those cells.'
    )


def empty_placeholders(source: Path, grid: Grid, column: int, classes: Collection[str]) -> None:
    """Empty the labels that mean none, unless they are known to be `classes`."""
    texts = [cell_text(cells[column]) for cells in grid.body]
    labels = {*texts} - {grid.header[column].strip(), *NULL_WORDS}
    labels -= {x for x in classes if is_minus_one(x) or is_unlabelled(x)}
    minus = [n for n, text in enumerate(texts) if is_minus_one(text)]
    if minus and grid.text:  # quotes mark it as a class, unless everything has them
        header, *quoted = quoted_cells(grid.text, grid.separator)
        labels -= {texts[n] for n in minus if column in quoted[n] - header}
    is_text = any(grid.body[n][column].strip() != texts[n] for n in minus)
    words = placeholders(labels, f"{source}, row {grid.first_row + min(minus, default=0)}", is_text)
    blank = [cells for text, cells in zip(texts, grid.body, strict=True) if text in words]
    for cells in blank:
        cells[column] = ""
    if blank:
        warn(f"In {source}, {min(words)} means no label, in {counted(len(blank), 'row')}.")


def empty_nulls(grid: Grid, column: int, known: Collection[int] = ()) -> list[int]:
    """Empty the cells in which, as the file shows, `NA` or the like means a blank.

    It does where the writer put quotes around all text but not around this, or where it also
    stands among another column's numbers, except in rows where it is `known` to be a class.
    Returns the rows whose cell could be either.
    """
    rows = [n for n, cells in enumerate(grid.body) if cells[column].strip() in NULL_WORDS]
    if not rows or not grid.text:  # workbooks and data frames have blanks of their own
        return []
    header, *quoted = quoted_cells(grid.text, grid.separator)
    bare = {
        n: grid.body[n][column].strip() for n in rows if column not in quoted[n] and n not in known
    }
    quotes_text = len(header) >= sum(map(bool, grid.header))
    blanks = {"<NA>", "\\N", *(x for x in {*bare.values()} if _among_numbers(grid, column, x))}
    for n, word in bare.items():
        if word in blanks or (quotes_text and quoted[n]):
            grid.body[n][column] = ""
    return [n for n in bare if grid.body[n][column]]


def _among_numbers(grid: Grid, column: int, word: str) -> bool:
    for at in range(len(grid.header)):
        cells = {row[at].strip().replace(",", ".") for row in grid.body if any(row)}
        if at != column and cells > {word} and all(map(is_number, cells - {word})):
            return True
    return False
