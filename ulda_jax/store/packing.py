"""A model as a description and arrays, and a checked model from what was stored."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Tree
from ulda_jax.backbones.base import initialise
from ulda_jax.backbones.readout import check_readout
from ulda_jax.backbones.vit import PUBLISHED, VisionTransformer
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes import parts
from ulda_jax.store import checkpoints
from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.model import OBJECT, Model, Source, is_users


def networks(model: AnyModel) -> list[Model]:
    """The parts of a model that is to classify new images, which stored features cannot."""
    found = []
    for part in model.parts:
        if not isinstance(part, Model):
            raise UldaError(
                f"{part.path} holds features and no network, so a classifier on it could not read "
                "new images. To export one, give the model that made those features."
            )
        found.append(part)
    return found


def pack_model(model: AnyModel) -> tuple[dict[str, Any], dict[str, Tree]]:
    """The first network is described at the top, and any others in the list `combine`."""
    first, *others = every = networks(model)
    description = _describe(first) | {"combine": list(map(_describe, others))}
    return description, {_key(number): part.variables for number, part in enumerate(every)}


def unpack_model(
    description: Mapping[str, Any],
    arrays: checkpoints.Flat,
    source: object,
    backbone: str | nn.Module = "",
) -> AnyModel:
    """The inverse of `pack_model`. Of several networks, `backbone` is for the user's own."""
    described, models = [description, *description["combine"]], []
    for number, part in enumerate(described):
        name, variables = part["backbone"], checkpoints.subtree(arrays, _key(number))
        preprocessing = Preprocessing.from_record(part["preprocessing"])
        given = backbone if len(described) == 1 or is_users(name) else ""
        model = build_model(name, part.get("settings", {}), variables, preprocessing, source, given)
        check_shapes(model, source)
        origin = Source(part["name"], part["revision"])
        models.append(dataclasses.replace(model, source=origin, tuning=part.get("tuning", {})))
    return together(models)


def _key(number: int) -> str:
    return f"model{number + 1}" if number else "model"


def _describe(model: Model) -> dict[str, Any]:
    described = {"backbone": model.backbone_name, "preprocessing": model.preprocessing.to_record()}
    described |= {"name": model.source.name, "revision": model.source.revision}
    optional = {"settings": model.settings, "tuning": model.tuning}
    return described | {name: value for name, value in optional.items() if value}


def trusted_part(kind: str, stored: str, given: str, source: object) -> str:
    """The part to use. A stored name never imports the user's code unless it is given again."""
    if stored == OBJECT and given in ("", OBJECT):
        raise UldaError(
            f"{source} was made with a {kind} that was given as an object, and holds no code. In "
            f"Python, pass that object again as {kind}=. To a command, give "
            f"--{kind}=module:factory, a function that returns it."
        )
    if not given and parts.is_own(stored):
        raise UldaError(
            f"{source} uses the {kind} '{stored}', and opening it does not import code. If you "
            f"trust that code, give {kind}={stored} again."
        )
    return given or stored


def build_model(
    name: str,
    settings: Mapping[str, Any],
    variables: Tree,
    preprocessing: Preprocessing,
    source: object,
    backbone: str | nn.Module = "",
) -> Model:
    """The network `name` with `settings` for its fields, unless `backbone` gives another."""
    changed: dict[str, Any] = {}
    if isinstance(backbone, str):
        chosen = trusted_part("backbone", name, backbone, source)
        module = PUBLISHED[chosen]() if chosen in PUBLISHED else parts.backbone(chosen)
        for field, value in settings.items() if chosen == name else ():
            if field not in {f.name for f in dataclasses.fields(module)} - {"parent", "name"}:
                raise UldaError(f"{source} sets {field}, which {name} lacks. Upgrade ulda_jax.")
            value = _with_tuples(value)
            changed |= {field: value} if value != getattr(module, field) else {}
        module = module.clone(**changed) if changed else module
    else:
        chosen, module = OBJECT, backbone
    return Model(chosen, module, variables, preprocessing, changed)


def _with_tuples(value: Any) -> Any:
    """JSON has only lists, which a module's fields cannot be."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def check_shapes(model: Model, source: object) -> None:
    def shapes(variables: Tree) -> dict[str, tuple[int, ...]]:
        return {jax.tree_util.keystr(p): x.shape for p, x in jax.tree.leaves_with_path(variables)}

    image = jax.ShapeDtypeStruct((1, *model.preprocessing.shape), jnp.float32)
    module, blocks = model.backbone, 1
    if type(module) is VisionTransformer and not module.tuned:  # its blocks are slow to trace
        check_readout(module.readout, module.depth)
        module, blocks = module.clone(depth=1, readout=()), module.depth
    traced = shapes(jax.eval_shape(lambda x: initialise(module, jax.random.key(0), x), image))
    expected = {
        name.replace("block0_", f"block{block}_"): shape
        for name, shape in traced.items()
        for block in range(blocks)
    }
    if unlike := expected.items() ^ shapes(model.variables).items():
        raise UldaError(f"{source} does not fit {model.backbone_name} at {min(unlike)[0]}.")
