"""Studies on the features of one trained model."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.preprocessing import normalize

from experiments.studies.study import Row, Study, report, result_row, summarise, write_table
from ulda_jax import UldaError
from ulda_jax.analysis import plots
from ulda_jax.labelling import decision, methods
from ulda_jax.labelling.fitting import DEFAULT_HEAD
from ulda_jax.labelling.pool import Pool, Round, class_probabilities
from ulda_jax.labelling.refining import refined
from ulda_jax.propagation import neighbour_graph, next_rows
from ulda_jax.recipes import parts

_CLASSES = 20
_ROUNDS = 5
_TAIL = 10  # how many times larger the commonest class is than the rarest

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


def _draw_pool(labels: np.ndarray, seed: int, long_tailed: bool = False) -> np.ndarray:
    """The rows of up to 20 classes, as a scientist's folder might hold."""
    random = np.random.default_rng(seed)
    classes = random.permutation(labels.max() + 1)[:_CLASSES]
    if len(classes) < 4 or np.bincount(labels).min() < 8:
        raise UldaError("This study needs 4 or more classes, each with 8 or more images.")
    shares = np.geomspace(1, 1 / _TAIL if long_tailed else 1, len(classes))
    members = (random.permutation(np.flatnonzero(labels == label)) for label in classes)
    return np.concatenate(
        [x[: max(round(s * len(x)), 2)] for x, s in zip(members, shares, strict=True)]
    )


def _pool_of(features: np.ndarray) -> Pool:
    return Pool.of(features, [str(row) for row in range(len(features))], len(features))


def _accuracy(features: np.ndarray, labels: np.ndarray, picks: list[int]) -> float:
    """The mean recall of all classes over the whole pool, by the cosine head."""
    classes, indices = np.unique(labels[picks], return_inverse=True)
    targets = np.eye(len(classes), dtype="f")[indices]
    chances = class_probabilities(features, targets.T @ normalize(features[picks]))
    return 100 * balanced_accuracy_score(labels, classes[chances.argmax(axis=1)])


def labelling(study: Study) -> None:
    """Accuracy against the number of labels, for each method of suggest."""
    names = study.chosen(methods.METHODS)

    def measure(all_features: np.ndarray, all_labels: np.ndarray, seed: int) -> list[Row]:
        rows = []
        for balance in ("balanced", "long-tailed"):
            chosen = _draw_pool(all_labels, seed, balance == "long-tailed")
            features, labels = all_features[chosen], all_labels[chosen]
            pool = _pool_of(features)
            for method in names:
                measures = _rounds(pool, features, labels, method, seed)
                rows.append({"variant": f"{balance}: {method}", "seed": seed, "measures": measures})
        return rows

    rows = _over_seeds(study, "+".join(names), measure, cache(study.features))
    write_table(study, rows)
    groups: dict[str, dict[str, np.ndarray]] = {}
    for variant, measures in summarise(rows).items():
        balance, method = variant.split(": ")
        points = [(int(title.split()[0]), *x) for title, x in measures.items() if "labels" in title]
        groups.setdefault(balance, {})[method] = np.array(points)
    plots.save(plots.bands(groups, "Labels", "Mean recall (%)"), study.workdir / "plot.png")


def _rounds(
    pool: Pool, features: np.ndarray, labels: np.ndarray, method: str, seed: int
) -> dict[str, float]:
    """Each round asks for as many labels as there are classes."""
    budget, measures, memory = len(set(labels)), {}, None
    known: dict[int, str] = {}
    graph = neighbour_graph(features) if method == methods.AUTO else None
    for number in range(1, _ROUNDS + 1):
        if graph:
            rows = list(known)
            picks = next_rows(graph, features[rows], labels[rows], budget, excluded=rows, seed=seed)
        else:
            round_ = Round(pool, known, budget, seed)
            starting = method in methods.NEED_LABELS and len(set(known.values())) < 2
            memory = methods.choose("typiclust" if starting else method, round_, memory)
            picks = round_.picks
        known = known | {index: str(labels[index]) for index in picks}
        measures[f"{number * budget} labels"] = _accuracy(features, labels, list(known))
    if memory:
        measures["Pruned (%)"] = 100 - 100 * float(
            np.mean([x["alive"] for x in memory["learners"]])
        )
    return measures


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width, in points."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return 100 * float(np.abs(np.bincount(which, correct - confidence)).sum() / len(correct))


def predict(study: Study) -> None:
    """What predict delivers: accuracy, calibration, and telling unknown classes apart."""
    head, apply = parts.head(DEFAULT_HEAD), jax.jit(decision.Rule.apply, static_argnums=1)

    def measure(all_features: np.ndarray, all_labels: np.ndarray, seed: int) -> list[Row]:
        chosen = _draw_pool(all_labels, seed)
        features, labels = all_features[chosen], all_labels[chosen]
        classes, pool, rows = np.array(list(dict.fromkeys(labels))), _pool_of(features), []

        def assess(name: str, picks: list[int], known: np.ndarray, refine: bool = False) -> None:
            found, indices = np.unique(labels[picks], return_inverse=True)
            rule, _ = decision.fit_rule(head, features[picks], indices)
            if refine:
                rule = rule._replace(fitted=refined(head, features[picks], indices, features))
            chances, likeness = jax.device_get(apply(rule, head, features))
            rest = ~np.isin(np.arange(len(labels)), picks)
            familiar = np.isin(labels, known)
            correct = (found[chances.argmax(axis=1)] == labels)[rest & familiar]
            measures = {
                "Accuracy (%)": 100 * float(correct.mean()),
                "Calibration error": calibration_error(
                    chances.max(axis=1)[rest & familiar], correct
                ),
            }
            if not familiar.all():
                marked = likeness < rule.threshold
                measures["AUROC (%)"] = 100 * roc_auc_score(familiar[rest], likeness[rest])
                measures["Unknown caught (%)"] = 100 * float(marked[~familiar].mean())
                measures["Known lost (%)"] = 100 * float(marked[rest & familiar].mean())
            rows.append({"variant": name, "seed": seed, "measures": measures})

        for method in ("random", "typiclust"):
            round_ = Round(pool, {}, 2 * len(classes), seed)
            methods.choose(method, round_)
            assess(f"2 a class, {method}", round_.picks, classes)
        assess("2 a class, typiclust, refined", round_.picks, classes, refine=True)
        half = classes[: len(classes) // 2]
        five_each = [int(row) for label in half for row in np.flatnonzero(labels == label)[:5]]
        assess("5 each for half the classes", five_each, half)
        return rows

    report(study, _over_seeds(study, "predict", measure, cache(study.features)))
