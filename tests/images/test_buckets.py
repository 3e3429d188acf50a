import shutil

import numpy as np
import pytest

from tests.data.memory_bucket import bucket  # noqa: F401
from ulda_jax import UldaError, data, embed
from ulda_jax._base.files import as_path, write_json
from ulda_jax.images import buckets
from ulda_jax.images.folders import find_images

pytestmark = pytest.mark.usefixtures("bucket")


def upload(folder, url):
    for file in folder.rglob("*.*"):
        as_path(f"{url}/{file.relative_to(folder)}").write_bytes(file.read_bytes())


def test_images_in_a_bucket_embed_like_their_originals(photos, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upload(photos, "gs://bucket/photos")
    remote, local = embed(model, "gs://bucket/photos/"), embed(model, photos)
    assert remote.paths == local.paths
    np.testing.assert_array_equal(remote.features, local.features)
    assert not (tmp_path / "gs:").exists()


def test_a_name_a_path_and_an_archive_in_a_bucket(benchmark_folder, tmp_path):
    upload(benchmark_folder, "gs://bucket/sets/mini_imagenet")
    shutil.make_archive(tmp_path / "all", "zip", benchmark_folder)
    upload(tmp_path, "gs://bucket/packed")
    expected = data.load(benchmark_folder, "val", 16)
    for found in (
        data.load("mini_imagenet", "val", 16, data_dir="gs://bucket/sets"),
        data.load("gs://bucket/sets/mini_imagenet", "val", 16),
        data.load("gs://bucket/packed/all.zip", "val", 16),
    ):
        np.testing.assert_equal(tuple(found), tuple(expected))


@pytest.mark.parametrize("with_times", [True, False])
def test_the_copy_follows_the_bucket_and_keeps_what_has_not_changed(request, with_times):
    files, times = request.getfixturevalue("bucket"), {}
    if with_times:
        info = files.info
        files.info = lambda url, **_: info(url) | {"mtime": times.get(url, 1000)}
    for name in "abc":
        files.pipe(f"gs://bucket/set/{name}.png", b"old")
    copy = buckets.local_copy("gs://bucket/set")
    before = (copy / "a.png").stat().st_ctime_ns
    files.pipe("gs://bucket/set/b.png", b"new")
    times["gs://bucket/set/b.png"] = 2000
    files.rm("gs://bucket/set/c.png")
    found = {entry.name: entry.content.read_bytes() for entry in find_images("gs://bucket/set")}
    assert found == {"a.png": b"old", "b.png": b"new"}
    assert (copy / "a.png").stat().st_ctime_ns == before


def test_what_is_not_in_the_bucket_is_named():
    with pytest.raises(UldaError, match="gs://bucket/absent does not exist"):
        find_images("gs://bucket/absent")
    with pytest.raises(UldaError, match="put them in gs://bucket/mini_imagenet"):
        data.load("mini_imagenet", data_dir="gs://bucket")


def test_a_file_is_written_to_a_bucket():
    write_json(as_path("gs://bucket/run/results.json"), [1])
    assert as_path("gs://bucket/run/results.json").read_bytes() == b"[\n  1\n]\n"
