"""Telling the owner of a set of images what was left out, once for the whole set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir, fingerprint, write_text

_NAMED_PER_REASON = 20
_MOST_REASONS = 20


def report_skipped(origin: str, readable: int, skipped: Mapping[str, str]) -> None:
    """Warn of the files that could not be read. It is an error if none could.

    Args:
        origin: What to call the set.
        readable: How many could.
        skipped: The reason for each other, by its name.
    """
    by_reason = _names_by(skipped.items())
    groups = [f"{listed(names, _NAMED_PER_REASON)} ({why})" for why, names in by_reason.items()]
    named = listed(groups, _MOST_REASONS, "; ")
    if (
        len(groups) > _MOST_REASONS
        or max(map(len, by_reason.values()), default=0) > _NAMED_PER_REASON
    ):
        named += f". All are listed in {_full_list(skipped)}"
    if not readable:
        raise UldaError(f"{origin} holds 0 readable images{': ' if skipped else ''}{named}.")
    if skipped:
        warn(f"Skipped {len(skipped):,} of {readable + len(skipped):,} files in {origin}: {named}.")


def _full_list(skipped: Mapping[str, str]) -> Path:
    text = "".join(f"{name}: {reason}\n" for name, reason in skipped.items())
    path = cache_dir("survey") / f"skipped-{fingerprint([], text)[:12]}.txt"
    write_text(path, text)
    return path


def summarise(origin: str, notes: Iterable[tuple[str, str]]) -> list[str]:
    """Gather the notes on many images into a few warnings.

    Args:
        origin: What to call the set.
        notes: Each image's name and its `Decoded.notes`.

    Returns:
        The warnings.
    """
    depths: dict[str, list[str]] = defaultdict(list)
    remarks: dict[str, list[str]] = defaultdict(list)
    for text, names in _names_by(notes).items():
        depth, *others = text.split("\n")
        depths[depth] += names
        for remark in others:
            remarks[remark] += names
    lines = [
        f"In {counted(len(names), 'image')} of {origin}, such as {min(names)}, {remark}."
        for remark, names in islice(remarks.items(), _MOST_REASONS)
    ]
    if len(depths) > 1:
        kinds = (f"{len(names):,} {depth}, such as {min(names)}" for depth, names in depths.items())
        lines.append(
            f"{origin} mixes bit depths, so brightness may not mean the same in all its images: "
            f"{'; '.join(kinds)}."
        )
    return lines


def counted(count: int, noun: str) -> str:
    """Word a count.

    Args:
        count: The number.
        noun: In the singular.

    Returns:
        Such as `1 image` or `2,000 images`.
    """
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def listed(items: list[str], most: int, separator: str = ", ") -> str:
    """List some names, and count the rest.

    Args:
        items: The names.
        most: How many to show.
        separator: What parts them.

    Returns:
        Such as `a, b, and 3 more`.
    """
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join(items[:most] + more)


def _names_by(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, text in pairs:
        groups[text].append(name)
    return groups
