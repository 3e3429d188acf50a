"""Studies of the defaults for a user's own images: what they reach, and how they scale."""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from experiments.studies import field_sets
from experiments.studies.study import Row, Study, report
from experiments.support.display import Bars
from ulda_jax import fit_classifier, load_model, propagation, suggest
from ulda_jax._base.files import atomic
from ulda_jax.images.folders import Folder, scan
from ulda_jax.labelling.adapter import adapt
from ulda_jax.labels.tables import write_table
from ulda_jax.store.combined import AnyModel

_BUDGET = 30
_RESNET = "timm/resnet18.a1_in1k"
_SIZES = 20_000, 200_000


class Variant(NamedTuple):
    model: str = ""  # the study's own, or else the default
    method: str = "auto"
    head: str = "auto"
    refine: bool = False
    adapted: bool = False
    rounds: int = 1  # among which the budget is shared


VARIANTS = {
    "defaults": Variant(),
    "three_rounds": Variant(rounds=3),
    "random_picks": Variant(method="random"),
    "cosine_head": Variant(head="cosine"),
    "adapter": Variant(adapted=True),
    "resnet18": Variant(_RESNET, "typiclust", "cosine"),
    "resnet18_refined": Variant(_RESNET, "typiclust", "cosine", refine=True),
}


def fields(study: Study) -> None:
    """suggest --budget=30 and then predict, on five sets or on --data, a folder per class."""
    folders = {name: scan(path) for name, path in field_sets.folders(study).items()}
    models, rows = cache(load_model), []
    for name in study.chosen(VARIANTS):
        variant = VARIANTS[name]
        model = models(variant.model or study.model)
        scores: dict[int, dict[str, dict[str, float]]] = defaultdict(dict)
        for field, folder in folders.items():
            scratch = study.workdir / "parts" / field
            used = cache(partial(_adapted, model, folder, scratch, variant.adapted))
            for seed in study.seeds:
                settings = (variant, model.digest, folder.path, len(folder.entries))
                trial = partial(_trial, variant, used, folder, seed, scratch / "labels.csv")
                scores[seed][field] = study.remembered(f"{field}/{name}_{seed}", settings, trial)
            print(f"{name}: {field}", flush=True)
        rows += [_row(name, seed, by_field) for seed, by_field in scores.items()]
    report(study, rows)


def _adapted(model: AnyModel, folder: Folder, scratch: Path, adapted: bool) -> AnyModel:
    """One adapter serves every seed."""
    if not adapted:
        return model
    features, paths = adapt(model, folder, progress=Bars())
    with atomic(scratch / "adapted.npz") as draft, draft.open("wb") as file:
        np.savez(file, features=features, paths=paths)
    return load_model(scratch / "adapted.npz")


def _trial(
    variant: Variant, used: Callable[[], AnyModel], folder: Folder, seed: int, table: Path
) -> dict[str, float]:
    """The folders' names answer `suggest`, and score the images that it did not ask for."""
    model, truth = used(), {entry.name: entry.label for entry in folder.entries}
    asked: list[str] = []
    for _ in range(variant.rounds):
        budget, labels = _BUDGET // variant.rounds, [table] if asked else []
        asked += suggest(
            model, folder, budget, labels=labels, method=variant.method, seed=seed, progress=Bars()
        )
        write_table(table, ("path", "label"), ((path, truth[path]) for path in asked))
    found = {truth[path] for path in asked}
    said = dict.fromkeys(truth, min(found))  # all that the labels of one class can say
    if len(found) > 1:
        classifier = fit_classifier(model, table, folder, head=variant.head, refine=variant.refine)
        said = {row.path: row.label for row in classifier.predict(folder)}
    rest = sorted(truth.keys() - set(asked))
    true, predicted = [truth[path] for path in rest], [said[path] for path in rest]
    return {
        "balanced": 100 * balanced_accuracy_score(true, predicted),
        "plain": 100 * accuracy_score(true, predicted),
        "found": 100 * len(found) / len(set(truth.values())),
    }


def _row(variant: str, seed: int, by_field: dict[str, dict[str, float]]) -> Row:
    measures = {field: scores["balanced"] for field, scores in by_field.items()}
    titles = {"balanced": "Mean", "plain": "Plain accuracy", "found": "Classes found"}
    for key, title in titles.items():
        measures[title] = float(np.mean([scores[key] for scores in by_field.values()]))
    return {"variant": variant, "seed": seed, "measures": measures, "fields": by_field}


def scale(study: Study) -> None:
    """Time and memory of the method and head auto, on 20,000 and 200,000 synthetic features."""
    width, rows = load_model(study.model).feature_size, []
    for size in study.chosen(map(str, _SIZES)):
        for seed in study.seeds:
            random = np.random.default_rng(seed)
            labels, centres = random.integers(10, size=int(size)), random.normal(size=(10, width))
            with TemporaryFile() as file:  # as the feature cache gives them
                pool = np.memmap(file, np.float32, "w+", shape=(len(labels), width))
                for piece in np.array_split(np.arange(len(pool)), 100):
                    pool[piece] = random.normal(centres[labels[piece]], 3)
                tracemalloc.start()  # which slows things, so the times are of a second run
                _timed(pool, labels)
                peak = {"Peak allocated (MB)": tracemalloc.get_traced_memory()[1] / 1e6}
                tracemalloc.stop()
                measures = _timed(pool, labels) | peak
            rows.append({"variant": size, "seed": seed, "measures": measures})
    report(study, rows)


def _timed(pool: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    times = [time.perf_counter()]
    graph = propagation.neighbour_graph(pool)
    times.append(time.perf_counter())
    picks = propagation.next_rows(graph, pool[:0], labels[:0], _BUDGET)
    times.append(time.perf_counter())
    classes, indices = np.unique(labels[picks], return_inverse=True)
    linear = propagation.fit_auto(graph, pool[picks], indices).linear
    times.append(time.perf_counter())
    pieces = np.array_split(pool, len(pool) // 1024 + 1)
    said = np.concatenate([propagation.score(linear, piece).argmax(axis=1) for piece in pieces])
    times.append(time.perf_counter())
    titles = (f"{stage} (ms)" for stage in ("Graph", "Picks", "Fit", "Scores"))
    accuracy = {"Accuracy (%)": 100 * float(np.mean(classes[said] == labels))}
    return dict(zip(titles, 1000 * np.diff(times), strict=True)) | accuracy
