"""The range, bands and padding: reported, set by flags, and stored with what was made by them."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from experiments.embed import command as embed_command
from experiments.export import command as export_command
from experiments.timing.predict_again import command as timing_command
from experiments.train import command as train_command
from tests.helpers import SAMPLE_RUN, SAMPLES, TINY, as_flags, stripes, tiny_settings, write_labels
from ulda_jax import Classifier, UldaWarning, embed, load_model
from ulda_jax.images.reading import decode

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")

# Brightness is the class. Alone, a dim image would be taken for one of 10 bits.
ORIGINALS = {
    f"{name}{n}": stripes(0, n)[:12] // gain
    for name, gain in (("bright", 1), ("dim", 5))
    for n in range(8)
}


def write(folder, prefix="", white=4095):
    """Four bands, of which the last has the picture."""
    folder.mkdir()
    for name, image in ORIGINALS.items():
        if name.startswith(prefix):
            bands = np.stack([0 * image] * 3 + [image]) / 255 * white
            tifffile.imwrite(folder / f"{name}.tif", bands.round().astype("u2"), imagej=True)
    return folder


def features_of_originals(model, prefix):
    how = model.preprocessing
    chosen = [image for name, image in ORIGINALS.items() if name.startswith(prefix)]
    return model.embed(np.array([decode(image, replace(how, bands=())) for image in chosen]))


@pytest.mark.slow
def test_a_run_reads_tomorrows_images_as_it_read_its_own(tmp_path, capsys):
    settings = tiny_settings(write(tmp_path / "today"), epochs=1, bands=4, pad=True)
    assert not train_command(as_flags(**settings, workdir=tmp_path / "run"))
    assert "0 is taken as black and 4095 as white" in capsys.readouterr().err
    model = load_model(tmp_path / "run", backbone=TINY)
    how = model.preprocessing
    assert (how.pixel_range, how.bands, how.pad) == ((0, 4095), (4,), True)
    found = embed(model, write(tmp_path / "tomorrow", "dim")).features
    np.testing.assert_array_equal(found, features_of_originals(model, "dim"))


@pytest.mark.parametrize("given", ["", "0,4095"])
def test_so_does_a_classifier(tmp_path, capsys, given):
    labels = write_labels(tmp_path / "l.csv", [("dim0.tif", "dim"), ("bright0.tif", "bright")])
    flags = as_flags(model=SAMPLE_RUN, images=write(tmp_path / "today"), labels=labels)
    flags += as_flags(output=tmp_path / "c.ulda", bands=4, pad=True, pixel_range=given)
    assert not export_command([*flags, "--noonnx"])
    assert ("4095 as white" in capsys.readouterr().err) == (not given)
    classifier, tomorrow = Classifier.load(tmp_path / "c.ulda"), write(tmp_path / "new", "dim")
    assert classifier.model.preprocessing.pad
    found = embed(classifier.model, tomorrow).features
    np.testing.assert_array_equal(found, features_of_originals(classifier.model, "dim"))
    assert {row.label for row in classifier.predict(tomorrow)} == {"dim"}


def test_the_flags_reach_embed(tmp_path, model):
    flags = as_flags(model=SAMPLE_RUN, images=write(tmp_path / "in", white=510), bands=4, pad=True)
    assert not embed_command([*flags, "--pixel_range=0,510", f"--output={tmp_path}/f.npz"])
    padding = replace(model, preprocessing=replace(model.preprocessing, pad=True))
    with np.load(tmp_path / "f.npz") as found:
        np.testing.assert_array_equal(found["features"], features_of_originals(padding, ""))


@pytest.mark.parametrize("source", [SAMPLE_RUN, SAMPLES / "classifier_v1.ulda"])
def test_what_the_first_release_stored_still_scales_each_image_by_itself(tmp_path, source):
    image = stripes(0, 0)
    Image.fromarray(image).save(tmp_path / "a.png")
    for white in (1023, 4095, 65535):
        tifffile.imwrite(tmp_path / f"b{white}.tif", (image / 255 * white).round().astype("u2"))
    with pytest.warns(UldaWarning, match="scales each by itself.*--pixel_range=auto"):
        original, *deep = embed(load_model(source), tmp_path).features
    np.testing.assert_array_equal(deep, [original] * 3)


@pytest.mark.slow
def test_the_timing_of_predict_runs(capsys):
    assert not timing_command(as_flags(model=SAMPLE_RUN, count=20, rounds=1))
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split("|")[1].strip() for row in rows] == ["first", "again", "one more image"]
