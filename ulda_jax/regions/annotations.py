"""What every format of boxes is read into, and what their readers share."""

import math
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Answer, Files
from ulda_jax.images.file_types import is_clutter

MAX_FILE_BYTES = 2**29

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom, as distances from the image's top left corner."""
Answers = Mapping[Hashable, Answer]
"""By the key of each mark that has one."""


class Mark(NamedTuple):
    """One box, as its file has it."""

    key: Hashable  # by which its format finds it again
    corners: Corners
    label: str = ""
    score: float | None = None


class Marked(NamedTuple):
    """What a file says of one image."""

    names: Sequence[str]  # what the image may be called, the likeliest first
    marks: Sequence[Mark] = ()
    size: tuple[float, float] | None = None  # of the image that the boxes were drawn on
    failure: str = ""  # why the detector gave no result
    fault: str = ""  # what is wrong with the file, which matters only if the image is there


class Annotations(NamedTuple):
    """A file or folder of boxes."""

    kind: str
    images: Sequence[Marked]
    rewrite: Callable[[Answers], Files] | None  # None where the boxes were in no file
    fractions: bool = False  # whether corners are shares of the width and height, and not pixels
    threshold: float = 0.0  # the detector's own
    omits_empty: bool = False  # whether an image that is not mentioned has no objects


def number(value: Any) -> float:
    """Read a coordinate or a score.

    Args:
        value: A number, or its text.

    Returns:
        It, if it is finite. Otherwise a `ValueError` is raised.
    """
    if value is None or not math.isfinite(found := float(value)):
        raise ValueError(f"{value} is no number")
    return found


def from_xywh(values: Iterable[Any]) -> Corners:
    """Read a box that is given by its top left corner and its size.

    Args:
        values: x, y, width and height.

    Returns:
        Its corners.
    """
    if len(numbers := list(map(number, values))) != 4:
        raise ValueError(f"a box has {len(numbers)} numbers, and not 4")
    x, y, width, height = numbers
    return x, y, x + width, y + height


def numbered(known: Mapping[int, str], answers: Answers, first: int) -> dict[str, int]:
    """Give classes their numbers, so that those in a file keep theirs.

    Args:
        known: The file's classes, by number.
        answers: Whose classes may be new.
        first: The number of a file's first class.

    Returns:
        The number of each class, old and new.
    """
    numbers = {name: at for at, name in reversed(list(known.items()))}
    new = sorted({answer.label for answer in answers.values()} - numbers.keys())
    return numbers | dict(zip(new, count(max(known, default=first - 1) + 1)))


def read_bytes(path: Path) -> bytes:
    """Read a file of boxes.

    Args:
        path: Of no more than the limit.

    Returns:
        Its content.
    """
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UldaError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
    return path.read_bytes()


@contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Give a context for taking a file apart.

    Args:
        path: The file, for messages.
        kind: What it should be.

    Returns:
        A context in which a missing or malformed field is raised as a `UldaError`.
    """
    try:
        yield
    except KeyError as error:
        raise UldaError(f"{path} is not valid {kind}: {error} is missing.") from error
    except (
        *(ValueError, TypeError, AttributeError, LookupError),
        *(OverflowError, SyntaxError, RecursionError),
    ) as error:
        raise UldaError(f"{path} is not valid {kind}: {str(error)[:200]}.") from error
    except OSError as error:
        raise UldaError(f"Cannot read {path}: {error.strerror}.") from error


def files_in(root: Path) -> dict[str, Path]:
    """List a folder of boxes or masks.

    Args:
        root: A folder, or one file.

    Returns:
        The files at any depth, by their paths from it, in order.
    """
    found = {root.name: root} if root.is_file() else {}
    for folder, folders, names in os.walk(root):
        folders[:] = (name for name in folders if not is_clutter(name))
        paths = (Path(folder, name) for name in names if not is_clutter(name))
        found |= {path.relative_to(root).as_posix(): path for path in paths if path.is_file()}
    return dict(sorted(found.items()))
