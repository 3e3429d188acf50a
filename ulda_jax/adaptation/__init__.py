"""ULDA on a published transformer's last blocks, from a folder's own images and with no labels.

`ulda_jax.adapt` does all of it. `tune` is the same on an array of pixels, with no cache.
"""

from ulda_jax.adaptation.folders import adapt_or_keep
from ulda_jax.adaptation.recipe import Recipe
from ulda_jax.adaptation.tuning import tune
from ulda_jax.adaptation.weighing import half_scales, tuned_share

__all__ = ["Recipe", "adapt_or_keep", "half_scales", "tune", "tuned_share"]
