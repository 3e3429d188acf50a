import json
import shutil

import numpy as np
import pytest

from experiments import ablate
from experiments.studies import trust
from experiments.studies.study import summarise
from tests.helpers import SAMPLE_RUN, as_flags, write_classes


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("study") / "stripes", range(0, 16, 2), 20)


def measured(workdir, **flags):
    assert ablate.command(as_flags(**flags, model=SAMPLE_RUN, workdir=workdir)) == 0
    summary = summarise(json.loads((workdir / "results.json").read_text())["rows"])
    return {name: {title: x[0] for title, x in row.items()} for name, row in summary.items()}


@pytest.mark.parametrize(
    ("study", "variant", "measure", "least"),
    [
        pytest.param("trust", "stripes two_seasons", "Target met (%)", 90, marks=pytest.mark.slow),
        ("mistakes", "stripes", "Recall (%)", 80),
        pytest.param("tags", "predict", "200 images (%)", 70, marks=pytest.mark.slow),
    ],
)
def test_a_study_of_labels(stripes, tmp_path, study, variant, measure, least):
    assert measured(tmp_path, study=study, data=stripes, seeds=1)[variant][measure] >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "user"), [("blobs 5%", "docs"), ("blobs bursts", "docs"), ("blobs", "wrong_only")]
)
def test_over_whole_runs_the_intervals_hold_and_the_target_is_met(tmp_path, name, user):
    labels = np.arange(1600) % 2
    features = np.random.default_rng(0).normal(np.eye(32)[labels], 0.35).astype("f")
    images = trust.Images(features, labels.astype(str))
    runs = trust.simulate(name, user, images, range(18), tmp_path / "scratch")
    figures = [figure for run in runs for figure in run["figures"].values()]
    assert len(figures) == 18 * 16
    assert np.mean([low <= true <= high for _, low, high, true in figures]) >= 0.93
    assert np.mean([run["met"] for run in runs]) >= 0.85


def test_the_trust_study_finds_its_seedlings_by_name(stripes, tmp_path):
    shutil.copytree(stripes, tmp_path / "fields" / "seedlings")
    flags = {"study": "trust", "only": "seedlings docs", "data_dir": tmp_path, "seeds": 1}
    assert measured(tmp_path / "work", **flags)["seedlings docs"]["Right (%)"] > 90
