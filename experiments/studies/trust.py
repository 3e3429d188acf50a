"""Whole labelling runs, from suggestions to the report, with every figure set against the truth."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.studies import field_sets
from experiments.studies.frozen import calibration_error
from experiments.studies.study import Row, Study, report
from experiments.support.display import Bars
from ulda_jax import Project, UldaWarning, embed, inference, load_model
from ulda_jax.files import atomic, write_text

_TARGET, _AUDIT, _SITES = 0.95, 200, 3
_RUNS_A_FOLDER, _MOST_IMAGES = 5, 800
_FRAMES, _JITTER = 4, 0.2  # a burst's mean length, and its frames' spread, of the nearest scene's


class Images(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Images":
        return Images(self.features[rows], self.labels[rows])


def sets(study: Study, wanted: list[str]) -> Iterator[tuple[str, Images]]:
    """The features of `--data`, or else of the `wanted` sets of the study fields."""
    model, folders = load_model(study.model), field_sets.folders(study)
    for name in study.chosen(folders if len(folders) == 1 else wanted):
        features, paths = embed(model, folders[name.split()[0]], progress=Bars())
        yield name, Images(np.asarray(features), np.array([x.rpartition("/")[0] for x in paths]))


def trust(study: Study) -> None:
    """How often the report's intervals hold the truth, over whole simulated labelling runs."""
    rows: list[Row] = []
    for name, images in sets(study, ["steel", "solar 5%", "blood", "miniImageNet", "solar bursts"]):
        runs = []
        for start in study.seeds[::_RUNS_A_FOLDER]:
            seeds = [seed for seed in study.seeds if 0 <= seed - start < _RUNS_A_FOLDER]
            compute = partial(simulate, name, images, seeds, study.workdir / "parts")
            runs += study.remembered(f"{name}_{start}", (seeds, images.features.sum()), compute)
            print(f"{name}: {len(runs)} runs", flush=True)
        rows += rows_of(name, runs)
    report(study, rows)


def simulate(
    name: str, images: Images, seeds: Sequence[int], scratch: Path
) -> list[dict[str, Any]]:
    """Runs on one folder, drawn from `images`. The rest stand for new images."""
    random = np.random.default_rng(seeds[0])
    folder, fresh, shares = _draw(name, images, random)
    count, classes = len(folder.labels), np.unique(folder.labels, return_inverse=True)[1]
    # A site has more of some classes than of others.
    sites = (
        np.where(random.random(count) < 0.3, classes, random.integers(0, _SITES, count)) % _SITES
    )
    write_text(
        scratch / "sites.csv", "path,site\n" + "".join(f"{n},{x}\n" for n, x in enumerate(sites))
    )
    with atomic(scratch / "folder.npz") as draft, draft.open("wb") as file:
        np.savez(file, features=folder.features, paths=np.arange(count).astype(str))
    model = load_model(scratch / "folder.npz")
    stand_ins, runs = random.integers(0, 256, (count, 4, 4, 1), np.uint8), []
    first = Project(stand_ins, model=model, metadata=scratch / "sites.csv")
    for seed in seeds:
        project = copy.copy(first)  # which shares the features, their graph and the sites
        project.seed, project.labels = seed, Project(first.folder, model=model).labels
        with warnings.catch_warnings(action="ignore", category=UldaWarning):
            run = _label(project, folder.labels)
            runs.append(
                run | _measure(project, folder.labels, sites, fresh, shares) | {"seed": seed}
            )
    return runs


def _draw(
    name: str, images: Images, random: np.random.Generator
) -> tuple[Images, Images, dict[str, float]]:
    """A folder, new images, and the shares that the classes have among more images like these."""
    order = random.permutation(len(images.labels))
    names, counts = np.unique(images.labels, return_counts=True)
    shares, size = (
        dict(zip(names, counts / len(order), strict=True)),
        min(len(order) // 2, _MOST_IMAGES),
    )
    chosen = order[: size // _FRAMES if name.endswith("bursts") else size]
    if name.endswith("5%"):  # the first class is the defective one
        shares = dict(zip(names, (0.05, 0.95), strict=True))
        chosen = np.concatenate(
            [order[images.labels[order] == x][: round(500 * s)] for x, s in shares.items()]
        )
    folder, fresh = images.take(chosen), images.take(np.setdiff1d(order, chosen))
    if name.endswith("bursts"):
        gaps = np.sort([np.linalg.norm(folder.features - x, axis=1) for x in folder.features])[:, 1]
        folder = folder.take(
            np.repeat(np.arange(len(chosen)), random.geometric(1 / _FRAMES, len(chosen)))
        )
        step = _JITTER * np.median(gaps) / np.sqrt(2 * folder.features.shape[1])
        folder = Images(random.normal(folder.features, step).astype(np.float32), folder.labels)
    return folder, fresh, shares


def _label(project: Project, truth: np.ndarray) -> dict[str, Any]:
    """Suggest twice, accept the surest unseen, review the least sure, and audit."""
    project.label({row: truth[row] for row in project.suggest(30)})
    while len({entry.label for entry in project.answers().entries}) < 2:
        project.label({row: truth[row] for row in project.suggest(10)})
    project.label({row: truth[row] for row in project.suggest(20)})
    rows = sorted(
        (x for x in project.predict().rows if not x.given), key=lambda x: x.confidence or 0
    )
    confidence = np.array([row.confidence for row in rows])
    right = np.array([row.label == truth[row.path] for row in rows])
    accepted, reviewed = len(rows) * (project.seed % 3) // 8, 24 * (project.seed // 3 % 3)
    project.accept(row.path for row in rows[len(rows) - accepted :])
    project.label({row.path: truth[row.path] for row in rows[:reviewed]})
    project.label({row: truth[row] for row in project.audit(_AUDIT)}, audit=True)
    near = np.abs(confidence - 0.9) < 0.05
    return {
        "error": calibration_error(confidence, right),
        "at_90": [int(right[near].sum()), int(near.sum())],
    }


def _measure(
    project: Project, truth: np.ndarray, sites: np.ndarray, fresh: Images, shares: dict[str, float]
) -> dict[str, Any]:
    rows, classifier = project.predict().rows, project.classifier()
    right = np.array([row.label for row in rows]) == truth
    said = np.array(classifier.classes)[classifier.scores(fresh.features).best]
    recalls = {name: np.mean(said[fresh.labels == name] == name) for name in shares}
    found = project.report(target=_TARGET)
    project.group = "site"
    pairs = {
        "Table/": (found["accuracy"]["table"], right.mean()),
        "Predicted/": (found["accuracy"]["predicted"], right[[not x.given for x in rows]].mean()),
        "New images/": (
            found["accuracy"]["new_images"],
            sum(shares[x] * recalls[x] for x in shares),
        ),
    }
    pairs |= {f"Shares/{c}": (x, np.mean(truth == c)) for c, x in found["shares"].items()}
    pairs |= {
        f"Recalls/{c}": (x, right[truth == c].mean()) for c, x in found["audit"]["recalls"].items()
    }
    for site, group in project.report()["groups"].items():
        there = sites == int(site)
        pairs[f"Groups/{site}"] = group["accuracy"]["table"], right[there].mean()
        pairs |= {
            f"Groups/{site} {c}": (x, np.mean(truth[there] == c))
            for c, x in group["shares"].items()
        }
    audit = np.array(project.audit(_AUDIT))
    answers = truth[audit, None] == np.array(list(found["shares"]))
    alone = inference.shares(np.zeros((len(truth), answers.shape[1])), audit, answers)
    fixed, unsure = right.copy(), [not x.given and (x.confidence or 0) < _TARGET for x in rows]
    fixed[found["target"]["paths"]] = True
    return {
        "figures": {
            key: [x["value"], x["low"], x["high"], float(true)] for key, (x, true) in pairs.items()
        },
        "widths": [
            sum(x["high"] - x["low"] for x in found["shares"].values()),
            sum(x.high - x.low for x in map(inference.accuracy, answers.T)),
            sum(x.high - x.low for x in alone),
        ],
        "met": bool(fixed.mean() >= _TARGET - 1e-9),
        "work": [found["target"]["rows"] / len(rows), float(np.mean(unsure))],
    }


def rows_of(name: str, runs: list[dict[str, Any]]) -> list[Row]:
    held: dict[str, list[bool]] = defaultdict(list)
    rows: list[Row] = []
    for run in runs:
        kinds = defaultdict(list)
        for key, (_, low, high, true) in run["figures"].items():
            held[key].append(low - 1e-9 <= true <= high + 1e-9)
            kinds[key.partition("/")[0]].append(held[key][-1])
        ours, binomial, finite = run["widths"]
        measures = {kind: np.mean(flags) for kind, flags in kinds.items()} | {
            "Narrower": 1 - ours / binomial,
            "Narrower than finite": 1 - ours / finite if finite else 0,  # a whole folder audited
            "Target met": run["met"],
            "To check": run["work"][0],
            "Below 0.95": run["work"][1],
        }
        measures = {f"{title} (%)": 100 * float(x) for title, x in measures.items()}
        rows.append(
            {
                "variant": name,
                "seed": run["seed"],
                "measures": measures | {"Calibration error": run["error"]},
            }
        )
    right, near = np.sum([run["at_90"] for run in runs], axis=0)
    worst = min(held, key=lambda key: np.mean(held[key]))
    rows[-1]["notes"] = {
        "Right at 0.9 (%)": 100 * float(right / max(near, 1)),
        "Worst interval": f"{worst.strip('/')}: {np.mean(held[worst]):.1%}",
    }
    return rows
