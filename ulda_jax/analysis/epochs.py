"""A training curve by epoch: one of our runs', or one from a table."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.sheets import read_text, split_cells
from ulda_jax.store.metrics import Metrics

COLUMNS = ("epoch", "train_loss", "val_accuracy")


def of_run(rows: Sequence[Metrics], steps_per_epoch: int) -> np.ndarray:
    """Summarise a run's metrics by epoch.

    Args:
        rows: Each step's metrics, from the first.
        steps_per_epoch: The length of an epoch.

    Returns:
        A row of `COLUMNS` for each whole epoch. The loss is the mean over its steps.
    """
    ends = range(steps_per_epoch, len(rows) + 1, steps_per_epoch)
    epochs = (rows[end - steps_per_epoch : end] for end in ends)
    curve = [
        (number, np.mean([row["loss"] for row in steps]), steps[-1].get("val_accuracy", math.nan))
        for number, steps in enumerate(epochs, 1)
    ]
    return np.array(curve).reshape(-1, len(COLUMNS))


def of_table(path: Path) -> np.ndarray:
    """Read a training curve from a table, such as another program's log.

    Args:
        path: A table that has `COLUMNS` among others.

    Returns:
        A row of `COLUMNS` for each epoch, in order. An empty cell is NaN.
    """
    lines = read_text(path, "Save it as CSV UTF-8.").splitlines(keepends=True)
    headers = (i for i, line in enumerate(lines) if all(x in _plain(line) for x in COLUMNS))
    start = next(headers, None)
    separator, table = ("", [[""]]) if start is None else split_cells(path, lines, start)
    names = [_plain(cell) for cell in table[0]]
    if not set(COLUMNS) <= set(names):
        raise UldaError(f"{path} needs the columns {', '.join(COLUMNS)}.")

    def number(cell: str) -> float:
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        text = cell.replace(",", ".") if separator == ";" else cell
        try:
            return float(text.strip() or math.nan)
        except ValueError as error:
            raise UldaError(f"{path} has '{cell}' where a number such as 2.74 belongs.") from error

    rows = [[number(cells[names.index(name)]) for name in COLUMNS] for cells in table[1:]]
    if not (rows := [row for row in rows if not math.isnan(row[0])]):
        raise UldaError(f"{path} has no epochs below its header.")
    return np.array(sorted(rows))


def _plain(heading: str) -> str:
    return "_".join(heading.lower().split())
