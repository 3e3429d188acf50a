"""What a person can do to the labels, each as a change to a draft."""

from collections.abc import Sequence

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import (
    ACCEPTED,
    AUDIT,
    LABEL,
    SKIPPED,
    SUGGESTED,
    TYPED,
    Cells,
    answered,
)
from ulda_jax.record.drafts import Draft
from ulda_jax.record.draws import is_checked


def label(draft: Draft, name: str, cells: Cells, drawn: bool, suggested: bool) -> None:
    """An answer that changes nothing is not recorded, so a notebook's cell can be run again."""
    heads, standing = draft.standing.heads(name), draft.standing.event(name)
    if cells.get(LABEL) == "":
        cells = {column: "" for head in heads for column in head.cells or ()}
    before = standing.cells or {} if standing else {}
    same = all(before.get(column, "") == text for column, text in cells.items())
    settled = is_checked(standing, ()) or not answered(cells)
    if not (same and settled and name not in draft.standing.disputes):
        drawn = drawn or bool(standing and standing.origin == AUDIT)  # a correction of its answer
        draft.answer(
            name, {**cells, SKIPPED: ""}, AUDIT if drawn else SUGGESTED if suggested else TYPED
        )


def accept(draft: Draft, name: str, cells: Cells) -> None:
    """It fills only the cells that nobody has answered."""
    heads = draft.standing.heads(name)
    given = {column for head in heads for column in answered(head.cells)}
    cells = {column: text for column, text in answered(cells).items() if column not in given}
    if cells and name not in draft.standing.disputes:
        draft.add(name, {**cells, SKIPPED: ""}, ACCEPTED, heads)


def skip(draft: Draft, name: str, audit: bool) -> None:
    """It never takes an answer away. An audit's skip lies under any label that it was to check."""
    heads = draft.standing.heads(name)
    blank = [head for head in heads if not answered(head.cells)]
    again = any(head.cells and (head.origin == AUDIT or not audit) for head in blank)
    if not again and (audit or len(blank) == len(heads)):
        draft.add(name, {SKIPPED: "yes"}, AUDIT if audit else TYPED, blank)


def confirm(draft: Draft, name: str) -> None:
    if not (standing := draft.standing.event(name)) or not (cells := answered(standing.cells)):
        raise UldaError(f"{name} has no label to confirm.")
    origin = AUDIT if standing.origin == AUDIT else TYPED
    draft.add(name, cells, origin, draft.standing.heads(name), confirmed=True)


def rename(draft: Draft, old: str, new: str) -> None:
    tags = draft.standing.tags
    if old not in tags and old not in draft.standing.counts:
        raise UldaError(f"There is no {'tag' if tags else 'class'} named '{old}'.")
    if new in tags:
        raise UldaError(f"There is already a tag named '{new}'.")
    if new != old:
        draft.fields["rename"] = [old, new]


def undo(draft: Draft, names: Sequence[str] | None, audit: bool, action: str) -> None:
    if names is not None:
        heads = (head for name in names for head in draft.standing.heads(name))
        undone = [head.id for head in heads if head.origin == AUDIT or not audit]
    elif action:
        undone = [action] if action in draft.history.batches.keys() - draft.history.undone else []
    elif not (undone := [batch.id for batch in draft.history.actions(draft.labeller)][:1]):
        raise UldaError(f"{draft.labeller} has done nothing here that can be undone.")
    if undone:
        draft.fields["undoes"] = undone
