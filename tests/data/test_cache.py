import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.helpers import ROOT
from ulda_jax import UldaError, data
from ulda_jax._base import housekeeping
from ulda_jax._base.files import cache_dir
from ulda_jax._base.records import Records

STUCK = """
import sys
from ulda_jax import data
def wait(task, *_):
    if task.startswith("Decoding"):
        print(flush=True), sys.stdin.read()
data.load(sys.argv[1], image_size=9, progress=wait)
"""
AT_A_QUOTA = """
import pathlib, resource, sys
from ulda_jax._base.records import Records
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
Records(pathlib.Path(sys.argv[1])).put({b"new": bytes(500_000)})
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def entries(pattern="*"):
    return sorted(cache_dir("images").glob(pattern))


def test_a_draft_is_spared_while_its_process_lives_and_removed_once_that_is_killed(photos):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK, photos], cwd=ROOT, **pipes) as process:
        try:
            assert process.stdout.readline()
            drafts = entries(".*")
            data.load(photos, image_size=8)
            assert entries(".*") == drafts != []
        finally:
            process.kill()
    assert len(data.load(photos, image_size=9).images) == 40
    assert (entries(".*"), len(entries())) == ([], 2)


def test_a_lock_or_a_journal_that_lost_its_entry_is_removed():
    cache_dir("images").mkdir(parents=True)
    for name in (".draft-0.lock", "gone.sqlite-journal", "kept.sqlite", "kept.sqlite-journal"):
        (file := cache_dir("images") / name).touch()
        os.utime(file, (0, 0))
    housekeeping.tidy()
    assert [entry.name for entry in entries()] == ["kept.sqlite", "kept.sqlite-journal"]


@pytest.mark.parametrize("name", ["pixels.u8", "index.json", ".seal"])
@pytest.mark.parametrize("damage", [os.unlink, lambda file: os.truncate(file, 5)])
def test_damaged_pixels_are_decoded_again(photos, name, damage):
    expected = tuple(map(np.array, data.load(photos, image_size=8)))
    damage(entries()[0] / name)
    np.testing.assert_equal(tuple(data.load(photos, image_size=8)), expected)


def test_the_entries_longest_unused_go_until_the_rest_fit(monkeypatch):
    def use(key):
        folder = housekeeping.cached_folder(
            "images", key, lambda draft: (draft / "file").write_bytes(bytes(1000))
        )
        for entry in entries():  # a file system's clock may be too coarse to order them
            os.utime(entry, (earlier := entry.stat().st_mtime - 10, earlier))
        return folder

    monkeypatch.setenv("ULDA_CACHE_GB", "3.5e-6")
    for key in "abcad":
        use(key)
    assert [entry.name for entry in entries()] == ["a", "c", "d"]
    monkeypatch.setenv("ULDA_CACHE_GB", "0")
    assert [use("e")] == entries()


def test_one_file_past_the_limit_loses_its_oldest_records(monkeypatch):
    monkeypatch.setenv("ULDA_CACHE_GB", "0.0005")
    records, keys = Records(cache_dir("features") / "a.sqlite"), [b"%d" % n for n in range(1000)]
    for start in range(0, 1000, 100):
        records.put(dict.fromkeys(keys[start : start + 100], bytes(1000)))
        assert records.path.stat().st_size <= 500_000
    kept = records.get(keys)
    assert len(kept) > 250
    assert set(kept) == set(keys[-len(kept) :])


def test_a_quota_costs_no_record():
    """A limit on a file's size fails a write as a quota does: SQLite sees an error of the disk."""
    records = Records(cache_dir("features") / "a.sqlite")
    records.put({b"old": b"kept"})
    done = subprocess.run(
        [sys.executable, "-c", AT_A_QUOTA, records.path], cwd=ROOT, capture_output=True, text=True
    )
    assert "Cannot write to the cache" in done.stderr
    assert records.get([b"old", b"new"]) == {b"old": b"kept"}


def test_a_file_that_is_no_database_is_started_afresh():
    records = Records(cache_dir("features") / "a.sqlite")
    records.put({b"old": b"lost"})
    records.path.write_bytes(b"junk" * 5000)
    records.put({b"new": b"kept"})
    assert records.get([b"old", b"new"]) == {b"new": b"kept"}


def test_several_writers_lose_nothing():
    records, keys = Records(cache_dir("features") / "a.sqlite"), [b"%d" % n for n in range(60)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda key: records.put({key: 3 * key}), keys))
    assert records.get(keys) == {key: 3 * key for key in keys}


def test_a_cache_that_cannot_be_written_is_named(photos, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(UldaError, match="Cannot write to the cache in .*Set XDG_CACHE_HOME"):
        data.load(photos, image_size=8)
