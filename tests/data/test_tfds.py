import io
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT
from ulda_jax import UldaError, UldaWarning, data
from ulda_jax.data.datasets import open_dataset
from ulda_jax.images.preprocessing import Preprocessing

SPLITS = ("train", "val", "test")
DOTS = 255 * np.eye(64, dtype=np.uint8).reshape(64, 8, 8)


def prepare(root, splits, classes=25):
    """`splits` holds pairs of pixels and a label."""
    import tensorflow_datasets as tfds

    class Dots(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            deep = splits["train"][0][0].dtype == np.uint16
            image = tfds.features.Image(shape=(8, 8, 1), dtype=np.uint16 if deep else np.uint8)
            label = tfds.features.ClassLabel(num_classes=classes) if classes else np.int64
            features = tfds.features.FeaturesDict({"image": image, "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            return {name: self._generate_examples(pairs) for name, pairs in splits.items()}

        def _generate_examples(self, pairs):
            for number, (pixels, label) in enumerate(pairs):
                Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
                yield number, {"image": io.BytesIO(file.getvalue()), "label": label}

    Dots(data_dir=root, file_format="array_record").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return open_dataset("tfds:dots", str(root))


def dots_in(images):
    return sorted(np.asarray(images).reshape(-1, 64).argmax(axis=1).tolist())


def test_it_is_split_by_class_and_one_bit_images_keep_their_white(tmp_path):
    pairs = [(DOTS[n] > 0, n) for n in range(25)]
    dataset = prepare(tmp_path, {"train": pairs, "test": pairs})
    sets = [dataset.load(split, Preprocessing(8, 1)) for split in SPLITS]
    assert [len(images.pixels) for images in sets] == [32, 8, 10]
    assert len({name for images in sets for name in images.classes}) == 25
    for images in sets:
        expected = DOTS[np.array(images.classes, int)[images.labels]]
        np.testing.assert_array_equal(images.pixels[:][..., 0], expected)
    with pytest.raises(UldaError, match="tfds:absent is not prepared"):
        open_dataset("tfds:absent", str(tmp_path))


WITHOUT_ARRAY_RECORD = """
import sys
sys.modules["array_record"] = None
from ulda_jax import UldaError, data
try:
    print(data.load("tfds:dots", "train", 8, data_dir=sys.argv[1]).images.sum())
except UldaError as error:
    print(error)
"""


def as_tfrecords(folder):
    """TFDS writes them only with TensorFlow. Nothing reads the checksums, so they are zeros."""
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    for shard in folder.glob("*.array_record-*"):
        source = ArrayRecordDataSource([shard])
        records = (source[index] for index in range(len(source)))
        framed = b"".join(struct.pack("<QI", len(x), 0) + x + bytes(4) for x in records)
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(framed)
    info = json.loads((path := folder / "dataset_info.json").read_text())
    path.write_text(json.dumps(info | {"fileFormat": "tfrecord"}))


def test_tfrecords_read_the_same(tmp_path):
    prepare(tmp_path, {"train": [(DOTS[n], n % 25) for n in range(50)]})
    expected = tuple(map(np.array, data.load("tfds:dots", "val", 8, data_dir=tmp_path)))
    as_tfrecords(tmp_path / "dots/1.0.0")
    np.testing.assert_equal(tuple(data.load("tfds:dots", "val", 8, data_dir=tmp_path)), expected)


@pytest.mark.slow
def test_only_its_own_format_needs_array_record(tmp_path):
    def load():
        command = [sys.executable, "-c", WITHOUT_ARRAY_RECORD, tmp_path]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    prepare(tmp_path, {"train": [(DOTS[n], n) for n in range(25)]})
    assert "pip install array-record" in load()
    as_tfrecords(tmp_path / "dots/1.0.0")
    assert int(load()) == 16 * 3 * 255


def test_splits_that_repeat_others_add_only_their_new_images(tmp_path):
    pairs = [(DOTS[n], n % 25) for n in range(55)]
    splits = {"train": pairs[:25], "test": pairs[25:50], "small1": pairs[:9], "extra": pairs[45:]}
    dataset = prepare(tmp_path, splits)
    sets = [dataset.load(split, Preprocessing(8, 1)).pixels[:] for split in SPLITS]
    assert dots_in(np.concatenate(sets)) == list(range(55))


def test_images_with_no_label_are_trained_on_and_never_scored(tmp_path):
    unlabelled = [(DOTS[n], -1) for n in range(30, 40)]
    prepare(tmp_path, {"train": [(DOTS[n], n) for n in range(25)], "unlabelled": unlabelled})
    with pytest.warns(UldaWarning, match="tfds:dots has 10 images with no label. Such images"):
        train, val, test = (
            data.load("tfds:dots", s, 8, channels=1, data_dir=tmp_path) for s in SPLITS
        )
    assert dots_in(train.images[train.labels == -1]) == list(range(30, 40))
    assert max(dots_in(val.images) + dots_in(test.images)) < 25


def test_without_classes_it_is_one_pool_and_deep_images_share_a_range(tmp_path):
    levels = np.array([20, 60, 255], np.uint8)
    pairs = [(np.full((8, 8), round(int(x) * 4095 / 255), np.uint16), 0) for x in levels]
    assert list(prepare(tmp_path, {"train": pairs}, classes=0).splits) == ["train"]
    with pytest.warns(UldaWarning, match="4095 as white"):
        images, labels = data.load("tfds:dots", "train", 8, data_dir=tmp_path)
    assert (sorted(images[:, 0, 0, 0]), set(labels)) == (list(levels), {-1})
