import numpy as np
import pytest
from sklearn.datasets import load_digits

from ulda_jax import UldaError
from ulda_jax.propagation import duplicate_groups, neighbour_graph
from ulda_jax.selection import more_like


def test_answers_find_more_of_a_rare_digit_than_the_first_example_does():
    features, labels = load_digits(return_X_y=True)
    learnt, blind = [], []
    for digit in (1, 3, 8, 9):
        rows = np.r_[np.flatnonzero(labels == digit)[::9][:20], np.flatnonzero(labels != digit)]
        pool, seen = features[rows], [0]
        graph = neighbour_graph(pool)
        blind += more_like(pool, graph, pool[:1], 60, excluded=seen)
        for _ in range(6):
            right, wrong = [x for x in seen if x < 20], [x for x in seen if x >= 20]
            answers = {"members": pool[right], "others": pool[wrong], "excluded": seen}
            seen = seen + more_like(pool, graph, pool[:1], 10, **answers)
        learnt += seen[1:]
    found, without = (np.sum(np.array(x) < 20) / (4 * 19) for x in (learnt, blind))
    assert found > max(0.7, without + 0.2)


def test_the_search_goes_past_the_graph_and_counts_copies_once():
    noise = np.random.default_rng(0).normal(0, 0.1, (405, 24))
    originals = np.repeat(np.eye(3, 24), [200, 200, 5], axis=0) + noise
    pool = np.concatenate([originals, np.tile(originals[400:], (10, 1))])
    graph, groups = neighbour_graph(pool[:400]), duplicate_groups(pool)
    rows = more_like(pool, graph, pool[-1:], 4, duplicates=groups, excluded=[len(pool) - 1])
    assert sorted(groups[rows]) == [400, 401, 402, 403]
    with pytest.raises(UldaError, match="`duplicates` has 400"):
        more_like(pool, graph, pool[-1:], 4)
