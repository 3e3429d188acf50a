"""Paths on this machine or in a bucket, and writing files that are never left half done."""

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.files import (
    PathLike,
    append_text,
    as_path,
    atomic,
    cache_dir,
    check_writable,
    in_bucket,
    write_json,
    write_text,
)
from ulda_jax._base.locks import locked
from ulda_jax.images.buckets import local_copy

__all__ = [
    "DiskArray",
    "PathLike",
    "append_text",
    "as_path",
    "atomic",
    "cache_dir",
    "check_writable",
    "in_bucket",
    "local_copy",
    "locked",
    "write_json",
    "write_text",
]
