"""FITS files, written here by the standard: big-endian, bottom row first, in blocks of 2,880."""

import numpy as np
import pytest

from tests.images.pictures import COLOUR, GREY, HOW, close
from ulda_jax import UldaError
from ulda_jax.images.reading import decode

LEVELS = GREY.astype(int)


def unit(stored=None, **cards):
    shape = () if stored is None else stored.shape[::-1]
    bits = 8 if stored is None else stored.itemsize * (-8 if stored.dtype.kind == "f" else 8)
    first = {"XTENSION": cards.pop("XTENSION")} if "XTENSION" in cards else {"SIMPLE": "T"}
    axes = {f"NAXIS{n}": length for n, length in enumerate(shape, 1)}
    cards = first | {"BITPIX": bits, "NAXIS": len(shape)} | axes | cards
    header = "".join(f"{key:8}= {value:>20} / a note".ljust(80) for key, value in cards.items())
    parts = (header + "END").encode(), b"" if stored is None else stored[..., ::-1, :].tobytes()
    return b"".join(part + b" " * (-len(part) % 2880) for part in parts)


@pytest.mark.parametrize(
    ("stored", "cards", "pixel_range"),
    [
        (GREY, {}, "each"),
        ((LEVELS * 257 - 32768).astype(">i2"), {}, (-32768, 32767)),
        ((LEVELS * 257 - 32768).astype(">i2"), {"BZERO": "3.2768E4"}, (0, 65535)),
        ((LEVELS * 1000).astype(">i4"), {}, (0, 255_000)),
        ((LEVELS * 10).astype(">i2"), {"BSCALE": "1.0D-1", "BZERO": -5}, (-5, 250)),
        ((LEVELS / 255).astype(">f4"), {}, (0, 1)),
        ((LEVELS / 255).astype(">f8"), {}, (0, 1)),
        (np.where(LEVELS, LEVELS, 999).astype(">i2"), {"BLANK": 999}, (0, 255)),
    ],
)
def test_every_depth_gives_the_physical_values(stored, cards, pixel_range):
    assert close(unit(stored, **cards), GREY, pixel_range=pixel_range)


def test_the_image_may_follow_a_long_header_and_a_table():
    primary = unit(**{f"KEY{n}": n for n in range(80)})
    table = unit(np.zeros((100, 40), np.uint8), XTENSION="'BINTABLE'")
    assert close(primary + table + unit(GREY, XTENSION="'IMAGE   '"), GREY)


def test_a_cube_of_three_planes_is_colour():
    cube = unit(COLOUR.transpose(2, 0, 1))
    assert close(cube, COLOUR)
    assert close(cube, COLOUR[..., 2], bands=(3,))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (unit(GREY)[:3000], "truncated"),
        (unit(), "no image"),
        (unit() + unit(GREY, XTENSION="'BINTABLE'", ZIMAGE="T", ZBITPIX=16), "funpack"),
    ],
    ids=["cut", "empty", "compressed"],
)
def test_what_cannot_be_read_has_a_reason(content, reason):
    with pytest.raises(UldaError, match=reason):
        decode(content, HOW)
