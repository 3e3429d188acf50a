"""Fitting a classifier to a user's labels."""

from dataclasses import replace

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Folder, scan
from ulda_jax.labelling import head_fits
from ulda_jax.labelling.audit import audit_classes, audit_tags
from ulda_jax.labelling.classifier import Classifier, classifier_of, scores_of
from ulda_jax.labelling.decider import fit_classes, fit_tags, usable_tags
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.predictions import contradictions, remember
from ulda_jax.labelling.refining import refined
from ulda_jax.labels.answers import Answers, Labels, class_indices, read_answers, refuse_unreadable
from ulda_jax.propagation import neighbour_graph
from ulda_jax.recipes import parts
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedded, embed_entries, embed_folder, with_pixel_range

DEFAULT_HEAD = head_fits.COSINE
MOST_LABELS = 20_000
_MOST_TO_REFINE_WITH = 20_000
_MOST_NAMED = 5


def fit_classifier(
    model: AnyModel,
    labels: Labels,
    images: PathLike | None = None,
    *,
    head: str = DEFAULT_HEAD,
    refine: bool = False,
    progress: Progress = silent,
) -> Classifier:
    """Fit `head` to the labelled images, which may be as few as one a class.

    Args:
        model: From `load_model`.
        labels: A table of classes or of tags, or a folder per class, or a list of them.
        images: What a table's paths are relative to, if not to the table.
        head: `auto`, which also learns from the unlabelled `images`; another of ours; or
            `module:factory`. Tags have a head of their own.
        refine: Whether the unlabelled `images` also shape the classes. `cosine` becomes `auto`.
    """
    folder = scan(images) if images else None
    answers = read_answers(labels, folder.entries if folder else [])
    head = "" if head == DEFAULT_HEAD else head  # which tags do not take
    return fit_answers(model, answers, folder, head, refine, progress)[0]


def fit_answers(
    model: AnyModel,
    answers: Answers,
    folder: Folder | None,
    head: str,
    refine: bool,
    progress: Progress,
) -> tuple[Classifier, Embedded | None]:
    """Also gives the folder's features, if fitting needed them."""
    head, entries = head or (AUTO if answers.tags else DEFAULT_HEAD), answers.entries
    check_answers(answers, folder, head, refine)
    if refine and head == DEFAULT_HEAD:
        head = AUTO  # which did better than any refit of the class means, on every set tried
    model = with_pixel_range(model, folder, entries, progress, new_classifier=True)
    uses_folder = folder and not answers.tags and (refine or head == AUTO)
    pool = embed_folder(model, folder, progress) if folder and uses_folder else None
    labelled = embed_entries(model, entries, progress, "" if folder else "the labelled images")
    refuse_unreadable(labelled.skipped)
    features = labelled.rows[:]
    if answers.tags:
        decider = fit_tags(features, answers.matrix(entries), answers.tags)
    else:
        graph = neighbour_graph(pool.rows.mapped()) if pool and head == AUTO else None
        decider = fit_classes(features, [entry.label for entry in entries], head=head, graph=graph)
    if pool and head != AUTO:
        sample = pool.rows.take(pool.rows.fixed_sample(_MOST_TO_REFINE_WITH))
        indices = class_indices(entries)[1]
        fitted = refined(parts.head(head), features, indices, sample)
        decider = replace(decider, rule=decider.rule._replace(fitted=fitted))
    if decider.copies:
        warn(f"{decider.copies:,} of the labelled images are copies of others, and count once.")
    classifier = classifier_of(model, decider, answers)
    for first, second in contradictions(classifier.given)[:_MOST_NAMED]:
        warn(
            f"{first.path} and {second.path} are copies of one file, but are labelled "
            f"'{first.answer}' and '{second.answer}'."
        )
    return audited(classifier, answers, progress), pool


def check_answers(answers: Answers, folder: Folder | None, head: str, refine: bool) -> None:
    """Refuse before any image is embedded."""
    head_fits.check_head(head)
    if refine and not folder:
        raise UldaError("Refining needs the unlabelled images.")
    if len(answers.entries) > MOST_LABELS:
        raise UldaError(
            f"There are {len(answers.entries):,} labels, and the limit is {MOST_LABELS:,}."
        )
    if answers.audit and not answers.entries:
        raise UldaError("Every label belongs to an audit, which is never fitted to. Give others.")
    if not answers.tags:
        class_indices(answers.entries)
    elif refine or head not in (AUTO, "linear"):
        raise UldaError("Tags have a linear head of their own, and take no other, nor refining.")
    else:
        usable = usable_tags(answers.matrix(answers.entries))
        if lacking := [tag for tag, use in zip(answers.tags, usable, strict=True) if not use]:
            warn(f"Left out until they have both a yes and a no: the tags {', '.join(lacking)}.")


def audited(classifier: Classifier, answers: Answers, progress: Progress) -> Classifier:
    """The classifier, with its score on the audit's images. It also keeps their labels."""
    if not answers.audit:
        return classifier
    if bool(answers.tags) != classifier.tagged:
        raise UldaError("The audit and the classifier must both be of classes, or both of tags.")
    sample = embed_entries(classifier.model, answers.audit, progress)
    refuse_unreadable(sample.skipped)
    scores, classes = scores_of(classifier, sample), classifier.classes
    known = {one[:2]: one for one in (*classifier.given, *remember(answers.audit, answers))}
    classifier = replace(classifier, given=list(known.values()))
    if classifier.tagged:
        marks = answers._replace(tags=classes).matrix(answers.audit)
        return replace(classifier, audit=audit_tags(marks, scores.probabilities, classes))
    truth = [entry.label for entry in answers.audit]
    return replace(classifier, audit=audit_classes(truth, [classes[i] for i in scores.best]))
