"""Opening a model, from wherever it is kept."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.types import Tree
from ulda_jax.backbones import configs, hub, pretrained
from ulda_jax.backbones.readout import patch_readout
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.preprocessing import AUTO, PixelRange, Preprocessing
from ulda_jax.store import bundle, folder, model_file, packing, shipped, stored_features
from ulda_jax.store.chosen import chosen_variables
from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.model import Model, Source, is_users

DEFAULT_MODELS = ("facebook/dinov2-small@168:patches",)
"""What the commands on a user's images take when no model is named."""
BEST_MODELS = ("facebook/dinov2-base@168:patches", "google/siglip-base-patch16-224@224:patches")
"""What the name `best` joins, for those who can wait."""

_ALIASES = {"default": DEFAULT_MODELS, "best": BEST_MODELS}
_PATCHES = ":patches"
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
    """Open a run folder, a `.ulda` file, saved or published weights, or a `.npz` file of features.

    A run folder gives the weights that validation chose, or else its latest. Published weights are
    given by name, such as `facebook/dinov2-small`, or as a folder or `.safetensors` file.

    Args:
        source: Where the model is, on this machine or in a bucket. Or `default`, which is what
            nothing gives, or the slower `best`. A transformer's may end in `:patches`, after any
            size, to join statistics of its patches to its output, as those two do. Or a network
            that comes with the package, such as `omniglot_conv4`.
        backbone: `module:factory` or the module itself, if the backbone is your own.
        image_size: The size to embed at, if not the model's own. A source that ends in `@SIZE`
            takes that size instead.
        combine: Further models, whose features are joined to the first's.
        pixel_range: Black and white in images of more than 8 bits, if not the model's own.
        bands: Which of an image's bands to see, counted from 1.
        pad: Whether images are padded to a square in place of being stretched.

    Returns:
        A `Model`, or joined models, or stored features. `embed` and `Project` take any of them.
    """
    others = [combine] if isinstance(combine, str | os.PathLike) else combine
    sources = [x for each in (source or "default", *others) for x in _expanded(each, image_size)]
    models = [_open(each, backbone, image_size, len(sources) == 1) for each in sources]
    return together(models).with_preprocessing(
        lambda preprocessing: preprocessing.overridden(
            pixel_range=pixel_range, bands=bands, pad=pad
        )
    )


def load_network(source: PathLike, *, backbone: str | nn.Module = "", image_size: int = 0) -> Model:
    """As `load_model`, for work that needs one network to train or to run on pixels."""
    first, *others = _expanded(source, image_size)
    model = None if others else _open(first, backbone, image_size, alone=True)
    if not isinstance(model, Model):
        held = "only features" if model and len(model.parts) == 1 else "several models"
        raise UldaError(f"This needs one network, but {source} holds {held}.")
    return model


def warn_if_labels_leak(source: PathLike, data: str) -> None:
    """Published weights know more than `data` taught them, so their scores stand apart.

    So do those of a run that started from such weights, or took its clusters or its teacher
    from them.
    """
    path = as_path(_parse(source).name)
    sources = [source]
    if path.is_dir() and (path / folder.RECORD).exists():
        config = folder.read_record(path).config
        clusters = config.cluster_model if config.sampler == "clustered" else ""
        sources = [config.init, config.teacher, clusters]
    for each in filter(None, sources):
        _warn_if_published(_parse(_expanded(each)[0]).name, data)


def _warn_if_published(name: str, data: str) -> None:
    path = as_path(name)
    named = hub.is_name(name) and not path.exists()
    if not (named or path.suffix.lower() == ".safetensors" or (path / pretrained.WEIGHTS).exists()):
        return
    if "imagenet" not in data.lower():
        warn(f"{name} saw other data in training, so do not set this beside label-free results.")
    else:
        config = {} if named else configs.read_json(_weights(path).with_name(configs.CONFIG))
        kind = config.get("model_type", name)
        seen = "images" if "dinov2" in kind else "labels"
        learned = "captions of the web's images" if "siglip" in kind else f"ImageNet's {seen}"
        warn(
            f"{name} saw other data, and learned from {learned}, so this is no few-shot "
            f"result on {data}."
        )


class _Request(NamedTuple):
    name: str
    size: int = 0
    patches: bool = False


def _parse(source: PathLike) -> _Request:
    """`NAME@SIZE:patches`, unless there is a file of that very name."""
    text = os.fspath(source)
    found = re.fullmatch(rf"(.+?)(?:@(\d+))?({_PATCHES})?", text)
    if not found or as_path(text).exists():
        return _Request(text)
    return _Request(shipped.located(found[1]), int(found[2] or 0), bool(found[3]))


def _expanded(source: PathLike, image_size: int = 0) -> list[PathLike]:
    """The sources that `default` or `best` stands for. A folder of such a name comes first."""
    name, size, _ = _parse(source)
    if name not in _ALIASES or as_path(name).exists():
        return [source]
    size = size or image_size
    return [re.sub(r"@\d+", f"@{size}", each) if size else each for each in _ALIASES[name]]


def _reading_patches(model: AnyModel, name: str) -> Model:
    if not isinstance(model, Model) or type(model.backbone) is not VisionTransformer:
        raise UldaError(f"{name} is not one vision transformer, so it has no {_PATCHES}.")
    readout = patch_readout(model.backbone.depth)
    if model.backbone.tuned and model.backbone.readout != readout:
        raise UldaError(f"{name} was tuned with another readout, so it cannot take {_PATCHES}.")
    settings = {**model.settings, "readout": readout}
    return replace(model, backbone=model.backbone.clone(readout=readout), settings=settings)


def _weights(path: Path) -> Path:
    return path / pretrained.WEIGHTS if path.is_dir() else path


def _open(source: PathLike, backbone: str | nn.Module, image_size: int, alone: bool) -> AnyModel:
    """Unless the source is `alone`, `backbone` is only for a network of the user's own."""
    name, size, patches = _parse(source)
    model = _read(name, backbone, size or image_size, alone)
    if isinstance(model, Model):
        model = replace(model, source=model.source._replace(location=name))
    return _reading_patches(model, name) if patches else model


def _read(name: str, backbone: str | nn.Module, size: int, alone: bool) -> AnyModel:
    path = as_path(name)
    if size and size not in _SIZES:
        raise UldaError(f"image_size must be {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    kind = path.suffix.lower() if path.exists() and not path.is_dir() else ""
    if kind in (".npz", bundle.SUFFIX):
        path = local_copy(path)
    saved = kind == model_file.SUFFIX and model_file.is_ours(local_copy(path))
    if kind == ".npz" and "conv0_kernel" not in stored_features.array_names(path):
        if size and alone:
            raise UldaError(f"{name} holds features, which have no image_size to change.")
        return stored_features.read_features(path)
    if saved or kind == bundle.SUFFIX:
        description, arrays = (
            bundle.read(local_copy(path), model_file.FORMAT) if saved else bundle.read_bundle(path)
        )
        for part in (description, *description["combine"]):
            part["preprocessing"]["size"] = size or part["preprocessing"]["size"]
        given = backbone if alone or is_users(description["backbone"]) else ""
        return packing.unpack_model(description, arrays, name, given)
    if path.is_dir() and not _is_published(path):
        architecture, variables, preprocessing = _read_run(path)
        origin = Source(path.name)
    else:
        architecture, variables = _read_published(name, path)
        preprocessing = Preprocessing(architecture.size, pixel_range=AUTO)
        revision = architecture.revision
        origin = Source(name, revision) if revision else Source(path.name, weights=_weights(path))
    given = backbone if alone or is_users(architecture.name) else ""
    preprocessing = replace(preprocessing, size=size or preprocessing.size)
    model = packing.build_model(
        architecture.name, architecture.settings, variables, preprocessing, name, given
    )
    packing.check_shapes(model, name)
    return replace(model, source=origin)


def _is_published(path: Path) -> bool:
    holds = any((path / file).exists() for file in (pretrained.WEIGHTS, configs.CONFIG))
    return holds and not (path / folder.CHECKPOINTS).exists()


def _read_published(name: str, path: Path) -> tuple[configs.Architecture, Tree]:
    if not path.exists():
        if not hub.is_name(name):
            raise UldaError(
                f"The model {name} does not exist. Give {', '.join(['best', *shipped.names()])}, "
                "a folder, a file, or a name of Hugging Face that starts with timm/, facebook/ "
                "or google/."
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
    variables = chosen_variables(workdir / folder.CHECKPOINTS)
    if variables is None:
        raise UldaError(f"{workdir} has no checkpoint yet.")
    architecture = configs.Architecture(record.backbone, record.backbone_settings)
    return architecture, variables, record.preprocessing.for_new_work()
