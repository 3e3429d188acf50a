"""The report as one self-contained page."""

import json
from collections import Counter
from typing import Any

from ulda_jax.labelling import tables
from ulda_jax.labelling.folder_map import colours, folder_map
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.reporting import attachments

ACCURACIES = {
    "table": "All rows of the table (given, accepted and predicted)",
    "predicted": "The rows that are still predictions",
    "new_images": "The classifier, on more images like those that the audit drew from",
}
_MOST_DOTS = 3000


def render(snapshot: Snapshot, report: dict[str, Any]) -> str:
    dots = _dots(snapshot)
    return attachments.template("report.html").render(
        report,
        ACCURACIES=ACCURACIES,
        names=attachments.names_in_order(report),
        plots=attachments.plots(report),
        colours=dict(zip(dots, colours(len(dots)), strict=True)),
        map=dots,
        sampled=report["images"] > _MOST_DOTS,
        record=json.dumps(report["made_by"], indent=2, ensure_ascii=False),
    )


def _dots(snapshot: Snapshot) -> dict[str, list[list[float]]]:
    """Places on the map by label, the commonest first, so that no rare class is covered."""
    embedded, duplicates = snapshot.features.embedded(), snapshot.features.graph().duplicates
    layout = folder_map(embedded.rows.mapped()[: len(duplicates)], duplicates)
    places = layout.place(embedded.rows[:_MOST_DOTS]).tolist()  # the rows are in a random order
    labels = tables.in_words(snapshot, _MOST_DOTS)
    dots: dict[str, list[list[float]]] = {label: [] for label, _ in Counter(labels).most_common()}
    for label, place in zip(labels, places, strict=True):
        dots[label].append(place)
    return dots
