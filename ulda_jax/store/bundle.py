"""The exported classifier's file: safetensors, with its description as JSON in the metadata."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic, parse_versioned
from ulda_jax.store.checkpoints import Flat
from ulda_jax.store.migrations.classifier import upgraded
from ulda_jax.store.model import tree_digest

FORMAT_VERSION = 4
SUFFIX = ".ulda"
_KEY = "ulda_jax"


def write_bundle(path: Path, description: dict[str, Any], arrays: Flat) -> None:
    header = {"format_version": FORMAT_VERSION, "checksum": tree_digest(arrays), **description}
    contiguous = {name: array.copy(order="C") for name, array in arrays.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(contiguous, {_KEY: json.dumps(header)}))


def read_bundle(path: Path) -> tuple[dict[str, Any], Flat]:
    if not path.is_file():
        raise UldaError(f"{path} is not a file.")
    try:
        with safe_open(path, "numpy") as file:
            description = parse_versioned(
                (file.metadata() or {}).get(_KEY, ""), path, FORMAT_VERSION
            )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise UldaError(f"{path} is damaged or is not an exported classifier.") from error
    if description.get("checksum") != tree_digest(arrays):
        raise UldaError(f"{path} is damaged: its weights do not match their checksum.")
    return upgraded(description, arrays)
