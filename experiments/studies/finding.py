"""Studies of finding what a folder holds: a rare class, an unknown one, and near-duplicates."""

import io

import numpy as np
from PIL import Image
from sklearn.preprocessing import normalize

from experiments.studies import field_sets
from experiments.studies.choosing import by_field
from experiments.studies.study import Study, report
from experiments.support.display import Bars
from ulda_jax import Project, embed, load_model, propagation, selection

_RARE, _FEWEST = 0.015, 8
_LOOKED_AT, _ROUNDS = 0.04, 5
_PICKS, _PICKS_A_CLASS = 30, 2
_ORIGINALS, _FRAMES = 15, 4


def _with_one_rare(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The shuffled rows of one class, and those of the rest. No seed takes the commonest."""
    classes = np.argsort(np.bincount(labels), kind="stable")[:-1]
    one = labels == classes[seed % len(classes)]
    return np.random.default_rng(seed).permutation(np.flatnonzero(one)), np.flatnonzero(~one)


def _few(members: np.ndarray, rest: np.ndarray) -> np.ndarray:
    return members[: max(round(_RARE * len(rest)), _FEWEST)]


def found_in_rounds(
    features: np.ndarray, labels: np.ndarray, seed: int, looks: int = 0
) -> dict[str, float]:
    """The per cent of a rare class that is found from one label, in one round and in several."""
    members, rest = _with_one_rare(labels, seed)
    rare = len(members := _few(members, rest))
    pool = features[np.r_[members, rest]]
    graph = propagation.neighbour_graph(pool)
    budget, found = looks or max(round(_LOOKED_AT * len(pool)), rare), {}
    for name, rounds in (("one round", 1), (f"{_ROUNDS} rounds", _ROUNDS)):
        seen = np.zeros(1, int)
        for part in np.array_split(np.arange(budget), rounds):
            said = {"members": pool[seen[seen < rare]], "others": pool[seen[seen >= rare]]}
            rows = selection.more_like(pool, graph, pool[:1], len(part), excluded=seen, **said)
            seen = np.r_[seen, rows]
        found[name] = 100 * float(np.sum(seen[1:] < rare)) / (rare - 1)
    return found


def search(study: Study) -> None:
    """How much of a class of 1.5% suggest --like finds from one label, within 4% of the folder."""
    report(study, by_field(study, found_in_rounds))


def unknown(study: Study) -> None:
    """What --unknown flags of a class that is left without labels, and of the others."""

    def measure(features: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
        if labels.max() < 2:  # a classifier needs two classes
            return {}
        members, rest = _with_one_rare(labels, seed)
        few, graph = _few(members, rest), propagation.neighbour_graph(features[rest])
        budget = max(_PICKS, _PICKS_A_CLASS * labels.max())
        picks = rest[propagation.next_rows(graph, features[:0], labels[:0], budget, seed=seed)]
        indices = np.unique(labels[picks], return_inverse=True)[1]
        known = np.setdiff1d(np.flatnonzero(np.isin(labels, labels[picks])), picks)
        cases = {
            "in the folder": (propagation.neighbour_graph(features), members),
            "rare in the folder": (propagation.neighbour_graph(features[np.r_[few, rest]]), few),
            "in new images": (graph, members),
            "with no folder": (None, members),
        }
        shares = {}
        for name, (used, missing) in cases.items():
            directions, threshold, offsets = propagation.fit_detectors(
                features[picks], indices, used
            )
            flagged = (normalize(features) @ directions.T + offsets).max(axis=1) < threshold
            shares[f"caught {name}"] = 100 * float(flagged[missing].mean())
            shares[f"known lost {name}"] = 100 * float(flagged[known].mean())
        return shares

    report(study, by_field(study, measure))


def _saved(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def _frame(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """As from a camera that hardly moves: shifted by up to 2%, with other light and noise."""
    (left, top), (width, height) = random.uniform(0, 0.02, 2), image.size
    box = left * width, top * height, (left + 0.98) * width, (top + 0.98) * height
    pixels = np.asarray(image.resize(image.size, box=box)) * random.uniform(0.97, 1.03)
    pixels += random.normal(0, 2, (height, width, 1))
    return _saved(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), 90)


def duplicates(study: Study) -> None:
    """How many copies and frames count once, and how many distinct images are taken for such."""
    model, rows = load_model(study.model), []
    for field, path in field_sets.folders(study).items():
        features, paths = embed(model, path, progress=Bars())
        files = {x.name: str(x.content) for x in Project(path, model=model).folder.entries}
        lost = 100 - 100 * len(set(propagation.duplicate_groups(features))) / len(features)
        for seed in study.seeds:
            random = np.random.default_rng(seed)
            some = random.permutation(len(features))[:_ORIGINALS]
            images = [Image.open(files[paths[row]]).convert("RGB") for row in some]
            smaller = [x.resize((3 * x.width // 4, 3 * x.height // 4)) for x in images]
            kinds = {
                "Saved again (%)": [_saved(x, 75) for x in images],
                "Resized (%)": [_saved(x, 90) for x in smaller],
                "Frames (%)": [_frame(x, random) for x in images for _ in range(_FRAMES)],
            }
            measures = {"Distinct images merged (%)": lost}
            for title, copies in kinds.items():
                pool = np.concatenate([features, embed(model, copies)[0]])
                groups = propagation.duplicate_groups(pool)
                apart = len(set(groups[[*some, *range(len(features), len(pool))]])) - len(some)
                measures[title] = 100 - 100 * max(apart, 0) / len(copies)
            rows.append({"variant": field, "seed": seed, "measures": measures})
    report(study, rows)
