"""What tuning on a folder adds to the default model, on the five sets and three harder ones."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import recall_score

from experiments.studies import field_sets, finding
from experiments.studies.study import Study, report
from experiments.support.display import Bars
from ulda_jax import adapt, embed, load_model, propagation
from ulda_jax.adaptation import Recipe, folders, half_scales, tuned_share
from ulda_jax.images import scan
from ulda_jax.store.combined import AnyModel

VARIANTS = {"frozen": None, "tuned": Recipe(), "plain_support": Recipe(plain_support=True)}
_ROUNDS = 30, 170
_KEPT = 0.85  # of a set, drawn anew for each seed


def tuning(study: Study) -> None:
    """Accuracy at 30 and 200 labels, and search, with and without adapt. Each set is tuned once."""
    found: dict[tuple[str, int], dict[str, float]] = {}
    model = load_model(study.model)
    for field, path in field_sets.folders(study, field_sets.ALL).items():
        for name in study.chosen(VARIANTS):
            settings = VARIANTS[name], model.digest, str(path), list(study.seeds)
            measure = partial(_measure, study, path, VARIANTS[name])
            for title, seed, value in study.remembered(f"{field}/{name}", settings, measure):
                found.setdefault((f"{title}: {name}", seed), {})[field] = value
            print(f"{name}: {field}", flush=True)
    rows = [
        {"variant": variant, "seed": seed, "measures": x | {"Mean": np.mean(list(x.values()))}}
        for (variant, seed), x in sorted(found.items())
    ]
    report(study, rows)


def _measure(study: Study, path: Path, recipe: Recipe | None) -> list[tuple[str, int, float]]:
    model, folder = load_model(study.model), scan(path)
    if recipe:
        model = adapt(model, folder, recipe=recipe, progress=Bars())
    features, paths = embed(model, folder, progress=Bars())
    labels = np.unique([str(x).rpartition("/")[0] for x in paths], return_inverse=True)[1]
    sample = list(folders.in_random_order(folder, 0, Bars()).values())[: Recipe().images]
    unseen = ~np.isin(paths, [entry.name for entry in sample])
    return [
        (title, seed, value)
        for seed in study.seeds
        for title, value in _scores(model, np.array(features), labels, unseen, seed)
    ]


def _scores(
    model: AnyModel, features: np.ndarray, labels: np.ndarray, unseen: np.ndarray, seed: int
) -> Iterator[tuple[str, float]]:
    """Balanced accuracies on the images with no label, and on those that tuning never saw too."""
    yield "Search", finding.found_in_rounds(features, labels, seed, looks=50)["5 rounds"]
    kept = np.random.default_rng(seed).permutation(len(labels))[: round(_KEPT * len(labels))]
    pool, truth = features[kept], labels[kept]
    graph = propagation.neighbour_graph(pool)
    rows: list[int] = []
    for budget in _ROUNDS:
        budget = min(budget, len(pool) // 2)
        rows += propagation.next_rows(
            graph, pool[rows], truth[rows], budget, excluded=rows, seed=seed
        )
        classes, indices = np.unique(truth[rows], return_inverse=True)
        said = np.full(len(labels), classes[0])
        if len(classes) > 1:
            scales = half_scales(model, tuned_share(model, pool[rows], indices))
            weighed = propagation.neighbour_graph(pool, duplicates=graph.duplicates, scales=scales)
            linear = propagation.fit_auto(weighed, pool[rows], indices).linear
            said = classes[propagation.score(linear, features).argmax(axis=1)]
        rest = ~np.isin(np.arange(len(labels)), kept[rows])
        for ending, scored in (("", rest), (", unseen", rest & unseen)):
            if scored.sum() >= (100 if ending else 1):
                true = labels[scored]
                recall = recall_score(true, said[scored], labels=np.unique(true), average="macro")
                yield f"{len(rows)} labels{ending}", 100 * float(recall)
