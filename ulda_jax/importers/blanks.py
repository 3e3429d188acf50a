"""Telling the NA that R writes for a blank from a class called NA."""

from collections.abc import Callable

from ulda_jax.importers.grids import Grid
from ulda_jax.importers.sheets import NULL_WORDS, is_number, quoted_cells


def empty_the_blanks(
    grid: Grid, column: int, is_class: Callable[[list[str]], bool] = lambda _: False
) -> list[int]:
    """Empty the cells of a column in which, as the file shows, `NA` or the like means a blank.

    It does where the writer put quotes around all text but not around this, or where it also
    stands among another column's numbers.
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
