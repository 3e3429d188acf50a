import io
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.helpers import stripes
from ulda_jax import UldaError, UldaWarning
from ulda_jax.data.datasets import open_dataset
from ulda_jax.images import archives, decoding
from ulda_jax.images.folders import find_images
from ulda_jax.images.reading import Preprocessing

HOW = Preprocessing(16, 1)


def put(root, *names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(stripes(0, number)).save(root / name, "PNG")


def names(root):
    return [entry.name for entry in find_images(root)]


def load(path):
    return open_dataset(str(path)).load("train", HOW)


def test_nested_names_links_and_clutter(tmp_path):
    root = tmp_path / "root"
    put(root, "b/猫 1.PNG", "a/deep/e\u0301.png", "z.png", "../elsewhere/x.png", "../outside.png")
    put(root, "._z.png", "__MACOSX/a/z.png", ".ipynb_checkpoints/z.png", ".DS_Store", "Thumbs.db")
    put(root, "runs/a/curves.png", "runs/a/run.json", "runs/a/metrics.jsonl")
    (root / "notes.txt").write_text("not an image")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "a/loop").symlink_to(root)
    (root / "a/up").symlink_to(tmp_path)
    (root / "self").symlink_to(root / "self")
    assert names(root) == ["a/deep/é.png", "b/猫 1.PNG", "linked/x.png", "z.png"]
    with pytest.warns(UldaWarning, match=r"1 of 5 files.*self \(a broken link"):
        assert load(root).classes == ["", "a", "b", "linked"]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_reads_like_its_folder(tmp_path, photos, kind):
    put(photos, "é 猫.png")
    archive = tmp_path / shutil.make_archive(tmp_path / "packed" / "all", kind, photos)
    assert names(archive) == names(photos)
    assert load(archive).digest == load(photos).digest
    assert names(archive.parent) == [f"{archive.name}/{name}" for name in names(photos)]


@pytest.mark.parametrize("member", ["../x.png", "/x.png", "a\\..\\..\\x.png", "C:/x.png"])
def test_members_that_point_outside_are_refused(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, b"x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    for name in ("a.zip", "a.tar"):
        with pytest.raises(UldaError, match="points outside"):
            find_images(tmp_path / name)


def test_archives_past_the_limits_or_damaged_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.png", bytes(10**6))
    monkeypatch.setattr(archives, "FREE_BYTES", 1000)
    with pytest.raises(UldaError, match="unpacks to more than its limit"):
        find_images(tmp_path / "a.zip")
    monkeypatch.setattr(archives, "MAX_MEMBERS", 0)
    with pytest.raises(UldaError, match="limit of 0 files"):
        find_images(tmp_path / "a.zip")
    (tmp_path / "b.tar.gz").write_bytes(b"<html>")
    with pytest.raises(UldaError, match="Cannot unpack .*b.tar.gz"):
        find_images(tmp_path / "b.tar.gz")


def test_broken_images_are_skipped_counted_and_named_every_time(photos):
    (photos / "empty.jpg").touch()
    (photos / "cut.png").write_bytes((photos / "kind00/0.png").read_bytes()[:120])
    for _ in range(2):
        with pytest.warns(UldaWarning, match=r"2 of 42.*cut.png \(.*truncated.*empty.jpg \(empty"):
            assert len(load(photos).pixels) == 40


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(UldaError, match="holds 0 images"):
        load(tmp_path)


def test_the_cache_is_reused_until_a_file_changes(photos, monkeypatch):
    first = load(photos)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "_attempt", None)
        assert load(photos).digest == first.digest
    Image.new("L", (16, 16), 7).save(photos / "kind00/0.png")
    assert (load(photos).pixels[0] == 7).all()


def test_worker_processes_decode_the_same(photos, monkeypatch):
    entries = find_images(photos)
    (alone,) = decoding.decode_all(entries, 40, HOW)
    monkeypatch.setattr(decoding, "_WORTH_PROCESSES", 1)
    monkeypatch.setattr(decoding, "_WINDOW_IMAGES", 16)
    windows = [window.pixels for window in decoding.decode_all(entries, 40, HOW)]
    np.testing.assert_array_equal(np.concatenate(windows), alone.pixels)
