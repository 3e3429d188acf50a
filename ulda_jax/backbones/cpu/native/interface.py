"""Where XLA's foreign function interface keeps what a kernel needs, as `c_api.h` lays it out."""

import re
from pathlib import Path

import jax

VERSION = 0, 3  # XLA takes a handler only if it still supports this version
METADATA_EXTENSION = 1
OFFSETS = {
    "CallFrame.extension_start": 8,
    "CallFrame.api": 16,
    "CallFrame.ctx": 24,
    "CallFrame.args.args": 72,
    "CallFrame.rets.rets": 112,
    "Buffer.data": 24,
    "Metadata_Extension.extension_base.type": 8,
    "Metadata_Extension.metadata": 24,
    "Metadata.api_version.major_version": 24,
    "Metadata.api_version.minor_version": 28,
    "Metadata.traits": 32,
    "Api.XLA_FFI_Error_Destroy": 64,
    "Api.XLA_FFI_ThreadPool_Schedule": 136,
    "Error_Destroy_Args.error": 16,
    "ThreadPool_Schedule_Args.ctx": 16,
    "ThreadPool_Schedule_Args.task": 24,
    "ThreadPool_Schedule_Args.data": 32,
}
"""In bytes. A structure's name lacks its prefix, `XLA_FFI_`."""


def header() -> Path:
    return Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")


def check_header() -> None:
    """Refuse a jaxlib whose header has any of `OFFSETS` in another place."""
    found = offsets_in(header().read_text("utf-8"))
    if moved := [name for name, offset in OFFSETS.items() if found.get(name) != offset]:
        raise LookupError(f"jaxlib has moved {moved[0]}")


def offsets_in(source: str) -> dict[str, int]:
    """Of the fields of every structure, and of the structures within it, on a 64-bit machine."""
    source = re.sub(r"//.*", "", source)
    source = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\)", r"\1* \1", source)
    offsets: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for struct, body in re.findall(r"struct XLA_FFI_(\w+) \{(.*?)\}", source, re.DOTALL):
        end = 0
        for kind, pointer, name in re.findall(r"(?:XLA_FFI_)?(\w+)(\**) (\w+);", body):
            wide = pointer or kind in ("size_t", "int64_t", "uint64_t")
            size = 8 if wide else sizes.get(kind, 4)  # the rest are enums and ints
            offsets[f"{struct}.{name}"] = start = end + -end % min(size, 8)
            for inner, offset in list(offsets.items()):
                if not pointer and inner.startswith(f"{kind}."):
                    offsets[f"{struct}.{name}{inner.removeprefix(kind)}"] = start + offset
            end = start + size
        sizes[struct] = end + -end % 8
    return offsets
