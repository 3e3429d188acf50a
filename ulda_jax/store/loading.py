"""Opening a model, from wherever it is kept."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import flax.linen as nn

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.types import Tree
from ulda_jax.backbones import configs, hub, pretrained
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.preprocessing import AUTO, PixelRange, Preprocessing
from ulda_jax.store import bundle, folder, mirror, packing, stored_features
from ulda_jax.store.chosen import chosen_variables
from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.model import Model

DEFAULT_MODELS = ("facebook/dinov2-small@168",)
"""What the commands on a user's images take when no model is named."""

_SIZES = range(8, 1025)


def load_model(
    source: PathLike = "",
    *,
    backbone: str | nn.Module = "",
    image_size: int = 0,
    combine: PathLike | Sequence[PathLike] = (),
    pixel_range: PixelRange = "",
    bands: Sequence[int] = (),
    pad: bool = False,
) -> AnyModel:
    """Open a run folder, a `.ulda` file, published weights, or a `.npz` file of features.

    A run folder gives its best weights on validation, or else its latest. Published weights are
    given by name, such as `facebook/dinov2-small`, or as a folder or `.safetensors` file.

    Args:
        source: Where the model is, on this machine or in a bucket. Default: the published weights
            that serve most folders best.
        backbone: `module:factory` or the module itself, if the backbone is your own.
        image_size: The size to embed at, if not the model's own. A source that ends in `@SIZE`
            takes that size instead.
        combine: Further models, whose features are joined to the first's.
        pixel_range: Black and white in images of more than 8 bits, if not the model's own.
        bands: Which of an image's bands to see, counted from 1.
        pad: Whether images are padded to a square in place of being stretched.
    """
    if source:
        sources = [source]
    else:
        sources = [_split_size(name)[0] if image_size else name for name in DEFAULT_MODELS]
    sources += [combine] if isinstance(combine, str | os.PathLike) else combine
    models = [_open(each, backbone, image_size, len(sources) == 1) for each in sources]
    return together(models).with_preprocessing(
        lambda how: how.overridden(pixel_range=pixel_range, bands=bands, pad=pad)
    )


def load_network(source: PathLike, *, backbone: str | nn.Module = "", image_size: int = 0) -> Model:
    """As `load_model`, for work that needs one network to train or to run on pixels."""
    model = _open(source, backbone, image_size, alone=True)
    if not isinstance(model, Model):
        held = "several models" if len(model.parts) > 1 else "only features"
        raise UldaError(f"This needs one network, but {source} holds {held}.")
    return model


def warn_if_labels_leak(source: PathLike, data: str) -> None:
    """Published weights know more than `data` taught them, so their scores stand apart.

    So do those of a run that started from such weights, or took its clusters from them.
    """
    path = as_path(_split_size(source)[0])
    sources = [source]
    if path.is_dir() and (path / folder.RECORD).exists():
        config = folder.read_record(path).config
        sources = [config.init, config.cluster_model if config.sampler == "clustered" else ""]
    for each in filter(None, sources):
        _warn_if_published(_split_size(each)[0], data)


def _warn_if_published(name: str, data: str) -> None:
    path = as_path(name)
    named = hub.is_name(name) and not path.exists()
    if not (named or path.suffix.lower() == ".safetensors" or (path / pretrained.WEIGHTS).exists()):
        return
    if "imagenet" not in data.lower():
        warn(f"{name} saw other data in training, so do not set this beside label-free results.")
    else:
        config = {} if named else configs.read_json(_weights(path).with_name(configs.CONFIG))
        seen = "images" if "dinov2" in config.get("model_type", name) else "labels"
        warn(
            f"{name} saw other data, and learned from ImageNet's {seen}, so this is no few-shot "
            f"result on {data}."
        )


def _split_size(source: PathLike) -> tuple[str, int]:
    sized = re.fullmatch(r"(.+)@(\d+)", name := os.fspath(source))
    return (sized[1], int(sized[2])) if sized and not as_path(name).exists() else (name, 0)


def _weights(path: Path) -> Path:
    return path / pretrained.WEIGHTS if path.is_dir() else path


def _open(source: PathLike, backbone: str | nn.Module, image_size: int, alone: bool) -> AnyModel:
    """Unless the source is `alone`, `backbone` is only for a network of the user's own."""
    name, size = _split_size(source)
    size, path = size or image_size, as_path(name)
    if size and size not in _SIZES:
        raise UldaError(f"image_size must be {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    kind = path.suffix.lower() if path.exists() and not path.is_dir() else ""
    if kind in (".npz", bundle.SUFFIX):
        path = local_copy(path)
    if kind == ".npz" and "conv0_kernel" not in stored_features.array_names(path):
        if size and alone:
            raise UldaError(f"{name} holds features, which have no image_size to change.")
        return stored_features.read_features(path)
    if kind == bundle.SUFFIX:
        description, arrays = bundle.read_bundle(path)
        for part in (description, *description.get("combine", [])):
            part["preprocessing"]["size"] = size or part["preprocessing"]["size"]
        given = backbone if alone or packing.is_users(description["backbone"]) else ""
        return packing.unpack_model(description, arrays, name, given)
    if path.is_dir() and not _is_published(path):
        architecture, variables, how = _read_run(path)
    else:
        architecture, variables = _read_published(name, path)
        how = Preprocessing(architecture.size, pixel_range=AUTO)
    given = backbone if alone or packing.is_users(architecture.name) else ""
    how = how._replace(size=size or how.size)
    model = packing.build_model(
        architecture.name, architecture.settings, variables, how, name, given
    )
    packing.check_shapes(model, name)
    return model


def _is_published(path: Path) -> bool:
    holds = any((path / file).exists() for file in (pretrained.WEIGHTS, configs.CONFIG))
    return holds and not (path / folder.CHECKPOINTS).exists()


def _read_published(name: str, path: Path) -> tuple[configs.Architecture, Tree]:
    if not path.exists():
        if not hub.is_name(name):
            raise UldaError(
                f"The model {name} does not exist. Give a folder, a file, or a name of Hugging "
                "Face that starts with timm/, facebook/ or google/."
            )
        try:
            return pretrained.read_named(name)
        except hub.Unreachable as error:
            raise UldaError(
                f"{error} Or learn a model from your own images, which needs no network: "
                "python -m experiments.train --flagfile=folder.flags --data=IMAGES, and then give "
                "--model=runs/folder."
            ) from error
    if not (path := _weights(path)).exists():
        raise UldaError(f"{name} has no {pretrained.WEIGHTS}, and no other weights are read.")
    if path.suffix.lower() == ".safetensors":
        return pretrained.read_safetensors(local_copy(path), described_in=path.parent)
    if path.suffix.lower() == ".npz":
        return pretrained.read_conv4(path)
    raise UldaError(f"{path} is not a run folder, nor a .ulda, .safetensors or .npz file.")


def _read_run(workdir: Path) -> tuple[configs.Architecture, Tree, Preprocessing]:
    record = folder.read_record(workdir)
    with mirror.local_copy(workdir) as local:
        variables = chosen_variables(local / folder.CHECKPOINTS)
    if variables is None:
        raise UldaError(f"{workdir} has no checkpoint yet.")
    architecture = configs.Architecture(record.backbone, record.backbone_settings)
    return architecture, variables, record.preprocessing
