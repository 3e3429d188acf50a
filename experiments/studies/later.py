"""The methods that came after ULDA, side by side."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax

from experiments.studies.study import Row, Study, report, result_row
from experiments.studies.training import trained
from experiments.support.display import Bars
from ulda_jax import Config, UldaError, evaluation, geometry, load_model
from ulda_jax.analysis import Evaluator

METHODS = ("simclr", "byol", "unisiam", "beclr", "distil")
_TEACHER = "unisiam"


def _config(study: Study, name: str, seed: int) -> Config:
    """Each run is scored afterwards, so that a change of episodes trains nothing again."""
    recipes = [f"method_{name}.flags"] if name in METHODS else []
    config = study.config(*recipes, seed=seed, eval_episodes=0, eval_split="val")
    config = replace(config, eval_ways=(5,), eval_shots=(1,))
    if name == "untrained":
        return replace(config, epochs=0, minutes=0.0)
    if name == "distil":
        return replace(config, teacher=study.model or str(_run(study, _TEACHER, seed)))
    return config


def _run(study: Study, name: str, seed: int) -> Path:
    trained(study, name, _config(study, name, seed))
    return study.workdir / name / f"seed{seed}"


def _score(name: str, path: Path, config: Config) -> Row:
    evaluator = Evaluator(path, split=config.eval_split, backbone=config.backbone, progress=Bars())
    tasks: dict[str, Any] = {"ways": config.eval_ways, "shots": config.eval_shots}
    tasks |= {"queries": config.eval_queries, "episodes": config.eval_episodes}
    results = [x._asdict() for h in ("cosine", "opta") for x in evaluator.few_shot(h, **tasks)]
    row = result_row(name, config.seed, results)
    probe, title = evaluation.linear_probe(evaluator.features, evaluator.labels), "Linear probe (%)"
    row["measures"][title], row["intervals"][title] = probe.accuracy, probe.ci95
    rank = geometry.effective_rank(jax.numpy.asarray(evaluator.features))
    return row | {"notes": {"Rank": float(rank)}}


def methods(study: Study) -> None:
    """The recipe, SimCLR, BYOL, UniSiam, BECLR and distillation, scored by cosine and OpTA."""
    if not study.config().eval_episodes:
        raise UldaError("This study needs eval_episodes of 1 or more.")
    rows = []
    for name in study.chosen(["untrained", "recipe", *METHODS]):
        for seed in study.seeds:
            print(f"\n{name}, seed {seed}", flush=True)
            path, scoring = _run(study, name, seed), study.config(seed=seed)
            digest = load_model(path, backbone=scoring.backbone).digest
            score = partial(_score, name, path, scoring)
            rows.append(study.remembered(f"{name}_seed{seed}_scores", (scoring, digest), score))
        jax.clear_caches()
    report(study, rows)
