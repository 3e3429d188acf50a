"""Studies of what predict says besides a class: how far to trust it, wrong labels, and tags."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from ulda_jax.labelling.decider import fit_classes, fit_tags

from experiments.studies import field_sets
from experiments.studies.frozen import calibration_error
from experiments.studies.study import Row, Study, report
from experiments.support.display import Bars
from ulda_jax import embed, load_model, propagation
from ulda_jax._base.errors import UldaError
from ulda_jax.data.datasets import open_dataset
from ulda_jax.labelling.audit import audit_classes, draw_audit
from ulda_jax.labelling.head_fits import AUTO, COSINE

_BUDGET, _AUDITS, _AUDIT_SIZE = 30, 200, 50
_LABELS, _FLIPPED, _SHOWN = 100, 10, 15
_SHOTS = (10, 1, 1), (10, 10, 1), (10, 5, 2, 1, 1), (5, 5, 5, 5, 5)
_TAGS, _TAGGED, _TESTED, _UNANSWERED = 8, (50, 200), 400, 0.3


def trust(study: Study) -> None:
    """Calibration and the audit's interval after 30 labels, on the sets of the study fields."""
    model, rows = load_model(study.model), []
    for field, folder in field_sets.folders(study).items():
        features, paths = embed(model, folder, progress=Bars())
        truth = np.array([path.rpartition("/")[0] for path in paths])
        graph = propagation.neighbour_graph(features)
        for seed in study.seeds:
            picks = propagation.next_rows(graph, features[:0], truth[:0], _BUDGET, seed=seed)
            decider = fit_classes(features[picks], truth[picks].tolist(), graph=graph)
            scores = decider.scores(np.delete(features, picks, axis=0))
            true, said = np.delete(truth, picks), np.array(decider.classes)[scores.best]
            measures = {
                "Accuracy (%)": 100 * float(np.mean(true == said)),
                "Confidence (%)": 100 * float(scores.confidence.mean()),
                "Calibration error": calibration_error(scores.confidence, true == said),
                "Audits that hold the truth (%)": coverage(true, said, seed),
            }
            rows.append({"variant": field, "seed": seed, "measures": measures})
    report(study, rows)


def coverage(true: np.ndarray, said: np.ndarray, seed: int) -> float:
    """The share of simulated audits whose interval holds the accuracy over all the images."""
    accuracy, held = 100 * np.mean(true == said), 0
    for number in range(seed * _AUDITS, (seed + 1) * _AUDITS):
        rows = draw_audit(len(true), _AUDIT_SIZE, seed=number)
        _, low, high = audit_classes(true[rows].tolist(), said[rows].tolist()).accuracy
        held += low <= accuracy <= high
    return 100 * float(held) / _AUDITS


def _members(labels: np.ndarray, ways: int, least: int, seed: int) -> list[np.ndarray]:
    """The rows of each of `ways` random classes, shuffled."""
    random, large = np.random.default_rng(seed), np.flatnonzero(np.bincount(labels) >= least)
    if len(large) < ways:
        raise UldaError(f"This study needs {ways} classes, each with {least} or more images.")
    return [
        random.permutation(np.flatnonzero(labels == x)) for x in random.permutation(large)[:ways]
    ]


def mistakes(study: Study) -> None:
    """How many of 10 flipped labels in 100 are among the first 15 that predict doubts."""
    features, labels = study.features()

    def found(ways: int, head: str, seed: int) -> float:
        members, random = _members(labels, ways, _LABELS // ways, seed), np.random.default_rng(seed)
        rows = np.concatenate([rows[: _LABELS // ways] for rows in members])
        given, flipped = (
            np.arange(_LABELS) * ways // _LABELS,
            random.permutation(_LABELS)[:_FLIPPED],
        )
        given[flipped] = (given[flipped] + random.integers(1, ways, _FLIPPED)) % ways
        graph = propagation.neighbour_graph(features[np.concatenate(members)])
        doubts = fit_classes(features[rows], list(map(str, given)), head=head, graph=graph).doubts
        return float(np.isin(flipped, [doubt.row for doubt in doubts[:_SHOWN]]).sum())

    def row(ways: int, seed: int) -> Row:
        measures = {f"Found by {head}": found(ways, head, seed) for head in (COSINE, AUTO)}
        return {"variant": f"{ways} classes", "seed": seed, "measures": measures}

    variants = map(int, study.chosen(("5", "10", "20")))
    report(study, [row(ways, seed) for ways in variants for seed in study.seeds])


def unknown(study: Study) -> None:
    """What --unknown flags of known classes with many labels and with few, and of other classes."""
    features, labels = study.features()

    def row(shots: tuple[int, ...], seed: int) -> Row:
        *known, other = _members(labels, len(shots) + 1, max(shots) + 2, seed)
        rows = np.concatenate([rows[:count] for rows, count in zip(known, shots, strict=True)])
        flagged = fit_classes(features[rows], list(map(str, labels[rows]))).scores(features).unknown
        groups = {
            "First class (%)": known[0][shots[0] :],
            "Last class (%)": known[-1][shots[-1] :],
            "Another class (%)": other,
        }
        measures = {title: 100 * float(flagged[rows].mean()) for title, rows in groups.items()}
        return {"variant": "/".join(map(str, shots)), "seed": seed, "measures": measures}

    report(study, [row(shots, seed) for shots in _SHOTS for seed in study.seeds])


def tags(study: Study) -> None:
    """Mean average precision on images composed of several, with some of the answers missing."""
    config, model = study.config(), study.load_model()
    dataset = open_dataset(config.data, config.data_dir)
    split = config.eval_split if len(dataset.splits) > 1 else "train"
    tiles = dataset.load(split, model.preprocessing, Bars())
    model = model.with_preprocessing(lambda how: replace(how, size=2 * how.size))
    rows = []
    for seed in study.seeds:
        random = np.random.default_rng(seed)
        drawings = [tiles.pixels.mapped()[rows] for rows in _members(tiles.labels, _TAGS, 2, seed)]
        # No drawing is in both a labelled image and a tested one.
        pixels, truth = _compose([x[::2] for x in drawings], max(_TAGGED), random)
        tested_pixels, wanted = _compose([x[1::2] for x in drawings], _TESTED, random)
        features, tested = model.embed(pixels), model.embed(tested_pixels)
        marks = np.where(random.random(truth.shape) < _UNANSWERED, np.nan, truth)
        for name, method in _TAGGERS.items():
            ranks = {n: method(features[:n], marks[:n], tested) for n in _TAGGED}
            measures = {
                f"{n} images (%)": 100 * average_precision_score(wanted, x)
                for n, x in ranks.items()
            }
            rows.append({"variant": name, "seed": seed, "measures": measures})
    report(study, rows)


def _compose(
    drawings: list[np.ndarray], count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Images with two to four classes, each in a random quarter, and which classes they hold."""
    size, _, channels = drawings[0].shape[1:]
    quarters = np.full((count, 4, size, size, channels), np.median(drawings[0]), np.uint8)
    present = np.zeros((count, len(drawings)))
    for image, its_tags in zip(quarters, present, strict=True):
        chosen = random.permutation(len(drawings))[: random.integers(2, 5)]
        for quarter, tag in zip(random.permutation(4), chosen, strict=False):
            image[quarter], its_tags[tag] = random.choice(drawings[tag]), 1
    grid = quarters.reshape(count, 2, 2, size, size, channels).swapaxes(2, 3)
    return grid.reshape(count, 2 * size, 2 * size, channels), present


def _ours(features: np.ndarray, marks: np.ndarray, tested: np.ndarray) -> np.ndarray:
    names = list(map(str, range(marks.shape[1])))
    return fit_tags(features, marks, names).scores(tested).probabilities


def _logistic(
    features: np.ndarray, marks: np.ndarray, tested: np.ndarray, scaled: bool = False
) -> np.ndarray:
    """scikit-learn's one against the rest takes no missing answer, so each tag has its own."""
    if scaled:
        features, tested = map(StandardScaler().fit(features).transform, (features, tested))
    method = OneVsRestClassifier(LogisticRegression(max_iter=1000))
    scores = [
        method.fit(features[rows], answers[rows]).decision_function(tested)
        for answers, rows in zip(marks.T, ~np.isnan(marks.T), strict=True)
    ]
    return np.transpose(scores)


_TAGGERS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "predict": _ours,
    "logistic regression": _logistic,
    "the same, standardised": partial(_logistic, scaled=True),
    "the same, empty as no": lambda x, marks, tested: _logistic(x, np.nan_to_num(marks), tested),
}
