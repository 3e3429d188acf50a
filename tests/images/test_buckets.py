import shutil
from pathlib import Path

import numpy as np
import pytest

from ulda_jax import UldaError, data, embed
from ulda_jax._base.files import append_text, as_path, atomic, check_writable, write_json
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


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_the_copy_follows_the_bucket_and_keeps_what_has_not_changed(bucket):
    for name in "abc":
        bucket.pipe(f"gs://bucket/set/{name}.png", b"old")
    copy = buckets.local_copy("gs://bucket/set")
    before = (copy / "a.png").stat().st_ctime_ns
    bucket.pipe("gs://bucket/set/b.png", b"new")  # by another process, of which gcsfs knows nothing
    del bucket.objects["set/c.png"]
    bucket.pipe("gs://bucket/set/c.png/d.png", b"deeper")
    found = {entry.name: entry.content.read_bytes() for entry in find_images("gs://bucket/set")}
    assert found == {"a.png": b"old", "b.png": b"new", "c.png/d.png": b"deeper"}
    assert (copy / "a.png").stat().st_ctime_ns == before
    assert bucket.downloads.count("set/a.png") == 1


def test_placeholders_of_folders_are_no_files_and_any_name_stays_in_the_copy(bucket):
    for name in ("set", "set/", "set/cats/", "set/dogs", "set/dogs_$folder$", "set/none/"):
        bucket.pipe(f"gs://bucket/{name}", b"")
    files = {name: name.encode() for name in ("cats/a [1]#2?.png", "dogs/é {0}~", "dogs/100%.png")}
    files |= {f"many/{number}.png": b"x" for number in range(30)}  # more than a page
    for name, content in (files | {"../out.png": b"x", "a//b.png": b"x"}).items():
        bucket.pipe(f"gs://bucket/set/{name}", content)
    bucket.pipe("gs://bucket/set2/other.png", b"x")
    assert as_path("gs://bucket/set/dogs").is_dir()
    assert contents(buckets.local_copy("gs://bucket/set").parent / "set") == files
    assert contents(buckets.local_copy("gs://bucket/set/none/")) == {}
    assert contents(buckets.local_copy("gs://bucket") / "set2") == {"other.png": b"x"}


@pytest.mark.parametrize(
    ("status", "said"), [(401, "refused access"), (403, "refused access"), (503, "failed")]
)
@pytest.mark.parametrize("only_downloads", [False, True])
def test_a_refusal_or_an_outage_names_the_bucket_and_not_the_cache(
    bucket, status, said, only_downloads
):
    bucket.pipe("gs://bucket/set/a.png", b"x")
    bucket.fault = lambda _, name: status if name == "set/a.png" or not only_downloads else None
    with pytest.raises(OSError, match=f"{said}.*gs://bucket/set"):
        find_images("gs://bucket/set")


def test_a_write_that_fails_midway_leaves_the_old_object(bucket):
    def write_half():
        with atomic(path) as draft:
            draft.write_text("hal")
            raise KeyboardInterrupt

    path = as_path("gs://bucket/labels.csv")
    append_text(path, "a\n")
    append_text(path, "é\n")
    check_writable(path)
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert {name: x.content for name, x in bucket.objects.items()} == {
        "labels.csv": "a\né\n".encode()
    }
    bucket.fault = lambda method, _: 403 if method == "POST" else None
    with pytest.raises(UldaError, match="Cannot write gs://bucket/labels.csv: .*refused access"):
        check_writable(path)


def test_a_large_file_goes_up_in_parts():
    content = np.random.default_rng(0).bytes(6 * 2**20)
    with atomic(as_path("gs://bucket/f.npz")) as draft:
        draft.write_bytes(content)
    assert buckets.local_copy("gs://bucket/f.npz").read_bytes() == content


def test_no_address_becomes_a_local_folder():
    for text in ("s3://bucket/a", "https://example.org/a", "gs://", Path("gs://bucket/a")):
        with pytest.raises(UldaError, match="Give a local path, or gs://"):
            as_path(text)


def test_what_is_not_in_the_bucket_is_named():
    with pytest.raises(UldaError, match="gs://bucket/absent does not exist"):
        find_images("gs://bucket/absent")
    with pytest.raises(UldaError, match="put them in gs://bucket/mini_imagenet"):
        data.load("mini_imagenet", data_dir="gs://bucket")


def test_a_file_is_written_to_a_bucket():
    write_json(as_path("gs://bucket/run/results.json"), [1])
    assert as_path("gs://bucket/run/results.json").read_bytes() == b"[\n  1\n]\n"
