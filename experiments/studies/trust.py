"""Whole labelling runs, from suggestions to the report, with every figure set against the truth."""

import shutil
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.studies import field_sets
from experiments.studies.study import Row, Study, report
from experiments.studies.users import TARGET, USERS, Scene
from experiments.support.display import Bars
from ulda_jax import Project, UldaWarning, embed, load_model
from ulda_jax.images import counted

_SETS = ("seedlings", "steel", "solar 5%", "blood", "miniImageNet", "solar bursts")
_SITES, _RUNS_A_FOLDER, _MOST_IMAGES, _RARE = 3, 10, 800, 0.008
_FRAMES, _JITTER = 4, 0.2  # a burst's mean length, and its frames' spread, of the nearest scene's


class Images(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Images":
        return Images(self.features[rows], self.labels[rows])


def sets(study: Study, wanted: list[str]) -> Iterator[tuple[str, Images]]:
    """The features of `--data`, or else of the `wanted` sets of the study fields."""
    model = load_model(study.model)
    folders = field_sets.folders(study, (name.split()[0] for name in wanted))
    for name in study.chosen(folders if study.typed.get("data") else wanted):
        features, paths = embed(model, folders[name.split()[0]], progress=Bars())
        yield name, Images(np.asarray(features), np.array([Path(x).parent.name for x in paths]))


def trust(study: Study) -> None:
    """How often the report's intervals hold the truth, for users who behave in many ways."""
    rows: list[Row] = []
    # Every user works on the first set, and one who follows the docs on each.
    variants = [f"{_SETS[0]} {user}" for user in USERS] + [f"{x} docs" for x in _SETS[1:]]
    chosen = [variant.rpartition(" ") for variant in study.chosen(variants)]
    for name, images in sets(study._replace(only=()), list(dict.fromkeys(x[0] for x in chosen))):
        users = [user for set_, _, user in chosen if set_ == name or name not in _SETS]
        runs = defaultdict[str, list[dict[str, Any]]](list)
        for start in study.seeds[::_RUNS_A_FOLDER]:
            seeds = [seed for seed in study.seeds if 0 <= seed - start < _RUNS_A_FOLDER]
            for user in dict.fromkeys(users):
                compute = partial(simulate, name, user, images, seeds, study.workdir / "scratch")
                settings = seeds, images.features.sum()
                runs[user] += study.remembered(f"{name}_{user}_{start}", settings, compute)
            print(f"{name}: {counted(seeds[-1] + 1, 'run')}", flush=True)
        rows += [row for user, some in runs.items() for row in rows_of(f"{name} {user}", some)]
    report(study, rows)


def simulate(
    name: str, user: str, images: Images, seeds: Sequence[int], scratch: Path
) -> list[dict[str, Any]]:
    """One user's runs on one folder, drawn from `images`. The rest stand for new images."""
    random = np.random.default_rng(seeds[0])
    folder, fresh, shares = _draw(name, user, images, random)
    weights = np.zeros(len(fresh.labels))
    for label, share in shares.items():
        there = fresh.labels == label
        weights[there] = share / max(there.sum(), 1)
    first_season = len(folder.labels) // 2
    if "season" in user:
        folder, fresh, weights = _with_a_second_season(folder, fresh, weights, random)
    count, classes = len(folder.labels), np.unique(folder.labels, return_inverse=True)[1]
    # A site has more of some classes than of others.
    sites = np.where(random.random(count) < 0.3, classes, random.integers(0, _SITES, count))
    shutil.rmtree(scratch, ignore_errors=True)
    scene, runs = Scene(*folder, sites % _SITES, first_season, scratch), []
    for seed in seeds:
        with warnings.catch_warnings(action="ignore", category=UldaWarning):
            project = USERS[user](scene, seed)
            found = _measure(project, scene, fresh, weights, unknown=user == "unknown")
        runs.append(found | {"seed": seed})
    return runs


def _draw(
    name: str, user: str, images: Images, random: np.random.Generator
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
        shares, size = dict(zip(names, (0.05, 0.95), strict=True)), 500
    if user == "rare":
        others = (1 - _RARE) / (1 - shares[names[0]])
        shares = {x: _RARE if x == names[0] else share * others for x, share in shares.items()}
    if name.endswith("5%") or user == "rare":
        some = [order[images.labels[order] == x][: round(size * s)] for x, s in shares.items()]
        chosen = np.concatenate(some)
    folder, fresh = images.take(chosen), images.take(np.setdiff1d(order, chosen))
    if name.endswith("bursts"):
        gaps = np.sort([np.linalg.norm(folder.features - x, axis=1) for x in folder.features])[:, 1]
        folder = folder.take(
            np.repeat(np.arange(len(chosen)), random.geometric(1 / _FRAMES, len(chosen)))
        )
        step = _JITTER * np.median(gaps) / np.sqrt(2 * folder.features.shape[1])
        folder = Images(random.normal(folder.features, step).astype(np.float32), folder.labels)
    return folder, fresh, shares


def _with_a_second_season(
    folder: Images, fresh: Images, weights: np.ndarray, random: np.random.Generator
) -> tuple[Images, Images, np.ndarray]:
    """The folder's second half looks different, and mostly lacks half of the classes."""
    half, scarce = len(folder.labels) // 2, np.unique(folder.labels)[::2]
    spread = folder.features.std(axis=0)
    shift = random.normal(0, spread)

    def later(images: Images) -> Images:
        features = random.normal(images.features + shift, spread / 2)
        return Images(features.astype(np.float32), images.labels)

    def chance(images: Images) -> np.ndarray:
        return np.where(np.isin(images.labels, scarce), 0.25, 1.0)

    def joined(first: Images, second: Images) -> Images:
        return Images(*map(np.concatenate, zip(first, second, strict=True)))

    rest = folder.take(np.arange(half, len(folder.labels)))
    rest = rest.take(np.flatnonzero(random.random(len(rest.labels)) < chance(rest)))
    folder, second = joined(folder.take(np.arange(half)), later(rest)), weights * chance(fresh)
    weights = np.r_[weights * half, second / second.sum() * len(rest.labels)]
    return folder, joined(fresh, later(fresh)), weights / weights.sum()


def _measure(
    project: Project, scene: Scene, fresh: Images, weights: np.ndarray, unknown: bool
) -> dict[str, Any]:
    rows, classifier, truth = (
        project.predict(unknown=unknown).rows,
        project.classifier(),
        scene.truth,
    )
    right = np.array([row.label for row in rows]) == truth
    if "audit" not in (found := scene.report(project, unknown)):
        return {"figures": {}}
    said = np.array(classifier.classes)[classifier.scores(fresh.features).best]
    truths = {
        "table": right.mean(),
        "predicted": np.mean([x for x, row in zip(right, rows, strict=True) if not row.given] or 1),
        "new_images": weights @ (said == fresh.labels) / weights.sum(),
    }
    pairs = {f"{key}/": (x, truths[key]) for key, x in found["accuracy"].items()}
    pairs |= {f"shares/{c}": (x, np.mean(truth == c)) for c, x in found["shares"].items()}
    at = {site: scene.sites == int(site) for site in found["groups"]}
    for site, group in found["groups"].items():
        pairs |= {f"groups/{site}": (x, right[at[site]].mean()) for x in group["accuracy"].values()}
        for c, x in group["shares"].items():
            pairs[f"groups/{site} {c}"] = x, np.mean(truth[at[site]] == c)
    for c, x in found["contrast"]["shares"].items():
        first, second = (np.mean(truth[at[site]] == c) for site in found["contrast"]["groups"])
        pairs[f"differences/{c}"] = x, first - second
    accuracy, queue = float(right.mean()), found["target"]["paths"]
    right[queue] = True
    return {
        "figures": {
            key: [x["value"], x["low"], x["high"], float(true)] for key, (x, true) in pairs.items()
        },
        "accuracy": accuracy,
        "met": bool((accuracy if scene.has_checked else right.mean()) >= TARGET - 1e-9),
        "work": len(queue) / len(rows),
    }


def rows_of(name: str, runs: list[dict[str, Any]]) -> list[Row]:
    """A figure that is not shown counts for nothing. The notes say how many runs had none."""
    held, widths = defaultdict[str, list[bool]](list), defaultdict[str, list[float]](list)
    for run in runs:
        for key, (_, low, high, true) in run["figures"].items():
            held[key].append(low - 1e-9 <= true <= high + 1e-9)
            widths[key.partition("/")[0]].append(100 * (high - low))
    notes: dict[str, Any] = {"No figures": sum(not run["figures"] for run in runs)}
    for kind in ("table", "predicted", "new_images", "shares", "groups", "differences"):
        flags = [x for key, some in held.items() if key.startswith(f"{kind}/") for x in some]
        notes[kind] = f"{np.mean(flags):.1%}, {np.mean(widths[kind]):.1f} wide" if flags else ""
    common = [key for key in held if 2 * len(held[key]) >= len(runs)]
    worst = min(common, key=lambda key: np.mean(held[key]), default="")
    notes["Worst interval"] = worst and f"{worst.strip('/')}: {np.mean(held[worst]):.1%}"
    titles = {"accuracy": "Right (%)", "met": "Target met (%)", "work": "To check (%)"}
    return [
        {
            "variant": name,
            "seed": run["seed"],
            "measures": {title: 100 * float(run.get(key, np.nan)) for key, title in titles.items()},
            "notes": notes,
        }
        for run in [run for run in runs if run["figures"]] or runs
    ]
