"""Orbax checkpoints of NumPy trees, which restore on any number of devices and hosts."""

import errno
import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.types import Tree
from ulda_jax.store.migrations.run_folder import leaf_name_v1_to_v2
from ulda_jax.store.model import tree_digest

Flat = dict[str, np.ndarray]
"""A tree's leaves by their paths, such as `state/params/backbone/conv0/kernel`."""

_KEPT = 2  # the newest, and one to fall back on
_MANIFEST = "manifest.ocdbt"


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


def _checkpointer() -> Any:
    try:
        import orbax.checkpoint as ocp  # slow to import, and a new run need not wait for it
    except Exception as error:  # a version that does not suit JAX's fails in any way
        raise UldaError(
            f"Cannot import orbax-checkpoint ({type(error).__name__}: {error}). The checkpoints "
            "are untouched; install a version that suits this JAX."
        ) from error

    # State is replicated, so one host saves all of it and waits for no other.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def saved_steps(folder: Path) -> list[int]:
    """Newest first. A save that was cut short has another name, and does not count."""
    return sorted((int(p.name) for p in folder.glob("*") if p.name.isdecimal()), reverse=True)


def _checksum(flat: Flat) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(tree_digest(flat)), np.uint8)


def _suits_orbax(folder: Path) -> bool:
    """Orbax takes a path as a glob, and some as a bucket's. It may then lose data in silence."""
    misread = re.search(r"[\[*?\\]|/(gs|s3|az|hf|[^/]*:)/", f"{folder.resolve().as_posix()}/")
    return not misread


def _read(checkpoint: Path) -> Flat | None:
    """None if it is damaged."""
    checkpointer, merged = _checkpointer(), (checkpoint / _MANIFEST).exists()
    with ExitStack() as scratch:
        if not (merged and _suits_orbax(checkpoint)):
            copy = Path(scratch.enter_context(tempfile.TemporaryDirectory()), "checkpoint")
            checkpoint = shutil.copytree(checkpoint, copy)
            # Under a folder with `[` in its name, Orbax once left the arrays whole in this one.
            for own in [] if merged else list(copy.glob("ocdbt.process_*")):
                shutil.copytree(own, copy, dirs_exist_ok=True)
        try:
            content = checkpointer.restore(checkpoint.resolve())
            flat = {name: np.asarray(leaf) for name, leaf in content["tree"].items()}
            return flat if np.array_equal(content["checksum"], _checksum(flat)) else None
        except Exception:  # damage surfaces as any error of Orbax, TensorStore or JSON
            return None


def _write(draft: Path, flat: Flat) -> None:
    content = {"tree": flat, "checksum": _checksum(flat)}
    if _suits_orbax(draft):
        _checkpointer().save(draft.resolve(), content, force=True)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _checkpointer().save(Path(scratch, "checkpoint"), content)
            shutil.copytree(Path(scratch, "checkpoint"), draft)
    if _read(draft) is None:
        raise ValueError("it did not read back as it was written")


def save(folder: Path, step: int, tree: Tree) -> None:
    """The checkpoint counts, and older ones go, only once it has been read back."""
    flat = {name: x for name, x in flatten(tree).items() if x.size}  # Orbax refuses empty arrays
    draft, final = folder / f"{step}-tmp", folder / str(step)
    try:
        shutil.rmtree(draft, ignore_errors=True)
        _write(draft, flat)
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
        if (flat := _read(folder / str(step))) is not None:
            if step != steps[0]:
                warn(f"Checkpoint {folder / str(steps[0])} is damaged. Using step {step} instead.")
            return {leaf_name_v1_to_v2(name): leaf for name, leaf in flat.items()}
    if steps:
        raise UldaError(f"Every checkpoint in {folder} is damaged. Move it away to start again.")
    return None
