import doctest
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, stripes
from ulda_jax import UldaError, data
from ulda_jax.data import arrays
from ulda_jax.images.preprocessing import Preprocessing


def test_the_example_runs():
    assert tuple(doctest.testmod(arrays)) == (0, 3)


def test_a_folder_gives_its_pixels_and_classes(photos):
    Image.fromarray(stripes(1, 0)).save(photos / "loose.png")
    images, labels = data.load(photos, "train", 16, channels=1)
    np.testing.assert_array_equal(images[10, ..., 0], stripes(4, 0))
    assert labels.tolist() == [*np.repeat(range(4), 10), -1]


def test_jax_is_not_imported():
    code = "import sys, ulda_jax.data; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_a_record_of_three_fields_reads_and_hashes_as_it_did():
    record = {"size": 28, "channels": 1, "invert": True}
    how = Preprocessing.from_record(record)
    assert how.to_record() == record | {"first_slice": True}
    for same in (how, replace(how, pixel_range="auto")):
        assert repr(same) == "Preprocessing(size=28, channels=1, invert=True)"


def test_flags_and_json_spell_the_same_settings():
    how = Preprocessing(8, pixel_range="0, 4095", bands="4,3,2")
    assert how == Preprocessing(8, pixel_range=[0, 4095], bands=[4, 3, 2]) == how.overridden()
    assert how.overridden(bands=[1]).pixel_range == "auto"


@pytest.mark.parametrize(
    "setting",
    [
        {"pixel_range": "9,1"},
        {"pixel_range": "4095"},
        {"pixel_range": "0,inf"},
        {"bands": "0"},
        {"bands": "red"},
        {"bands": (1, 2, 3, 4)},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(UldaError, match=next(iter(setting))):
        Preprocessing(8, **setting)
