"""Saving what a loop of the user's own has trained."""

import flax.linen as nn
import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path
from ulda_jax.backbones.base import on_axis
from ulda_jax.images.preprocessing import AUTO, PixelRange
from ulda_jax.learner import Learner, State
from ulda_jax.recipes import parts
from ulda_jax.recipes.config import Config
from ulda_jax.store import checkpoints, folder, mirror, packing
from ulda_jax.store.model import OBJECT, Model


def backbone_name(module: nn.Module) -> str:
    """One of ours keeps its name, so that every command opens the model. Any other is `OBJECT`."""
    plain = on_axis(module, None)
    for name in parts.BACKBONES:
        ours = parts.backbone(name)
        if type(ours) is type(plain) and ours == plain.clone(dtype=ours.dtype):
            return name
    return OBJECT


def save_model(
    path: PathLike,
    learner: Learner,
    state: State,
    image_shape: tuple[int, ...],
    *,
    invert: bool = False,
    pixel_range: PixelRange = AUTO,
    pad: bool = False,
) -> Model:
    """Save a `Learner`'s backbone as a folder that `load_model` and every command's `--model` open.

    No code is stored, so a backbone of your own must be given again when the model is opened.
    Saving to the same folder again replaces the model.

    Args:
        path: The folder, local or in a bucket.
        learner: The learner that was trained.
        state: Its state, as on one device.
        image_shape: The (H, W, C) of the images that it was trained on. Files are resized to it.
        invert: Whether those images were negated as they were read, as by `data.load`.
        pixel_range: Black and white in images of more than 8 bits.
        pad: Whether images are padded to a square in place of being stretched.

    Returns:
        The model, as `load_model` gives it.
    """
    if len(image_shape) != 3 or image_shape[0] != image_shape[1]:
        raise UldaError(f"image_shape must be square, as (H, W, C), not {tuple(image_shape)}.")
    size, _, channels = map(int, image_shape)
    levels = pixel_range if isinstance(pixel_range, str) else ",".join(map(str, pixel_range))
    config = Config(
        image_size=size, channels=channels, invert=invert, pixel_range=levels, pad=pad, epochs=0
    )
    name, variables = backbone_name(learner.backbone), checkpoints.to_host(state.variables)
    module = on_axis(learner.backbone, None) if name == OBJECT else parts.backbone(name)
    model = Model(name, module, variables, config.preprocessing)
    packing.check_shapes(model, f"At image_shape {tuple(image_shape)}, the state")
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(variables)):
        raise UldaError("The state's weights are not finite, so they were not saved.")
    record = folder.Record(config, name, "", config.preprocessing, {}, [folder.LEARNER])
    with mirror.open_folder(as_path(path)) as opened:
        local = opened.local
        if (local / folder.RECORD).exists() and folder.LEARNER not in folder.read_record(
            local
        ).objects:
            raise UldaError(f"{opened.workdir} holds a run of train. Choose another folder.")
        step = max(checkpoints.saved_steps(local / folder.CHECKPOINTS), default=-1) + 1
        folder.write_record(local, record)
        checkpoints.save(local / folder.CHECKPOINTS, step, {"chosen": variables, "step": step})
        opened.upload(new_checkpoint=True)
    return model
