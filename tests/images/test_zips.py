import struct
import zipfile

import inflate64
import numpy as np
import pytest

from ulda_jax import UldaError
from ulda_jax.images import archives
from ulda_jax.images.folders import find_images

CONTENT = np.random.default_rng(0).bytes(20_000) * 3 + bytes(100_000)


def write_deflate64(path, stated=CONTENT):
    """`zipfile` stores the packed bytes, and both headers are then made to say what they are."""
    deflater = inflate64.Deflater()
    packed = deflater.deflate(CONTENT) + deflater.flush()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.png", packed)
    raw = bytearray(path.read_bytes())
    for method in (8, raw.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", raw, method, 9)
        struct.pack_into("<III", raw, method + 6, zipfile.crc32(stated), len(packed), len(stated))
    path.write_bytes(raw)
    return path


def test_deflate64_is_read(tmp_path):
    (entry,) = find_images(write_deflate64(tmp_path / "a.zip"))
    assert entry.content.read_bytes() == CONTENT


@pytest.mark.parametrize("stated", [CONTENT[:100], CONTENT[::-1]], ids=["size", "checksum"])
def test_deflate64_that_is_not_what_it_states_is_refused(tmp_path, stated):
    with pytest.raises(UldaError, match="a broken archive"):
        find_images(write_deflate64(tmp_path / "a.zip", stated))


@pytest.mark.parametrize("zip64", [False, True])
def test_too_many_members_are_refused_before_their_list_is_loaded(tmp_path, monkeypatch, zip64):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 5 if zip64 else 65535)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(20):
            archive.writestr(f"{number}.png", b"")
    monkeypatch.setattr(archives, "MAX_MEMBERS", 19)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZipFile", None)
        with pytest.raises(UldaError, match="limit of 19 files"):
            find_images(tmp_path / "a.zip")
    monkeypatch.setattr(archives, "MAX_MEMBERS", 20)
    assert len(find_images(tmp_path / "a.zip")) == 20
