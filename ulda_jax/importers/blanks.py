"""Telling what programs write for no label, such as NA or -1, from a class."""

from collections.abc import Callable, Collection

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.grids import Grid
from ulda_jax.importers.sheets import NULL_WORDS, is_minus_one, is_number, quoted_cells


def minus_one_is_blank(labels: Collection[str], where: str, is_text: bool) -> bool:
    """Among words it is. Among numbers it is a class if they have signs, or if it `is_text`."""
    others = {label.replace(",", ".") for label in labels if label and not is_minus_one(label)}
    if not all(map(is_number, others)) or not (others or is_text):
        return True
    if is_text or {*map(float, others)} == {1} or any(x[0] in "+-" for x in others):
        return False
    raise UldaError(
        f"{where}: is -1 a class, or not labelled yet? If it is a class, make it text: "
        '="-1" in a table, or "-1" in Python. If not, empty those cells.'
    )


def empty_the_blanks(
    grid: Grid, column: int, is_class: Callable[[list[str]], bool] = lambda _: False
) -> list[int]:
    """Empty the cells of a column in which, as the file shows, `NA` or the like means a blank.

    It does where the writer put quotes around all text but not around this, or where it also
    stands among another column's numbers. Returns the rows whose cell could be either.
    """
    rows = [n for n, cells in enumerate(grid.body) if cells[column].strip() in NULL_WORDS]
    if not rows or not grid.text:  # workbooks and data frames have blanks of their own
        return []
    header, *quoted = quoted_cells(grid.text, grid.separator)
    bare = [n for n in rows if column not in quoted[n] and not is_class(grid.body[n])]
    quotes_text = len(header) >= sum(map(bool, grid.header))
    doubtful = []
    words = {grid.body[n][column].strip() for n in bare}
    fills_gaps = {word: _among_numbers(grid, column, word) for word in words}
    for n in bare:
        word = grid.body[n][column].strip()
        if (quotes_text and quoted[n]) or fills_gaps[word] or word in ("<NA>", "\\N"):
            grid.body[n][column] = ""
        else:
            doubtful.append(n)
    return doubtful


def _among_numbers(grid: Grid, column: int, word: str) -> bool:
    for at in range(len(grid.header)):
        cells = {row[at].strip().replace(",", ".") for row in grid.body if any(row)}
        if at != column and cells > {word} and all(map(is_number, cells - {word})):
            return True
    return False
