"""A whole step of the work in one call, on a `Project` that is made for it."""

from typing import Any

from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Images
from ulda_jax.labelling.audit import audited
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.project import Project
from ulda_jax.labels.sources import Labels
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
    project.labels.check_exists()
    return audited(project)
