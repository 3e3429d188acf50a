"""The `.ulda` file of an exported classifier."""

from typing import Any

import numpy as np

from ulda_jax.store.checkpoints import Flat

Stored = tuple[dict[str, Any], Flat]


def version_1_to_2(description: dict[str, Any], arrays: Flat) -> Stored:
    """Version 1 had no tags, kept no labels, and had one threshold for all classes."""
    return description | {"tagged": False, "given": []}, arrays | {
        "rule/offsets": np.zeros((), "f")
    }


def version_2_to_3(description: dict[str, Any], arrays: Flat) -> Stored:
    """Version 2 said nothing of what made it, or of where its networks came from."""
    unnamed = {"name": "", "revision": ""}
    others = [network | unnamed for network in description.get("combine", [])]
    return description | unnamed | {"combine": others, "made_by": None}, arrays


def version_3_to_4(description: dict[str, Any], arrays: Flat) -> Stored:
    """Version 3 named each labelled file, and kept no examples to go on from."""
    answers: dict[str, list[Any]] = {}
    for _, digest, *answer in description["given"]:
        answers.setdefault(digest[:16], []).append(answer)
    # Copies of one file with different labels were told apart by their paths.
    given = [[d, *same[0]] for d, same in answers.items() if all(x[0] == same[0][0] for x in same)]
    return description | {"given": given, "spread": 0.0, "refined": False}, arrays


def upgraded(description: dict[str, Any], arrays: Flat) -> Stored:
    """A file's content, of any version, as the newest version holds it."""
    migrations = version_1_to_2, version_2_to_3, version_3_to_4
    for migration in migrations[description["format_version"] - 1 :]:
        description, arrays = migration(description, arrays)
    return description, arrays
