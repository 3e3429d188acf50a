"""Telling a cell that lists several labels from a class whose name has several words."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.headings import plain

_PLURALS = ("labels", "classes", "categories", "tags", "choices", "keywords", "findings")
_LISTING, _JOINING = r"[;|]", (r"[,;|]", r"[,+/&]| and ", " ")


def listed_labels(source: Path, heading: str, cells: Collection[str]) -> dict[str, list[str]]:
    """The labels in each cell, if they are lists. Empty if each is one class. Raises if unclear."""
    plural = plain(heading).endswith(_PLURALS)
    for separator in (_LISTING, *_JOINING):
        lists = {x: [*dict.fromkeys(filter(None, _split(separator, x)))] for x in cells}
        several = {cell: parts for cell, parts in lists.items() if len(parts) > 1}
        alone = {parts[0] for parts in lists.values() if len(parts) == 1}
        places = defaultdict(set)
        for parts in lists.values():
            for at, part in enumerate(parts):
                places[part].add((at, len(parts) == 1))
        # Names such as `red fox` and `fox squirrel` share words too, but seldom in these ways.
        made_of_classes = [cell for cell, parts in several.items() if alone.issuperset(parts)]
        reordered = len({*map(tuple, several.values())}) > len({*map(frozenset, several.values())})
        moving = [cell for cell, parts in several.items() if any(len(places[x]) > 1 for x in parts)]
        many = len(lists) > len(places) and len({len(parts) for parts in lists.values()}) > 2
        marked = separator == _LISTING or (plural and (separator == _JOINING[0] or many))
        if doubtful := made_of_classes or (moving if marked or reordered else []):
            if plural or (made_of_classes and reordered):
                return lists
            raise UldaError(
                f"In {source}, is '{doubtful[0]}' several labels, or one class? If several, head "
                "the column labels, and they are read as tags. If one, join its words with _."
            )
    return {}


def _split(separator: str, cell: str) -> list[str]:
    return [part.strip() for part in re.split(separator, cell)]
