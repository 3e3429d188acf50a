"""Principal axes. Importing scikit-learn's would take longer than building a whole graph."""

import numpy as np
from jaxtyping import Float

from ulda_jax.propagation.linear import Features


def principal_axes(centred: Features, most: int) -> Float[np.ndarray, "features axes"]:
    """Find the directions of greatest variance, by subspace iteration.

    Args:
        centred: Points whose mean is zero.
        most: How many axes to find, if the points have that many.

    Returns:
        Orthonormal columns, the widest first.
    """
    count = min(most, *centred.shape)
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], count + 20), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    within = centred @ basis
    return basis @ np.linalg.eigh(within.T @ within)[1][:, ::-1][:, :count]
