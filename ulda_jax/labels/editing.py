"""Changes to the labels, from answers as a program gives them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.history import LABEL, SKIPPED, TYPED, Cells, answered
from ulda_jax.labels.label_set import LabelSet
from ulda_jax.labels.merging import respelling
from ulda_jax.labels.statements import as_cells, as_text


def names_of(labels: LabelSet, images: Iterable[Any]) -> list[str]:
    """The name of each image, which is given by a path or, in memory, by its position."""
    names = []
    for image in [images] if isinstance(images, str | os.PathLike | int) else images:
        path = as_text(image)
        known = path in labels.names.entries or labels.events_of(path)
        if not (name := path if known else labels.names.find(path, Path("labels"))[0]):
            raise UldaError(f"{path} is not one of the images.")
        names.append(name)
    return names


def changes_for(labels: LabelSet, answers: Mapping[Any, Any], audit: bool) -> dict[str, Cells]:
    """What `answers` would change, so that running a cell again adds nothing to the history."""
    if not hasattr(answers, "items") or hasattr(answers, "columns"):
        raise UldaError(f"Give the answers as {{path: label}}, not as {type(answers).__name__}.")
    labels.refresh()
    snapshot, pairs = labels.snapshot, list(answers.items())
    rows = snapshot.audit if audit else snapshot.labels
    said = [as_cells(answer) for _, answer in pairs]
    events = [*snapshot.labels.values(), *snapshot.audit.values()]
    spelling = respelling(said, {(event.cells or {}).get(LABEL, "") for event in events})
    changes: dict[str, Cells] = {}
    for name, cells in zip(names_of(labels, [image for image, _ in pairs]), said, strict=True):
        before = rows[name].cells or {} if name in rows else {}
        if cells.get(LABEL) == "":
            cells = dict.fromkeys(before, "")
        elif LABEL in cells:
            cells[LABEL] = spelling(cells[LABEL])
        accepted = name in rows and not cells.keys().isdisjoint(rows[name].accepted)
        if accepted or any(before.get(column, "") != text for column, text in cells.items()):
            changes[name] = cells | {SKIPPED: ""}
    return changes


def confirm(labels: LabelSet, names: Sequence[str]) -> None:
    rows = labels.snapshot.labels
    changes = {name: answered(rows[name].cells) if name in rows else {} for name in names}
    if blank := [name for name, cells in changes.items() if not cells]:
        raise UldaError(f"{blank[0]} has no label to confirm.")
    labels.record(changes, TYPED, confirmed=True)


def undo(labels: LabelSet, names: Sequence[str], audit: bool = False) -> None:
    histories = [
        events for name in dict.fromkeys(names) if (events := labels.events_of(name, audit))
    ]
    labels.repeat(
        [x[-2] if len(x) > 1 else x[0]._replace(cells=None, accepted=()) for x in histories]
    )
