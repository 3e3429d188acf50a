"""ULDA's episodes as a PyTorch user would make them: with Pillow, an image at a time."""

import random
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from ulda_jax import Config
from ulda_jax.augment.policy import POLICY
from ulda_jax.files import DiskArray

_OPERATORS = {"aa", "ta", "crop", "r", "tim_add", "tim_sub"}


def _fill(image: Image.Image) -> tuple[int, ...]:
    return (128,) * len(image.getbands())


def _shear(image: Image.Image, amount: float) -> Image.Image:
    matrix = (1, amount, 0, 0, 1, 0)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=_fill(image))


OPERATIONS: dict[str, Callable[[Image.Image, float, float], Image.Image]] = {
    "rotate": lambda x, level, sign: x.rotate(30 * level * sign, fillcolor=_fill(x)),
    "shear_x": lambda x, level, sign: _shear(x, 0.3 * level * sign),
    "posterize": lambda x, level, _: ImageOps.posterize(x, round(8 - 4 * level)),
    "solarize": lambda x, level, _: ImageOps.solarize(x, int(np.ceil(256 * (1 - level)))),
    "color": lambda x, level, sign: ImageEnhance.Color(x).enhance(1 + 0.9 * level * sign),
    "contrast": lambda x, level, sign: ImageEnhance.Contrast(x).enhance(1 + 0.9 * level * sign),
    "sharpness": lambda x, level, sign: ImageEnhance.Sharpness(x).enhance(1 + 0.9 * level * sign),
    "autocontrast": lambda x, *_: ImageOps.autocontrast(x),
    "equalize": lambda x, *_: ImageOps.equalize(x),
    "invert": lambda x, *_: ImageOps.invert(x),
}


def supports(config: Config) -> bool:
    known = config.backbone in ("", "conv4", "resnet12", "resnet18")
    kind = (known, config.head, config.objective, config.sampler)
    operators = {*config.support_augment, *config.query_augment}
    return kind == (True, "prototypes", "episodic", "pretext") and operators <= _OPERATORS


class PillowEpisodes:
    """A map-style data set whose items are (support, query, the queries' turns), channels first."""

    def __init__(self, config: Config, pixels: DiskArray) -> None:
        self._config, self._pixels = config, pixels.mapped()

    def __len__(self) -> int:
        return 10**9

    def __getitem__(self, _: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        config = self._config
        rows = random.sample(range(len(self._pixels)), config.ways)
        images = [Image.fromarray(self._pixels[row].squeeze()) for row in rows]
        support, _turns = self._views(images, config.shots, config.support_augment)
        return support, *self._views(images, config.queries, config.query_augment)

    def _views(
        self, images: list[Image.Image], count: int, names: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        turns = np.tile(np.arange(count) % 4, len(images))
        views = [self._view(images[i // count], names, turn) for i, turn in enumerate(turns)]
        x = np.stack(views).astype(np.float32) / 127.5 - 1
        for name in {"tim_add", "tim_sub"}.intersection(names):
            alpha = getattr(self._config, f"{name}_alpha")
            b = np.array([random.betavariate(alpha, alpha) for _ in x], np.float32)
            weight = np.maximum(b, 1 - b).reshape(-1, 1, 1, 1)
            partners = x[[(i + random.randrange(1, len(x))) % len(x) for i in range(len(x))]]
            shift, sign = (0.0, 1) if name == "tim_add" else (0.5, -1)
            x = (weight + shift) * x + sign * (1 - weight) * partners
        return x.transpose(0, 3, 1, 2), turns

    def _view(self, image: Image.Image, names: Sequence[str], turn: int) -> np.ndarray:
        for name in names:
            if name == "aa":
                for operation, probability, level in random.choice(POLICY):
                    if random.random() < probability:
                        image = OPERATIONS[operation](image, level / 9, random.choice((-1, 1)))
            if name in ("ta", "crop"):
                padding = self._config.crop_padding
                left, top = (random.randint(-padding, padding) for _ in range(2))
                image = image.crop((left, top, left + image.width, top + image.height))
            if name == "ta":
                for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
                    image = kind(image).enhance(random.uniform(0.6, 1.4))
            if name == "r":
                image = image.rotate(90 * turn)
        return np.atleast_3d(np.asarray(image))
