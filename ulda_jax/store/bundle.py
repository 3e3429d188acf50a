"""The exported classifier's file: safetensors, with its description as JSON in the metadata."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic, parse_versioned
from ulda_jax.store.checkpoints import Flat
from ulda_jax.store.migrations.classifier import upgraded
from ulda_jax.store.model import tree_digest

FORMAT_VERSION = 4
SUFFIX = ".ulda"


class Format(NamedTuple):
    key: str  # of the description, in the metadata
    version: int
    name: str


_CLASSIFIER = Format("ulda_jax", FORMAT_VERSION, "an exported classifier")


def write_bundle(path: Path, description: dict[str, Any], arrays: Flat) -> None:
    write(path, _CLASSIFIER, description, arrays)


def read_bundle(path: Path) -> tuple[dict[str, Any], Flat]:
    return upgraded(*read(path, _CLASSIFIER))


def write(path: Path, kind: Format, description: dict[str, Any], arrays: Flat) -> None:
    header = {"format_version": kind.version, "checksum": tree_digest(arrays), **description}
    contiguous = {name: array.copy(order="C") for name, array in arrays.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(contiguous, {kind.key: json.dumps(header)}))


def read(path: Path, kind: Format) -> tuple[dict[str, Any], Flat]:
    if not path.is_file():
        raise UldaError(f"{path} is not a file.")
    try:
        with safe_open(path, "numpy") as file:
            description = parse_versioned(
                (file.metadata() or {}).get(kind.key, ""), path, kind.version
            )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise UldaError(f"{path} is damaged or is not {kind.name}.") from error
    if description.get("checksum") != tree_digest(arrays):
        raise UldaError(f"{path} is damaged: its weights do not match their checksum.")
    return description, arrays
