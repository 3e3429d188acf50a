"""Adapting a model to a folder: which images to tune on, and when not to tune again."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.numpy

from ulda_jax._base import housekeeping
from ulda_jax._base.errors import warn
from ulda_jax._base.files import cache_dir
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.records import Records
from ulda_jax.adaptation import joining
from ulda_jax.adaptation.recipe import DEFAULT, Recipe
from ulda_jax.adaptation.tuning import is_tunable, tune
from ulda_jax.adaptation.weighing import is_tuned
from ulda_jax.images import survey
from ulda_jax.images.decoding import Entry, by_image, decode_all
from ulda_jax.images.folders import Folder, Images, scan
from ulda_jax.images.reading import DECODING_VERSION
from ulda_jax.store import checkpoints
from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.embedding import with_pixel_range
from ulda_jax.store.model import Model

FEWEST_IMAGES = 200
_METHOD_VERSION = 2  # in the cache's key: raise it when the same recipe comes to give another model
_LEAST_OVERLAP = 0.9  # of two samples, for the tuning on one to serve the other
_REMEMBERED, _SAMPLES = 100, b"samples"


def adapt(
    model: AnyModel,
    images: Images,
    *,
    recipe: Recipe = DEFAULT,
    seed: int = 0,
    progress: Progress = silent,
) -> AnyModel:
    """Tune a model to your images by ULDA, with no labels.

    The same images and seed give the same model, whatever their names. It is cached, and is given
    again until a tenth of the images have changed.

    Args:
        model: From `load_model`: a vision transformer with a class token, such as the default. Of
            joined models, the first such is tuned.
        images: As for `embed`. A sample is tuned on, so their number does not affect the time.
        recipe: The settings.
        seed: Decides the sample, the views and the episodes.
        progress: Told how far the work has come.

    Returns:
        A model for these and new images, which has `save`. With any other kind of model, or under
        200 distinct images, it warns and gives the model back.
    """
    adapted = adapt_or_keep(model, images, recipe=recipe, seed=seed, progress=progress)
    if adapted is model:
        why = _obstacle(model) or f"under {FEWEST_IMAGES} distinct images are too few to gain"
        warn(f"The model was not tuned: {why}.")
    return adapted


def adapt_or_keep(
    model: AnyModel,
    images: Images,
    *,
    recipe: Recipe = DEFAULT,
    seed: int = 0,
    progress: Progress = silent,
) -> AnyModel:
    """Do as `adapt`, but give no warning where it cannot gain.

    Args:
        model, images, recipe, seed, progress: As for `adapt`.

    Returns:
        The adapted model, or else `model` itself.
    """
    if _obstacle(model):
        return model
    folder = scan(images)
    if len(candidates := in_random_order(folder, seed, progress)) < FEWEST_IMAGES:
        return model
    parts: list[Any] = list(with_pixel_range(model, folder, progress=progress).parts)
    number = next(n for n, part in enumerate(parts) if is_tunable(part))
    sample = dict(list(candidates.items())[: recipe.images])
    cache = _Cache(parts[number], recipe, seed)
    if (tuned := cache.find(list(sample))) is None:
        pixels = _decoded(sample, parts[number])
        if len(pixels) < min(FEWEST_IMAGES, recipe.images):  # some files were damaged
            return model
        tuned = tune(parts[number], pixels, recipe=recipe, seed=seed, progress=progress)
        tuned = cache.keep(list(sample), tuned)
    parts[number] = tuned
    return together(parts)


def _obstacle(model: AnyModel) -> str:
    if is_tuned(model):
        return "it has been tuned already"
    if not any(map(is_tunable, model.parts)):
        return "only a vision transformer with a class token can be, such as the default"
    return ""


def in_random_order(folder: Folder, seed: int, progress: Progress) -> dict[str, Entry]:
    """The distinct images, by a hash of their content. New ones displace few of the first."""
    ranked = {
        hashlib.sha256(b"%d %b" % (seed, facts.digest)).hexdigest()[:16]: entry
        for entry, facts in zip(folder.entries, folder.facts(progress), strict=True)
        if facts.kind != survey.UNREADABLE
    }
    return dict(sorted(ranked.items()))


def _decoded(sample: dict[str, Entry], model: Model) -> np.ndarray:
    """The pixels of those that can be read, in the order of their hashes."""
    entries = [entry._replace(name=rank) for rank, entry in sample.items()]
    together_by_image = (entries[number] for number in by_image(entries))
    windows = decode_all(together_by_image, len(entries), model.preprocessing, skip_blank=True)
    found = {e.name: x for w in windows for e, x in zip(w.entries, w.pixels, strict=True)}
    return np.array([found[rank] for rank in sorted(found)])


class _Cache:
    """The tunings of one model with one recipe and seed, each under its sample's digest."""

    def __init__(self, model: Model, recipe: Recipe, seed: int) -> None:
        key = _digest([model.digest, repr(recipe), seed, _METHOD_VERSION, DECODING_VERSION])
        self._model, self._records = model, Records(cache_dir("features") / f"tuned-{key}.sqlite")

    def find(self, sample: list[str]) -> Model | None:
        for digest in self._serving(sample):
            if stored := self._records.get([digest.encode()]):
                record, _, weights = stored[digest.encode()].partition(b"\0")
                params = checkpoints.subtree(safetensors.numpy.load(weights), "tuned")
                return joining.with_tuned(self._model, params, json.loads(record))
        return None

    def keep(self, sample: list[str], tuned: Model) -> Model:
        """Returns the model with its sample's digest on record."""
        record, params = {**tuned.tuning, "sample": _digest(sample)}, joining.tuned_params(tuned)
        flat = checkpoints.flatten({"tuned": params})
        weights = safetensors.numpy.save({name: x.copy(order="C") for name, x in flat.items()})
        self._records.put(
            {
                record["sample"].encode(): json.dumps(record).encode() + b"\0" + weights,
                _SAMPLES: json.dumps([*self._samples(), sample][-_REMEMBERED:]).encode(),
            }
        )
        housekeeping.tidy(keep=self._records.path)
        return joining.with_tuned(self._model, params, record)

    def _samples(self) -> list[list[str]]:
        return json.loads(self._records.get([_SAMPLES]).get(_SAMPLES, b"[]"))

    def _serving(self, sample: list[str]) -> Iterator[str]:
        """This sample, and then those like it from the oldest, so that the answer never changes."""
        yield _digest(sample)
        for other in self._samples():
            if len(set(sample) & set(other)) >= _LEAST_OVERLAP * max(len(sample), len(other)):
                yield _digest(other)


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
