"""Fitting a classifier to a snapshot's labels, or to bare features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.adaptation import weighing
from ulda_jax.importers.cells import LABEL, answered, as_answer
from ulda_jax.labelling import decision, doubts, head_fits, provenance, refining, tags, trees
from ulda_jax.labelling.classifier import Classifier, Remembered
from ulda_jax.labelling.decision import Rule
from ulda_jax.labelling.examples import Examples, capped, duplicates_of, gather, originals
from ulda_jax.labelling.head_fits import AUTO, COSINE
from ulda_jax.labelling.predictions import Given
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.propagation import Graph, duplicate_groups
from ulda_jax.record.answers import number_classes
from ulda_jax.record.events import Event

_MOST_NAMED = 5


class Fit(NamedTuple):
    """A classifier, and what it takes to fit it again without some of its labels."""

    classifier: Classifier
    examples: Examples | None = None  # None for an exported one that is used as it is
    graph: Graph | None = None
    tuned_share: float = weighing.EQUAL


def check(snapshot: Snapshot) -> None:
    """Refuse before any image is embedded."""
    settings, standing = snapshot.settings, snapshot.taught()
    if settings.refine and not snapshot.folder.entries:
        raise UldaError("Refining needs the unlabelled images.")
    if standing.tags and (settings.refine or settings.head not in (AUTO, COSINE, "linear")):
        raise UldaError("Tags have a linear head of their own, and take no other, nor refining.")
    if standing.tags and not settings.exported:
        _usable_tags(snapshot.answers.matrix())
    elif not settings.exported and len(standing.counts) < 2:
        raise UldaError(
            "Classifying needs labels for 2 or more classes, but there are "
            f"{standing.counts.total()} labelled images in {len(standing.counts)}."
        )


def fit(snapshot: Snapshot, events: Mapping[str, Event] | None = None) -> Fit:
    """To the snapshot's answers, or to others for its images. The last few fits are kept."""
    check(snapshot)
    settings = snapshot.settings
    events = capped(snapshot, snapshot.taught().events if events is None else events)
    if settings.exported and not events:
        share = (settings.exported.made_by or {}).get("tuned_share", weighing.EQUAL)
        return Fit(settings.exported, tuned_share=share)
    spreads = not snapshot.standing.tags and (settings.refine or settings.head == AUTO)
    graph = snapshot.features.graph() if spreads and snapshot.folder.entries else None
    said = frozenset((n, e.id, *answered(e.cells).items()) for n, e in events.items())
    key = "fit", said, tuple(one.reached for one in snapshot.draws if one.reached), id(graph)
    return snapshot.features.remembered(key, lambda: _fit(snapshot, events, graph))


def exportable(snapshot: Snapshot) -> Classifier:
    """The classifier, with every answer that stands and a record of how it was made."""
    classifier, examples, _, tuned_share = fit(snapshot)
    if examples is None:
        return classifier
    answers, exported = snapshot.answers, snapshot.settings.exported
    names, given = [entry.name for entry in answers.entries], dict[str, tuple[str, Given]]()
    differing = []
    for name, digest in zip(names, snapshot.locator.digests(names), strict=True):
        event = answers.events[name]
        other, first = given.setdefault(
            digest, (name, Given(digest, as_answer(event.cells), event.accepted))
        )
        if digest and (label := (event.cells or {}).get(LABEL, first.answer)) != first.answer:
            copies = f"{other} and {name} are copies of one file"
            differing.append((digest, f"{copies}, but labelled '{first.answer}' and '{label}'."))
    for _, message in differing[:_MOST_NAMED]:
        warn(message)
    earlier = (
        {one.digest: one for one in exported.given}
        if exported and exported.tagged == classifier.tagged
        else {}
    )
    kept = earlier | {digest: one for digest, (_, one) in given.items()}
    unsettled = {"", *(digest for digest, _ in differing)}
    return replace(
        classifier,
        check=classifier.check._replace(labelled=len(names) + int(np.sum(examples.names == ""))),
        given=[one for digest, one in kept.items() if digest not in unsettled],
        made_by=provenance.made_by(snapshot, tuned_share),
    )


def _fit(snapshot: Snapshot, events: Mapping[str, Event], graph: Graph | None) -> Fit:
    examples, settings = gather(snapshot, events, graph), snapshot.settings
    # `auto` did better than any refit of the class means, on every set tried.
    head = AUTO if settings.refine and settings.head == COSINE else settings.head
    features, tuned_share = examples.features, weighing.EQUAL
    duplicates = duplicates_of(snapshot, examples.names.tolist(), features, graph)
    if snapshot.standing.tags:
        names = list(
            dict.fromkeys([*snapshot.standing.tags, *(t for x in examples.answers for t in x)])
        )
        classifier = fit_tags(features, examples.marks(names), names, duplicates)
    else:
        if graph and head == AUTO and weighing.is_tuned(snapshot.features.model):
            tuned_share = _tuned_share(snapshot, examples, duplicates)
            graph = snapshot.features.weighed(graph, tuned_share)
        pool = snapshot.features.embedded(1).rows.mapped() if graph and head != AUTO else None
        options = {"head": head, "graph": graph, "pool": pool, "sampled": examples.sampled}
        classifier = fit_classes(features, examples.answers.tolist(), duplicates, **options)  # type: ignore[arg-type]
    named = [doubt._replace(image=examples.names[doubt.image]) for doubt in classifier.doubts]
    open_ = (x for x in named if x.image and not events[x.image].confirmed)
    said = ((x, (events[x.image].cells or {}).get(LABEL, x.given)) for x in open_)
    classifier = replace(
        classifier,
        model=snapshot.features.model,
        doubts=[
            x._replace(given=label) for x, label in said if not trees.is_under(x.likelier, label)
        ],
        examples=Remembered(examples.digests.tolist(), features, examples.answers.tolist()),
    )
    return Fit(classifier, examples, graph, tuned_share)


def _tuned_share(snapshot: Snapshot, examples: Examples, duplicates: np.ndarray) -> float:
    """The audit's answers have no say, since they are to measure the result."""
    labels = number_classes(examples.answers.tolist())[1]
    kept = originals(duplicates, labels) & examples.own & ~examples.sampled
    return weighing.tuned_share(snapshot.features.model, examples.features[kept], labels[kept])


def fit_classes(
    features: np.ndarray,
    labels: Sequence[str],
    duplicates: np.ndarray | None = None,
    *,
    head: str = AUTO,
    graph: Graph | None = None,
    pool: np.ndarray | None = None,
    sampled: np.ndarray | None = None,
) -> Classifier:
    """`auto` uses the `graph` of the unlabelled images. With their `pool`, so does any head.

    Labels that were `sampled` at random show how common each class is, and calibrate the fit.
    """
    classes, indices = number_classes(labels)
    kept = _counted_once(features, indices, duplicates)
    features, indices = np.asarray(features, np.float32)[kept], indices[kept]
    fit = head_fits.fit_head(head, features, indices, graph)
    if graph and pool is not None:
        fit = refining.refined(head, fit, features, indices, graph, pool)
    rule, check = decision.calibrate(
        fit, features, indices, graph, None if sampled is None else sampled[kept]
    )
    found = doubts.of_classes(fit, features, indices, classes)
    return Classifier(
        None,
        head,
        classes,
        rule,
        check._replace(labelled=len(labels)),
        doubts=[doubt._replace(image=int(kept[doubt.image])) for doubt in found],
        spread=fit.spread,
        refined=fit.refined,
    )


def fit_tags(
    features: np.ndarray,
    marks: np.ndarray,
    names: Sequence[str],
    duplicates: np.ndarray | None = None,
) -> Classifier:
    """`marks[images, names]` holds 1, 0 or NaN. A tag without both a 1 and a 0 is left out."""
    usable = _usable_tags(marks)
    if lacking := [name for name, use in zip(names, usable, strict=True) if not use]:
        warn(f"Left out until they have both a yes and a no: the tags {', '.join(lacking)}.")
    names, marks = [n for n, use in zip(names, usable, strict=True) if use], marks[:, usable]
    kept = _counted_once(features, marks, duplicates)
    marks = marks[kept]
    fit = tags.fit_tags(features[kept], marks)
    # A tag's only yes, or only no, cannot be left out.
    alike = np.where(marks == 1, (marks == 1).sum(axis=0), (marks == 0).sum(axis=0))
    tested = ~np.isnan(marks) & (alike > 1)
    check = decision.cross_validation(len(features), ((fit.held_out > 0) == marks)[tested])
    found = doubts.of_tags(np.where(tested, fit.held_out, np.nan), marks, names)
    found = [doubt._replace(image=int(kept[doubt.image])) for doubt in found]
    rule = Rule(fit.linear, np.float32(1), np.zeros((0, features.shape[1]), "f"), np.float32(-1))
    return Classifier(None, AUTO, names, rule, check, True, doubts=found)


def _usable_tags(marks: np.ndarray) -> np.ndarray:
    if not (usable := tags.usable(marks)).any():
        raise UldaError("No tag has both a yes and a no yet. An empty cell is neither.")
    return usable


def _counted_once(
    features: np.ndarray, answers: np.ndarray, duplicates: np.ndarray | None
) -> np.ndarray:
    once = originals(duplicate_groups(features) if duplicates is None else duplicates, answers)
    if copies := np.count_nonzero(~once):
        warn(f"{copies:,} of the labelled images are copies of others, or nearly, and count once.")
    return np.flatnonzero(once)
