"""Keeping kernels' machine code beside JAX's compiled programs, where those are kept."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic
from ulda_jax.backbones.cpu.native.target import description


def key_of(*what: object) -> str:
    """It also changes with the processor, with LLVM, and with any kernel's source."""
    return hashlib.sha256(repr((what, description(), _sources())).encode()).hexdigest()[:32]


@cache
def _sources() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in folder:
        return make()
    file = Path(folder, name)
    with suppress(OSError):
        stored = file.read_bytes()
        if stored == _with_checksum(stored[:-32]):  # damaged code would crash the process
            return stored[:-32]
    code = make()
    with suppress(OSError, UldaError), atomic(file) as draft:
        draft.write_bytes(_with_checksum(code))
    return code


def _with_checksum(code: bytes) -> bytes:
    return code + hashlib.sha256(code).digest()
