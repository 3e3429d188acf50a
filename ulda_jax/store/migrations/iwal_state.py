"""IWAL's state, as it lies beside the table of a round."""

from dataclasses import replace
from typing import Any

from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.model import Model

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


def model_of_version_2(model: AnyModel) -> AnyModel | None:
    """Find the model that a state may have begun with, before the default read its patches.

    Args:
        model: As it is loaded today.

    Returns:
        The same networks giving their class tokens alone, or None if they do so already.
    """

    def plain(part: Any) -> Any:
        if not isinstance(part, Model) or "readout" not in part.settings:
            return part
        settings = {name: x for name, x in part.settings.items() if name != "readout"}
        return replace(part, backbone=part.backbone.clone(readout=()), settings=settings)

    older = together([plain(part) for part in model.parts])
    return None if older.digest == model.digest else older
