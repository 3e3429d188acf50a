import numpy as np
import pytest

from experiments.studies.bounds import BEST, LABELS, POINTS, STEP_LOSSES, simulate
from ulda_jax import UldaError
from ulda_jax.propagation import neighbour_graph
from ulda_jax.selection import Round, choose
from ulda_jax.selection.version_space import slack
from ulda_jax.store.migrations import iwal_state

# Soft thresholds on the study's line.
POSITIVE = 1 / (1 + np.exp(-12 * (POINTS[:, None] - np.array([0.0, 0.4, 0.5, 0.6, 1.0]))))
LOSSES = np.stack([POSITIVE, 1 - POSITIVE], axis=-1)  # [image, hypothesis, label]
RISKS = LOSSES[np.arange(200), :, LABELS].mean(axis=0)


def test_the_weighted_risk_is_unbiased_though_few_images_are_queried():
    runs = [simulate(seed, 100, LOSSES[:, 1:4]) for seed in range(400)]
    risks = np.array([learner.risks for learner, _ in runs])
    assert np.mean([asked for _, asked in runs]) < 30
    assert (np.abs(risks.mean(axis=0) - RISKS[1:4]) < 3.5 * risks.std(axis=0) / 20).all()


def test_the_bound_keeps_the_best_hypothesis_and_in_the_end_prunes_the_worst():
    alive = np.array([simulate(seed, 4000, LOSSES, failure=0.1)[0].alive for seed in range(10)])
    assert alive[:, RISKS.argmin()].all()
    assert not alive[:, [0, 4]].any()


def test_the_bound_is_the_surveys():
    log = np.log(50 * 64 / 0.05)
    assert slack(50, 12, 64) == pytest.approx(2 / 50 * (np.sqrt(12 * log) + log))


def test_the_bound_prunes_keeps_the_best_and_saves_labels():
    survivors, labels = {}, {}
    for scale in (np.inf, 1.0, 0.25):
        runs = [simulate(seed, 1000, STEP_LOSSES, scale=scale) for seed in range(20)]
        assert all(learner.alive[BEST] for learner, _ in runs)
        survivors[scale] = np.mean([learner.alive.sum() for learner, _ in runs])
        labels[scale] = np.mean([asked for _, asked in runs])
    assert survivors[np.inf] == 21
    assert survivors[1.0] < 14
    assert survivors[0.25] < 3
    assert labels[np.inf] > 990  # a passive learner asks for all 1,000
    assert labels[1.0] < 850
    assert labels[0.25] < 220


def test_with_as_many_labels_it_finds_the_best_more_often_than_a_passive_learner():
    def finds_the_best(seed, **pruning):
        learner, _ = simulate(seed, 1000, STEP_LOSSES, most_labels=60, **pruning)
        return np.where(learner.alive, learner.risks, np.inf).argmin() == BEST

    active = np.mean([finds_the_best(seed, scale=0.1) for seed in range(100)])
    passive = np.mean([finds_the_best(seed) for seed in range(100)])
    assert active > passive + 0.1


def rounds(count, scale, after_first=lambda state: state):
    truth = np.arange(300) % 3
    pool = np.eye(12)[truth] + 0.3 * np.random.default_rng(0).standard_normal((300, 12))
    graph, known, state = neighbour_graph(pool), list(range(6)), None
    for number in range(count):
        names = [str(row) for row in (*range(300), *known)]
        round_ = Round(pool, graph, pool[known], truth[known], 20, known, names=names, state=state)
        rows, state = choose(round_, "iwal", iwal_scale=None if number else scale)
        known, state = known + rows, state if number else after_first(state)
    return state


def test_a_scale_is_kept_from_round_to_round_and_prunes_a_pools_hypotheses():
    state = rounds(3, 0.1)
    assert state["scale"] == 0.1
    assert 1 <= sum(state["learners"][0]["alive"]) < 48
    assert all(rounds(3, None)["learners"][0]["alive"])
    with pytest.raises(UldaError, match="above 0"):
        rounds(1, -1.0)


def test_a_state_of_version_1_goes_on_with_a_bound_that_is_no_tighter():
    def through_version_1(state):
        del state["scale"], state["learners"][0]["probability_sum"]
        return iwal_state.upgrade(state | {"format_version": 1})

    old, new = rounds(3, None, through_version_1), rounds(3, None)
    assert (old["format_version"], old["scale"], old["queries"]) == (2, 1.0, new["queries"])
    (was,), (now,) = old["learners"], new["learners"]
    assert now["probability_sum"] < was["probability_sum"] < was["seen"]
    assert was["weighted_losses"] == now["weighted_losses"]
