"""Telling a user's corrections from our own predictions, by the table alone.

Each row of a table of predictions repeats in its `origin` what we wrote, and whose word that was.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.autoformat import reformatted, unformatted
from ulda_jax.importers.cells import ACCEPTED, LABEL, TAG, Cells, answered
from ulda_jax.importers.columns import YES_OR_NO
from ulda_jax.importers.headings import AUDIT, PROBABILITY, SKIPPED, plain
from ulda_jax.importers.sheets import is_number
from ulda_jax.importers.spellings import tidy_label
from ulda_jax.importers.tables import Row, Table

CLASS_HEADER = ("path", "label", "confidence", "note", "origin", "runner_up")
MODEL, USER = "model", "you"
UNKNOWN = "unknown"
CHECK = "check"  # heads the marks of the rows to check for a target
_AUTHORS = (MODEL, USER, ACCEPTED)
_TAG_ORIGIN = re.compile(rf"({'|'.join(_AUTHORS)}): (.+?)=(yes|no)(?:; |$)")
_CONFIRMING_COLUMNS = ("note", "confirmed", "checked")
_CONFIRMING_WORDS = {"ok", "okay", "confirmed", "checked", "correct", "✓", "✔"}
_TOO_MANY_TO_CORRECT = 20  # rows of one class that all take the same new name

Written = Mapping[str, tuple[str, str]]
"""By cell: its author, and the text that we wrote."""


class Verdict(NamedTuple):
    """A row of predictions, split by whose word it is. What only the model said is in neither."""

    row: Row
    written: Written
    edited: Cells  # what the user changed or confirmed here
    repeated: Cells  # what they had said before, and we wrote again

    @property
    def is_marked(self) -> bool:
        """Whether it is one of the rows to check for a target."""
        return self.row.cells.get(CHECK) == "yes"

    def by(self, *authors: str) -> list[str]:
        """The cells that still hold what one of these authors said."""
        now = {**self.repeated, **self.edited}
        return [c for c, (who, x) in self.written.items() if who in authors and now.get(c) == x]


def tag_header(tags: Sequence[str]) -> list[str]:
    return ["path", *tags, *(tag + PROBABILITY for tag in tags), "note", "origin"]


def is_reserved(heading: str, classes: Sequence[str]) -> bool:
    """Whether a user's column of this heading, carried into predictions, would be misread there."""
    ours = {*CLASS_HEADER, *_CONFIRMING_COLUMNS, *tag_header(classes), AUDIT, SKIPPED, CHECK}
    return plain(heading) in map(plain, ours)


def holds_predictions(table: Table) -> bool:
    if table.has_origins:
        return True
    # From an earlier release, or that column was deleted or emptied.
    headings = {plain(heading): column for heading, column in table.columns.others.items()}
    if table.columns.label is None:
        return any(plain(tag + PROBABILITY) in headings for tag in table.columns.tags)
    if "confidence" not in headings or headings.keys().isdisjoint({"note", "runnerup"}):
        return False
    cells = [row[headings["confidence"]].strip().replace(",", ".") for row in table.body]
    return any(is_number(cell) and 0 < float(cell) <= 1 and "." in cell for cell in cells)


def judge(table: Table) -> list[Verdict]:
    """For each row. Raises if so much was renamed that corrections cannot be told from it."""
    if CHECK in table.columns.tags and CHECK + PROBABILITY not in table.columns.others:
        table.columns.others[CHECK] = table.columns.tags.pop(CHECK)
    headings = {heading: plain(heading) for heading in table.columns.others}
    rows = [
        row._replace(cells={headings[heading]: text for heading, text in row.cells.items()})
        for _, row in table.rows()
    ]
    if not table.has_origins:
        return [
            Verdict(row, {}, answered(row.answer()) if _confirmed(row) or _added(row) else {}, {})
            for row in rows
        ]
    return (_judge_tags if table.columns.tags else _judge_classes)(table, rows)


def _verdict(row: Row, now: Cells, written: Written) -> Verdict:
    edited, repeated, confirmed = {}, {}, _confirmed(row)
    for column, text in now.items():
        author, before = written.get(column, ("", ""))
        if confirmed or text != before:
            edited[column] = text
        elif author != MODEL:
            repeated[column] = text
    return Verdict(row, written, edited, repeated)


def _confirmed(row: Row) -> bool:
    words = (row.cells.get(heading, "").casefold().rstrip(".!") for heading in _CONFIRMING_COLUMNS)
    return any(word in _CONFIRMING_WORDS or YES_OR_NO.get(word) for word in words)


def _added(row: Row) -> bool:
    """Every answer that we write has a figure beside it, but for `UNKNOWN`."""
    figures = (x for name, x in row.cells.items() if name.endswith(("confidence", "probability")))
    return not any(figures) and row.label != UNKNOWN


def _judge_classes(table: Table, rows: list[Row]) -> list[Verdict]:
    origins = [row.cells["origin"].partition(":") for row in rows]
    origins = [(author, colon, tidy_label(label)) for author, colon, label in origins]
    classes = {label for *_, label in origins}

    @cache
    def meant(before: str, now: str) -> str:
        return before if reformatted(before, now) else unformatted(now, classes)

    verdicts, renamed = [], defaultdict(list)
    for row, (author, _, before) in zip(rows, origins, strict=True):
        label = meant(before, row.label)
        no_class = label == before == UNKNOWN and not row.cells.get("confidence")
        now = {LABEL: label} if label and not no_class else {}
        verdicts.append(_verdict(row, now, {LABEL: (author, before)} if before else {}))
        if author == MODEL and before != UNKNOWN and not _confirmed(row):
            renamed[before].append(label)
    for before, (first, *others) in renamed.items():
        many = len(others) + 1 >= _TOO_MANY_TO_CORRECT
        if many and first and first not in classes and set(others) == {first}:
            raise UldaError(
                f"In {table.source}, every prediction of '{before}' now reads '{first}', which may "
                "be a spreadsheet's doing. Change it back, or change it in the origin column too."
            )
    return verdicts


def _judge_tags(table: Table, rows: list[Row]) -> list[Verdict]:
    origins = [_TAG_ORIGIN.findall(tidy_label(row.cells["origin"])) for row in rows]
    written = {tag for origin in origins for _, tag, _ in origin}
    by_heading = {plain(tag): tag for tag in sorted(written)}
    names = {t: t if t in written else by_heading.get(plain(t), t) for t in table.columns.tags}
    if (new := set(names.values()) - written) and (gone := written - set(names.values())):
        raise UldaError(
            f"In {table.source}, the predictions of '{min(gone)}' seem to be called '{min(new)}' "
            "now. Change it back, or change it in the origin column too."
        )
    headings = {name: heading for heading, name in names.items()}
    return [
        _verdict(
            row,
            answered(row.answer()),
            {TAG + headings.get(tag, tag): (author, text) for author, tag, text in origin},
        )
        for row, origin in zip(rows, origins, strict=True)
    ]


def describe(table: Table, verdicts: list[Verdict]) -> str:
    """The line that says what was counted. Raises if corrections could have gone unseen."""
    edited = sum(bool(verdict.edited) for verdict in verdicts)
    repeated = sum(bool(verdict.repeated) for verdict in verdicts)
    counted = f"of its {len(verdicts):,} rows, only the {edited:,} that you"
    if table.has_origins:
        return (
            f"{table.source} holds predictions: {counted} changed or confirmed count as labels"
            f"{f', with the {repeated:,} that you had labelled before' if repeated else ''}. To "
            "confirm a row, write ok as its note."
        )
    problem = f"{table.source} holds predictions, but no origin column to show which you changed"
    figures = "probability columns" if table.columns.tags else "confidence column"
    advice = (
        f"Write ok as the note of each row that you checked, or delete the {figures} if you "
        "checked them all."
    )
    if not edited:
        raise UldaError(f"{problem}. {advice}")
    return f"{problem}: {counted} confirmed count as labels. {advice}"
