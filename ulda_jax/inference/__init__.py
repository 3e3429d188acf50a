"""From the answers for a random sample to figures about the whole, with 95% intervals.

`accuracy` is the share of answers that are right, `shares` corrects predicted class shares by the
sample, and `rows_to_check` says how much checking brings a table to a stated accuracy.
`unanswered_bounds` estimates the rest of a folder in which people have also answered rows of their
own choice. All take an answer that is missing as NaN, and hold whatever it would have been.
"""

from ulda_jax.inference.proportions import Estimate, accuracy
from ulda_jax.inference.stratified import balanced_accuracy, shares
from ulda_jax.inference.target import rows_to_check
from ulda_jax.inference.unanswered import difference, unanswered_bounds, unanswered_rates

__all__ = [
    "Estimate",
    "accuracy",
    "balanced_accuracy",
    "difference",
    "rows_to_check",
    "shares",
    "unanswered_bounds",
    "unanswered_rates",
]
