"""One checkpoint in Orbax's format, written and read wherever Orbax by itself would lose data."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.store.model import tree_digest

_MANIFEST = "manifest.ocdbt"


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


def _checksum(flat: dict[str, np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(tree_digest(flat)), np.uint8)


def _suits_orbax(folder: Path) -> bool:
    """Orbax takes a path as a glob, and some as a bucket's. It may then lose data in silence."""
    misread = re.search(r"[\[*?\\]|/(gs|s3|az|hf|[^/]*:)/", f"{folder.resolve().as_posix()}/")
    return not misread


def read(checkpoint: Path) -> dict[str, np.ndarray] | None:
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


def _save(path: Path, content: Any) -> None:
    if not jax.process_index():
        return _checkpointer().save(path, content, force=True)
    # On any host but the first, Orbax leaves NumPy arrays out. A process of its own is a first.
    environment = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((path, content)),
        env=os.environ | environment,
        capture_output=True,
        start_new_session=True,  # a Ctrl-C asks for this save, and must not end it
    )
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip().splitlines()
        raise ValueError(said[-1] if said else f"its writer ended with {ended.returncode}")


def write(draft: Path, flat: dict[str, np.ndarray]) -> None:
    """Raises `OSError` or `ValueError` unless it reads back as it was written."""
    content = {"tree": flat, "checksum": _checksum(flat)}
    if _suits_orbax(draft):
        _save(draft.resolve(), content)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _save(Path(scratch, "checkpoint"), content)
            shutil.copytree(Path(scratch, "checkpoint"), draft)
    if read(draft) is None:
        raise ValueError("it did not read back as it was written")


if __name__ == "__main__":
    _save(*pickle.load(sys.stdin.buffer))
