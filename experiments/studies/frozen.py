"""Studies on the features of one trained model."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from experiments.studies.study import Row, Study, report, result_row
from ulda_jax import UldaError, selection
from ulda_jax.labelling.fitting import fit_classes
from ulda_jax.propagation import neighbour_graph
from ulda_jax.recipes import parts

_CLASSES = 20

Measure = Callable[[np.ndarray, np.ndarray, int], list[Row]]


def _over_seeds(
    study: Study, name: str, measure: Measure, features: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> list[Row]:
    settings = (study.config(), study.load_model().digest)

    def compute(seed: int) -> list[Row]:
        print(f"{name}, seed {seed}", flush=True)
        return measure(*features(), seed)

    parts_ = (
        study.remembered(f"{name}_seed{s}", settings, partial(compute, s)) for s in study.seeds
    )
    return [row for part in parts_ for row in part]


def heads(study: Study) -> None:
    """Every head on the same episodes, and then on episodes with unbalanced queries."""
    config, evaluator = study.config(), study.evaluator()
    tasks: dict[str, Any] = {"ways": config.eval_ways, "shots": config.eval_shots}
    tasks |= {"queries": config.eval_queries, "episodes": config.eval_episodes}

    def measure(name: str, seed: int) -> Row:
        print(f"{name}, seed {seed}", flush=True)
        scored = (evaluator.few_shot(name, **tasks, seed=seed, dirichlet=x) for x in (0, 2))
        # The row says what is transductive, so that all heads share the columns.
        results = [result._asdict() | {"transductive": False} for x in scored for result in x]
        kind = " (transductive)" * (name in parts.TRANSDUCTIVE_HEADS)
        return result_row(name + kind, seed, results)

    settings = (config, evaluator.model.digest)
    rows = [
        study.remembered(f"{name}_seed{seed}_scores", settings, partial(measure, name, seed))
        for name in study.chosen([*parts.HEADS, *parts.TRANSDUCTIVE_HEADS])
        for seed in study.seeds
    ]
    report(study, rows)


def _draw_pool(labels: np.ndarray, seed: int) -> np.ndarray:
    """The rows of up to 20 classes, as a scientist's folder might hold."""
    random = np.random.default_rng(seed)
    classes = random.permutation(labels.max() + 1)[:_CLASSES]
    if len(classes) < 4 or np.bincount(labels).min() < 8:
        raise UldaError("This study needs 4 or more classes, each with 8 or more images.")
    return np.concatenate([random.permutation(np.flatnonzero(labels == x)) for x in classes])


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width, in points."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return 100 * float(np.abs(np.bincount(which, correct - confidence)).sum() / len(correct))


def predict(study: Study) -> None:
    """What predict delivers: accuracy, calibration, and telling unknown classes apart."""

    def measure(all_features: np.ndarray, all_labels: np.ndarray, seed: int) -> list[Row]:
        chosen = _draw_pool(all_labels, seed)
        features, labels = all_features[chosen], all_labels[chosen].astype(str)
        classes, graph, rows = np.array(list(dict.fromkeys(labels))), neighbour_graph(features), []

        def assess(name: str, picks: list[int], known: np.ndarray) -> None:
            classifier = fit_classes(features[picks], labels[picks].tolist(), graph=graph)
            found, (chances, likeness, marked) = classifier.classes, classifier.scores(features)
            rest = ~np.isin(np.arange(len(labels)), picks)
            familiar = np.isin(labels, known)
            correct = (np.array(found)[chances.argmax(axis=1)] == labels)[rest & familiar]
            measures = {
                "Accuracy (%)": 100 * float(correct.mean()),
                "Calibration error": calibration_error(
                    chances.max(axis=1)[rest & familiar], correct
                ),
            }
            if not familiar.all():
                measures["AUROC (%)"] = 100 * roc_auc_score(familiar[rest], likeness[rest])
                measures["Unknown caught (%)"] = 100 * float(marked[~familiar].mean())
                measures["Known lost (%)"] = 100 * float(marked[rest & familiar].mean())
            rows.append({"variant": name, "seed": seed, "measures": measures})

        request = selection.Round(features, graph, features[:0], labels[:0], 2 * len(classes))
        for method in ("random", "auto"):
            picks = selection.choose(request._replace(seed=seed), method).rows
            assess(f"2 a class, {method}", picks, classes)
        half = classes[: len(classes) // 2]
        five_each = [int(row) for label in half for row in np.flatnonzero(labels == label)[:5]]
        assess("5 each for half the classes", five_each, half)
        return rows

    report(study, _over_seeds(study, "predict", measure, cache(study.features)))
