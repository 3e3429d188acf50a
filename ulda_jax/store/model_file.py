"""A model by itself in one file, laid out as an exported classifier's but with no head."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path
from ulda_jax.store import bundle, checkpoints, packing
from ulda_jax.store.combined import AnyModel

SUFFIX = ".safetensors"
FORMAT = bundle.Format("ulda_jax_model", 1, "a saved model")


def write_model(path: PathLike, model: AnyModel) -> None:
    if (file := as_path(path)).suffix != SUFFIX:
        raise UldaError(f"A model's file must end in {SUFFIX}, unlike {path}.")
    description, arrays = packing.pack_model(model)
    bundle.write(file, FORMAT, description, checkpoints.flatten(arrays))


def is_ours(path: Path) -> bool:
    """Published weights have the same suffix."""
    try:
        with safe_open(path, "numpy") as file:
            return FORMAT.key in (file.metadata() or {})
    except SafetensorError:
        return False
