"""Images of noise, in which no two parts are alike, with known boxes."""

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 80, 50
BOXES = {"cell": (8, 5, 24, 20), "dust": (40, 25, 40, 25)}
NAMES = ["a.png#xywh=8,5,24,20", "a.png#xywh=40,25,40,25"]


def noise(seed=0, shape=(HEIGHT, WIDTH, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write_images(folder, *names):
    for seed, name in enumerate(names or ("a.png", "empty.png")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed)).save(folder / name)
    return folder


def given(regions):
    return {entry.name: entry.region.given for entry in regions.entries}
