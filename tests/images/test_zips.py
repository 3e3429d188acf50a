import gzip
import struct
import tarfile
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


def write_legacy(path, names, encoding, field=lambda name, raw: b""):
    class Legacy(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            member = Legacy(name)
            member.create_system, member.extra = 0, field(name, name.encode(encoding))
            archive.writestr(member, b"")
    return path


def unicode_field(name, raw):
    body = struct.pack("<BI", 1, zipfile.crc32(raw)) + name.encode()
    return struct.pack("<HHB", 0x5455, 1, 0) + struct.pack("<HH", 0x7075, len(body)) + body


NAMES = [("волк/1.png", "cp866"), ("表/1.png", "shift_jis"), ("Käfer/1.png", "cp850")]


@pytest.mark.parametrize(("name", "encoding"), NAMES)
def test_names_from_windows_are_read_in_unicode_or_refused(tmp_path, name, encoding):
    with_field = write_legacy(tmp_path / "a.zip", [name], encoding, unicode_field)
    unflagged = write_legacy(tmp_path / "b.zip", [name], "utf-8")
    assert [entry.name for x in (with_field, unflagged) for entry in find_images(x)] == [name] * 2
    for field in (lambda *_: b"", lambda name, _: unicode_field(name, b"an earlier name")):
        with pytest.raises(UldaError, match="code page.*UTF-8"):
            find_images(write_legacy(tmp_path / "c.zip", [name], encoding, field))


def test_the_name_of_a_note_does_not_matter(tmp_path):
    assert len(find_images(write_legacy(tmp_path / "a.zip", ["Läs.txt", "a.png"], "cp850"))) == 1


@pytest.mark.parametrize("kind", [b"L", b"K", b"x", b"g"])
@pytest.mark.parametrize("first", [True, False])
def test_a_tar_header_of_gigabytes_is_refused_unread(tmp_path, kind, first):
    header = tarfile.TarInfo("long")
    header.type, header.size = kind, 2**32
    before = b"" if first else tarfile.TarInfo("a.png").tobuf()
    (tmp_path / "a.tgz").write_bytes(gzip.compress(before + header.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(UldaError, match="name or header is past the limit"):
        find_images(tmp_path / "a.tgz")


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_in_a_tar_are_read_up_to_a_limit(tmp_path, form):
    for path, name in (("a.tar", "folder/" * 40 + "a.png"), ("b.tar", "x" * 5000)):
        with tarfile.open(tmp_path / path, "w", format=form) as archive:
            archive.addfile(tarfile.TarInfo(name))
    assert find_images(tmp_path / "a.tar")[0].name == "folder/" * 40 + "a.png"
    with pytest.raises(UldaError, match="limit of 4,096 characters"):
        find_images(tmp_path / "b.tar")
