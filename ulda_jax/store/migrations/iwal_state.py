"""IWAL's state, as it lies beside the table of a round."""

from typing import Any

VERSION = 2


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Bring a stored state up to today's version.

    Args:
        state: As parsed from its file.

    Returns:
        The same state in version `VERSION`.
    """
    return _from_version_1(state) if state["format_version"] == 1 else state


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It kept no sum of probabilities. Taking each as 1 widens the bound, so that still holds."""
    learners = [x | {"probability_sum": float(x["seen"])} for x in state["learners"]]
    return state | {"format_version": 2, "scale": 1.0, "learners": learners}
