"""Ways of choosing which images to label. Each is a `Method`: from a `Round` to a `Choice`.

`choose` runs one by name and makes its picks cover the user's groups. `more_like` searches a pool
for more of one kind.
"""

from ulda_jax.selection.methods import METHODS, NEED_LABELS, WITH_STATE, check_method, choose
from ulda_jax.selection.rounds import Choice, Method, Round
from ulda_jax.selection.similar import more_like
from ulda_jax.selection.version_space import VersionSpace

__all__ = [
    "METHODS",
    "NEED_LABELS",
    "WITH_STATE",
    "Choice",
    "Method",
    "Round",
    "VersionSpace",
    "check_method",
    "choose",
    "more_like",
]
