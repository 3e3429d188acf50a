"""Pictures of what the network sees."""

from collections.abc import Mapping

import jax
import numpy as np
from matplotlib.figure import Figure

from ulda_jax._base.types import Episode
from ulda_jax.analysis.plots import literal, panels
from ulda_jax.analysis.shift import view_features
from ulda_jax.episodes.viewing import Pipeline
from ulda_jax.store.model import Model


def _grid(images: np.ndarray, rows: list[str], columns: list[str]) -> Figure:
    """Show `images[rows, columns, H, W, C]` in ±1. Mixing can leave that range, and is clipped."""
    figure = Figure((1.15 * len(columns) + 0.6, 1.15 * len(rows) + 0.4), layout="constrained")
    for (row, column), cell in np.ndenumerate(
        figure.subplots(len(rows), len(columns), squeeze=False)
    ):
        cell.imshow(np.clip(images[row, column] / 2 + 0.5, 0, 1), cmap="gray", vmin=0, vmax=1)
        cell.set(xticks=[], yticks=[], ylabel="" if column else rows[row])
        cell.set_title("" if row else literal(columns[column]), fontsize="small")
    return figure


def operators(pipelines: Mapping[str, Pipeline], images: np.ndarray, seed: int) -> Figure:
    """Draw what each operator does, in a column beside the originals.

    Args:
        pipelines: By the title of their column.
        images: A few, as uint8.
        seed: Decides the views.

    Returns:
        The figure.
    """
    shown = {"original": Pipeline(), **pipelines}
    columns = [jax.jit(p)(jax.random.key(seed), images[:, None])[0] for p in shown.values()]
    return _grid(np.stack(columns, axis=1), [""] * len(images), list(shown))


def episode(one: Episode) -> Figure:
    """Draw an episode as the network sees it: each class's support views, then its queries.

    Args:
        one: A single episode.

    Returns:
        The figure.
    """
    ways = one.targets.shape[1]
    support, query = (np.reshape(x, (ways, -1, *x.shape[1:])) for x in (one.support, one.query))
    columns = ["support"] * support.shape[1] + ["query"] * query.shape[1]
    return _grid(
        np.concatenate([support, query], axis=1), [f"class {i + 1}" for i in range(ways)], columns
    )


def tsne(
    model: Model, recipes: Mapping[str, tuple[Pipeline, Pipeline]], images: np.ndarray, seed: int
) -> Figure:
    """Draw where many support and query views of a few images lie, in a network's features.

    Args:
        model: The network.
        recipes: The support's and the query's pipelines, by the title of their panel.
        images: A few, as uint8.
        seed: Decides the views and the layout.

    Returns:
        The figure.
    """
    from sklearn.manifold import TSNE

    figure, axes = panels(len(recipes), 5.0, 4.6)
    sets = np.broadcast_to(images, (30, *images.shape))
    colours = [f"C{image}" for _ in sets for image in range(len(images))]
    for panel, (title, pair) in zip(axes, recipes.items(), strict=True):
        features = np.stack([view_features(model, p, sets, seed + i) for i, p in enumerate(pair)])
        points = TSNE(random_state=seed).fit_transform(features.reshape(-1, features.shape[-1]))
        support, query = np.split(points, 2)
        panel.scatter(
            support[:, 0], support[:, 1], s=22, c=colours, marker="o", alpha=0.7, label="support"
        )
        panel.scatter(query[:, 0], query[:, 1], s=26, c=colours, marker="x", label="query")
        panel.set(title=literal(title), xticks=[], yticks=[])
    legend = figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        title="One colour for each image",
    )
    for handle in filter(None, legend.legend_handles):
        handle.set(color="black")
    return figure
