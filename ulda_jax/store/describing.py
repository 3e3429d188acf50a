"""What a report or a paper says of a model."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import jax

from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.model import Model
from ulda_jax.store.stored_features import StoredFeatures


def describe_model(model: AnyModel) -> list[dict[str, Any]]:
    """Say exactly what gives the features, so that a result can be made again.

    Args:
        model: From `load_model`.

    Returns:
        JSON values for each of the models that are joined. All have a `name`, a `digest` and their
        number of `features`. A network also has its `revision` (empty unless it is from Hugging
        Face), `backbone`, `parameters`, `image_size`, `preprocessing`, and its `readout` in words.
        One from `adapt` has its `tuning`. Stored features have their file's `made_by`.
    """
    return [
        {"name": _name(part), "digest": part.digest, "features": part.feature_size} | _details(part)
        for part in model.parts
    ]


def model_in_words(model: AnyModel) -> str:
    """Say what gives the features, for the methods of a paper.

    Args:
        model: From `load_model`.

    Returns:
        A phrase that can follow "Features came from".
    """
    return ", joined with ".join(map(_phrase, model.parts))


def _name(part: Model | StoredFeatures) -> str:
    return part.source.name or part.backbone_name if isinstance(part, Model) else part.path.name


def _details(part: Model | StoredFeatures) -> dict[str, Any]:
    if not isinstance(part, Model):
        return {"made_by": part.made_by}
    return {
        "revision": part.source.revision,
        "backbone": part.backbone_name,
        "parameters": sum(x.size for x in jax.tree.leaves(part.variables.get("params", {}))),
        "image_size": part.preprocessing.size,
        "preprocessing": part.preprocessing.to_record(),
        "readout": _readout(part),
    } | ({"tuning": dict(part.tuning)} if part.tuning else {})


def _readout(model: Model) -> str:
    if not isinstance(network := model.backbone, VisionTransformer):
        return "the network's output"
    output = "the pooled output" if network.pooled else "the class token"
    statistics = [
        f"{' and '.join(statistic for statistic, *_ in parts)} over the patches after block {block}"
        for block, parts in groupby(network.readout, lambda part: part[1])
    ]
    return ", and each channel's ".join([output, *statistics])


def _phrase(part: Model | StoredFeatures) -> str:
    if not isinstance(part, Model):
        return f"the file {_name(part)} (digest {part.digest[:12]})"
    revision, size = part.source.revision, part.preprocessing.size
    version = f"revision {revision[:12]}" if revision else f"digest {part.digest[:12]}"
    phrase = f"{_name(part)} ({version}) at {size}×{size} pixels ({_readout(part)})"
    return f"{phrase}, {_tuning(part.tuning)}" if part.tuning else phrase


def _tuning(record: Mapping[str, Any]) -> str:
    (first, last), operators = record["blocks"], ", ".join(record["operators"]).replace("_", " ")
    return (
        f"beside those of a copy of blocks {first} to {last} that ULDA tuned without labels on "
        f"{record['images']:,} images ({record['steps']} episodes of {record['ways']} ways; views "
        f"by {operators}; seed {record['seed']}). The frozen features were damped in the "
        "directions in which an image's views differ"
    )
