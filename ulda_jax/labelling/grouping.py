"""The user's own columns about their images, and the groups that one of them may define."""

from collections.abc import Mapping
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike
from ulda_jax.images.boxes import Box
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import Folder
from ulda_jax.importers.columns import YES_OR_NO
from ulda_jax.importers.corrections import is_reserved
from ulda_jax.importers.headings import CARRIED, label_fit, plain
from ulda_jax.importers.metadata import read_metadata
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sources import Columns
from ulda_jax.importers.spellings import respelling
from ulda_jax.labelling.predictions import PredictionList

FOLDER, IMAGE = "folder", "image"
NO_GROUP = "(none)"


def read_columns(table: PathLike, images: ImageIndex) -> Columns:
    columns: Columns = {}
    for name, cells in read_metadata(local_copy(table), images).items():
        for heading, text in cells.items():
            columns.setdefault(heading, {}).update({name: text} if text else {})
    return columns


def region_columns(folder: Folder) -> Columns:
    """What is known of each region besides its box. Whole images have no such columns."""
    if not folder.layout:
        return {}
    regions = {entry.name: entry.region for entry in folder.entries if entry.region}
    columns = {
        IMAGE: {name: region.image for name, region in regions.items()},
        "box_class": {name: region.given for name, region in regions.items() if region.given},
        "box_score": {name: f"{x.score:g}" for name, x in regions.items() if x.score is not None},
    }
    return {heading: texts for heading, texts in columns.items() if texts}


def joined(first: Columns, second: Columns) -> Columns:
    """Where both have a cell under one heading, however it is spelt, the second's stands."""
    found = {heading: dict(texts) for heading, texts in first.items()}
    for heading, texts in second.items():
        same = next((known for known in first if plain(known) == plain(heading)), heading)
        found.setdefault(heading if heading in first else same, {}).update(texts)
    return found


def groups_of(folder: Folder, group: str, columns: Columns) -> dict[str, str]:
    """Each image's group by its name. `field,week` gives groups such as `north/2`."""
    if not group:
        return {}
    names = [entry.name for entry in folder.entries]
    headings = [group] if plain(group) in map(plain, columns) else group.split(",")
    parts = zip(*(_column(names, heading.strip(), columns) for heading in headings), strict=True)
    return dict(zip(names, map("/".join, parts), strict=True))


def _column(names: list[str], heading: str, columns: Columns) -> list[str]:
    fitting = (
        [heading] if heading in columns else [x for x in columns if plain(x) == plain(heading)]
    )
    if fitting:
        texts = columns[fitting[0]]
        spell = respelling(texts.values(), (), "group")
        return [spell(texts.get(name, "")) or NO_GROUP for name in names]
    if heading == FOLDER:
        return [name.rpartition("/")[0] or "." for name in names]
    there = f"The columns are {', '.join(columns)}." if columns else "Give --metadata=TABLE."
    raise UldaError(f"The group must be {FOLDER} or a column, and none is named {heading}. {there}")


def carried(
    folder: Folder, columns: Columns, groups: Mapping[str, str], group: str, rows: PredictionList
) -> dict[str, Mapping[str, Any]]:
    """What follows our columns in the predictions. A heading like ours gets a prefix."""
    boxes = {entry.name: entry.region.box for entry in folder.entries if entry.region}
    ours: dict[str, Mapping[str, Any]] = {IMAGE: {}} if boxes else {}
    for field in Box._fields if boxes else ():
        ours[field] = {name: getattr(box, field) for name, box in boxes.items()}
    if group and plain(group) not in map(plain, columns):
        columns = {"group": dict(groups)} | columns
    tagged = any(row.tags for row in rows)

    def misread(heading: str, texts: Mapping[str, str]) -> bool:
        answers = not YES_OR_NO.keys().isdisjoint(map(str.casefold, texts.values()))
        taken = is_reserved(heading, rows.classes) or (boxes and plain(heading) in Box._fields)
        return bool(taken) or (tagged and (answers or label_fit(heading) > 0))

    return ours | {
        CARRIED + heading if misread(heading, texts) else heading: texts
        for heading, texts in columns.items()
        if any(texts.values())
    }
