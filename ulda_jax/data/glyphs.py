"""A data set that needs no files: characters are the classes, and matplotlib's fonts draw them."""

import unicodedata
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ulda_jax.data.cache import Source
from ulda_jax.images.decoding import Entry

_SIZE = 48
_LOOK_ALIKE = 0.9  # a correlation between two characters' pixels
_SHARES = {"train": (0.0, 0.6), "val": (0.6, 0.75), "test": (0.75, 1.0)}


def _font_files() -> list[Path]:
    import matplotlib

    fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    files = [*fonts.glob("DejaVu*.ttf"), *fonts.glob("STIXGeneral*.ttf")]
    return sorted(file for file in files if "Display" not in file.name)


def source(split: str) -> Source:
    """Describe one split of the characters.

    Args:
        split: `train`, `val` or `test`.

    Returns:
        Its images, which are drawn when they are read.
    """
    return Source.of(_font_files(), partial(_entries, split))


def _draw(character: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    """Black on white, centred, and scaled to fill most of the square."""
    canvas = Image.new("L", (3 * _SIZE, 3 * _SIZE))
    ImageDraw.Draw(canvas).text((_SIZE, _SIZE), character, fill=255, font=font)
    margin = _SIZE // 6
    fitted = ImageOps.pad(canvas.crop(canvas.getbbox()), (_SIZE - 2 * margin,) * 2)
    return 255 - np.asarray(ImageOps.expand(fitted, margin))


def _entries(split: str) -> list[Entry]:
    from matplotlib.ft2font import FT2Font

    files = _font_files()
    fonts = [
        ImageFont.truetype(file, _SIZE, layout_engine=ImageFont.Layout.BASIC) for file in files
    ]
    shared = set.intersection(*(set(FT2Font(str(file)).get_charmap()) for file in files))
    candidates = [
        character
        for character in map(chr, sorted(shared))
        if unicodedata.category(character) in ("Lu", "Ll", "Nd", "Sc")
        and not unicodedata.decomposition(character)  # an accent hardly changes a letter
    ]
    plain = fonts[[file.stem for file in files].index("DejaVuSans")]
    likeness = np.corrcoef([_draw(character, plain).ravel() for character in candidates])
    kept: list[int] = []
    for index in range(len(candidates)):
        if not (likeness[index, kept] > _LOOK_ALIKE).any():
            kept.append(index)
    np.random.RandomState(0).shuffle(kept)
    start, stop = (round(share * len(kept)) for share in _SHARES[split])
    return [
        Entry(f"{candidates[index]}/{file.stem}", candidates[index], _draw(candidates[index], font))
        for index in sorted(kept[start:stop])
        for file, font in zip(files, fonts, strict=True)
    ]
