"""The user's own columns about their images, and the groups that one of them may define."""

from collections.abc import Mapping

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import Folder
from ulda_jax.labelling.predictions import PredictionList
from ulda_jax.labels.columns import YES_OR_NO
from ulda_jax.labels.corrections import is_reserved
from ulda_jax.labels.headings import CARRIED, label_fit, plain
from ulda_jax.labels.metadata import read_metadata
from ulda_jax.labels.sources import Columns
from ulda_jax.labels.statements import ImageNames

FOLDER = "folder"
NO_GROUP = "(none)"


def read_columns(table: PathLike, names: ImageNames) -> Columns:
    columns: Columns = {}
    for name, cells in read_metadata(local_copy(table), names.index).items():
        for heading, text in cells.items():
            columns.setdefault(heading, {})[name] = text
    return columns


def groups_of(folder: Folder, group: str, columns: Columns) -> dict[str, str]:
    """Each image's group by its name, or nothing if no `group` is asked for."""
    if not group:
        return {}
    fitting = [group] if group in columns else [x for x in columns if plain(x) == plain(group)]
    if fitting:
        return {
            entry.name: columns[fitting[0]].get(entry.name) or NO_GROUP for entry in folder.entries
        }
    if group == FOLDER:
        return {entry.name: entry.name.rpartition("/")[0] or "." for entry in folder.entries}
    there = f"The columns are {', '.join(columns)}." if columns else "Give --metadata=TABLE."
    raise UldaError(f"The group must be {FOLDER} or a column, and none is named {group}. {there}")


def carried(
    columns: Columns, groups: Mapping[str, str], group: str, rows: PredictionList
) -> Columns:
    """What follows our columns in the predictions. A heading like ours gets a prefix."""
    if group == FOLDER and FOLDER not in map(plain, columns):
        columns = {"group": dict(groups)} | columns
    tagged = any(row.tags for row in rows)

    def misread(heading: str, texts: Mapping[str, str]) -> bool:
        answers = not YES_OR_NO.keys().isdisjoint(map(str.casefold, texts.values()))
        return is_reserved(heading, rows.classes) or (
            tagged and (answers or label_fit(heading) > 0)
        )

    return {
        CARRIED + heading if misread(heading, texts) else heading: texts
        for heading, texts in columns.items()
        if any(texts.values())
    }
