"""The benchmarks, and any folder of classes, as uint8 arrays."""

from ulda_jax.data.arrays import LabelledImages, load

__all__ = ["LabelledImages", "load"]
