"""Flags that several commands define."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from experiments.support import flagfiles
from ulda_jax import Classifier, UldaError, load_model
from ulda_jax.files import as_path, check_writable
from ulda_jax.images import FLAG_HELP
from ulda_jax.recipes import Config, split_names
from ulda_jax.store import DEFAULT_MODELS, AnyModel

SUFFIX = ".ulda"


class _Items(flags.ArgumentParser):
    """Comma-separated values, as a tuple."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def parse(self, argument: str | Sequence[object]) -> tuple[object, ...]:
        items = split_names(argument) if isinstance(argument, str) else map(str, argument)
        return tuple(self._kind(item.strip()) for item in items if item.strip())


def define(values: flags.FlagValues, name: str, default: object, text: str, of: type = str) -> None:
    """A flag of its default's type. With no default it is required; `of` is a tuple's item type."""
    parsers: dict[type, flags.ArgumentParser] = {
        bool: flags.BooleanParser(),
        int: flags.IntegerParser(),
        float: flags.FloatParser(),
        tuple: _Items(of),
    }
    parser = parsers.get(type(default), flags.ArgumentParser())
    flag = flags.Flag(parser, None, name, default, text, boolean=isinstance(default, bool))
    values[name] = flag


def define_config(values: flags.FlagValues) -> None:
    for field in dataclasses.fields(Config):
        of = int if field.type == tuple[int, ...] else str
        define(values, field.name, field.default, field.metadata["help"], of)


def config_from(values: flags.FlagValues) -> Config:
    return Config(**{f.name: getattr(values, f.name) for f in dataclasses.fields(Config)})


def typed_settings(values: flags.FlagValues, given: flagfiles.Given) -> dict[str, Any]:
    """The training settings that were on the command line itself."""
    names = (field.name for field in dataclasses.fields(Config))
    return {name: values[name].value for name in names if name in given.flags}


def recipe(*files: str | Path) -> Config:
    values = flags.FlagValues()
    define_config(values)
    flagfiles.parse(values, [f"--flagfile={file}" for file in files])
    return config_from(values)


def define_model(values: flags.FlagValues, *, required: bool = False) -> None:
    """A benchmark's model is `required`. For a user's images there is a default, and more flags."""
    text = (
        "A run folder, a .ulda file, or published weights: facebook/dinov2-small, "
        "google/vit-base-patch16-224, timm/resnet18.a1_in1k, or a folder or .safetensors file."
    )
    if not required:
        text += " Or best, which is slower and also searches by text."
        text += f" Or a .npz file of features and paths. Default: {' and '.join(DEFAULT_MODELS)}."
    define(values, "model", None if required else "", text)
    define(values, "backbone", "", "module:factory, if the model has a backbone of your own.")
    define(values, "image_size", 0, "The size to embed at. Default: the model's own.")
    if not required:
        text = "Another model, whose features are joined on. MODEL@SIZE gives it its own size."
        define_repeated(values, "combine", text)
        define(values, "pixel_range", "", FLAG_HELP["pixel_range"])
        define(values, "bands", (), FLAG_HELP["bands"], int)
        define(values, "pad", False, FLAG_HELP["pad"])


def model_from(values: flags.FlagValues) -> AnyModel:
    names = ("backbone", "image_size", "combine", "pixel_range", "bands", "pad")
    return load_model(values.model, **{name: getattr(values, name) for name in names})


def define_regions(values: flags.FlagValues) -> None:
    text = (
        "Work on objects in place of whole images: COCO or MegaDetector JSON, a folder of Pascal "
        "VOC or YOLO files, or a table of image,x,y,width,height."
    )
    define(values, "boxes", "", text)
    define(values, "masks", "", "The same, from a folder of label images such as Cellpose's.")
    define(values, "tile", 0, "The same, for a grid of tiles with this side in pixels.")
    text = "The least score of a box that is kept. Default: the detector's own."
    define(values, "box_threshold", "", text)


def regions_from(values: flags.FlagValues) -> dict[str, Any]:
    """The arguments that `define_regions` gives."""
    try:
        threshold = float(values.box_threshold) if values.box_threshold else None
    except ValueError as error:
        raise UldaError(f"--box_threshold is a number, not {values.box_threshold}.") from error
    given = {name: values[name].value for name in ("boxes", "masks", "tile")}
    return given | {"box_threshold": threshold}


def define_relearn(values: flags.FlagValues) -> None:
    text = f"Take only the network of a {SUFFIX} file, and not the labels that it was fitted to."
    define(values, "relearn", False, text)


def classifier_or_model(values: flags.FlagValues) -> AnyModel | Classifier:
    """An exported classifier goes on from what it has learned."""
    if values.relearn or not values.model.endswith(SUFFIX):
        return model_from(values)
    names = ("image_size", "combine", "pixel_range", "bands", "pad")
    if changing := [name for name in names if values[name].value]:
        raise UldaError(
            f"--{changing[0]} changes the classifier, so it needs --labels and --relearn."
        )
    own_head = values.head if ":" in values.head else ""
    return Classifier.load(values.model, backbone=values.backbone, head=own_head)


def define_repeated(values: flags.FlagValues, name: str, text: str) -> None:
    text += " Repeat the flag for several."
    values[name] = flags.MultiFlag(flags.ArgumentParser(), None, name, [], text)


def define_labels(values: flags.FlagValues) -> None:
    define_repeated(
        values, "labels", "A table of path,label, a folder per class, or a colleague's history."
    )
    define_project(values)


def define_project(values: flags.FlagValues) -> None:
    define_regions(values)
    define(values, "adapt", True, "Tune the model to the images first. --noadapt leaves it out.")
    text = "Where it is in doubt, the heading of the labels. For folders: outer, inner or both."
    define(values, "label_column", "", text)
    text = "A table with a column of paths, whose other columns go into the predictions."
    define(values, "metadata", "", text)
    text = "folder, or the column that gives each image's site, plate or patient. A,B crosses two."
    define(values, "group", "", text)
    define(values, "labeller", "", "Whose answers these are. Default: your login name.")


def project_options(values: flags.FlagValues) -> dict[str, Any]:
    """The arguments of `Project` that `define_project` gives."""
    names = ("adapt", "label_column", "metadata", "group", "labeller")
    return {name: values[name].value for name in names} | regions_from(values)


def output_path(text: str, *suffixes: str) -> Path:
    """Refuse an output that could not be written, before the work that fills it."""
    path = as_path(text)
    if path.is_dir():
        raise UldaError(f"The output {path} is a folder. Give a file's name.")
    if path.suffix.lower() not in suffixes:
        raise UldaError(f"The output {path} must end in {' or '.join(suffixes)}.")
    check_writable(path)
    return path
