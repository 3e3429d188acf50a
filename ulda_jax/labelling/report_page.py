"""The report as one self-contained page."""

import colorsys
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ulda_jax.labelling.folder_map import folder_map
from ulda_jax.labelling.predictions import recognise

if TYPE_CHECKING:
    from ulda_jax.labelling.project import Project

ACCURACIES = {
    "table": "All rows of the table (given, accepted and predicted)",
    "predicted": "The rows that are still predictions",
    "new_images": "The classifier, on more images like these",
}
_MOST_DOTS = 3000
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6a3d9a", "#8c6d31")


def report_html(project: "Project", report: dict[str, Any]) -> str:
    """Lay a report out as a page with plots, which needs no other file and no network.

    Args:
        project: Whose images the map shows.
        report: From `project.report`.

    Returns:
        The page's HTML.
    """
    import jinja2  # which only this needs
    from markupsafe import Markup

    counts, groups = report["counts"], report["groups"]
    names = sorted(counts, key=lambda name: -counts[name])
    dots = _dots(project)
    pages = jinja2.Environment(autoescape=True)
    pages.filters |= {
        "percent": "{:.1%}".format,
        "number": "{:,}".format,
        "short": lambda text, most: text if len(text) <= most else text[: most - 1] + "…",
        "stacked": lambda html: html.replace(Markup("</b> "), Markup("</b><br>")),
        "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    }
    return pages.from_string(Path(__file__).with_name("report.html").read_text("utf-8")).render(
        report,
        ACCURACIES=ACCURACIES,
        names=names,
        colours={name: _colour(n) for n, name in enumerate(dict.fromkeys([*names, *dots]))},
        map=dots,
        sampled=report["images"] > _MOST_DOTS,
        tick=lambda most: next(x for x in (0.01, 0.02, 0.05, 0.1, 0.2) if 5 * x >= most - 1e-9),
        pairs=lambda names, shares: [(name, shares[name]) for name in names if name in shares],
        by_group=lambda titles, name: [(title, groups[title]["shares"][name]) for title in titles],
    )


def _dots(project: "Project") -> dict[str, list[list[float]]]:
    """Places on the map by label, the commonest first, so that no rare class is covered."""
    embedded, classifier = project.features.embedded(), project.classifier()
    features, duplicates = embedded.rows[:_MOST_DOTS], project.features.graph().duplicates
    layout = folder_map(embedded.rows.mapped()[: len(duplicates)], duplicates)
    places = layout.place(features).tolist()  # the rows are in a random order
    scores, names = classifier.scores(features), np.array(classifier.classes, object)
    own = recognise(classifier.given, embedded, project.folder)
    dots: dict[str, list[list[float]]] = {}
    for row, (place, chances) in enumerate(zip(places, scores.probabilities, strict=True)):
        answer = own[row].answer if row in own else {}
        if isinstance(answer, dict) and classifier.tagged:
            tags = dict(zip(names, chances > 0.5, strict=True)) | answer
            answer = "; ".join(tag for tag, present in tags.items() if present) or "no tags"
        dots.setdefault(str(answer or names[chances.argmax()]), []).append(place)
    return dict(sorted(dots.items(), key=lambda item: -len(item[1])))


def _colour(number: int) -> str:
    if number < len(_PALETTE):
        return _PALETTE[number]
    levels = colorsys.hls_to_rgb(number * 0.382 % 1, 0.3 + 0.15 * (number % 3), 0.7)
    return "#" + bytes(round(255 * level) for level in levels).hex()
