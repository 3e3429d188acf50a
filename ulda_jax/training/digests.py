"""Noticing that a part of the user's own has changed since a run began.

A name says nothing of an edit, and an object has none. So a part is known by what JAX traces from
it: its operations and constants, whatever its comments and its variables' names.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.extend import core

import ulda_jax
from ulda_jax._base.types import DEVICE_AXIS, Tree
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import infer_training
from ulda_jax.learner import State
from ulda_jax.recipes.config import Config
from ulda_jax.recipes.parts import is_own
from ulda_jax.store.checkpoints import to_host
from ulda_jax.training.assembly import Parts
from ulda_jax.training.sampling import Sampling
from ulda_jax.training.shapes import StepShapes


def traced_with() -> str:
    """Digests compare only where this is the same: other versions trace other operations."""
    libraries = (f"{name} {metadata.version(name)}" for name in ("jax", "flax", "optax"))
    # A checkout changes between releases too.
    files = sorted(Path(ulda_jax.__file__).parent.rglob("*.py"))
    ours = f"{ulda_jax.__version__}+{zlib.crc32(b''.join(map(Path.read_bytes, files))):08x}"
    return f"ulda_jax {ours}, {', '.join(libraries)}, {jax.default_backend()}"


def own_parts(config: Config, objects: list[str]) -> set[str]:
    """The parts that were given as objects, or that name the user's code."""
    names = {
        "sampler": [config.sampler],
        "views": [*config.support_augment, *config.query_augment],
        "backbone": [config.backbone],
        "objective": [config.objective, config.head],
    }
    taught = ["objective"] if config.teacher else []  # its folder may have been trained further
    return {part for part in names if any(map(is_own, names[part]))} | {*objects, *taught}


def part_digests(
    names: set[str], parts: Parts, sampling: Sampling, shapes: StepShapes
) -> dict[str, str]:
    """A digest for each part in `names`."""
    key, stepper, sampler = jax.random.key(0), parts.stepper, sampling.sampler
    # The module that trains may be another variant on each machine.
    learner = replace(stepper.learner_at(0.0), backbone=parts.network.module, axis_name=None)
    state, drawn = shapes.first_state, shapes.drawn
    episode = jax.eval_shape(stepper.views, key, drawn)

    def optimizer(state: State) -> Tree:
        rule, params = optax.with_extra_args_support(learner.optimizer), state.params
        extras = {"value": 0.0, "grad": params, "value_fn": optax.tree.norm}
        return rule.update(params, state.optimizer, params, **extras)

    def objective(state: State, episode: Tree, sampler_state: Tree) -> Tree:
        sources = sampler.sources(sampler_state, sampler.draw(sampler_state, key))
        batch, sources = jax.tree.map(
            lambda x: jnp.broadcast_to(x, (shapes.episodes, *x.shape)), (episode, sources)
        )
        plain = replace(learner, optimizer=optax.identity())
        return plain.step(state._replace(optimizer=optax.EmptyState()), batch, key, sources)

    traced: dict[str, tuple[Any, ...]] = {
        "sampler": (sampler.draw, sampling.state, key),
        "views": (stepper.views, key, drawn),
        "backbone": (
            partial(infer_training, learner.backbone, key=key),
            state.variables,
            episode.support,
        ),
        "objective": (objective, state, episode, sampling.state),
        "optimizer": (optimizer, state),
    }
    return {part: _digest(*traced[part]) for part in sorted(names & traced.keys())}


def _digest(function: Callable[..., Any], *arguments: Tree) -> str:
    with cpu.stock_layers():  # which do not depend on the processor
        program = jax.make_jaxpr(lambda *x: function(*x), axis_env=[(DEVICE_AXIS, 1)])(*arguments)
    return hashlib.sha256("\n".join(_describe(program)).encode()).hexdigest()[:16]


def _describe(item: Any) -> Iterator[str]:
    """A jaxpr's own text holds addresses and names, and leaves out its arrays."""
    if isinstance(item, core.ClosedJaxpr):
        yield from _describe(list(item.consts))
        yield from _operations(item.jaxpr)
    elif isinstance(item, core.Jaxpr):
        yield from _operations(item)
    elif isinstance(item, tuple | list):
        for each in item:
            yield from _describe(each)
    elif isinstance(item, bool | int | str):
        yield str(item)
    elif isinstance(item, float) or (hasattr(item, "shape") and hasattr(item, "__array__")):
        values = to_host(item)
        if values.dtype.kind == "f":  # processors differ in the last bits of what they compute
            values = values.astype(np.float32).reshape(-1).view(np.uint32)
            values = (values + 0x80) >> 8
        yield hashlib.sha256(values.tobytes()).hexdigest()


def _operations(program: core.Jaxpr) -> Iterator[str]:
    numbers: dict[Any, int] = {x: i for i, x in enumerate([*program.constvars, *program.invars])}

    def values(atoms: Any) -> Iterator[str]:
        return _describe([x.val if isinstance(x, core.Literal) else numbers[x] for x in atoms])

    for operation in program.eqns:
        yield operation.primitive.name
        yield from values(operation.invars)
        yield from _describe([x for name, x in sorted(operation.params.items()) if name != "name"])
        for result in operation.outvars:
            numbers[result] = len(numbers)
            yield str(result.aval)
    yield from values(program.outvars)
