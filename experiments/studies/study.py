"""What every study is given, and how its measurements are summarised."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from experiments.support import options
from experiments.support.display import Bars, table
from experiments.support.flagfiles import RECIPES
from ulda_jax import Config, Model, UldaError, data
from ulda_jax.analysis import Evaluator, plots
from ulda_jax.files import write_json, write_text
from ulda_jax.store import load_network, warn_if_labels_leak

ROWS = "results.json"
Row = dict[str, Any]
"""A `variant`, a `seed`, and `measures` by name. It may also have `intervals` and `notes`."""


class Study(NamedTuple):
    files: list[Path]  # the base recipe
    typed: dict[str, Any]  # settings from the command line, which outrank any recipe
    seeds: Sequence[int]
    only: Sequence[str]
    model: str
    workdir: Path

    def config(self, *recipes: str, **settings: Any) -> Config:
        base = options.recipe(*(self.files or [RECIPES / "mini.flags"]), *recipes)
        changes: dict[str, Any] = {"eval_split": "val", **self.typed, **settings}
        return dataclasses.replace(base, **changes)

    def chosen(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        if unknown := set(self.only) - set(names):
            raise UldaError(
                f"There is no variant '{min(unknown)}'. Choose from {', '.join(names)}."
            )
        return [name for name in names if name in self.only or not self.only]

    def load_model(self) -> Model:
        if not self.model:
            raise UldaError("This study needs --model, whose features it works on.")
        warn_if_labels_leak(self.model, self.config().data)
        return load_network(self.model, image_size=self.typed.get("image_size", 0))

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """The model's features of the evaluation split, or of a whole folder, and their classes."""
        evaluator = self.evaluator()
        return evaluator.features, evaluator.labels

    def evaluator(self) -> Evaluator:
        config = self.config()
        scored = partial(
            Evaluator, self.load_model(), config.data, data_dir=config.data_dir, progress=Bars()
        )
        whole = scored()
        return whole if whole.split == "train" else scored(split=config.eval_split)

    def remembered(self, name: str, settings: object, compute: Callable[[], Any]) -> Any:
        """Keep a part's result in the workdir, so that a study resumes."""
        path = self.workdir / "parts" / f"{name}.json"
        if path.exists() and (stored := json.loads(path.read_bytes()))["settings"] == repr(
            settings
        ):
            return stored["result"]
        result = compute()
        write_json(path, {"settings": repr(settings), "result": result})
        return result


def load_split(config: Config, split: str, model: Model | None = None) -> data.LabelledImages:
    """Images of the recipe's data, as the model sees them, or else as the recipe does."""
    how = model.preprocessing if model else config.preprocessing
    return data.load(
        config.data,
        split,
        how.size,
        channels=how.channels,
        invert=how.invert,
        pixel_range=how.pixel_range,
        bands=how.bands,
        pad=how.pad,
        data_dir=config.data_dir,
        progress=Bars(),
    )


def summarise(rows: Sequence[Row]) -> dict[str, dict[str, tuple[float, float]]]:
    """For each variant and measure, the mean and the half-width of its 95% interval.

    The interval is over seeds. With one seed it is that run's own, over episodes.
    """
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["variant"]].append(row)

    def interval(runs: list[Row], measure: str) -> tuple[float, float]:
        values = [run["measures"][measure] for run in runs]
        if len(runs) == 1:
            return values[0], runs[0].get("intervals", {}).get(measure, 0.0)
        return float(np.mean(values)), float(stats.t.ppf(0.975, len(runs) - 1) * stats.sem(values))

    return {
        name: {m: interval(runs, m) for m in runs[0]["measures"]} for name, runs in grouped.items()
    }


def write_table(study: Study, rows: Sequence[Row]) -> None:
    notes = {row["variant"]: row.get("notes", {}) for row in rows}
    text = table(
        {"Variant": name}
        | {measure: f"{mean:.1f} ± {margin:.1f}" for measure, (mean, margin) in measures.items()}
        | {title: f"{x:.3g}" if isinstance(x, float) else x for title, x in notes[name].items()}
        for name, measures in summarise(rows).items()
    )
    write_json(study.workdir / ROWS, {"rows": rows})
    write_text(study.workdir / "table.md", text + "\n")
    print(f"\n{text}\n")


def report(study: Study, rows: Sequence[Row]) -> None:
    """The table, and a plot with a panel for each measure."""
    write_table(study, rows)
    summary = summarise(rows)
    missing = (np.nan, np.nan)
    measures = {
        measure: np.array([values.get(measure, missing) for values in summary.values()])
        for measure in dict.fromkeys(m for values in summary.values() for m in values)
    }
    plots.save(plots.intervals(list(summary), measures), study.workdir / "plot.png")


def _title(result: dict[str, float]) -> str:
    kind = ", transductive" * bool(result.get("transductive"))
    queries = ", unbalanced" * bool(result.get("dirichlet"))
    return f"{result['ways']}-way {result['shots']}-shot{kind}{queries} (%)"


def result_row(variant: str, seed: int, results: Iterable[dict[str, float]]) -> Row:
    titled = {_title(result): result for result in results}
    return {
        "variant": variant,
        "seed": seed,
        "measures": {title: result["accuracy"] for title, result in titled.items()},
        "intervals": {title: result["ci95"] for title, result in titled.items()},
    }
