"""Calling a kernel from JAX."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from llvmlite import ir

from ulda_jax._base.collectives import varying_alike
from ulda_jax.backbones.cpu.native import code_cache, handler, parallel, target
from ulda_jax.backbones.cpu.native.code import FLOAT, INT8, INT16, INT32, POINTER, Buffer

_ELEMENTS = {"float32": FLOAT, "uint32": FLOAT, "int32": INT32, "int16": INT16, "int8": INT8}
_MOST_THREADS = 16  # past that, a loop has too few turns for them
_registering = threading.Lock()
_registered: set[str] = set()  # XLA refuses a second function under one name


class Shape(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "float32"


def scratch(*shape: int) -> Shape:
    """Floats for the kernel alone. JAX sees integers, or `jax_debug_nans` would check them."""
    return Shape(shape, "uint32")


@cache
def threads() -> int:
    """The cores that a device has to itself."""
    import joblib  # slow to import, and not needed when all is cached

    return min(max(joblib.cpu_count() // jax.local_device_count(), 1), _MOST_THREADS)


def call(
    write: Callable[..., None], inputs: Sequence[Any], outputs: Sequence[Shape], **settings: Any
) -> Sequence[Array]:
    """Run the kernel that `write(code, *inputs, *outputs, **settings)` writes for these shapes.

    Scratch space is an output that goes unused. There is no derivative. A kernel trusts its inputs'
    shapes to fit each other, so the caller checks them.
    """
    types = [jax.typeof(x) for x in inputs]
    shapes = [Shape(x.shape, x.dtype.name) for x in types]
    what = write.__module__, write.__name__, shapes, outputs, settings
    key = code_cache.key_of(*what, target.processor(), threads())
    name = f"ulda{write.__name__}_{key}"
    write_code = partial(_compiled, write, shapes, outputs, settings, threads())
    first = _compile_when_lowered.bind(inputs[0], register=partial(_register, name, write_code))
    run = jax.ffi.ffi_call(
        name, [jax.ShapeDtypeStruct(*output) for output in outputs], vmap_method="sequential"
    )
    # Under `shard_map`, a foreign call wants its inputs alike, and does not mark its results.
    alike = varying_alike(first, *inputs[1:])
    return varying_alike(alike[0], *run(*alike))[1:]


def _register(name: str, write_code: Callable[[], bytes]) -> None:
    with _registering:
        if name not in _registered:
            address = target.address_of(handler.NAME, code_cache.cached(name, write_code))
            capsule = jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address))
            jax.ffi.register_ffi_target(name, capsule, platform="cpu")
            _registered.add(name)


def _once_registered(x: Any, register: Callable[[], None]) -> Any:
    register()
    return x


# Passes an input on, and compiles its kernel when lowered. Many calls are only ever traced.
_compile_when_lowered = Primitive("compile_when_lowered")
_compile_when_lowered.def_impl(_once_registered)
_compile_when_lowered.def_abstract_eval(lambda x, register: x)
mlir.register_lowering(
    _compile_when_lowered, lambda _, x, register: [_once_registered(x, register)]
)
batching.defvectorized(_compile_when_lowered)


def _compiled(
    write: Callable[..., None],
    inputs: Sequence[Shape],
    outputs: Sequence[Shape],
    settings: dict[str, Any],
    threads: int,
) -> bytes:
    kernel = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [POINTER]), "kernel")
    code = parallel.Kernel(kernel, target.processor().lanes)
    addresses = code.job.reshape(0, element=POINTER)
    arrays = [
        Buffer(addresses[parallel.HEADER + number], _ELEMENTS[dtype], shape)
        for number, (shape, dtype) in enumerate([*inputs, *outputs])
    ]
    write(code, *arrays, **settings)
    code.wait()
    parallel.release(code.job)
    code.builder.ret_void()
    handler.write(kernel, len(inputs), len(outputs), threads)
    return target.compiled(str(kernel.module))
