"""AutoAugment's ImageNet policy (Cubuk et al., 2019), and RandAugment (Cubuk et al., 2020)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Augment, Image
from ulda_jax.augment import colour, spatial
from ulda_jax.augment.levels import on_floats

Operation = Callable[[Array, Array, Array], Array]
"""Takes the image, a strength from 0 to 1, and a sign."""

OPERATIONS: dict[str, Operation] = {
    "rotate": lambda image, level, sign: spatial.rotate(image, 30 * level * sign),
    "shear_x": lambda image, level, sign: spatial.shear_x(image, 0.3 * level * sign),
    "posterize": lambda image, level, _: colour.posterize(image, jnp.round(8 - 4 * level)),
    "solarize": lambda image, level, _: colour.solarize(image, 256 * (1 - level)),
    "color": lambda image, level, sign: colour.color(image, 1 + 0.9 * level * sign),
    "contrast": lambda image, level, sign: colour.contrast(image, 1 + 0.9 * level * sign),
    "sharpness": lambda image, level, sign: colour.sharpness(image, 1 + 0.9 * level * sign),
    "autocontrast": lambda image, *_: colour.autocontrast(image),
    "equalize": lambda image, *_: colour.equalize(image),
    "invert": lambda image, *_: colour.invert(image),
}


def _vertically(operation: Operation) -> Operation:
    return lambda image, *rest: operation(image.swapaxes(0, 1), *rest).swapaxes(0, 1)


def _translate_x(image: Array, level: Array, sign: Array) -> Array:
    return spatial.translate_x(image, 0.45 * level * sign)


RANDOM_OPERATIONS: dict[str, Operation] = {
    "identity": lambda image, *_: image,
    **{name: operation for name, operation in OPERATIONS.items() if name != "invert"},
    "brightness": lambda image, level, sign: colour.brightness(image, 1 + 0.9 * level * sign),
    "shear_y": _vertically(OPERATIONS["shear_x"]),
    "translate_x": _translate_x,
    "translate_y": _vertically(_translate_x),
}

# Sub-policies of two (operation, probability, level) steps.
_Step = tuple[str, float, int]
POLICY: tuple[tuple[_Step, _Step], ...] = (
    (("posterize", 0.4, 8), ("rotate", 0.6, 9)),
    (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
    (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
    (("posterize", 0.6, 7), ("posterize", 0.6, 6)),
    (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
    (("equalize", 0.4, 0), ("rotate", 0.8, 8)),
    (("solarize", 0.6, 3), ("equalize", 0.6, 0)),
    (("posterize", 0.8, 5), ("equalize", 1.0, 0)),
    (("rotate", 0.2, 3), ("solarize", 0.6, 8)),
    (("equalize", 0.6, 0), ("posterize", 0.4, 6)),
    (("rotate", 0.8, 8), ("color", 0.4, 0)),
    (("rotate", 0.4, 9), ("equalize", 0.6, 0)),
    (("equalize", 0.0, 0), ("equalize", 0.8, 0)),
    (("invert", 0.6, 0), ("equalize", 1.0, 0)),
    (("color", 0.6, 4), ("contrast", 1.0, 8)),
    (("rotate", 0.8, 8), ("color", 1.0, 2)),
    (("color", 0.8, 8), ("solarize", 0.8, 7)),
    (("sharpness", 0.4, 7), ("invert", 0.6, 0)),
    (("shear_x", 0.6, 5), ("equalize", 1.0, 0)),
    (("color", 0.4, 0), ("equalize", 0.6, 0)),
    (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
    (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
    (("invert", 0.6, 0), ("equalize", 1.0, 0)),
    (("color", 0.6, 4), ("contrast", 1.0, 8)),
    (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
)


def autoaugment(*, release: bool = False) -> Augment:
    """The paper's AA: one of the 25 sub-policies of AutoAugment for ImageNet, drawn at random.

    Args:
        release: Whether to follow ULDA's release, which lacks the last sub-policy and only rotates
            anticlockwise.

    Returns:
        `(key, image) -> image`.
    """
    policy, operations = POLICY, OPERATIONS
    if release:
        policy = POLICY[:-1]
        operations = OPERATIONS | {"rotate": lambda x, level, _: spatial.rotate(x, 30 * level)}

    def augment(key: Array, image: Image) -> Image:
        choice_key, draw_key = jax.random.split(key)
        choice = jax.random.randint(choice_key, (), 0, len(policy))
        draws = jax.random.uniform(draw_key, (2, 2))
        for stage, (chance, side) in enumerate(draws):
            names, probabilities, levels = zip(*(steps[stage] for steps in policy), strict=True)
            # Under vmap every branch runs, so offer only the operations that this stage uses.
            used = sorted(set(names))
            changed = jax.lax.switch(
                jnp.array([used.index(name) for name in names])[choice],
                [operations[name] for name in used],
                image,
                jnp.array(levels)[choice] / 9,
                jnp.where(side < 0.5, -1.0, 1.0),
            )
            image = jnp.where(chance < jnp.array(probabilities)[choice], jnp.round(changed), image)
        return image

    return on_floats(augment)


def randaugment(count: int = 2, magnitude: float = 9.0) -> Augment:
    """RandAugment: a few of 14 operations, drawn with equal chances and all of one strength.

    Args:
        count: The paper's N: how many are applied, one after another.
        magnitude: The paper's M, from 0 to 30. At 30 an image turns by 30°, is sheared by 0.3, or
            moves by 45% of its side.

    Returns:
        `(key, image) -> image`.
    """
    if count < 0 or not 0 <= magnitude <= 30:
        raise UldaError(
            f"randaugment needs a count of 0 or more and a magnitude of 0 to 30, not {count} and "
            f"{magnitude}."
        )
    operations = list(RANDOM_OPERATIONS.values())

    def once(image: Array, key: Array) -> tuple[Array, None]:
        choice_key, sign_key = jax.random.split(key)
        choice = jax.random.randint(choice_key, (), 0, len(operations))
        sign = jax.random.rademacher(sign_key, dtype=float)
        # Under shard_map, a switch's operands must vary over the same axes as its choice.
        level = magnitude / 30 * jnp.abs(sign)
        return jnp.round(jax.lax.switch(choice, operations, image, level, sign)), None

    return on_floats(lambda key, image: jax.lax.scan(once, image, jax.random.split(key, count))[0])
