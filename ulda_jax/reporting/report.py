"""What can be said of a snapshot's predictions. A figure is valid for what it names, or absent."""

import os
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from ulda_jax import inference
from ulda_jax._base.errors import UldaError
from ulda_jax.images.reports import counted, listed
from ulda_jax.labelling import fitting, held_out, provenance, trees
from ulda_jax.labelling.classifier import check_unknown, unfamiliar_note
from ulda_jax.labelling.features import FIRST_IMAGES
from ulda_jax.labelling.predictions import as_paths
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.reporting import outlook, shares
from ulda_jax.reporting.accuracy import CONFIDENCE, Accuracy, Figure
from ulda_jax.reporting.agreement import agreement
from ulda_jax.reporting.evidence import Evidence, Table
from ulda_jax.reporting.methods import methods

FORMAT_VERSION = 2
Report = dict[str, Any]

_MOST_UNDRAWN = 0.05  # of the rows, for the audit to speak of more images like the folder's
_NO_AUDIT = (
    "Accuracy and shares need an audit: a random sample that you label. The table's rows include "
    "the model's mistakes, so their counts can be far from the truth."
)
_NOT_RANDOM = (
    "The sample that you brought does not look random: the model is surer, or less sure, of its "
    "images than of the rest. Its answers are labels, but measure nothing. Draw an audit."
)


def check(snapshot: Snapshot, target: float | None, contrast: Sequence[str] = ()) -> None:
    """Refuse before any image is embedded."""
    if target is not None and not 0 < target <= 1:
        raise UldaError(f"A target is a fraction above 0 and up to 1, such as 0.95, not {target}.")
    if (
        isinstance(contrast, str)
        or len(contrast) != len({*contrast})
        or len(contrast) not in (0, 2)
    ):
        raise UldaError(f"A contrast names two different groups, unlike {contrast}.")
    groups = sorted({*snapshot.groups.values()}) if contrast else []
    if unknown := [name for name in contrast if name not in groups]:
        there = f"The groups are {listed(groups, 20)}." if groups else "Give --group."
        raise UldaError(f"There is no group named {unknown[0]}. {there}")
    if (target is not None or contrast) and not any(one.reached for one in snapshot.draws):
        what = "A contrast" if contrast else "A target"
        raise UldaError(f"{what} needs an audit's answers. `suggest --audit=200` draws one.")


def build(
    snapshot: Snapshot,
    target: float | None = None,
    unknown: bool = False,
    contrast: Sequence[str] = (),
) -> Report:
    check(snapshot, target, contrast)
    table = Table(snapshot, unknown)
    check_unknown(table.classifier, unknown)
    sizes = [len(table.names), *np.bincount(table.groups).tolist()]
    sections = [
        {"images": n, "counts": x} for n, x in zip(sizes, shares.counts(table), strict=False)
    ]
    report: Report = {
        "format_version": FORMAT_VERSION,
        "folder": os.path.basename(os.path.abspath(snapshot.folder.path)),  # noqa: PTH100, PTH119
        "date": date.today().isoformat(),
        "tagged": bool(table.tags),
        "notes": [],
    }
    more = _about_the_labels(table, report["notes"])
    evidence = Evidence(table) if any(one.reached for one in snapshot.draws) else None
    report["notes"] += [_NOT_RANDOM] * bool(evidence and evidence.set_aside)
    if evidence and not evidence.is_empty:
        more |= _measure(evidence, sections, target, report["notes"])
    elif target is not None or contrast:
        raise UldaError(
            f"No audit measures these images. {' '.join(report['notes']) or 'Draw one.'}"
        )
    elif not (evidence and evidence.set_aside):
        report["notes"].append(_NO_AUDIT)
    report |= sections[0] | more | {"groups": dict(zip(table.titles, sections[1:], strict=True))}
    if contrast:
        first, second = (report["groups"].get(name, {}).get("shares") for name in contrast)
        report["contrast"] = {"groups": list(contrast), "shares": _difference(first, second)}
    made_by = report["made_by"] = provenance.made_by(snapshot, fitting.fit(snapshot).tuned_share)
    made_by["settings"] |= {"head": table.classifier.head, "unknown": unknown, "target": target}
    if exported := snapshot.settings.exported:
        made_by["classifier"] = exported.made_by
    return report | {"methods": methods(snapshot, table.classifier, report)}


def difference(snapshot: Snapshot, first: str, second: str) -> dict[str, Figure]:
    check(snapshot, None, (first, second))
    if (evidence := Evidence(Table(snapshot, False))).is_empty:
        raise UldaError("No audit measures these images. Draw one.")
    found = dict(zip(evidence.table.titles, shares.shares(evidence)[1:], strict=True))
    return _difference(found.get(first), found.get(second))


def of_classifier(snapshot: Snapshot) -> Report:
    """The report's `accuracy.new_images` and `notes`, which need no table."""
    notes: list[str] = []
    evidence = Evidence(Table(snapshot, False)) if any(x.reached for x in snapshot.draws) else None
    found = _on_new_images(evidence, notes) if evidence and not evidence.is_empty else {}
    return {"accuracy": found, "notes": notes}


def _difference(
    first: dict[str, Figure] | None, second: dict[str, Figure] | None
) -> dict[str, Figure]:
    if not (first and second):
        raise UldaError("One of those groups has no image that can be read.")
    pairs = ((x, inference.Estimate(**first[x]), inference.Estimate(**second[x])) for x in first)
    return {name: inference.difference(a, b)._asdict() for name, a, b in pairs}


def _about_the_labels(table: Table, notes: list[str]) -> Report:
    """What needs no audit."""
    snapshot, keys = table.snapshot, ("path", "label", "likelier", "doubt")
    found: Report = {
        "unreadable": len(table.embedded.skipped),
        "doubts": [dict(zip(keys, doubt, strict=True)) for doubt in table.classifier.doubts],
        "disputed": len(snapshot.standing.disputes),
    }
    if found["unreadable"]:
        notes.append(
            f"No figure counts the {counted(found['unreadable'], 'file')} that could not be read."
        )
    if found["disputed"]:
        notes.append(
            f"People disagree about {counted(found['disputed'], 'image')}, which the table "
            "predicts like any other. Label them again to settle it."
        )
    if (exported := snapshot.settings.exported) and not exported.tagged:
        unfamiliar = exported.scores(table.embedded.rows[: 8 * FIRST_IMAGES]).unknown
        found["unfamiliar"] = float(unfamiliar.mean())
        notes += [note] if (note := unfamiliar_note(unfamiliar)) else []
    return found | ({"agreement": agreed} if (agreed := agreement(snapshot)) else {})


def _measure(
    evidence: Evidence, sections: list[Report], target: float | None, notes: list[str]
) -> Report:
    """Add the audit's figures to the `sections`, which are the whole folder and each group."""
    table, accuracy = evidence.table, Accuracy(evidence)
    answered = evidence.sample.drawn & table.mask(evidence.truth)
    audited = [int(answered.sum()), *np.bincount(table.groups, answered).astype(int).tolist()]
    for section, count, right, found in zip(
        sections, audited, accuracy.of_rows(), shares.shares(evidence), strict=False
    ):
        section |= {
            "audited": count,
            "accuracy": {"table": right} if right else {},
            "shares": found,
        }
    if predicted := accuracy.of_rows(predicted=True)[0]:
        sections[0]["accuracy"]["predicted"] = predicted
    brought = any(one.draw.brought for one in evidence.draws[evidence.start :])
    report: Report = {"audit": accuracy.summary() | {"brought": brought}}
    notes += _limits(evidence, report["audit"], accuracy.changed_rows())
    sections[0]["accuracy"] |= _on_new_images(evidence, notes)
    branches = () if table.tags else trees.branches(shares.names_in(table))
    depths = range(1, max((name.count("/") + 1 for name in branches), default=0) + 1)
    if levels := {str(depth): right for depth in depths if (right := accuracy.of_rows(depth)[0])}:
        report["levels"] = levels
    if learning := outlook.learning_curve(table.snapshot, _even_sample(evidence)[0]):
        report["learning"] = learning
    if target is not None:
        queue, after_more = accuracy.to_check(target)
        paths = as_paths(table.snapshot.folder, [table.names[row] for row in queue])
        report["target"] = {
            "accuracy": target,
            "confidence": CONFIDENCE,
            "rows": len(paths),
            "paths": paths,
        }
        if len(queue) - after_more > (more := audited[0]):
            report["target"]["longer_audit"] = {"answers": more, "rows": after_more}
            notes.append(
                f"A longer audit would save checking: after {more:,} more answers, about "
                f"{after_more:,} rows would be left to check, in place of {len(queue):,}."
            )
    return report


def _limits(evidence: Evidence, audit: Report, changed: int) -> list[str]:
    """Why the intervals are wider than the audit's size alone would make them."""
    undrawn = int(np.sum((evidence.sample.probability == 0) & ~evidence.table.checked))
    lines = {
        "The figures rest on a sample that you brought, and hold only if you drew it at "
        "random.": audit["brought"],
        f"The audit passed over {counted(audit['unanswered'], 'image')}. The intervals allow for "
        "any answer there, so labelling those narrows every one.": audit["unanswered"],
        f"The audit could not have drawn {counted(undrawn, 'image')}, such as those added since. "
        "The intervals allow for anything there, until you audit again.": undrawn,
        f"Since the audit, the label has changed in {counted(changed, 'row')} that nobody "
        "checked. That widens the accuracy's interval, until you audit again.": changed,
    }
    return [line for line, applies in lines.items() if applies]


def _even_sample(evidence: Evidence) -> tuple[list[str], int]:
    """The names of its answered images, and how many it passed over."""
    drawn = np.flatnonzero(evidence.sample.even(evidence.sample.probability > 0).drawn).tolist()
    names = [evidence.table.names[row] for row in drawn if row in evidence.truth]
    return names, len(drawn) - len(names)


def _on_new_images(evidence: Evidence, notes: list[str]) -> Report:
    table, (names, missing) = evidence.table, _even_sample(evidence)
    if not names or np.mean((evidence.sample.probability == 0) & table.predicted) > _MOST_UNDRAWN:
        return {}
    if not held_out.stand_apart(table.snapshot, names):
        notes.append("The audit's objects lie in too few images to say how other images would do.")
        return {}
    found, by_group = outlook.on_new_images(table.snapshot, names, missing)
    if found and len(table.titles) > 1:
        these = f"these {len(table.titles):,} groups"
        notes.append(
            f"The accuracy on new images is for new groups: each of {these} was left out whole."
            if by_group
            else f"The accuracy on new images is for more images from {these}. A new group may do "
            "worse."
        )
    return {"new_images": found} if found else {}
