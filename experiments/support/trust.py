"""Telling a user how far to trust their predictions."""

from collections.abc import Iterator, Mapping
from typing import Any

from experiments.support.display import table
from ulda_jax import Classifier
from ulda_jax.images import counted
from ulda_jax.labelling import ACCURACIES

_MOST_ROWS = 15
_MOST_CONFUSIONS = 5


def of_fit(classifier: Classifier) -> str:
    count = len(classifier.classes)
    kind = f"with {counted(count, 'tag')}" if classifier.tagged else f"in {counted(count, 'class')}"
    lines = [f"{counted(classifier.check.labelled, 'labelled image')} {kind}."]
    if classifier.spread:
        lines.append(
            f"The unlabelled images have {classifier.spread:.0%} of the say in the classifier."
        )
    if not classifier.check.calibrated:
        lines.append("Too few labels to calibrate: confidences only rank the images.")
    if classifier.doubts:
        rows = [
            {"Image": path, "Your label": given, "Likelier": likelier, "Doubt": f"{doubt:.2f}"}
            for path, given, likelier, doubt in classifier.doubts
        ]
        lines.append("\nLabels worth a second look. `ok` as a prediction's note confirms one.")
        lines.append(_first(rows, "labels"))
    return "\n".join(lines)


def of_report(report: Mapping[str, Any]) -> str:
    counts, shares, audit = report["counts"], report.get("shares", {}), report.get("audit", {})
    rows = [
        {"Label": name, "Rows": f"{counts[name]:,}" if name in counts else ""}
        | ({"Share of the images": _figure(shares[name])} if name in shares else {})
        for name in sorted(counts | shares, key=lambda name: -counts.get(name, report["images"]))
    ]
    lines = [_first(rows, "labels")]
    if recalls := audit.get("recalls"):
        rows = [
            {"True answer": name, "Right": f"{x['right']} of {x['of']}", "Recall": _figure(x)}
            for name, x in recalls.items()
        ]
        how = "of your own sample" if audit["brought"] else "drawn at random"
        size = counted(audit["size"], "image")
        lines.append(f"\nAudit of {size} {how}, each predicted without its answer:")
        lines.append(_first(rows, "answers"))
        for confusion in audit["confusions"][:_MOST_CONFUSIONS]:
            lines.append("  {true} taken for {predicted}: {count}".format(**confusion))
    if contrast := report.get("contrast"):
        title = "{} less {}".format(*contrast["groups"])
        rows = [{"Label": name, title: _figure(x)} for name, x in contrast["shares"].items()]
        lines.append(_first(rows, "labels"))
    lines += ["", *accuracies(report)]
    if learning := report.get("learning"):
        gain = 100 * learning["gain"]
        lines.append(f"Another 100 labels may add about {gain:.1f} points to the model's accuracy.")
    if target := report.get("target"):
        lines.append(
            f"To reach {target['accuracy']:.1%} with {target['confidence']:.0%} confidence, check "
            f"the {counted(target['rows'], 'row')} marked in the column `check`."
        )
    if not audit:
        lines.append("To draw one: `ulda suggest --audit=100`.")
    return "\n".join(lines)


def accuracies(report: Mapping[str, Any]) -> Iterator[str]:
    if figures := report.get("accuracy"):
        yield "Accuracy, with its 95% interval:"
        yield from (f"  {ACCURACIES[key]}: {_figure(figure)}" for key, figure in figures.items())
    yield from report["notes"]


def _figure(figure: Mapping[str, float]) -> str:
    return "{value:.1%} ({low:.1%} to {high:.1%})".format(**figure)


def _first(rows: list[dict[str, str]], what: str) -> str:
    more = f"\nand {len(rows) - _MOST_ROWS:,} more {what}." * (len(rows) > _MOST_ROWS)
    return f"\n{table(rows[:_MOST_ROWS])}{more}"
