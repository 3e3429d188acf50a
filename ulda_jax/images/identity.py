"""A perceptual hash, by which a picture is known again after its file was saved anew.

It is a 16×16 grey thumbnail. The usual 64 bits would take the frames of a fixed camera for one
picture, and so would any comparison that lets a single cell differ much.
"""

import base64
from collections.abc import Iterator, Sequence

import numpy as np
import scipy  # which loads `spatial` only when it is used

from ulda_jax._base.files import cache_dir
from ulda_jax._base.records import Records
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry, by_image, decode_all
from ulda_jax.images.preprocessing import EACH, Preprocessing
from ulda_jax.images.reading import DECODING_VERSION

_CELLS, _PIXELS_A_CELL = 16, 4
_MOST_LEVELS, _MOST_OF_CONTRAST = 2.5, 0.04  # by which saving again may move a cell


def perceptual_hashes(entries: Sequence[Entry]) -> dict[str, str]:
    """By name. An image that cannot be read has none, nor has one that is blank."""
    keys = {entry.name: x for entry, x in zip(entries, survey.digests(entries), strict=True)}
    cached = Records(cache_dir("survey") / f"hashes-{DECODING_VERSION}.sqlite")
    known = cached.get(list(keys.values()))
    new = [entry for entry in entries if keys[entry.name] not in known]
    found = {keys[name]: x for name, x in _hashes([new[at] for at in by_image(new)])}
    cached.put(found)
    known |= found
    return {name: known[key].decode() for name, key in keys.items() if key in known}


def _hashes(entries: Sequence[Entry]) -> Iterator[tuple[str, bytes]]:
    how = Preprocessing(_CELLS * _PIXELS_A_CELL, 1, pixel_range=EACH)
    for window in decode_all(entries, len(entries), how) if entries else ():
        cells = window.pixels.reshape(-1, *(_CELLS, _PIXELS_A_CELL) * 2).mean(axis=(2, 4))
        for entry, levels in zip(window.entries, cells, strict=True):
            if np.ptp(levels) >= 1:
                # Stored from its darkest to its brightest, so that a dim picture keeps its detail.
                low, high = np.floor(levels.min()), np.ceil(levels.max())
                stored = np.r_[low, high, 255 * (levels.ravel() - low) / (high - low)]
                yield entry.name, base64.b64encode(stored.round().astype(np.uint8))


def look_alike(wanted: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """For each hash of `wanted`, the nearest of `among` that could be the same picture."""
    if not (wanted and among):
        return [None] * len(wanted)
    levels = _levels(wanted)
    tree = scipy.spatial.KDTree(_levels(among))
    gaps, nearest = tree.query(levels, p=np.inf, distance_upper_bound=_MOST_LEVELS)
    close = gaps <= _MOST_OF_CONTRAST * np.ptp(levels, axis=1)
    return [int(row) if found else None for row, found in zip(nearest, close, strict=True)]


def _levels(hashes: Sequence[str]) -> np.ndarray:
    stored = np.array([list(base64.b64decode(text)) for text in hashes], float)
    return stored[:, :1] + stored[:, 2:] / 255 * (stored[:, 1:2] - stored[:, :1])
