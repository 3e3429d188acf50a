"""IWAL's bound on a problem whose answer is known: a threshold on a line."""

from typing import Any

import numpy as np

from experiments.studies.study import Study, report
from ulda_jax.selection import VersionSpace

# The true boundary is at 0.5, and a tenth of the labels are flipped.
POINTS = np.linspace(0, 1, 200)
LABELS = ((POINTS > 0.5) ^ (np.arange(200) % 10 == 0)).astype(int)
_STEPS = (POINTS[:, None] > np.linspace(0, 1, 21)).astype(float)
STEP_LOSSES = np.stack([_STEPS, 1 - _STEPS], axis=-1)  # [point, hypothesis, label]
BEST = 10
_DRAWS = 1000
_SCALES = {"1": 1.0, "0.25": 0.25, "0.1": 0.1}


def simulate(
    seed: int, draws: int, losses: np.ndarray, most_labels: float = np.inf, **pruning: Any
) -> tuple[VersionSpace, int]:
    """The version space, and how many labels it asked for. Without `pruning` it never prunes."""
    random, space, asked = np.random.default_rng(seed), VersionSpace.start(losses.shape[1]), 0
    for draw, point in enumerate(random.integers(len(POINTS), size=draws)):
        probability = space.query_probability(losses[point])
        space = space.after_draw(probability)
        if random.random() < probability:
            space = space.after_label(losses[point, :, LABELS[point]], probability)
            asked += 1
        if pruning and draw % 10 == 0:
            space = space.pruned(**pruning)
        if asked >= most_labels:
            break
    return space, asked


def bounds(study: Study) -> None:
    """What IWAL prunes, keeps and asks for at each scale, among 21 thresholds on a line."""
    rows = []
    for name, scale in _SCALES.items():
        for seed in study.seeds:
            space, asked = simulate(seed, _DRAWS, STEP_LOSSES, scale=scale)
            measures = {
                "Hypotheses left": float(space.alive.sum()),
                "Best kept (%)": 100.0 * space.alive[BEST],
                f"Labels in {_DRAWS:,} draws": float(asked),
            }
            rows.append({"variant": name, "seed": seed, "measures": measures})
    report(study, rows)
