import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.preprocessing import normalize

from tests.helpers import SAMPLES
from ulda_jax import load_model, propagation
from ulda_jax.adaptation import half_scales, joining, operators, tuned_share
from ulda_jax.store.combined import together


@pytest.mark.parametrize(
    ("shape", "safe"),
    [
        ("###|#..|##.", []),
        ("###|.#.|.#.", ["flip"]),
        ("###|#..|###", ["vertical_flip"]),
        ("#.#|###|#.#", ["flip", "vertical_flip", "turn"]),
        (".#.|###|.#.", ["flip", "vertical_flip", "turn"]),
    ],
)
def test_images_with_a_right_way_round_bear_only_what_leaves_them_typical(shape, safe):
    ink = np.array([[x == "#" for x in row] for row in shape.split("|")])
    pixels = ink[..., None] + np.random.default_rng(0).normal(1, 0.3, (512, 3, 3, 1))
    accuracies = operators.detection_accuracies(lambda x: x.reshape(len(x), -1), pixels)
    assert operators.safe_operators(accuracies) == safe


def test_damping_whitens_by_what_views_change():
    random = np.random.default_rng(0)
    changes = random.normal(size=(2, 300, 4)) @ random.normal(size=(4, 4))
    views = random.normal(1, 1, (300, 4)) + changes
    found = joining.damping(views)
    within = (views[0] - views[1]).T @ (views[0] - views[1])
    expected = fractional_matrix_power(within + np.trace(within) / 4 * np.eye(4), -0.5)
    np.testing.assert_allclose(found / found[0, 0], expected / expected[0, 0])


def test_a_share_changes_how_the_halves_divide_the_variance_and_not_its_sum(model):
    tuned = load_model(SAMPLES / "model_v1.safetensors")
    squares = half_scales(together([model, tuned]), 0.9) ** 2
    expected = np.repeat([1, 0.2, 1.8], [model.feature_size, 48, 48])
    np.testing.assert_allclose(squares, expected, rtol=1e-6)


def test_scales_are_as_if_the_features_had_them():
    """All are of one length, before and after, since only directions count."""
    random, labels = np.random.default_rng(0), np.arange(200) % 3
    halves = normalize((random.normal(size=(2, 200, 8)) + 2 * np.eye(8)[labels]).reshape(400, 8))
    pool, scales = np.hstack(np.split(halves, 2)), np.sqrt(np.repeat([0.2, 1.8], 8))

    def outputs(pool, **options):
        graph = propagation.neighbour_graph(pool, duplicates=np.arange(200), **options)
        linear = propagation.fit_auto(graph, pool[:12], labels[:12], spread=0.5).linear
        return propagation.score(linear, pool)

    np.testing.assert_allclose(outputs(pool, scales=scales), outputs(pool * scales), atol=1e-3)
    assert np.abs(outputs(pool) - outputs(pool * scales)).max() > 0.1


def test_labels_give_the_weight_to_the_half_that_knows_them():
    model, random = load_model(SAMPLES / "model_v1.safetensors"), np.random.default_rng(0)
    labels = np.arange(120) % 4
    noise, knowing = random.normal(size=(2, 120, 48))
    knowing += 2 * np.eye(48)[labels]
    assert tuned_share(model, np.hstack([noise, knowing]), labels) > 0.5
    assert tuned_share(model, np.hstack([knowing, noise]), labels) < 0.5
    assert tuned_share(model, np.hstack([knowing, noise])[:4], labels[:4]) == 0.5
    assert tuned_share(model, knowing[:0], labels[:0]) == 0.5
    many = np.arange(1400) % 120
    assert tuned_share(model, np.hstack([noise, knowing])[many], labels[many]) >= 0.5
