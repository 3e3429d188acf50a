"""Matching a user's labels to their images."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax.images.archives import is_archive
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import files_of
from ulda_jax.labels import corrections
from ulda_jax.labels.class_folders import labelled_by_folder
from ulda_jax.labels.names import Found, ImageIndex
from ulda_jax.labels.tables import Row, Table

Labels = PathLike | Sequence[PathLike]
"""A table or a folder per class, or several of them."""
_CLASS = ""  # stands for the label among an image's tags


class Answers(NamedTuple):
    """All that the labels say. An image of the pool keeps its name; any other has its full path."""

    entries: list[Entry]  # to fit on, in an order that does not depend on the tables'
    audit: list[Entry]  # answered, and kept out of the fit
    tags: list[str]  # none if the labels are classes
    marks: dict[str, dict[str, bool]]  # each image's answered tags
    skipped: set[str]
    asked: set[str]  # the audit's images, answered or not

    def matrix(self, entries: Sequence[Entry]) -> np.ndarray:
        """[entries, tags]: 1 for yes, 0 for no, and NaN where nobody has said."""
        rows = [[self.marks[e.name].get(tag, np.nan) for tag in self.tags] for e in entries]
        return np.array(rows, np.float32).reshape(len(entries), len(self.tags))


class _Statement(NamedTuple):
    image: Found
    where: str
    says: Mapping[str, str | bool]
    audit: bool = False
    skipped: bool = False
    repeated: bool = False  # by a table of predictions, so it gives way to any other


def label_sources(labels: Labels) -> list[Path]:
    sources = [labels] if isinstance(labels, str | os.PathLike) else labels
    return [as_path(source) for source in sources]


def read_labels(labels: Labels, pool: Sequence[Entry]) -> list[Entry]:
    """Each image that is labelled for fitting, once."""
    return read_answers(labels, pool).entries


def read_answers(labels: Labels, pool: Sequence[Entry], audit: Labels = ()) -> Answers:
    """Every label in `audit` belongs to the audit, as do rows of `labels` that are marked so."""
    return gather_answers(label_sources(labels), ImageIndex(pool), label_sources(audit))


def gather_answers(
    sources: Sequence[Path | Table], images: ImageIndex, audits: Sequence[Path] = ()
) -> Answers:
    tags: dict[str, None] = {}
    statements = [s for source in sources for s in _read(source, images, tags)]
    statements += [s for path in audits for s in _read(path, images, tags, audit=True)]

    named: dict[object, Entry] = {}
    said: dict[str, dict[str, _Statement]] = defaultdict(dict)
    skipped, asked = set(), set()
    for statement in sorted(statements, key=lambda statement: statement.repeated):
        file, row, _ = statement.image
        new = Entry(str(file.resolve()), "", file) if row is None else images.entries[row]
        name = named.setdefault(images.identity(file), new).name
        skipped |= {name} if statement.skipped else set()
        asked |= {name} if statement.audit else set()
        for subject in statement.says:
            _check_agreement(name, subject, said[name].setdefault(subject, statement), statement)

    values = {name: {k: s.says[k] for k, s in about.items()} for name, about in said.items()}
    if tags and (mixed := [about[_CLASS] for about in said.values() if _CLASS in about]):
        raise UldaError(f"{mixed[0].where} gives a class, and another table tags. Give one kind.")
    answered = [
        entry._replace(label=str(values[entry.name].get(_CLASS, "")))
        for entry in sorted(named.values(), key=lambda entry: entry.name)
        if entry.name in values
    ]
    _warn_of_near_spellings({entry.label for entry in answered} | set(tags))
    return Answers(
        [entry for entry in answered if entry.name not in asked],
        [entry for entry in answered if entry.name in asked],
        list(tags),
        {name: {k: bool(v) for k, v in about.items() if k} for name, about in values.items()},
        skipped - values.keys(),
        asked,
    )


def class_indices(entries: Sequence[Entry]) -> tuple[list[str], np.ndarray]:
    return number_classes([entry.label for entry in entries])


def number_classes(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The classes in order, and each label's index among them."""
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise UldaError(
            f"Classifying needs labels for 2 or more classes, but there are {len(labels)} "
            f"labelled images in {len(classes)}."
        )
    return classes.tolist(), indices


def refuse_unreadable(skipped: Mapping[str, str]) -> None:
    """Skipping a labelled image could drop a whole class unnoticed."""
    for name, reason in skipped.items():
        raise UldaError(
            f"The labelled image {name} cannot be read ({reason}). Take its label away."
        )


def _read(
    source: Path | Table, images: ImageIndex, tags: dict[str, None], audit: bool = False
) -> Iterator[_Statement]:
    """Also adds a table's tags to `tags`. With `audit`, all of the source belongs to the audit."""
    if not isinstance(source, Table):
        if not source.exists():
            raise UldaError(f"The labels {source} do not exist.")
        source = local_copy(source)
        if source.is_dir() or is_archive(source.name):
            return (statement._replace(audit=audit) for statement in _in_folders(source, images))
        source = Table.read(source)
    tags |= dict.fromkeys(source.columns.tags)
    return _in_table(source, images, audit)


def _in_folders(root: Path, images: ImageIndex) -> Iterator[_Statement]:
    entries = labelled_by_folder(root)
    for entry, file in zip(entries, files_of(entries), strict=True):
        image = Found(file, images.row_of(file))
        yield _Statement(image, str(root / entry.name), {_CLASS: entry.label})


def _in_table(table: Table, images: ImageIndex, audit: bool) -> Iterator[_Statement]:
    source, rows = table.source, [(row, False) for _, row in table.rows()]
    if corrections.holds_predictions(table):
        if audit:
            raise UldaError(
                f"{source} holds predictions, whose corrections are no random sample. Draw an "
                "audit with `suggest --audit=50`."
            )
        verdicts = corrections.judge(table)
        warn(corrections.describe(table, verdicts))
        rows = [(v.edited, False) for v in verdicts] + [(v.repeated, True) for v in verdicts]
    elif passed_over := table.columns.not_tags():
        warn(f"In {source}, these columns are not of yes and no, so no tags: {passed_over}.")
    guessed = []
    for row, repeated in rows:
        says: Mapping[str, str | bool] = {_CLASS: row.label} if row.label else row.tags
        if (says or audit or row.audit or row.skipped) and (found := _locate(row, source, images)):
            where = f"{source}, row {row.number}"
            yield _Statement(found, where, says, audit or row.audit, row.skipped, repeated)
            guessed += [f"{row.path} is taken for {found.file}"] if found.guessed else []
    if guessed:
        warn(f"{len(guessed):,} paths in {source} match an image only in part: {guessed[0]}.")


def _locate(row: Row, table: Path, images: ImageIndex) -> Found | None:
    """A row without an answer may name an image that has gone."""
    try:
        if row.label.startswith('{"choices"'):  # Label Studio's way of giving several
            raise UldaError(f"{row.path} has several labels. Give each a column of yes and no.")
        found = images.locate(row.typed, table)
        if not found and (row.label or row.tags):
            raise UldaError(f"{row.path} is neither among the images nor beside the table.")
    except UldaError as error:
        raise UldaError(f"{table}, row {row.number}: {error}") from error
    return found


def _check_agreement(name: str, subject: str, first: _Statement, second: _Statement) -> None:
    before, now = first.says[subject], second.says[subject]
    if before == now or (second.repeated and not first.repeated):
        return
    if subject != _CLASS:
        before, now = (f"{subject}: {'yes' if answer else 'no'}" for answer in (before, now))
    raise UldaError(f"{second.where}: {name} is labelled '{now}', but '{before}' in {first.where}.")


def _warn_of_near_spellings(classes: set[str]) -> None:
    spellings = defaultdict(list)
    for name in sorted(classes):
        spellings["".join(name.casefold().replace("’", "'").split())].append(f"'{name}'")
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        warn(
            "Labels that differ only in letter case, a space or an apostrophe are different "
            f"classes: {'; '.join(alike[:5])}."
        )
