"""A report's plots as SVG, and its figures as a table, for a co-author to work with."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax.labelling.outputs import table_content

_HEADER = ["group", "figure", "name", "value", "low", "high", "rows", "images", "audited"]
_ROWS = 40  # of one plot, so that it fits a printed page
_STEPS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)


class Plot(NamedTuple):
    kind: str  # shares, groups, contrast or learning
    title: str
    svg: str


@cache
def template(name: str) -> Any:
    import jinja2  # which only a report's files need

    pages = jinja2.Environment(autoescape=True)
    pages.filters |= {
        "percent": "{:.1%}".format,
        "number": "{:,}".format,
        "short": lambda text, most: text if len(text) <= most else "…" + text[1 - most :],
    }
    return pages.from_string(Path(__file__).with_name(name).read_text("utf-8"))


def names_in_order(report: dict[str, Any]) -> list[str]:
    """The commonest first. In a tree of classes, each branch comes before what is under it."""
    counts = report["counts"]
    names = {**counts, **report.get("shares", {})}
    return (
        sorted(names)
        if "levels" in report
        else sorted(names, key=lambda name: -counts.get(name, 0))
    )


def plots(report: dict[str, Any]) -> list[Plot]:
    """Plots of one kind share their axis."""
    names = [name for name in names_in_order(report) if name in report.get("shares", ())]
    groups, contrast = report["groups"], report.get("contrast")
    kinds = {
        "shares": {"Share of the images": [(name, report["shares"][name]) for name in names]},
        "groups": {
            f"Share of {name}": [(g, x["shares"][name]) for g, x in groups.items()]
            for name in names
        },
    }
    if contrast:
        title = "Share in {} less that in {}".format(*contrast["groups"])
        kinds["contrast"] = {title: [(name, contrast["shares"][name]) for name in names]}
    if curve := report.get("learning", {}).get("curve"):
        kinds["learning"] = {"Accuracy by labels": [(f"{x['labels']:,} labels", x) for x in curve]}
    return [plot for kind, titled in kinds.items() for plot in _plots(kind, titled)]


def _plots(kind: str, titled: dict[str, list[tuple[str, dict[str, float]]]]) -> Iterator[Plot]:
    ends = [abs(x[end]) for rows in titled.values() for _, x in rows for end in ("low", "high")]
    ticks = range(-2, 3) if kind == "contrast" else range(5)
    step = next(step for step in _STEPS if ticks[-1] * step >= max(ends, default=0) - 1e-9)
    for title, rows in titled.items():
        for start in range(0, len(rows), _ROWS):
            svg = template("plot.svg").render(
                title=title, rows=rows[start : start + _ROWS], ticks=ticks, step=step
            )
            yield Plot(kind, title, svg)


def files(report: dict[str, Any]) -> dict[str, bytes]:
    """Each file's content, by its name. There are none without an audit or groups."""
    if not (report.get("shares") or report["groups"]):
        return {}
    found = {"figures.csv": table_content([_HEADER, *_rows(report)])}
    for number, plot in enumerate(plots(report), 1):
        name = re.sub(r"[\W_]+", "_", plot.title.lower())[:60].strip("_")
        svg = plot.svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
        found[f"{number:02}_{name}.svg"] = svg.encode()
    return found


def _rows(report: dict[str, Any]) -> Iterator[list[Any]]:
    def ends(figure: dict[str, float] | None) -> list[str]:
        return [f"{figure[end]:.5f}" if figure else "" for end in ("value", "low", "high")]

    for group, section in {"": report, **report["groups"]}.items():
        sizes = section["images"], section.get("audited", 0)
        for name, figure in section.get("accuracy", {}).items():
            yield [group, "accuracy", name, *ends(figure), "", *sizes]
        for name in names_in_order(report):
            share, rows = section.get("shares", {}).get(name), section["counts"].get(name, "")
            yield [group, "share", name, *ends(share), rows, *sizes]
    for name, figure in report.get("contrast", {}).get("shares", {}).items():
        groups = " less ".join(report["contrast"]["groups"])
        yield [groups, "difference", name, *ends(figure), "", "", ""]
