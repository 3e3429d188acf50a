"""Studies of which images to label: each method, and starting before a folder is embedded."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from experiments.studies import field_sets
from experiments.studies.study import Row, Study, report
from experiments.support.display import Bars
from ulda_jax import embed, load_model, propagation, selection
from ulda_jax.propagation import Graph

_ROUNDS = 30, 15, 15
_ALL = 10**9
# Each round as the images embedded so far, and the labels given. At 25 images a second and a label
# every 2 seconds, 10 labels take as long as 500 images.
_STARTS = {
    "30 of all": [(_ALL, 30)],
    "30 of 256": [(256, 30)],
    "3 × 10 of all": [(_ALL, 10)] * 3,
    "3 × 10 from 256": [(256, 10), (750, 10), (1250, 10)],
}


def field_features(study: Study) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each field set's name, its features, and its classes as numbers."""
    model = load_model(study.model)
    for name, folder in field_sets.folders(study).items():
        features, paths = embed(model, folder, progress=Bars())
        classes = [str(path).rpartition("/")[0] for path in paths]
        yield name, np.array(features), np.unique(classes, return_inverse=True)[1]


def by_field(
    study: Study, measure: Callable[[np.ndarray, np.ndarray, int], dict[str, float]]
) -> list[Row]:
    """A row for each variant that `measure` names and each seed, with a column for each set."""
    found: dict[tuple[str, int], dict[str, float]] = {}
    for field, features, labels in field_features(study):
        for seed in study.seeds:
            for variant, value in measure(features, labels, seed).items():
                found.setdefault((variant, seed), {})[field] = value
    return [
        {"variant": variant, "seed": seed, "measures": x | {"Mean": np.mean(list(x.values()))}}
        for (variant, seed), x in found.items()
    ]


def _accuracy(graph: Graph, features: np.ndarray, labels: np.ndarray, rows: Sequence[int]) -> float:
    """Balanced, of the head auto, on the images with no label."""
    classes, indices = np.unique(labels[rows], return_inverse=True)
    said = np.full(len(labels), classes[0])
    if len(classes) > 1:
        linear = propagation.fit_auto(graph, features[rows], indices).linear
        said = classes[propagation.score(linear, features).argmax(axis=1)]
    return 100 * balanced_accuracy_score(np.delete(labels, rows), np.delete(said, rows))


def labelling(study: Study) -> None:
    """Balanced accuracy after 30 and 60 labels by each method of suggest, on the field sets."""

    def measure(features: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
        graph, measures = propagation.neighbour_graph(features), {}
        for method in study.chosen(selection.METHODS):
            rows: list[int] = []
            state = None
            for number, budget in enumerate(_ROUNDS):
                early = method in selection.NEED_LABELS and len(set(labels[rows])) < 2
                names = [str(row) for row in (*range(len(labels)), *rows)]
                known = features, graph, features[rows], labels[rows]
                round_ = selection.Round(*known, budget, rows, seed, names=names, state=state)
                picks, state = selection.choose(round_, "auto" if early else method)
                rows = rows + picks
                if number == len(_ROUNDS) - 1 or not (number or early):
                    title = f"{method}, {sum(_ROUNDS[: number + 1])} labels"
                    measures[title] = _accuracy(graph, features, labels, rows)
        return measures

    report(study, by_field(study, measure))


def early(study: Study) -> None:
    """What it costs to choose the first labels among the images that are embedded so far."""

    def measure(features: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
        order = np.random.default_rng(seed).permutation(len(labels))
        features, labels, measures = features[order], labels[order], {}
        starts = {name: _STARTS[name] for name in study.chosen(_STARTS)}
        sizes = {_ALL} | {size for rounds in starts.values() for size, _ in rounds}
        graphs = {size: propagation.neighbour_graph(features[:size]) for size in sizes}
        for name, rounds in starts.items():
            rows: list[int] = []
            for size, budget in rounds:
                known = graphs[size], features[rows], labels[rows]
                rows += propagation.next_rows(*known, budget, excluded=rows, seed=seed)
            measures[name] = _accuracy(graphs[_ALL], features, labels, rows)
        return measures

    report(study, by_field(study, measure))
