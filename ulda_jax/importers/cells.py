"""An answer for one image, as the cells of its row."""

import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.spellings import tidy_label

ORIGINS = ("suggested", "typed", "accepted", "audit", "imported")
SUGGESTED, TYPED, ACCEPTED, AUDIT, IMPORTED = ORIGINS
LABEL, SKIPPED, TAG = "label", "skipped", "tag:"

Cells = Mapping[str, str]
"""An answer: its `label`, or yes or no for each `tag:NAME`; or that it was `skipped`."""


def answered(cells: Cells | None) -> dict[str, str]:
    """The cells that say what an image shows."""
    return {column: text for column, text in (cells or {}).items() if text and column != SKIPPED}


def checksum(cells: Cells | None) -> str:
    """What a row's `ulda_event` holds of the answer that we wrote there."""
    return f"{zlib.crc32(repr(sorted((cells or {}).items())).encode()):08x}"[:6]


def we_wrote(label: str, stamp: str) -> bool:
    return bool(stamp) and checksum({LABEL: label}) in stamp.strip().split("-")


def as_answer(cells: Cells | None) -> Any:
    """As a program gives it: a class, or `{tag: True or False}`."""
    said = answered(cells)
    return said.get(LABEL) or {c.removeprefix(TAG): text == "yes" for c, text in said.items()}


def as_cells(answer: Any) -> dict[str, str]:
    """From a class, or a mapping from tags to True, False or None."""
    if not isinstance(answer, Mapping):
        return {LABEL: tidy_label(as_text(answer))}
    cells = {}
    for tag, said in answer.items():
        if (text := as_text(said)) not in ("", "True", "False", "1", "0", "yes", "no"):
            raise UldaError(f"The tag {tag} takes True, False or None, not {said!r}.")
        cells[TAG + tidy_label(str(tag))] = text and yes_or_no(text in ("True", "1", "yes"))
    return cells


def as_text(value: Any) -> str:
    """A value as a table would hold it. None, and NumPy's and pandas' blanks, are empty."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, set) or np.ndim(value):
        raise UldaError(f"{value!r} is no label. For tags, give {{tag: True or False}}.")
    text = "" if value is None else str(value)
    return "" if text in ("nan", "<NA>", "NaT") else text.removesuffix(".0")


def yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"
