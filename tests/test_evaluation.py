import jax.numpy as jnp
import numpy as np
import pytest

from ulda_jax import Head, UldaError
from ulda_jax.evaluation import few_shot

LABELS = np.arange(2000) % 10
NOISE = np.random.default_rng(0).standard_normal((2000, 10), np.float32)


def test_scores_are_chance_on_noise_and_perfect_on_separated_classes():
    chance = few_shot(NOISE, LABELS, episodes=1001)
    assert chance.accuracy == pytest.approx(20, abs=0.6)
    assert chance.ci95 == pytest.approx(196 * (0.2 * 0.8 / 75 / 1001) ** 0.5, rel=0.25)
    assert few_shot(NOISE + 50 * np.eye(10)[LABELS], LABELS, episodes=1001)[:5] == (
        5,
        1,
        100,
        0,
        1001,
    )


def test_what_the_classes_are_called_changes_nothing():
    features, names = (
        NOISE + np.eye(10)[LABELS],
        ["z", None, (1, 2), 7, "7", -1, 2.5, b"", "", 10**9],
    )
    expected = few_shot(features, LABELS, episodes=50)
    for labels in ([names[i] for i in LABELS], jnp.asarray(100 - 3 * LABELS), LABELS.astype(str)):
        assert few_shot(features, labels, episodes=50) == expected


def with_row(value):
    return np.where(np.arange(2000)[:, None] == 7, value, NOISE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": with_row(np.nan)}, "1 images, first row 7, are not finite"),
        ({"features": with_row(-np.inf)}, "not finite"),
        ({"head": Head(lambda x, y: x.T @ y, lambda w, x: jnp.sqrt(x @ w))}, "head's scores"),
        ({"labels": LABELS[1:]}, "1999 labels"),
        ({"labels": np.eye(10)[LABELS]}, "one hashable label"),
        ({"ways": 11}, "need 11 classes, but there are 10"),
        ({"shots": 190}, "need 205 images a class"),
    ],
)
def test_what_cannot_be_scored_is_refused(changes, message):
    with pytest.raises(UldaError, match=message):
        few_shot(**{"features": NOISE, "labels": LABELS, "episodes": 10} | changes)
