"""Draw a figure.

ulda visualize --figure=episode --flagfile=mini.flags

operators  each augmentation on a few images of the recipe's data (Figure 3)
episode    one training episode of the recipe, as the network sees it
curves     training against held-out accuracy for --runs (Figure 4)
epochs     loss and validation accuracy by epoch, for --runs and a --reference table
progress   validation accuracy against images seen, for --runs
shift      accuracy against shift, from the augmentation study in --runs (Figure 6)
tsne       support and query views in the features of --model (Figure 7)
"""

import dataclasses
import json

import jax
import numpy as np
from absl import flags
from matplotlib.figure import Figure

from experiments.studies.study import ROWS, load_split, summarise
from experiments.studies.training import SHIFT_TITLES
from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars
from experiments.support.flagfiles import Given
from ulda_jax import Config, UldaError, episodes
from ulda_jax.analysis import epochs, galleries, plots
from ulda_jax.data import open_dataset
from ulda_jax.files import as_path
from ulda_jax.recipes import parts
from ulda_jax.store import load_network, read_metrics, read_record
from ulda_jax.training import build_sampler


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "figure", None, f"One of {', '.join(FIGURES)}.")
    options.define(values, "runs", (), "Run folders, or a study's folder for shift.")
    text = f"For epochs: a table of {', '.join(epochs.COLUMNS)}, to draw beside the runs."
    options.define(values, "reference", "", text)
    options.define(values, "model", "", "The model whose features tsne shows.")
    options.define(values, "output", "", "A .png, .pdf or .svg file. Default: FIGURE.png.")
    options.define_config(values)


def _five_images(config: Config) -> np.ndarray:
    pixels = load_split(config, "train").images
    return pixels[np.asarray(episodes.pretext(len(pixels), 5)(jax.random.key(config.seed)))[:, 0]]


def _operators(values: flags.FlagValues, config: Config) -> Figure:
    config = dataclasses.replace(config, view_size=0)  # beside the originals, at their size
    names = [*parts.operators(config), *config.support_augment, *config.query_augment]
    pipelines = {name: parts.pipeline([name], config) for name in names}
    return galleries.operators(pipelines, _five_images(config), config.seed)


def _episode(values: flags.FlagValues, config: Config) -> Figure:
    pool = open_dataset(config.data, config.data_dir).load("train", config.preprocessing, Bars())
    sampler = build_sampler(config, pool)
    indices_key, views_key, step_key = jax.random.split(jax.random.key(config.seed), 3)
    images = pool.pixels[np.asarray(sampler.draw(sampler.init(indices_key), indices_key))]
    return galleries.episode(jax.jit(parts.views(config))(views_key, images, step_key))


def _metrics(values: flags.FlagValues) -> dict[str, list[dict[str, float]]]:
    runs = {run: read_metrics(as_path(run)) for run in values.runs}
    if empty := [run for run, rows in runs.items() if not rows]:
        raise UldaError(f"{empty[0]} has no metrics: it is not a run folder, or took no step.")
    if not runs:
        raise UldaError("Give the run folders as --runs=A,B.")
    return runs


def _curves(values: flags.FlagValues, config: Config) -> Figure:
    return plots.curves(_metrics(values))


def _epochs(values: flags.FlagValues, config: Config) -> Figure:
    curves = {}
    for run, rows in _metrics(values).items():
        curve = epochs.of_run(rows, read_record(as_path(run)).config.steps_per_epoch)
        if not len(curve):
            raise UldaError(f"{run} has not finished an epoch.")
        curves[plots.with_ways(run, rows)] = curve
    if values.reference:
        table = epochs.of_table(path := as_path(values.reference))
        # The whole of a far longer curve would squeeze the runs into a corner.
        curves[path.name] = table[table[:, 0] <= 3 * max(map(len, curves.values()))]
    return plots.against_epochs(curves)


def _progress(values: flags.FlagValues, config: Config) -> Figure:
    groups: dict[str, dict[str, np.ndarray]] = {}
    for run, rows in _metrics(values).items():
        stored = read_record(as_path(run)).config
        points = [(row["step"], row["val_accuracy"]) for row in rows if "val_accuracy" in row]
        if not points:
            raise UldaError(f"{run} has no accuracy on validation classes to draw.")
        curve = np.array(points) * [stored.images_per_step, 1]
        groups.setdefault(stored.data, {})[plots.with_ways(run, rows)] = curve
    return plots.against_images(groups)


def _shift(values: flags.FlagValues, config: Config) -> Figure:
    if len(values.runs) != 1:
        raise UldaError("Give the augmentation study's folder as --runs.")
    path = as_path(values.runs[0]) / ROWS
    rows = json.loads(path.read_bytes()).get("rows", [])
    shifts = {row["variant"]: row["notes"] for row in rows if row.get("notes")}
    if not shifts:
        raise UldaError(f"{path} has no shifts. Run the augmentation study with --model.")
    accuracy = np.array([next(iter(measures.values())) for measures in summarise(rows).values()])
    columns = {title: [shift[title] for shift in shifts.values()] for title in SHIFT_TITLES}
    return plots.against_shift(list(shifts), accuracy, columns)


def _tsne(values: flags.FlagValues, config: Config) -> Figure:
    if not values.model:
        raise UldaError("tsne needs --model, whose features it shows.")
    pairs = [(("ta",), ("ta",)), (config.support_augment, config.query_augment)]
    recipes = {
        f"support {'+'.join(support) or 'none'}, query {'+'.join(query) or 'none'}": (
            parts.pipeline(support, config),
            parts.pipeline(query, config),
        )
        for support, query in pairs
    }
    return galleries.tsne(load_network(values.model), recipes, _five_images(config), config.seed)


FIGURES = {
    "operators": _operators,
    "episode": _episode,
    "curves": _curves,
    "epochs": _epochs,
    "progress": _progress,
    "shift": _shift,
    "tsne": _tsne,
}


def run(values: flags.FlagValues, _: Given) -> None:
    if values.figure not in FIGURES:
        raise UldaError(f"There is no figure '{values.figure}'. Choose from {', '.join(FIGURES)}.")
    output = options.output_path(values.output or f"{values.figure}.png", ".png", ".pdf", ".svg")
    plots.save(FIGURES[values.figure](values, options.config_from(values)), output)
    print(f"Wrote {output}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
