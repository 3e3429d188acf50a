"""Fitting a classifier in one call."""

from dataclasses import replace
from typing import Any

import numpy as np

from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Images
from ulda_jax.importers.cells import yes_or_no
from ulda_jax.importers.sources import Labels
from ulda_jax.labelling import fitting, held_out
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.recalls import Audit, audit_classes
from ulda_jax.project import Project
from ulda_jax.store.combined import AnyModel


def fit_classifier(
    model: AnyModel | PathLike,
    labels: Labels,
    images: Images | None = None,
    *,
    head: str = AUTO,
    refine: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Classifier:
    """Fit a classifier to labelled images, which may be as few as one a class.

    Args:
        model: From `load_model`.
        labels: A table of classes or of tags, a folder per class, a dict or a data frame, or a
            list of them.
        images: The images that the labels name, if they are not beside the table. The head `auto`
            also learns from the unlabelled ones.
        head: `auto`, another of ours, or `module:factory`. Tags have a head of their own.
        refine: Whether the unlabelled `images` also shape a head other than `auto`.
        progress: Called with a task's name, how much of it is done, and the total.
        options: Any further arguments of `Project`, such as `label_column`.

    Returns:
        The classifier.
    """
    project = Project(
        images, labels, model=model, head=head, refine=refine, progress=progress, **options
    )
    project.record.check_exists()
    return replace(project.classifier(), audit=_audit(project))


def _audit(project: Project) -> Audit | dict[str, Audit] | None:
    """The audit's answers against fits that saw neither them nor their near-duplicates."""
    snapshot, answers = project.snapshot(), project.embedded_answers(audit=True)[0]
    names = [entry.name for entry in answers.entries]
    if not (names and held_out.stand_apart(snapshot, names)):
        return None
    fit, by_group = fitting.fit(snapshot), len(set(snapshot.groups.values())) >= held_out.FOLDS
    chances, _, clusters, _ = held_out.as_new(snapshot, fit, names, by_group)
    if not answers.tags:
        said = [fit.classifier.classes[row.argmax()] if row.any() else "" for row in chances]
        return audit_classes([entry.label for entry in answers.entries], said, clusters)
    audits, tags = {}, fit.classifier.classes
    for tag, marks, column in zip(
        tags, answers._replace(tags=tags).matrix().T, chances.T, strict=True
    ):
        if (rows := ~np.isnan(marks)).any():
            truth, said = ([yes_or_no(x > 0.5) for x in each[rows]] for each in (marks, column))
            audits[tag] = audit_classes(truth, said, clusters[rows])
    return audits
