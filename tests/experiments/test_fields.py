import json
import zipfile
from itertools import product

import numpy as np
import pytest
from PIL import Image

from experiments import ablate
from experiments.studies import field_sets, fields, tuning
from experiments.studies.study import summarise
from tests.helpers import SAMPLE_RUN, as_flags, stripes, write_classes
from tests.store.published import write_transformer
from ulda_jax.adaptation import Recipe


def measured(workdir, **flags):
    assert ablate.command(as_flags(**flags, seeds=1, workdir=workdir)) == 0
    summary = summarise(json.loads((workdir / "results.json").read_text())["rows"])
    return {name: {title: x[0] for title, x in row.items()} for name, row in summary.items()}


def test_the_study_scores_a_folder_of_ones_own_and_resumes(tmp_path, monkeypatch):
    data = write_classes(tmp_path / "stripes", [0, 4, 9, 14], 25)
    flags = {"study": "fields", "data": data, "model": SAMPLE_RUN, "only": "defaults,three_rounds"}
    first = measured(tmp_path, **flags)
    assert all(row["stripes"] > 90 and row["Classes found"] == 100 for row in first.values())
    monkeypatch.setattr(fields, "Project", lambda *_, **__: pytest.fail("ran again"))
    assert measured(tmp_path, **flags) == first


def test_a_variant_can_keep_only_the_first_features(tmp_path, monkeypatch):
    data = write_classes(tmp_path / "stripes", [0, 4, 9, 14], 15)
    monkeypatch.setitem(fields.VARIANTS, "class_token", fields.Variant(columns=40))
    found = measured(tmp_path, study="fields", data=data, model=SAMPLE_RUN, only="class_token")
    assert np.load(tmp_path / "parts/stripes/class_token.npz")["features"].shape == (60, 40)
    assert found["class_token"]["stripes"] > 80


def test_missing_sets_are_named(tmp_path, capsys):
    assert ablate.command(as_flags(study="fields", data_dir=tmp_path, workdir=tmp_path)) == 1
    assert f"Cannot find {tmp_path}/fields/steel" in capsys.readouterr().err


def test_a_published_set_is_read_from_its_zip_without_its_masks(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "tiles.zip", "w") as archive:
        for kind, number, suffix in product((0, 4), range(5), ("jpg", "png")):
            with archive.open(f"top/kind{kind}/Imgs/{number}.{suffix}", "w") as file:
                Image.fromarray(stripes(kind, number)).save(file, "PNG")
    monkeypatch.setitem(field_sets.PUBLISHED, "tiles", field_sets.Published("", 2, most=3))
    found = field_sets._published("tiles", tmp_path, tmp_path)
    assert [(x.label, x.name[-5:]) for x in found] == [
        (f"kind{kind}", f"{number}.jpg") for kind in (0, 4) for number in (0, 2, 4)
    ]


@pytest.mark.slow
def test_the_study_of_tuning_scores_both_models(tmp_path, monkeypatch):
    data = write_classes(tmp_path / "stripes", [0, 4, 9, 14], 52)
    model = f"{write_transformer(tmp_path / 'tiny')}:patches"
    monkeypatch.setitem(tuning.VARIANTS, "tuned", Recipe(images=100, steps=3, ways=8, views=2))
    found = measured(tmp_path, study="tuning", data=data, model=model, only="frozen,tuned")
    assert min(found[f"30 labels: {name}"]["stripes"] for name in ("frozen", "tuned")) > 50
