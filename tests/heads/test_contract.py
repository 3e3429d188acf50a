"""What every head promises."""

import jax
import numpy as np
import pytest

from ulda_jax.recipes import parts

RANDOM = np.random.default_rng(0)
CENTRES = 2 * RANDOM.random((3, 12), np.float32)
LABELS = np.array([0, 1, 1, 2, 2, 2])  # unequal shots
SUPPORT = CENTRES[LABELS] + 0.1 * RANDOM.standard_normal((6, 12), np.float32)
QUERY_LABELS = np.arange(6) % 3
QUERY = CENTRES[QUERY_LABELS] + 0.1 * RANDOM.standard_normal((6, 12), np.float32)
TARGETS = np.eye(3, dtype="f")[LABELS]
NAMES = [*parts.HEADS, *parts.TRANSDUCTIVE_HEADS]


@pytest.mark.parametrize("name", NAMES)
def test_classifies_whatever_the_order_and_padding_and_is_of_its_declared_kind(name):
    batched = jax.jit(jax.vmap(parts.any_head(name)))
    junk = np.full((2, 12), 9, "f")
    support, targets = np.concatenate([SUPPORT, junk]), np.pad(TARGETS, ((0, 2), (0, 0)))
    order, other_queries = RANDOM.permutation(8), np.concatenate([QUERY[:1], 5 * QUERY[[1] * 5]])
    plain, shuffled, other_padding, among_others = batched(
        np.stack([support, support[order], np.concatenate([SUPPORT, -junk]), support]),
        np.stack([targets, targets[order], targets, targets]),
        np.stack([QUERY, QUERY, QUERY, other_queries]),
    )
    np.testing.assert_array_equal(plain.argmax(axis=1), QUERY_LABELS)
    np.testing.assert_allclose(shuffled, plain, atol=2e-3)
    np.testing.assert_allclose(other_padding, plain, atol=2e-3)
    assert np.allclose(among_others[0], plain[0], atol=1e-5) == (name in parts.HEADS)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_are_finite_on_degenerate_features(name):
    head = parts.any_head(name)

    def loss(support, query):
        return -(
            jax.nn.log_softmax(head(support, jax.numpy.asarray(TARGETS), query)) * TARGETS
        ).sum()

    same = np.tile(SUPPORT[:1], (6, 1))
    cases = np.stack([SUPPORT, 0 * SUPPORT, same, 1e3 * SUPPORT, 1e3 * same])
    results = jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1))))(cases, cases)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
