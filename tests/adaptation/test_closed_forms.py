import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

from tests.helpers import SAMPLES
from ulda_jax import load_model
from ulda_jax.adaptation import joining, operators, tuned_share


@pytest.mark.parametrize(
    ("shape", "safe"),
    [
        ("###|#..|##.", []),
        ("###|.#.|.#.", ["flip"]),
        ("#.#|###|#.#", ["flip", "vertical_flip"]),
        (".#.|###|.#.", ["flip", "vertical_flip", "turn"]),
    ],
)
def test_only_operators_that_leave_images_typical_are_safe(shape, safe):
    ink = np.array([[x == "#" for x in row] for row in shape.split("|")])
    pixels = ink[..., None] + np.random.default_rng(0).normal(1, 0.3, (512, 3, 3, 1))
    accuracies = operators.detection_accuracies(lambda x: x.reshape(len(x), -1), pixels)
    assert operators.safe_operators(accuracies) == safe


def test_damping_whitens_by_what_views_change_and_keeps_mean_and_spread():
    random = np.random.default_rng(0)
    features = random.normal(1, 1, (300, 4))
    views = features + random.normal(size=(2, 300, 4)) @ random.normal(size=(4, 4))
    found = joining.damping(features, views)
    within = (views[0] - views[1]).T @ (views[0] - views[1])
    expected = fractional_matrix_power(within + np.trace(within) / 4 * np.eye(4), -0.5)
    np.testing.assert_allclose(found["matrix"] / found["matrix"][0, 0], expected / expected[0, 0])
    damped = features @ found["matrix"] + found["offset"]
    np.testing.assert_allclose(damped.mean(axis=0), features.mean(axis=0))
    assert damped.var(axis=0).sum() == pytest.approx(features.var(axis=0).sum())


def test_labels_give_the_weight_to_the_half_that_knows_them():
    model, random = load_model(SAMPLES / "model_v1.safetensors"), np.random.default_rng(0)
    labels = np.arange(120) % 4
    noise, knowing = random.normal(size=(2, 120, 48))
    knowing += 2 * np.eye(48)[labels]
    assert tuned_share(model, np.hstack([noise, knowing]), labels) > 0.5
    assert tuned_share(model, np.hstack([knowing, noise]), labels) < 0.5
    assert tuned_share(model, np.hstack([knowing, noise])[:4], labels[:4]) == 0.5
