import json

import pytest

from experiments import ablate
from experiments.studies import finding
from experiments.studies.study import summarise
from tests.helpers import SAMPLE_RUN, as_flags, write_classes


def measured(workdir, **flags):
    assert ablate.command(as_flags(**flags, model=SAMPLE_RUN, seeds=1, workdir=workdir)) == 0
    summary = summarise(json.loads((workdir / "results.json").read_text())["rows"])
    return {name: {title: x[0] for title, x in row.items()} for name, row in summary.items()}


@pytest.mark.parametrize(
    ("study", "only", "variant", "measure", "least"),
    [
        ("labelling", "random,iwal_clusters", "random, 30 labels", "Mean", 80),
        ("early", "30 of 256", "30 of 256", "Mean", 90),
        ("search", "", "5 rounds", "Mean", 80),
        ("unknown", "", "caught in the folder", "Mean", 80),
        ("bounds", "", "1", "Best kept (%)", 100),
    ],
)
@pytest.mark.slow
def test_a_study_of_choosing(tmp_path, study, only, variant, measure, least):
    data = write_classes(tmp_path / "stripes", range(0, 16, 2), 20)
    assert measured(tmp_path, study=study, data=data, only=only)[variant][measure] >= least


@pytest.mark.slow
def test_the_study_of_duplicates_counts_exact_copies_and_no_distinct_image(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "_saved", lambda image, _: image)
    data = write_classes(tmp_path / "stripes", range(0, 16, 2), 20)
    found = measured(tmp_path, study="duplicates", data=data)["stripes"]
    assert (found["Saved again (%)"], found["Distinct images merged (%)"]) == (100, 0)


@pytest.mark.slow
def test_ten_times_the_images_take_hardly_more_memory(tmp_path):
    small, large = measured(tmp_path, study="scale").values()
    assert large["Peak allocated (MB)"] < 1.5 * small["Peak allocated (MB)"]
    assert large["Accuracy (%)"] > 60
