"""Classifying with the help of unlabelled images. NumPy and SciPy alone, so nothing compiles.

`neighbour_graph` links the images, `spread_labels` carries a few labels along the links, and
`fit_linear` distils the result into a classifier of single images, which `score` applies.
`fit_auto` does all that, and leans on the labels alone where the graph does not help.
`next_rows` chooses the images to label, and `duplicate_groups` finds near-duplicates.
"""

from ulda_jax.propagation.auto import Fit, fit_auto
from ulda_jax.propagation.duplicates import duplicate_groups
from ulda_jax.propagation.graph import Graph, neighbour_graph
from ulda_jax.propagation.linear import Linear, fit_linear, score
from ulda_jax.propagation.picking import next_rows
from ulda_jax.propagation.spreading import spread_labels
from ulda_jax.propagation.unknown import Detectors, fit_detectors

__all__ = [
    "Detectors",
    "Fit",
    "Graph",
    "Linear",
    "duplicate_groups",
    "fit_auto",
    "fit_detectors",
    "fit_linear",
    "neighbour_graph",
    "next_rows",
    "score",
    "spread_labels",
]
