"""From a data set's name or path to its splits."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, UldaWarning, warn
from ulda_jax._base.files import as_path, cache_dir, in_bucket
from ulda_jax._base.progress import Progress, silent
from ulda_jax.data import cache, glyphs, omniglot, tfds
from ulda_jax.data.cache import ImageSet, Source
from ulda_jax.data.layouts import SPLITS, Splits, find_layout, folder_source, with_unlabelled
from ulda_jax.images import file_types, survey
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.decoding import Entry
from ulda_jax.images.preprocessing import AUTO, Preprocessing

_WHAT_TO_GET = {
    "mini_imagenet": "miniImageNet is part of ImageNet, whose terms keep us from downloading it. "
    "Get the Ravi–Larochelle split (train.csv, val.csv and test.csv beside images/) or the "
    "mini-imagenet-cache-*.pkl files",
    "tiered_imagenet": "tieredImageNet is part of ImageNet, whose terms keep us from downloading "
    "it. Get {train,val,test}_images.npz or _images_png.pkl, with the _labels.pkl files",
}


class Dataset(NamedTuple):
    """A data set's splits. A plain folder has just `train`, labelled by its subfolders."""

    name: str
    splits: Splits
    eight_bit: bool = True  # if known without looking
    disjoint: bool = True  # whether it is known that no class is in two splits
    first_pools: Sequence[Callable[[], Source]] = ()  # what the first release may have trained on

    def settle(self, preprocessing: Preprocessing, progress: Progress = silent) -> Preprocessing:
        """Find the data set's own range of deep pixels, if that is still to be done.

        Args:
            preprocessing: The settings so far.
            progress: Told how many images have been read.

        Returns:
            The settings, with that range if any image is deep.
        """
        if preprocessing.pixel_range != AUTO or self.eight_bit:
            return preprocessing

        def find(entries: Iterable[Entry]) -> tuple[float, ...] | None:
            sample = survey.deep_sample_of_stream(entries, progress)
            return survey.find_range(sample, preprocessing, progress)

        question = "range", preprocessing.bands, preprocessing.first_slice
        for source in self.splits.values():  # the training images decide, if any are deep
            if found := source().remembered(question, find):
                survey.report_range(self.name, found)
                return replace(preprocessing, pixel_range=found)
        return preprocessing

    def load(
        self,
        split: str,
        preprocessing: Preprocessing,
        progress: Progress = silent,
        *,
        trained_on: str = "",
    ) -> ImageSet:
        """Decode one split, or take it from the cache.

        Args:
            split: `train`, `val` or `test`.
            preprocessing: How its images become pixels.
            progress: Told how many are decoded.
            trained_on: A stored run's digest of its images. A run that began on fewer of the files
                stays on those.

        Returns:
            The pixels and their classes.
        """
        if split not in self.splits:
            raise UldaError(f"{self.name} has no {split} split, only: {', '.join(self.splits)}.")
        name = f"{self.name} ({split})" if len(self.splits) > 1 else self.name
        preprocessing = self.settle(preprocessing, progress)
        images = cache.load(name, self.splits[split](), preprocessing, progress)
        if trained_on not in ("", images.digest) and not preprocessing.pixel_range:
            for source in self.first_pools:
                with warnings.catch_warnings(action="ignore", category=UldaWarning):
                    first = cache.load(name, source(), preprocessing, progress)
                if first.digest == trained_on:
                    warn(f"This run goes on with the {len(first.pixels):,} images it began with.")
                    return first
        return images

    def shared_classes(self, split: str) -> list[str]:
        """Find the classes of a split that are also trained on. Nothing is decoded.

        Args:
            split: The split to be scored.

        Returns:
            Their names.
        """
        if self.disjoint or split == "train" or not {"train", split} <= self.splits.keys():
            return []
        trained, scored = (
            self.splits[name]().remembered("classes", lambda es: list({e.label for e in es}))
            for name in ("train", split)
        )
        return sorted(set(trained) & set(scored) - {""})


def open_dataset(data: str, data_dir: str = "") -> Dataset:
    """Find a data set's splits, without decoding any image.

    Args:
        data: A name, a path or `tfds:NAME`.
        data_dir: Where names are looked up. Default: `$ULDA_DATA_DIR`.

    Returns:
        The data set.
    """
    data_dir = data_dir or os.environ.get("ULDA_DATA_DIR", "")
    if not data:
        raise UldaError("No data was given. Set data to a folder of images or a data set's name.")
    if data == "glyphs":
        return Dataset(data, {split: partial(glyphs.source, split) for split in SPLITS})
    if data.startswith("tfds:"):
        name = data.removeprefix("tfds:")
        top = _look_up(data_dir, name.replace(":", "/").partition("/")[0] or ".")
        root = top.parent if top and in_bucket(data_dir) else as_path(data_dir) if top else None
        sources, first, eight_bit = tfds.open_prepared(name, root)
        splits: Splits = {split: partial(sources.__getitem__, split) for split in sources}
        return Dataset(data, splits, eight_bit, first_pools=[lambda: first])
    if data == "omniglot":
        folder = _look_up(data_dir, data)
        if not (folder and omniglot.is_in(folder)):
            folder = cache_dir("downloads") / data
            if not omniglot.is_in(folder):
                omniglot.download(folder)
        return Dataset(data, find_layout(folder).splits)
    if data in _WHAT_TO_GET:
        folder = _look_up(data_dir, data)
        if not (folder and (splits := find_layout(folder).splits)):
            where = f"DIR/{data}, and set --data_dir or ULDA_DATA_DIR to DIR"
            where = str(as_path(data_dir) / data) if data_dir else where
            raise UldaError(f"Cannot find {data}. {_WHAT_TO_GET[data]}, and put them in {where}.")
        return Dataset(data, splits)
    return _open_path(data)


def _look_up(data_dir: str, name: str) -> Path | None:
    path = as_path(data_dir) / name
    return local_copy(path) if data_dir and path.exists() else None


def _open_path(data: str) -> Dataset:
    path = local_copy(data)
    if not path.exists():
        raise UldaError(
            f"{data} is neither a path nor one of: glyphs, omniglot, {', '.join(_WHAT_TO_GET)}, "
            "tfds:NAME."
        )
    layout = find_layout(path)
    for remark in layout.remarks:
        warn(remark)
    whole = partial(folder_source, path)
    splits = dict(layout.splits) or {"train": whole}
    train = layout.splits.get("train")
    if layout.unlabelled:
        splits.pop("train", None)
        splits = {"train": partial(with_unlabelled, train, layout.unlabelled), **splits}
    first_pools = [partial(_first_formats, source) for source in (train, whole) if source]
    splits = {split: once(source) for split, source in splits.items()}  # each is walked once
    return Dataset(data, splits, layout.published, layout.published, first_pools)


def _first_formats(whole: Callable[[], Source]) -> Source:
    source = whole()

    def entries() -> list[Entry]:
        suffixes = file_types.FIRST_SUFFIXES
        return [e for e in source.read().entries if file_types.suffix_of(e.name) in suffixes]

    return Source.of(source.files, entries)._replace(settings=("first formats",))
