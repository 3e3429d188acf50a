import shutil

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score

from experiments import compare as command
from tests.helpers import SAMPLE_RUN, true_labels, write_labels
from ulda_jax import UldaError, load_model
from ulda_jax.workflows.comparison import compare, rank


@pytest.fixture
def noise(photos, tmp_path):
    paths = sorted(str(path.relative_to(photos)) for path in photos.glob("*/*.png"))
    features = np.random.default_rng(0).normal(size=(len(paths), 200))
    np.savez(tmp_path / "noise.npz", features=features, paths=paths)
    return tmp_path / "noise.npz"


def test_a_good_model_is_told_from_noise_only_once_the_labels_suffice(
    photos, noise, tmp_path, capsys
):
    def said(each, *more):
        labels = true_labels(tmp_path / "labels.csv", photos, each)
        flags = [f"--images={photos}", f"--labels={labels}", f"--model={noise}", *more]
        assert command.command([*flags, f"--model={SAMPLE_RUN}"]) == 0
        return capsys.readouterr().out

    assert f"{SAMPLE_RUN} with the head auto is better than all" in said(6, "--head=auto")
    few = said(2, f"--model={SAMPLE_RUN}+{noise}")
    assert "too few to tell the first from 5 of the 5 others" in few


@pytest.mark.parametrize("head", ["auto", "cosine", "knn"])
def test_no_label_is_seen_by_its_own_fit_nor_through_a_copy(photos, noise, tmp_path, head):
    with np.load(noise) as arrays:
        features, paths = arrays["features"], arrays["paths"].tolist()
    copies = [path.replace(".png", "b.png") for path in paths]
    for path, copy in zip(paths, copies, strict=True):
        shutil.copy(photos / path, photos / copy)
    np.savez(noise, features=np.tile(features, (2, 1)), paths=paths + copies)
    found = compare({"noise": load_model(noise)}, photos, photos, heads=[head])
    assert found.held_out == 40
    assert found.standings[0].accuracy.low < 25


def test_single_labels_are_named_or_refused_and_so_are_tags(model, photos, tmp_path):
    rows = [("kind00/0.png", "a"), ("kind04/0.png", "b"), ("kind04/1.png", "b")]
    found = compare({"m": model}, write_labels(tmp_path / "l.csv", rows), photos, heads=["auto"])
    assert (found.held_out, found.untested) == (2, ["a"])
    with pytest.raises(UldaError, match="too few to compare"):
        compare({"m": model}, write_labels(tmp_path / "l.csv", rows[:2]), photos)
    (tmp_path / "l.csv").write_text("path,wide,flat\nkind00/0.png,yes,no\nkind04/0.png,no,yes\n")
    with pytest.raises(UldaError, match="one of tags"):
        compare({"m": model}, tmp_path / "l.csv", photos)


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (6, 0), (9, 3), (12, 2), (20, 12)])
def test_on_balanced_classes_the_verdict_is_mcnemars(wins, losses):
    first, second = np.ones((2, 40), bool)
    second[:wins], first[wins : wins + losses] = False, False
    standings = rank({("b", ""): second, ("a", ""): first}, np.arange(40) % 2)
    assert [standing.model for standing in standings] == ["a", "b"]
    assert standings[1].worse == (binomtest(wins, wins + losses).pvalue < 0.05)


def test_equal_candidates_are_seldom_called_worse_and_intervals_hold_the_truth():
    random, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 12, 4])
    recalls, alarms, covered = np.array([0.9, 0.7, 0.5]), [], []
    for _ in range(100):
        hits = {(str(n), ""): random.random(len(truth)) < recalls[truth] for n in range(4)}
        standings = rank(hits, truth)
        alarms.append(any(standing.worse for standing in standings))
        covered += [s.accuracy.low < 70 < s.accuracy.high for s in standings]
    assert np.mean(alarms) <= 0.05
    assert np.mean(covered) >= 0.95
    said = np.where(hits[standings[0][:2]], truth, (truth + 1) % 3)
    assert standings[0].accuracy.value == pytest.approx(100 * balanced_accuracy_score(truth, said))
