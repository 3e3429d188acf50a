"""The paths that some columns of a table give, and how two such readings relate."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from ulda_jax.importers.sheets import cell_text, unguard


def joined_path(cells: Sequence[str], columns: Sequence[int]) -> str:
    """Put together the path that a row gives.

    Args:
        cells: The row.
        columns: Those of any folders, from the outermost, and then that of the name.

    Returns:
        The path, with the name as typed. It is empty if the name is.
    """
    name = unguard(cells[columns[-1]])
    if len(columns) == 1 or not name.strip():
        return name
    folders = (cell_text(cells[at]).replace("\\", "/").rstrip("/") for at in columns[:-1])
    return posixpath.join(*folders, name.strip())


class Reading(NamedTuple):
    """One way to take a path from each row of a sample, and what it finds."""

    columns: tuple[int, ...]
    paths: list[str]
    images: list[Sequence[object]]  # all that each path could be
    exact: int

    @property
    def found(self) -> int:
        """How many of the paths could be an image."""
        return sum(map(bool, self.images))

    def agrees_with(self, other: "Reading") -> bool:
        """Compare the images that two readings find.

        Args:
            other: Of the same rows.

        Returns:
            True if they can mean the same image wherever both find one.
        """
        pairs = zip(self.images, other.images, strict=True)
        return all(set(mine) & set(theirs) for mine, theirs in pairs if mine and theirs)

    def extends(self, short: "Reading") -> bool:
        """Tell whether these paths are another reading's with folders in front.

        Args:
            short: Of the same rows.

        Returns:
            True if that holds for most of the rows in which they differ.
        """
        pairs = zip(self.paths, short.paths, strict=True)
        longer = [path.endswith(f"/{end}") for path, end in pairs if end and path != end]
        return 2 * sum(longer) > len(longer)

    def parts_namesakes_of(self, short: "Reading") -> bool:
        """Tell whether shorter paths call different files by one name.

        Args:
            short: A reading that this one extends.

        Returns:
            True if two rows are alike there, and differ here.
        """
        pairs = {pair for pair in zip(self.paths, short.paths, strict=True) if all(pair)}
        return len(pairs) > len({name for _, name in pairs})

    def repeats_a_folder_of(self, short: "Reading") -> bool:
        """Tell whether shorter paths start with the added folder already.

        Args:
            short: A reading that this one extends.

        Returns:
            True if so, and the longer paths find nothing exactly.
        """
        pairs = ((a.removesuffix(b), b) for a, b in zip(self.paths, short.paths, strict=True))
        return not self.exact and any(folder and end.startswith(folder) for folder, end in pairs)
