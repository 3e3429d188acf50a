"""Charts. They use no pyplot, so they need no screen and leave no global state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from ulda_jax._base.files import atomic
from ulda_jax.store.metrics import Metrics


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics.

    Args:
        text: A name that a chart will show.

    Returns:
        The text with its dollar signs escaped.
    """
    return text.replace("$", r"\$")


def with_ways(name: str, rows: Sequence[Metrics]) -> str:
    """Name a curve of validation accuracy, which compares only with one of as many ways.

    Args:
        name: What the curve is called.
        rows: The run's metrics.

    Returns:
        The name, and the ways if the run logged them.
    """
    ways = {row["val_ways"] for row in rows if "val_ways" in row}
    return f"{name} ({max(ways):g}-way)" if ways else name


def save(figure: Figure, path: Path) -> None:
    """Write a chart, whole or not at all.

    Args:
        figure: The chart.
        path: The file, local or in a bucket. Its ending chooses the format.
    """
    with atomic(path) as draft:
        figure.savefig(draft, dpi=120)


def panels(count: int, width: float = 5.0, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    """Start a chart of panels side by side, in the style that the others have.

    Args:
        count: How many panels.
        width: Each one's width, in inches.
        height: And its height.

    Returns:
        The figure and its panels.
    """
    figure = Figure((width * count, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def _series(rows: Sequence[Metrics], name: str) -> np.ndarray:
    """Steps and values, averaged into about a hundred points."""
    points = np.array([(row["step"], row[name]) for row in rows if name in row]).reshape(-1, 2)
    groups = np.array_split(points, min(len(points), 100)) if len(points) else []
    return np.array([group.mean(axis=0) for group in groups]).reshape(-1, 2).T


def curves(runs: Mapping[str, Sequence[Metrics]]) -> Figure:
    """Chart the loss, and the accuracy on training episodes and on held-out classes, by step.

    Args:
        runs: Each run's rows of metrics, by its name.

    Returns:
        The figure.
    """
    figure, (loss, accuracy) = panels(2)
    for number, (run, rows) in enumerate(runs.items()):
        colour, prefix = f"C{number}", f"{literal(run)}: " if len(runs) > 1 else ""
        loss.plot(*_series(rows, "loss"), color=colour)
        accuracy.plot(
            *_series(rows, "accuracy"), color=colour, alpha=0.6, label=f"{prefix}training episodes"
        )
        held_out = {
            "val_accuracy": with_ways("validation", rows),
            "label_accuracy": "your labels, left out in turn",
        }
        for name, title in held_out.items():
            if (points := _series(rows, name)).size:
                accuracy.plot(*points, "o--", color=colour, markersize=4, label=prefix + title)
    loss.set(xlabel="Step", ylabel="Loss")
    accuracy.set(xlabel="Step", ylabel="Accuracy (%)")
    accuracy.legend(fontsize="small")
    return figure


def against_epochs(runs: Mapping[str, np.ndarray]) -> Figure:
    """Chart runs' loss and validation accuracy by epoch.

    Args:
        runs: Each run's rows of (epoch, mean loss, accuracy), by its name.

    Returns:
        The figure.
    """
    figure, axes = panels(2)
    titles = ("Mean training loss", "1-shot accuracy on validation (%)")
    for column, (panel, title) in enumerate(zip(axes, titles, strict=True), 1):
        for run, rows in runs.items():
            panel.plot(rows[:, 0], rows[:, column], "o-", markersize=4, label=literal(run))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.set(xlabel="Epoch", ylabel=title)
    axes[0].legend(fontsize="small")
    return figure


def against_images(groups: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Chart validation accuracy against the images seen, with a panel for each data set.

    Args:
        groups: By data set and then by run, rows of (images seen, accuracy).

    Returns:
        The figure.
    """
    figure, axes = panels(len(groups))
    for panel, (data, runs) in zip(axes, groups.items(), strict=True):
        for run, points in runs.items():
            panel.semilogx(*points.T, "o-", markersize=4, label=literal(run))
        # The default labels of a log axis run into each other when it spans about a decade.
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.set(
            title=literal(data), xlabel="Images seen", ylabel="1-shot accuracy on validation (%)"
        )
        panel.legend(fontsize="small")
    return figure


def intervals(names: Sequence[str], measures: Mapping[str, np.ndarray]) -> Figure:
    """Chart means with their intervals, with a panel for each measure.

    Args:
        names: What is compared, from the top down.
        measures: By title, a row of (mean, half-width) for each name.

    Returns:
        The figure.
    """
    figure, axes = panels(len(measures), 4.2, 1.3 + 0.32 * len(names))
    for panel, (title, values) in zip(axes, measures.items(), strict=True):
        panel.errorbar(values[:, 0], range(len(names)), xerr=values[:, 1], fmt="o", capsize=3)
        panel.set_yticks(range(len(names)), map(literal, names) if panel is axes[0] else [])
        panel.set(xlabel=title, ylim=(len(names) - 0.5, -0.5))
    return figure


def bands(groups: Mapping[str, Mapping[str, np.ndarray]], x_label: str, y_label: str) -> Figure:
    """Chart lines within their intervals, with a panel for each group.

    Args:
        groups: By panel and then by line, rows of (x, mean, half-width).
        x_label: The title of the horizontal axes.
        y_label: And of the vertical.

    Returns:
        The figure.
    """
    figure, axes = panels(len(groups), 5.0, 4.2)
    for panel, (title, lines) in zip(axes, groups.items(), strict=True):
        for name, rows in lines.items():
            x, mean, margin = rows.T
            panel.plot(x, mean, "o-", markersize=4, label=name)
            panel.fill_between(x, mean - margin, mean + margin, alpha=0.12)
        panel.set(title=title, xlabel=x_label, ylabel=y_label)
    axes[0].legend(fontsize="small")
    return figure


def against_shift(
    names: Sequence[str], accuracy: np.ndarray, shifts: Mapping[str, Sequence[float]]
) -> Figure:
    """Chart accuracy against the shift between support and query, with a panel for each measure.

    Args:
        names: The pairs of augmentations.
        accuracy: A row of (mean, half-width) for each name.
        shifts: By the measure's title, a value for each name.

    Returns:
        The figure.
    """
    figure, axes = panels(len(shifts), 4.0, 4.8)
    for panel, (title, values) in zip(axes, shifts.items(), strict=True):
        for number, (name, x, (y, margin)) in enumerate(zip(names, values, accuracy, strict=True)):
            panel.errorbar(x, y, margin, fmt="osD^v"[number % 5], capsize=2, label=literal(name))
        panel.set(xlabel=title, ylabel="Accuracy (%)")
    handles = axes[0].get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside lower center", ncols=3, fontsize="small", title="support / query"
    )
    return figure
