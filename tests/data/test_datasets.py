import functools
import hashlib
import http.server
import io
import pickle
import shutil
import threading
import zipfile

import numpy as np
import pytest
from PIL import Image

from experiments.train import command as train_command
from tests.helpers import TINY, as_flags
from ulda_jax import UldaError
from ulda_jax.data import omniglot
from ulda_jax.data.datasets import open_dataset
from ulda_jax.images.archives import unpack
from ulda_jax.images.reading import Preprocessing

HOW = Preprocessing(8)
SPLITS = ("train", "val", "test")
PIXELS = dict(
    zip(SPLITS, np.random.default_rng(0).integers(0, 256, (3, 15, 8, 8, 3), np.uint8), strict=True)
)
LABELS = np.repeat(np.arange(5), 3)


def png(pixels):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return encoded.getvalue()


def dump(path, content, protocol=2):
    path.write_bytes(pickle.dumps(content, protocol))


def csv_layout(root, split, pixels):
    (root / "images").mkdir(parents=True, exist_ok=True)
    rows = [f"{split}{i}.png,{split}{label}" for i, label in enumerate(LABELS)]
    (root / f"{split}.csv").write_text("\n".join(["filename,label", *rows]))
    for i, image in enumerate(pixels):
        (root / f"images/{split}{i}.png").write_bytes(png(image))


def archived_csv(root, split, pixels):
    csv_layout(root / "unpacked", split, pixels)
    shutil.make_archive(root / split, "xztar", root / "unpacked")
    shutil.rmtree(root / "unpacked")


def folders(root, split, pixels):
    for i, image in enumerate(pixels):
        folder = root / split.replace("val", "validation") / f"{split}{LABELS[i]}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{i:02d}.png").write_bytes(png(image))


def ren(root, split, pixels):
    classes = {f"n{label}".encode(): np.flatnonzero(label == LABELS).tolist() for label in LABELS}
    name = f"mini-imagenet-cache-{split.replace('val', 'validation')}.pkl"
    dump(root / name, {b"image_data": pixels, b"class_dict": classes})


def metaoptnet(root, split, pixels):
    phase = "train_phase_train" if split == "train" else split
    for name, data in [(f"train_phase_{split}", 0 * pixels), (phase, pixels)]:
        dump(
            root / f"miniImageNet_category_split_{name}.pickle",
            {"data": data, "labels": (LABELS + 8).tolist()},
        )


def cifar_fs(root, split, pixels):
    dump(root / f"CIFAR_FS_{split}.pickle", {"data": pixels, "labels": list(LABELS)}, 5)


def tiered_npz(root, split, pixels):
    np.savez(root / f"{split}_images.npz", images=pixels[..., ::-1])
    dump(root / f"{split}_labels.pkl", {"labels": LABELS.tolist()})


def tiered_png(root, split, pixels):
    dump(
        root / f"{split}_images_png.pkl", [np.frombuffer(png(x), np.uint8)[:, None] for x in pixels]
    )
    dump(root / f"{split}_labels.pkl", {"label_specific": LABELS, "label_general": 0 * LABELS})


def write(layout, root):
    root.mkdir(exist_ok=True)
    for split in SPLITS:
        layout(root, split, PIXELS[split])
    return root


@pytest.mark.parametrize(
    "layout", [csv_layout, archived_csv, folders, ren, metaoptnet, cifar_fs, tiered_npz, tiered_png]
)
def test_every_layout_gives_identical_arrays(tmp_path, layout):
    dataset = open_dataset(str(write(layout, tmp_path)))
    for split in SPLITS:
        images = dataset.load(split, HOW)
        np.testing.assert_array_equal(images.pixels[:], PIXELS[split])
        np.testing.assert_array_equal(images.labels, LABELS)


@pytest.mark.slow
def test_tiered_recipe_runs_on_a_sample(tmp_path, capsys):
    write(tiered_npz, tmp_path / "tiered_imagenet")
    small = as_flags(
        data_dir=tmp_path,
        workdir=tmp_path / "run",
        backbone=TINY,
        image_size=8,
        crop_padding=1,
        epochs=1,
        episodes_per_epoch=32,
        eval_shots=1,
        eval_queries=2,
        eval_episodes=10,
        val_episodes=0,
    )
    assert train_command(["--flagfile=tiered.flags", *small]) == 0
    assert "Accuracy" in capsys.readouterr().out
    assert "rotation_loss" in (tmp_path / "run/metrics.jsonl").read_text()


def test_a_python_2_pickle_is_read(tmp_path):
    # Python 2 wrote an array's bytes as a str, under numpy.core.
    data = PIXELS["train"]
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I15\nI8\nI8\nI3\nt"
        b"cnumpy\ndtype\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntbI00\nT"
    )
    array += data.size.to_bytes(4, "little") + data.tobytes() + b"tb"
    content = b"(S'data'\n" + array + b"S'labels'\n(" + b"I0\n" * 15 + b"ld."
    (tmp_path / "CIFAR_FS_train.pickle").write_bytes(content)
    np.testing.assert_array_equal(open_dataset(str(tmp_path)).load("train", HOW).pixels[:], data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html><html>Quota exceeded", "an HTML page"),
        (pickle.dumps({"image_data": print}), "asks for builtins.print"),
        (pickle.dumps({"image_data": PIXELS["val"]})[:99], "Cannot read"),
        (pickle.dumps({"image_data": []}), "has no 'class_dict'"),
    ],
)
def test_a_bad_pickle_is_named(tmp_path, content, message):
    (tmp_path / "mini-imagenet-cache-train.pkl").write_bytes(content)
    with pytest.raises(UldaError, match=message):
        open_dataset(str(tmp_path)).load("train", HOW)


def test_without_mini_imagenet_the_message_says_what_to_get_and_where(tmp_path):
    with pytest.raises(UldaError, match=f"train.csv.*put them in {tmp_path}/mini_imagenet"):
        open_dataset("mini_imagenet", str(tmp_path))


def test_glyph_splits_share_no_class_and_hold_no_look_alikes():
    sets = [open_dataset("glyphs").load(split, Preprocessing(28, 1, True)) for split in SPLITS]
    classes = [name for images in sets for name in images.classes]
    assert len(classes) == len(set(classes)) > 200
    assert len(set(classes) & {"A", "\u0391", "\u0410"}) == 1  # Latin, Greek and Cyrillic
    assert all(images.pixels[:].max(axis=(1, 2, 3)).min() > 100 for images in sets)


def test_omniglot_is_downloaded_and_checked(tmp_path, monkeypatch):
    for name in omniglot.SHA256:
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(f"{name}/Latin/character01/1.png", png(PIXELS["val"][0]))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(omniglot, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        with pytest.raises(UldaError, match="wrong checksum"):
            open_dataset("omniglot", str(tmp_path / "empty"))
        for name in omniglot.SHA256:
            digest = hashlib.sha256((tmp_path / f"{name}.zip").read_bytes()).hexdigest()
            monkeypatch.setitem(omniglot.SHA256, name, digest)
        dataset = open_dataset("omniglot", str(tmp_path / "empty"))
        server.shutdown()
    with pytest.raises(UldaError, match="holds 1 characters; Omniglot has 1623"):
        dataset.load("val", HOW)


@pytest.mark.slow
def test_real_omniglot_has_the_known_split_as_zips_and_as_folders(real_data, tmp_path):
    zips = real_data("omniglot")
    labels = {
        split: {entry.label for entry in omniglot.source(zips, split).read()[1]} for split in SPLITS
    }
    assert [len(labels[split]) for split in SPLITS] == [1150, 50, 423]
    assert len(set.union(*labels.values())) == 1623
    assert "Arcadian/character20" in labels["val"]
    assert "Sylheti/character11" in labels["test"]
    for name in omniglot.SHA256:
        (tmp_path / name).symlink_to(unpack(zips / f"{name}.zip") / name)
    assert (
        open_dataset(str(tmp_path)).load("val", HOW).digest
        == open_dataset(str(zips)).load("val", HOW).digest
    )
