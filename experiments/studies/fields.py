"""What the untuned defaults reach on a user's own images, beside their alternatives."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from experiments.studies import field_sets
from experiments.studies.study import Row, Study, report
from experiments.support.display import Bars
from ulda_jax import Project, embed, load_model
from ulda_jax.files import atomic
from ulda_jax.images import Folder, scan
from ulda_jax.store import AnyModel

_BUDGET = 30
_CLASS_TOKEN = 384  # the default model's first features


class Variant(NamedTuple):
    model: str = ""  # the study's own, or else the default
    method: str = "auto"
    head: str = "auto"
    rounds: int = 1  # among which the budget is shared
    columns: int | None = None  # how many of the features to keep


VARIANTS = {
    "defaults": Variant(),
    "class_token": Variant("default", columns=_CLASS_TOKEN),
    "three_rounds": Variant(rounds=3),
    "random_picks": Variant(method="random"),
    "cosine_head": Variant(head="cosine"),
    "resnet18": Variant("timm/resnet18.a1_in1k"),
    "best": Variant("best"),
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
            file = study.workdir / "parts" / field / f"{name}.npz"
            used = cache(partial(_changed, model, folder, variant, file))
            for seed in study.seeds:
                settings = (variant, model.digest, folder.path, len(folder.entries))
                trial = partial(_trial, variant, used, folder, seed)
                scores[seed][field] = study.remembered(f"{field}/{name}_{seed}", settings, trial)
            print(f"{name}: {field}", flush=True)
        rows += [_row(name, seed, by_field) for seed, by_field in scores.items()]
    report(study, rows)


def _changed(model: AnyModel, folder: Folder, variant: Variant, file: Path) -> AnyModel:
    """Features that the variant changes are stored, and serve every seed."""
    if not variant.columns:
        return model
    features, paths = embed(model, folder, progress=Bars())
    with atomic(file) as draft, draft.open("wb") as stream:
        np.savez(stream, features=features[:, : variant.columns], paths=paths)
    return load_model(file)


def _trial(
    variant: Variant, used: Callable[[], AnyModel], folder: Folder, seed: int
) -> dict[str, float]:
    """The folders' names answer `suggest`, and score the images that it did not ask for."""
    truth = {entry.name: entry.label for entry in folder.entries}
    project = Project(
        folder, model=used(), seed=seed, head=variant.head, adapt=False, progress=Bars()
    )
    asked: list[str] = []
    for _ in range(variant.rounds):
        asked += map(str, project.suggest(_BUDGET // variant.rounds, method=variant.method))
        project.label({path: truth[path] for path in asked})
    found = {truth[path] for path in asked}
    said = dict.fromkeys(truth, min(found))  # all that the labels of one class can say
    if len(found) > 1:
        predictions = project.predict()
        said = dict(zip(predictions["path"], predictions["label"], strict=True))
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
