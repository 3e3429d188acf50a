import numpy as np
import pytest
from sklearn.datasets import load_digits

from ulda_jax import Head, UldaError
from ulda_jax.heads.nearest_mean import class_means
from ulda_jax.labelling.fitting import fit_classes
from ulda_jax.labelling.head_fits import fit_compiled
from ulda_jax.propagation import fit_auto, neighbour_graph


def plain_and_refined(head, features, labels, known):
    graph, given = neighbour_graph(features), labels[known].astype(str).tolist()
    fits = [
        fit_classes(features[known], given, head=head, graph=graph, pool=x)
        for x in (None, features)
    ]
    return fits[1].refined, *(np.mean(fit.scores(features).best == labels) for fit in fits)


@pytest.mark.slow
def test_refining_a_head_gains_on_real_digits():
    features, labels = load_digits(return_X_y=True)
    refined, before, after = plain_and_refined(
        "prototypes", features.astype("f"), labels, np.arange(20)
    )
    assert refined
    assert after > before + 0.03


def test_a_refit_that_knows_every_label_but_predicts_worse_is_not_kept(monkeypatch):
    def misled(graph, features, labels, **options):
        return fit_auto(graph, features, 1 - labels, **options)

    monkeypatch.setattr("ulda_jax.propagation.fit_auto", misled)
    labels = np.arange(200) % 2
    features = np.random.default_rng(0).normal(np.eye(600)[labels], 0.13).astype("f")
    refined, before, after = plain_and_refined("ridge", features, labels, np.arange(12))
    assert not refined
    assert after == before > 0.9


def test_a_head_that_is_transductive_in_secret_is_refused():
    head = Head(class_means, lambda means, x: (x - x.mean(axis=0)) @ means.T)
    with pytest.raises(UldaError, match="transductive"):
        fit_compiled(head, np.eye(4, dtype="f"), np.array([0, 0, 1, 1]))
