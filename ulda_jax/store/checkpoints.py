"""Orbax checkpoints of NumPy trees, which restore on any number of devices and hosts."""

import errno
import os
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.types import Tree
from ulda_jax.store import orbax_files
from ulda_jax.store.migrations.run_folder import leaf_name_v1_to_v2

Flat = dict[str, np.ndarray]
"""A tree's leaves by their paths, such as `state/params/backbone/conv0/kernel`."""

_KEPT = 2  # the newest, and one to fall back on


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_host(tree: Tree) -> Tree:
    """A copy in NumPy arrays, with random keys as their bits."""
    return jax.tree.map(lambda x: np.array(jax.random.key_data(x) if _is_key(x) else x), tree)


def with_keys_of(template: Tree, tree: Tree) -> Tree:
    """The inverse of `to_host`: keys again wherever `template` has them."""

    def leaf(expected: Any, x: Any) -> Any:
        if not _is_key(expected):
            return x
        return jax.random.wrap_key_data(x, impl=jax.random.key_impl(expected))

    return jax.tree.map(leaf, template, tree)


def flatten(tree: Tree) -> Flat:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(template: Tree, flat: Flat) -> Tree:
    """The tree shaped like `template`, with the leaves of `flat`."""

    def leaf(path: Any, expected: Any) -> np.ndarray:
        if not np.size(expected):
            return expected
        if _name(path) not in flat or flat[_name(path)].shape != np.shape(expected):
            raise UldaError(f"The saved state does not fit this run's parts at {_name(path)}.")
        return flat[_name(path)]

    return jax.tree.map_with_path(leaf, template)


def subtree(flat: Flat, name: str) -> Tree:
    """Everything under `name`, as nested dicts."""
    return unflatten_dict(flat, sep="/").get(name, {})


def saved_steps(folder: Path) -> list[int]:
    """Newest first. A save that was cut short has another name, and does not count."""
    return sorted((int(p.name) for p in folder.glob("*") if p.name.isdecimal()), reverse=True)


def save(folder: Path, step: int, tree: Tree) -> None:
    """The checkpoint counts, and older ones go, only once it has been read back."""
    flat = {name: x for name, x in flatten(tree).items() if x.size}  # Orbax refuses empty arrays
    draft, final = folder / f"{step}-tmp", folder / str(step)
    try:
        shutil.rmtree(draft, ignore_errors=True)
        orbax_files.write(draft, flat)
        shutil.rmtree(final, ignore_errors=True)
        draft.rename(final)
    except (OSError, ValueError) as error:  # TensorStore reports write failures as ValueError
        causes = (os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        full = next((text for text in causes if text in str(error)), "")
        raise UldaError(
            f"Cannot save a checkpoint in {folder}: {full or str(error).splitlines()[0]}. Earlier "
            f"checkpoints are intact{'; make room and run the same command again' * bool(full)}."
        ) from error
    finally:
        for unfinished in folder.glob("*-tmp*"):
            shutil.rmtree(unfinished, ignore_errors=True)
    # Later steps than this one are damaged: the run fell back from them.
    kept = [saved for saved in saved_steps(folder) if saved <= step][:_KEPT]
    for stale in set(saved_steps(folder)) - set(kept):
        shutil.rmtree(folder / str(stale))


def restore(folder: Path) -> Flat | None:
    """The newest sound checkpoint, or None if nothing was ever saved."""
    steps = saved_steps(folder)
    for step in steps:
        if (flat := orbax_files.read(folder / str(step))) is not None:
            if step != steps[0]:
                warn(f"Checkpoint {folder / str(steps[0])} is damaged. Using step {step} instead.")
            return {leaf_name_v1_to_v2(name): leaf for name, leaf in flat.items()}
    if steps:
        raise UldaError(f"Every checkpoint in {folder} is damaged. Move it away to start again.")
    return None
