"""Telling a user's corrections from our own predictions, by the table alone.

Each row of a table of predictions repeats in its `origin` what we wrote, and whose word that was.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.columns import PROBABILITY, YES_OR_NO, plain
from ulda_jax.labels.sheets import is_number
from ulda_jax.labels.tables import Row, Table, tidy_label

CLASS_HEADER = ("path", "label", "confidence", "note", "origin", "runner_up")
MODEL, USER = "model", "you"
UNKNOWN = "unknown"
TAG_ORIGIN = re.compile(rf"({MODEL}|{USER}): (.+?)=(yes|no)(?:; |$)")
_CONFIRMING_COLUMNS = ("note", "confirmed", "checked")
_CONFIRMING_WORDS = {"ok", "okay", "confirmed", "checked", "correct", "✓", "✔"}
_TOO_MANY_TO_CORRECT = 20  # rows of one class that all take the same new name


class Verdict(NamedTuple):
    """A row of predictions, split by whose word it is. What only the model said is in neither."""

    edited: Row  # what the user changed or confirmed here
    repeated: Row  # what they had said before, and we wrote again


def tag_header(tags: list[str]) -> list[str]:
    return ["path", *tags, *(tag + PROBABILITY for tag in tags), "note", "origin"]


def class_origin(label: str, given: bool) -> str:
    return f"{USER if given else MODEL}: {label}" if label else ""


def tag_origin(tag: str, present: bool, given: bool) -> str:
    """A row's origin is one of these for each tag, joined by "; "."""
    return class_origin(f"{tag}={'yes' if present else 'no'}", given)


def _has_origins(table: Table) -> bool:
    columns = [at for heading, at in table.columns.others.items() if plain(heading) == "origin"]
    origins = (cells[at].strip() for at in columns for cells in table.body)
    return any(origin.startswith((f"{MODEL}:", f"{USER}:")) for origin in origins)


def holds_predictions(table: Table) -> bool:
    if _has_origins(table):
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
    headings = {heading: plain(heading) for heading in table.columns.others}
    rows = [
        row._replace(cells={headings[heading]: text for heading, text in row.cells.items()})
        for _, row in table.rows()
    ]
    if not _has_origins(table):
        return [_verdict(row if _confirmed(row) or _added(row) else None, row) for row in rows]
    if table.columns.tags:
        return _judge_tags(table, rows)
    return _judge_classes(table, rows)


def _verdict(edited: Row | None, row: Row, repeated: Row | None = None) -> Verdict:
    nothing = row._replace(label="", tags={})
    return Verdict(edited or nothing, repeated or nothing)


def _confirmed(row: Row) -> bool:
    words = (row.cells.get(heading, "").casefold().rstrip(".!") for heading in _CONFIRMING_COLUMNS)
    return any(word in _CONFIRMING_WORDS or YES_OR_NO.get(word) for word in words)


def _added(row: Row) -> bool:
    """Every answer that we write has a figure beside it, but for `UNKNOWN`."""
    figures = (x for name, x in row.cells.items() if name.endswith(("confidence", "probability")))
    return not any(figures) and row.label != UNKNOWN


def _judge_classes(table: Table, rows: list[Row]) -> list[Verdict]:
    origins = [row.cells["origin"].partition(":") for row in rows]
    written = [tidy_label(label) for _, _, label in origins]
    classes = set(written)
    respelt = {_as_a_spreadsheet_sees(name): name for name in sorted(classes)}
    verdicts, renamed = [], defaultdict(set)
    for row, (author, _, _), before in zip(rows, origins, written, strict=True):
        if row.label not in classes:
            same = _as_a_spreadsheet_sees(row.label) == _as_a_spreadsheet_sees(before)
            label = before if same else respelt.get(_as_a_spreadsheet_sees(row.label), row.label)
            row = row._replace(label=label)
        if row.label != before or _confirmed(row):
            no_class = row.label == before == UNKNOWN and not row.cells.get("confidence")
            verdicts.append(_verdict(None if no_class else row, row))
        else:
            verdicts.append(_verdict(None, row, row if author == USER else None))
        if author == MODEL and before != UNKNOWN and not _confirmed(row):
            renamed[before].add(row.label)
    counts = Counter(written)
    for before, (now, *others) in renamed.items():
        if not others and now and now not in classes and counts[before] >= _TOO_MANY_TO_CORRECT:
            raise UldaError(
                f"In {table.source}, every prediction of '{before}' now reads '{now}', which may "
                "be a spreadsheet's doing. Change it back, or change it in the origin column too."
            )
    return verdicts


def _as_a_spreadsheet_sees(label: str) -> str | float:
    """A spreadsheet that is only opened and saved turns 007 into 7, and true into TRUE."""
    if is_number(label):
        return float(label)
    return label.upper() if label.upper() in ("TRUE", "FALSE") else label


def _judge_tags(table: Table, rows: list[Row]) -> list[Verdict]:
    origins = [TAG_ORIGIN.findall(tidy_label(row.cells["origin"])) for row in rows]
    written = {tag for origin in origins for _, tag, _ in origin}
    by_heading = {plain(tag): tag for tag in sorted(written)}
    names = {t: t if t in written else by_heading.get(plain(t), t) for t in table.columns.tags}
    if (new := set(names.values()) - written) and (gone := written - set(names.values())):
        raise UldaError(
            f"In {table.source}, the predictions of '{min(gone)}' seem to be called '{min(new)}' "
            "now. Change it back, or change it in the origin column too."
        )
    return [
        _judge_answers(row, {tag: (author, x == "yes") for author, tag, x in origin}, names)
        for row, origin in zip(rows, origins, strict=True)
    ]


def _judge_answers(
    row: Row, before: Mapping[str, tuple[str, bool]], names: Mapping[str, str]
) -> Verdict:
    edited, repeated, confirmed = {}, {}, _confirmed(row)
    for tag, answer in row.tags.items():
        author, written = before.get(names[tag], ("", None))
        if confirmed or answer != written:
            edited[tag] = answer
        elif author == USER:
            repeated[tag] = answer
    return Verdict(row._replace(tags=edited), row._replace(tags=repeated))


def describe(table: Table, verdicts: list[Verdict]) -> str:
    """The line that says what was counted. Raises if corrections could have gone unseen."""
    edited = sum(bool(v.edited.label or v.edited.tags) for v in verdicts)
    repeated = sum(bool(v.repeated.label or v.repeated.tags) for v in verdicts)
    counted = f"of its {len(verdicts):,} rows, only the {edited:,} that you"
    if _has_origins(table):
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
