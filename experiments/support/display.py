"""Progress bars and tables."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from tabulate import tabulate
from tqdm import tqdm


def bar(**options: Any) -> "tqdm[Any]":
    # A log file gets a line now and then, not ten a second.
    return tqdm(dynamic_ncols=True, mininterval=0.1 if sys.stderr.isatty() else 10, **options)


class Bars:
    """A `Progress` that shows one bar at a time."""

    def __init__(self) -> None:
        self._task = ""
        self._bar: tqdm[Any] | None = None

    def __call__(self, task: str, done: int, total: int) -> None:
        if self._bar is None or task != self._task:
            self._task, self._bar = task, bar(desc=task, total=total, unit=" images", leave=False)
        self._bar.update(done - self._bar.n)
        if done >= total:
            self._bar.close()
            self._bar = None


def table(rows: Iterable[Mapping[str, object]]) -> str:
    return tabulate(list(rows), headers="keys", tablefmt="github", disable_numparse=True)


def results_table(results: Iterable[Mapping[str, float]]) -> str:
    return table(
        {
            "Ways": result["ways"],
            "Shots": result["shots"],
            "Accuracy (%)": f"{result['accuracy']:.2f} ± {result['ci95']:.2f}",
            "Episodes": result["episodes"],
            "Inference": "transductive" if result.get("transductive") else "inductive",
        }
        | ({"Queries": f"Dirichlet({result['dirichlet']:g})"} if result.get("dirichlet") else {})
        for result in results
    )
