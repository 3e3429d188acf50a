"""Charts. They use no pyplot, so they need no screen and leave no global state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from ulda_jax._base.files import atomic
from ulda_jax.store.metrics import Metrics

_HELD_OUT = {"val_accuracy": "validation", "label_accuracy": "your labels, left out in turn"}


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, path: Path) -> None:
    with atomic(path) as draft:
        figure.savefig(draft, dpi=120)


def panels(count: int, width: float = 5.0, height: float = 3.8) -> tuple[Figure, list[Axes]]:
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
    """Loss, and accuracy on training episodes against held-out classes."""
    figure, (loss, accuracy) = panels(2)
    for number, (run, rows) in enumerate(runs.items()):
        colour, prefix = f"C{number}", f"{literal(run)}: " if len(runs) > 1 else ""
        loss.plot(*_series(rows, "loss"), color=colour)
        accuracy.plot(
            *_series(rows, "accuracy"), color=colour, alpha=0.6, label=f"{prefix}training"
        )
        for name, title in _HELD_OUT.items():
            if (points := _series(rows, name)).size:
                accuracy.plot(*points, "o--", color=colour, markersize=4, label=prefix + title)
    loss.set(xlabel="Step", ylabel="Loss")
    accuracy.set(xlabel="Step", ylabel="Accuracy (%)")
    accuracy.legend(fontsize="small")
    return figure


def against_epochs(runs: Mapping[str, np.ndarray]) -> Figure:
    """Each run's rows are (epoch, mean loss, accuracy on validation)."""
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
    """A panel for each data set, with a line for each run's rows of (images seen, accuracy)."""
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
    """A panel for each measure, whose rows are each name's mean and the half-width around it."""
    figure, axes = panels(len(measures), 4.2, 1.3 + 0.32 * len(names))
    for panel, (title, values) in zip(axes, measures.items(), strict=True):
        panel.errorbar(values[:, 0], range(len(names)), xerr=values[:, 1], fmt="o", capsize=3)
        panel.set_yticks(range(len(names)), map(literal, names) if panel is axes[0] else [])
        panel.set(xlabel=title, ylim=(len(names) - 0.5, -0.5))
    return figure


def bands(groups: Mapping[str, Mapping[str, np.ndarray]], x_label: str, y_label: str) -> Figure:
    """A panel for each group, with a line for each of its arrays of (x, mean, half-width) rows."""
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
    """`accuracy` has a mean and a half-width for each name."""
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
