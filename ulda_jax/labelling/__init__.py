"""From a project's labels to a classifier, its predictions, and the files that hold them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ulda_jax.reporting.page import ACCURACIES
    from ulda_jax.workflows.comparison import Comparison
    from ulda_jax.workflows.results import (
        Results,
        check_output,
        report_html,
        write_classifier,
        write_results,
    )

__all__ = [
    "ACCURACIES",
    "Comparison",
    "Results",
    "check_output",
    "report_html",
    "write_classifier",
    "write_results",
]
# They take a `Project`, which is built on this package, so they are written above it.
_HOMES = {"ACCURACIES": "reporting.page", "Comparison": "workflows.comparison"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"ulda_jax.{_HOMES.get(name, 'workflows.results')}"), name)
