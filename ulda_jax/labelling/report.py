"""What can be said of a project's predictions. A figure is valid for what it names, or absent."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # which loads `stats`, a slow import, only when it is used

from ulda_jax import inference
from ulda_jax._base.errors import UldaError
from ulda_jax.images.survey import digests
from ulda_jax.labelling import audit, figures, provenance
from ulda_jax.labelling.figures import Audited, Table
from ulda_jax.labelling.held_out import predict_as_new
from ulda_jax.labelling.predictions import PredictionList, Predictions
from ulda_jax.labelling.sample import Sample, find_sample
from ulda_jax.labels.corrections import UNKNOWN
from ulda_jax.labels.history import IMPORTED

if TYPE_CHECKING:
    from ulda_jax.labelling.project import Project

FORMAT_VERSION = 1
Report = dict[str, Any]

_ENOUGH_ALONE = 30  # answers of a new audit, for it to replace one that is out of date
_NO_AUDIT = (
    "Accuracy and shares need an audit: a random sample that you label. The table's rows include "
    "the model's mistakes, so their counts can be far from the truth."
)
_MISSING = (
    "{:,} of the audit's images have no label: they were passed over, or joined the folder later. "
    "The intervals allow for any answer, so answering them narrows every one."
)
_FOREIGN = (
    "The audit was not drawn in this project's order, with this seed. It is taken to be a random "
    "sample of the images{}."
)
_OUTDATED = (
    "Rows seem to have been reviewed since that audit was drawn. Its figures are of the images "
    "that were unlabelled then, and may not hold for the rest now: draw a new audit."
)
_UNVOUCHED = (
    "The audit cannot show that any rows meet the target unchecked. For 95% it takes at least 45 "
    "answers, and for 99% at least 230."
)
_SEEN = (
    "The classifier was fitted to some of these images, so they cannot show its accuracy on new "
    "ones. Give its labels too, to measure that."
)
_GROUPS_ARE_CLASSES = (
    "Accuracy on new images is not measured: without an image's group or near-duplicates, its "
    "class mostly has no label."
)


def check_target(project: "Project", target: float | None) -> None:
    """Refuse before any image is embedded."""
    if target is not None and not 0 < target <= 1:
        raise UldaError(f"A target is a fraction above 0 and up to 1, such as 0.95, not {target}.")
    if target is not None and not project.answers(audit=True).entries:
        raise UldaError("A target needs an audit's answers. `suggest --audit=200` draws one.")


def build(
    project: "Project",
    *,
    target: float | None = None,
    unknown: bool = False,
    predictions: Predictions | None = None,
) -> Report:
    """`predictions` are those of `project.predict(unknown=unknown)`, if they are at hand."""
    project.labels.refresh()
    check_target(project, target)
    predictions = predictions or project.predict(unknown=unknown)
    classifier, answers = project.classifier(), project.answers(audit=True)
    rows = PredictionList((x for x in predictions.rows if x.label or x.tags), classifier.classes)
    others = [entry.label for entry in answers.entries] + [x.label for x in rows if x.given]
    others = answers.tags if classifier.tagged else others
    table = Table.of(rows, sorted({*others} - {"", *classifier.classes}))
    named, everything = project.groups, np.ones(len(rows), bool)
    titles, group_of = np.unique([named.get(str(x.path), "") for x in rows], return_inverse=True)

    def section(among: np.ndarray) -> Report:
        counts = dict(zip(table.names, table.said[among].sum(axis=0).tolist(), strict=True))
        if unknown:
            counts[UNKNOWN] = int(np.sum(~table.said[among, : len(rows.classes)].any(axis=1)))
        return {"images": int(among.sum()), "counts": counts} | (
            audited.of(among) if audited else {}
        )

    unreadable = len(predictions.rows) - len(rows)
    notes = [f"{unreadable:,} files could not be read, and are in no figure."] * bool(unreadable)
    sample, audited, as_new = _sample(project), None, {}
    if answers.entries:
        as_new = _as_new(project, sample, notes)
        audited = _audited(project, table, sample, unknown, notes)
    else:
        notes.append(_NO_AUDIT)
    report: Report = {"format_version": FORMAT_VERSION, "tagged": classifier.tagged, "notes": notes}
    report |= section(everything) | {"unreadable": unreadable}
    if audited:
        report["audit"] = audited.summary()
        if predicted := audited.accuracy(table.predicted.sum(axis=1) > 0):
            report["accuracy"]["predicted"] = predicted
        elif table.predicted.any() and report["audit"]["size"]:
            notes.append("No image of the audit is still a prediction, so those are not measured.")
        report["accuracy"] |= as_new
    if audited and target is not None:
        queue, vouched = audited.to_check(target)
        paths = [rows[row].path for row in queue]
        report["target"] = {"accuracy": target, "confidence": figures.CONFIDENCE}
        report["target"] |= {"rows": len(paths), "paths": paths}
        notes += [_UNVOUCHED] * (not vouched)
    report["groups"] = {t: section(group_of == n) for n, t in enumerate(titles.tolist()) if named}
    if len(titles) > 1 and as_new:
        notes.append(f"Accuracy on new images is for new groups, going by these {len(titles):,}.")
    keys = ("path", "label", "likelier", "doubt")
    report["doubts"] = [dict(zip(keys, doubt, strict=True)) for doubt in classifier.doubts]
    made_by = report["made_by"] = provenance.made_by(project)
    made_by["settings"] |= {"head": classifier.head, "unknown": unknown, "target": target}
    if classifier is project.exported:
        made_by["classifier"] = classifier.made_by
    return report | {"methods": provenance.methods(project, report)}


def of_classifier(project: "Project") -> Report:
    """The report's `accuracy.new_images` and `notes`, which need no predictions."""
    notes: list[str] = []
    audited = project.answers(audit=True).entries
    return {
        "accuracy": _as_new(project, _sample(project), notes) if audited else {},
        "notes": notes,
    }


def _sample(project: "Project") -> Sample:
    answers = project.answers(audit=True)
    return find_sample(project.audit_order() if answers.entries else [], answers)


def _audited(
    project: "Project", table: Table, sample: Sample, unknown: bool, notes: list[str]
) -> Audited:
    answers, labels = project.answers(audit=True), project.answers().events
    names = [str(row.path) for row in table.rows]
    frame, row_of = np.ones(len(names), bool), {name: row for row, name in enumerate(names)}
    drawn = [name for name in sample.names if name in row_of]
    if len(sample.names) > sample.ours:  # drawn, it may be, among the unlabelled images only
        old = [name in labels and labels[name].origin == IMPORTED for name in names]
        unlabelled = (table.predicted.sum(axis=1) > 0) | ~(np.array(old) | (not labels))
        outdated = _outdated(table.doubt, unlabelled, [row_of[name] for name in drawn])
        if outdated and sample.ours >= _ENOUGH_ALONE:
            drawn = [name for name in sample.names[: sample.ours] if name in row_of]
        else:
            frame, drawn = unlabelled, [name for name in drawn if unlabelled[row_of[name]]]
            known = f", apart from the {np.sum(~frame):,} labelled before, which count as right"
            notes += [_FOREIGN.format("" if frame.all() else known)] + [_OUTDATED] * outdated
    given = zip(answers.entries, audit.truth_of(answers, table.names), strict=True)
    truth_of, blank = {e.name: truth for e, truth in given}, np.full(len(table.names), np.nan)
    truth = np.reshape([truth_of.get(name, blank) for name in drawn], (-1, len(blank)))
    return Audited(table, frame, np.array([row_of[name] for name in drawn], int), truth, unknown)


def _outdated(doubt: np.ndarray, unlabelled: np.ndarray, rows: list[int]) -> bool:
    """Whether review has taken the surest rows, or the least sure, and passed over the audit's."""
    drawn = np.isin(np.arange(len(doubt)), rows)
    sample, rest = doubt[unlabelled & drawn], doubt[unlabelled & ~drawn]
    if unlabelled.all() or not (len(sample) and len(rest)):
        return False
    return bool(scipy.stats.mannwhitneyu(sample, rest).pvalue < 0.01)


def _as_new(project: "Project", sample: Sample, notes: list[str]) -> Report:
    classifier, (answers, features) = project.classifier(), audit.audit_answers(project)
    if missing := len(sample.missing):
        notes.append(_MISSING.format(missing))
    if classifier is project.exported:
        fitted = {one.digest for one in classifier.given}
        if any(x.hex() in fitted for x in digests([*project.folder.entries, *answers.entries])):
            notes.append(_SEEN)
            return {}
    if not answers.entries:
        return {}
    said, known, clusters = predict_as_new(project, answers.entries, features)
    truth = audit.truth_of(answers, classifier.classes)
    if not classifier.tagged and np.sum(truth * ~known) > truth.sum() / 2:
        notes.append(_GROUPS_ARE_CLASSES)
        return {}
    right = figures.all_right(truth, said) if classifier.tagged else (truth * said).sum(axis=1)
    if np.isnan(right).all():
        return {}
    right, clusters = np.r_[right, [np.nan] * missing], np.r_[clusters, -1 - np.arange(missing)]
    found = inference.accuracy(right, clusters=clusters)
    if classifier is not project.exported:  # a fold's fit lacks labels, and errs more than it does
        found = found._replace(high=min(found.high + min((1 - found.value) / 4, 0.03), 1.0))
    return {"new_images": found._asdict()}
