"""Content decides the format, and metadata never costs the pixels."""

import io
import struct
import warnings

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from tests.images.pictures import COLOUR, GREY, HOW, close
from ulda_jax import UldaError, UldaWarning, data
from ulda_jax.images.folders import scan
from ulda_jax.images.reading import decode

JUNK_EXIF = b"Exif\0\0\0\x08\0\x02junkjunk"
_TAGS = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 282, 2, 3, b"72")
TURNED_ODD_EXIF = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + _TAGS + bytes(4)


def encoded(pixels, kind, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["AVIF", "JPEG2000", "PCX", "PPM", "QOI", "SGI", "TGA", "TIFF"])
@pytest.mark.parametrize("name", ["a.jpg", "a.heic", "a.unheard_of", "a"])
def test_any_format_is_found_and_read_under_any_name(tmp_path, kind, name):
    (tmp_path / name).write_bytes(encoded(COLOUR, kind))
    (entry,) = scan(tmp_path).entries
    assert close(entry.content, COLOUR, 3 if kind == "AVIF" else 0)


def test_heic_is_read_under_another_name_without_changing_pillow(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(COLOUR)).save(tmp_path / "a.heic", quality=95)
    before = set(Image.registered_extensions())
    assert close((tmp_path / "a.heic").rename(tmp_path / "a.jpg"), COLOUR, 4)
    assert set(Image.registered_extensions()) == before


@pytest.mark.parametrize("compression", ["zstd", "lzma", "jpeg2000", "jpegxl", "lerc", "png"])
def test_tiff_compressions_that_pillow_may_lack(tmp_path, compression, capfd):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, compression=compression, tile=(16, 16))
    assert close(tmp_path / "a.tif", COLOUR, 1)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "options",
    [{"byteorder": ">"}, {"bigtiff": True}, {"bigtiff": True, "byteorder": ">"}, {"ome": True}],
)
def test_kinds_of_tiff(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, **options)
    assert close(tmp_path / "a.tif", COLOUR)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_tiffs_palette_is_applied(tmp_path, dtype):
    palette = np.zeros((3, np.iinfo(dtype).max + 1), np.uint16)
    palette[0, :256] = np.arange(256) * 257
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(dtype), colormap=palette)
    assert close(tmp_path / "a.tif", np.dstack([GREY, 0 * GREY, 0 * GREY]))


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
def test_twelve_bits_survive_in_other_formats(picture):
    deep = (picture / 255 * 4095).round().astype("u2")
    header = f"P{5 if deep.ndim == 2 else 6} 32 32 65535\n".encode()
    assert close(header + deep.astype(">u2").tobytes(), picture)
    assert close(bytes(imagecodecs.jpeg2k_encode(deep, level=0)), picture)


def long_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "x" * 3_000_000, zip=True)
    return text


def with_text_after_the_pixels():
    noted, plain = encoded(COLOUR, "PNG", pnginfo=long_text()), encoded(COLOUR, "PNG")
    return plain[:-12] + noted[33 : noted.index(b"IDAT") - 4] + plain[-12:]


@pytest.mark.parametrize(
    "make",
    [
        lambda: encoded(COLOUR, "PNG", exif=JUNK_EXIF),
        lambda: encoded(COLOUR, "WEBP", exif=JUNK_EXIF, lossless=True),
        lambda: encoded(COLOUR, "JPEG", exif=JUNK_EXIF, dpi=(72, 72), quality=95),
        lambda: encoded(COLOUR, "JPEG", exif=b"Exif\0\0II*\0\xff\xff\0\0", quality=95),
        lambda: encoded(COLOUR, "JPEG", extra=b"\xff\xe2\0\x0eICC_PROFILE\0", quality=95),
        lambda: encoded(COLOUR, "JPEG", extra=b"\xff\xe2\0\x0aMPF\0junk", quality=95),
        lambda: encoded(COLOUR, "PNG", icc_profile=bytes(2_000_000)),
        lambda: encoded(COLOUR, "PNG", pnginfo=long_text()),
        lambda: encoded(COLOUR, "PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"),
        with_text_after_the_pixels,
        lambda: encoded(np.rot90(COLOUR), "JPEG", exif=TURNED_ODD_EXIF, dpi=(9, 9), quality=95),
        lambda: encoded(np.rot90(COLOUR), "PNG", exif=TURNED_ODD_EXIF, pnginfo=long_text()),
        lambda: encoded(np.rot90(COLOUR), "TIFF", tiffinfo={274: 6, 270: "ImageJ=1\nchannels=x"}),
        lambda: encoded(COLOUR, "TIFF", tiffinfo={270: '{"shape": [9, 9]'}),
    ],
)
def test_odd_metadata_costs_nothing_and_prints_nothing(make, capfd):
    content = make()
    with warnings.catch_warnings(action="error"):
        assert close(content, COLOUR, 2)
    assert capfd.readouterr().err == ""


def test_a_deep_png_with_odd_metadata_is_read_and_turned():
    deep = np.rot90(GREY).astype("u2") * 257
    assert close(encoded(deep, "PNG", exif=TURNED_ODD_EXIF, icc_profile=bytes(2_000_000)), GREY)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF"])
def test_a_file_cut_short_is_never_read_as_whole(kind):
    content = encoded(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    for share in (0.01, 0.3, 0.8):
        with pytest.raises(UldaError):
            decode(content[: int(share * len(content))], HOW)


def test_every_file_but_clutter_and_notes_is_accounted_for(photos):
    for name in ("README", "notes.txt", "labels.csv", "Thumbs.db", "desktop.ini", "0.png.json"):
        (photos / name).write_text("words")
    (photos / "scan.dcm").write_bytes(bytes(128) + b"DICM" + bytes(99))
    (photos / "logo.svg").write_text("<svg/>")
    (photos / "plot.eps").write_bytes(encoded(COLOUR, "EPS"))
    (photos / "shot.NEF").write_bytes(encoded(COLOUR, "TIFF"))
    (photos / "0.png.ovr").write_bytes(encoded(COLOUR, "TIFF"))  # GDAL's reduced copies
    (photos / "half.zip").write_bytes(b"PK\3\4 cut short")
    assert sorted(scan(photos).skipped) == [
        "half.zip",
        "logo.svg",
        "plot.eps",
        "scan.dcm",
        "shot.NEF",
    ]
    with pytest.warns(UldaWarning, match=r"5 of 45 files.*half.zip \(a broken archive.*raw file"):
        assert len(data.load(photos, image_size=8).images) == 40


def test_a_long_list_of_skipped_files_is_written_out(photos):
    for number in range(30):
        (photos / f"empty{number}.png").touch()
    with pytest.warns(UldaWarning, match="30 of 70.*and 10 more") as caught:
        data.load(photos, image_size=8)
    with open(str(caught[0].message).rpartition("listed in ")[2][:-1]) as file:  # noqa: PTH123
        assert sorted(file) == sorted(f"empty{n}.png: empty file\n" for n in range(30))
