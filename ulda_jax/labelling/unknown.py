"""Moved to `propagation.unknown`."""

from ulda_jax.propagation.class_extents import least_cosines as least_cosines
