"""Taking in our own predictions, which a person has corrected."""

from functools import cached_property

from ulda_jax.importers.cells import ACCEPTED, Cells, answered, checksum
from ulda_jax.record.intake import Intake
from ulda_jax.record.merge import SavedRow


class Corrections(Intake):
    """Their rows name no version, but each tells which answer it showed."""

    def _add(self, saved: SavedRow) -> None:
        """A row replaces what it showed. Any later answer stays."""
        name, statement, _ = saved
        heads, cells = self._standing.heads(name), self._meant(statement.cells)
        place = f"{statement.path} (repeated)" if statement.repeated else statement.path
        if not self._is_news(row := (place, checksum(statement.cells))):
            return
        given = {column for head in heads for column in answered(head.cells)}
        cells = {c: x for c, x in cells.items() if not (c in statement.accepted and c in given)}
        if not cells or (statement.repeated and (heads or name in self._answered_paths)):
            return
        shown = self._meant(statement.corrects)

        def gives_way(said: Cells) -> bool:
            return all(text in (shown.get(c), cells.get(c, text)) for c, text in said.items())

        replaced = [x for x in heads if x.source == self._title or gives_way(answered(x.cells))]
        origin = ACCEPTED if cells.keys() <= {*statement.accepted} else statement.origin
        details = {"confirmed": statement.confirmed, "source": self._title, "row": row}
        self._draft.add(name, cells, origin, replaced, statement.accepted, **details)

    @cached_property
    def _answered_paths(self) -> set[str]:
        """A picture that had one of these names may have another now."""
        return {event.path for event in self._history.events.values()}
