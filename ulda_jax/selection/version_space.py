"""Importance-weighted active learning over a finite set of hypotheses, with losses in 0..1.

After Beygelzimer, Dasgupta and Langford (2009). The bound is that of Cao et al.'s survey.

After t draws with query probabilities p, a hypothesis is pruned if its weighted risk is more than
2Δ above the lowest, where Δ = (√(L·Σp) + L) / t and L = ln(t·|H|/δ). That is wider than any loss
for the first few dozen draws.
"""

from typing import NamedTuple

import numpy as np

FAILURE_PROBABILITY = 0.05


def slack(
    seen: int, probability_sum: float, hypotheses: int, failure: float = FAILURE_PROBABILITY
) -> float:
    """How far above the lowest weighted risk a hypothesis may lie and survive: 2Δ."""
    log = np.log(seen * hypotheses / failure)
    return 2 * float(np.sqrt(probability_sum * log) + log) / seen


class VersionSpace(NamedTuple):
    """The hypotheses that may still be the best, and the evidence on each.

    Attributes:
        seen: How many images were drawn, whether queried or not.
        weighted_losses: For each hypothesis, the sum over queries of loss / probability.
        alive: Which hypotheses have not been pruned.
        probability_sum: Over all draws. It bounds the variance of the risks.
    """

    seen: int
    weighted_losses: np.ndarray
    alive: np.ndarray
    probability_sum: float = 0.0

    @classmethod
    def start(cls, hypotheses: int) -> "VersionSpace":
        """Begin with no evidence.

        Args:
            hypotheses: How many there are.

        Returns:
            A version space that holds them all.
        """
        return cls(0, np.zeros(hypotheses), np.ones(hypotheses, bool))

    @property
    def risks(self) -> np.ndarray:
        """Each hypothesis's mean loss, unbiased for the differences between survivors."""
        return self.weighted_losses / max(self.seen, 1)

    def query_probability(self, losses: np.ndarray) -> float:
        """Decide how likely an image is to be asked for.

        Args:
            losses: On that image, as `[hypotheses, possible labels]`.

        Returns:
            The survivors' widest disagreement.
        """
        return float(np.ptp(losses[self.alive], axis=0).max())

    def after_draw(self, probability: float) -> "VersionSpace":
        """Count an image that was drawn, whether or not it is then asked for.

        Args:
            probability: Of asking for it.

        Returns:
            The new version space.
        """
        return self._replace(seen=self.seen + 1, probability_sum=self.probability_sum + probability)

    def after_label(self, losses: np.ndarray, probability: float) -> "VersionSpace":
        """Count an answer.

        Args:
            losses: Each hypothesis's, given the answer.
            probability: With which the image was asked for.

        Returns:
            The new version space.
        """
        return self._replace(weighted_losses=self.weighted_losses + losses / probability)

    def pruned(self, scale: float = 1.0, failure: float = FAILURE_PROBABILITY) -> "VersionSpace":
        """Drop the hypotheses that are clearly worse than the best.

        Args:
            scale: Multiplies the bound. Below 1 it prunes sooner, and gives up the guarantee.
            failure: At a scale of 1, the most probability that the best is ever dropped.

        Returns:
            The new version space.
        """
        if not self.seen:
            return self
        margin = scale * slack(self.seen, self.probability_sum, len(self.alive), failure)
        bound = self.risks[self.alive].min() + margin
        return self._replace(alive=self.alive & (self.risks <= bound))
