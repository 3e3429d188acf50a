"""Telling two spellings of one class from two classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from ulda_jax._base.errors import warn

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))  # spaces of no width
_WORD = re.compile(r"[^\W\d_]{3,}")  # in shorter ones, such as genotypes, case has a meaning
_SYMBOL = re.compile(r"[^\W\d_]{3,}(?=\d)")  # SOX2 is a human gene, and Sox2 a mouse's
_GAP = re.compile(r"(?<![\d ]) +| +(?![\d ])")  # but between digits: 1_12 is not 11_2


def tidy_label(text: str) -> str:
    """A label in Unicode's composed form, with single spaces and none around it."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def merged_spellings(
    names: Iterable[str], kept_apart: Collection[str] = (), symbols: bool = True
) -> dict[str, str]:
    """Find the names that are one class, spelt in several ways.

    Spellings of one class differ in spaces, `_`, the kind of apostrophe, a trailing `.0`, or the
    case of a word of three letters or more. The first is preferred, but classes that are
    `kept_apart` come before it, and never merge. Among `symbols`, SOX2 is not Sox2.

    >>> merged_spellings(["roe deer", "Roe_Deer", "Aa", "AA"])
    {'roe deer': 'roe deer', 'Roe_Deer': 'roe deer', 'Aa': 'Aa', 'AA': 'AA'}
    """
    names = list(dict.fromkeys(names))
    alike: dict[str, list[list[str]]] = defaultdict(list)
    spelling = {name: name for name in sorted(kept_apart)}
    for name in spelling:
        alike[_joined(name).lower()].append([name])
    for name in names:
        if name in spelling:
            continue
        classes = alike[_joined(name).lower()]
        fitting = [known for known in classes if all(_same(name, x, symbols) for x in known)]
        if not fitting:
            classes.append([])
        chosen = min(fitting, key=lambda x: _joined(x[0]) != _joined(name), default=classes[-1])
        chosen.append(name)
        spelling[name] = chosen[0]
    return {name: spelling[name] for name in names}


def respelling(
    names: Iterable[str], known: Iterable[str], kind: str = "class"
) -> Callable[[str], str]:
    """Gives each of `names` its one spelling, and says so. Those `known` keep theirs."""
    names, kept = dict.fromkeys(filter(None, names)), sorted(set(known))
    spellings = merged_spellings([*kept, *names], kept, symbols=kind == "class")
    if joined := [f"'{x}' as '{spellings[x]}'" for x in names if spellings[x] != x]:
        more = f", and {len(joined) - 5:,} more" if len(joined) > 5 else ""
        way = " A column exact with yes in their rows keeps them apart." if kind == "class" else ""
        warn(f"Two spellings are one {kind}, so we read {', '.join(joined[:5])}{more}.{way}")
    return lambda name: spellings.get(name, name)


def spelt_alike(names: Iterable[str], some: Iterable[str]) -> set[str]:
    """Those of `names` that differ from one of `some` in no more than gaps and case."""
    keys = {_joined(name).lower() for name in some}
    return {name for name in set(names) if _joined(name).lower() in keys}


def _joined(name: str) -> str:
    text = re.sub(r"(?<=\d)\.0+$", "", tidy_label(name.replace("_", " ").replace("’", "'")))
    return _GAP.sub("", text) or name


def _same(first: str, second: str, symbols: bool) -> bool:
    """Of two names that are equal but for gaps and case: is the case free wherever it differs?"""
    for one, other in zip(_SYMBOL.findall(first), _SYMBOL.findall(second), strict=False):
        if symbols and {one, other} == {one.upper(), one.capitalize()}:
            return False
    free = (_joined(_WORD.sub(lambda word: "\0" * len(word[0]), x)) for x in (first, second))
    letters = zip(_joined(first), _joined(second), *free, strict=False)
    return all(a == b or in_first == in_second == "\0" for a, b, in_first, in_second in letters)
