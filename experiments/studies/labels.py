"""Studies of what predict says besides a class: wrong labels, and tags."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from experiments.studies.study import Row, Study, report
from experiments.studies.trust import sets
from experiments.support.display import Bars
from ulda_jax import UldaError, propagation
from ulda_jax.data.datasets import open_dataset
from ulda_jax.labelling.fitting import fit_classes, fit_tags

_ROUNDS, _FLIPPED_SHARE = (30, 70, 100), 0.05
_TAGS, _TAGGED, _TESTED, _UNANSWERED = 8, (50, 200), 400, 0.3


def _members(labels: np.ndarray, ways: int, least: int, seed: int) -> list[np.ndarray]:
    """The rows of each of `ways` random classes, shuffled."""
    random, large = np.random.default_rng(seed), np.flatnonzero(np.bincount(labels) >= least)
    if len(large) < ways:
        raise UldaError(f"This study needs {ways} classes, each with {least} or more images.")
    return [
        random.permutation(np.flatnonzero(labels == x)) for x in random.permutation(large)[:ways]
    ]


def mistakes(study: Study) -> None:
    """The precision and recall of the list of doubts, with 5% of 200 suggested labels changed."""
    rows: list[Row] = []
    for name, (features, truth) in sets(
        study, ["steel", "solar", "blood", "miniImageNet", "Greek"]
    ):
        graph, counts = propagation.neighbour_graph(features), np.zeros(2)
        for seed in study.seeds:
            picks: list[int] = []
            for budget in _ROUNDS:
                known = features[picks], truth[picks]
                picks += propagation.next_rows(graph, *known, budget, excluded=picks, seed=seed)
            classes, right = np.unique(truth[picks], return_inverse=True)
            random = np.random.default_rng(seed)
            flipped = random.permutation(len(picks)) < _FLIPPED_SHARE * len(picks)
            given = (right + flipped * random.integers(1, len(classes), len(picks))) % len(classes)
            fit = partial(
                fit_classes, features[picks], duplicates=graph.duplicates[picks], graph=graph
            )
            listed = [doubt.image for doubt in fit(list(classes[given])).doubts]
            counts += flipped[listed].sum(), len(listed)
            measures = {
                "Recall (%)": 100 * float(flipped[listed].sum() / flipped.sum()),
                "Listed": len(listed),
                "Listed with none changed": len(fit(list(classes[right])).doubts),
            }
            notes = {"Precision (%)": 100 * float(counts[0] / max(counts[1], 1))}  # of all so far
            rows.append({"variant": name, "seed": seed, "measures": measures, "notes": notes})
    report(study, rows)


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
