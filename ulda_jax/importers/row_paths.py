"""The paths that some columns of a table give, and how two such readings relate."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from ulda_jax.importers.sheets import cell_text, unguard


def joined_path(cells: Sequence[str], columns: Sequence[int]) -> str:
    """The path in the columns of any folders and then the name, which stays as typed."""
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
        """Whether the two can mean the same image wherever both find one."""
        pairs = zip(self.images, other.images, strict=True)
        return all(set(mine) & set(theirs) for mine, theirs in pairs if mine and theirs)

    def extends(self, short: "Reading") -> bool:
        """Whether these paths are mostly the other's, with folders in front."""
        pairs = zip(self.paths, short.paths, strict=True)
        longer = [path.endswith(f"/{end}") for path, end in pairs if end and path != end]
        return 2 * sum(longer) > len(longer)

    def parts_namesakes_of(self, short: "Reading") -> bool:
        """Whether the shorter paths call different files by one name."""
        pairs = {pair for pair in zip(self.paths, short.paths, strict=True) if all(pair)}
        return len(pairs) > len({name for _, name in pairs})

    def repeats_a_folder_of(self, short: "Reading") -> bool:
        """Whether the shorter paths start with the added folder, and these find nothing exactly."""
        pairs = ((a.removesuffix(b), b) for a, b in zip(self.paths, short.paths, strict=True))
        return not self.exact and any(folder and end.startswith(folder) for folder, end in pairs)
