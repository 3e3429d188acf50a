"""The results that only regions have: counts by image, their boxes again, and maps of tiles."""

import io

from ulda_jax import regions
from ulda_jax.labelling.outputs import table_content
from ulda_jax.labelling.predictions import Predictions
from ulda_jax.labelling.previews import shown_as
from ulda_jax.labelling.snapshot import Snapshot

MOST_MAPS = 200


def files(snapshot: Snapshot, predictions: Predictions) -> dict[str, bytes]:
    """Each file's content, by its path within a folder. Whole images have none."""
    if not (layout := (folder := snapshot.folder).layout):
        return {}
    labels = {row.path: row.label for row in predictions.rows}
    sure = {row.path: row.confidence for row in predictions.rows if row.confidence is not None}
    counts = regions.counts_by_image(folder, labels)
    header = ["image", *(name or "(none)" for name in next(iter(counts.values())))]
    rows = ([image, *own.values()] for image, own in counts.items())
    found = {"counts.csv": table_content([header, *rows])}
    for name, content in regions.boxes_with_classes(folder, labels, sure).items():
        found[f"boxes/{name}"] = (
            content.encode()
            if isinstance(content, str)
            else table_content([content[0], *(row.values() for row in content)])
        )
    tiled = [image for image, own in counts.items() if layout.kind == "tiles" and any(own.values())]
    how = shown_as(snapshot.features.model)
    for image in tiled[:MOST_MAPS]:
        picture = io.BytesIO()
        regions.class_map(folder, image, labels, preprocessing=how).save(
            picture, "JPEG", quality=90
        )
        found[f"maps/{image.lstrip('/').replace('../', '')}.jpg"] = picture.getvalue()
    return found
