"""Classes such as `grass/maize` form a tree. The answer `grass` says that it is one of them."""

from collections import Counter
from collections.abc import Collection, Iterable


def ancestors(name: str) -> list[str]:
    """
    >>> ancestors("plant/grass/maize")
    ['plant', 'plant/grass']
    """
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))] if all(parts) else []


def branches(names: Iterable[str]) -> set[str]:
    """The classes that have others under them. A lone `N/A` or `1/2` makes no tree."""
    names = set(names)
    under = Counter(branch for name in names for branch in ancestors(name))
    return set(under) if any(n > 1 or branch in names for branch, n in under.items()) else set()


def is_under(name: str, branch: str) -> bool:
    return name == branch or name.startswith(f"{branch}/")


def at_depth(name: str, depth: int) -> str:
    """With a depth of 0, the whole name."""
    return "/".join(name.split("/")[: depth or None])


def leaves(names: Collection[str]) -> list[str]:
    return sorted(set(names) - branches(names))
