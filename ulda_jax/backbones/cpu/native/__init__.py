"""Kernels that are written as Python loops, and compiled for this processor when first needed.

llvmlite brings LLVM as a wheel, so no compiler has to be installed.
"""

from ulda_jax.backbones.cpu.native.code import Buffer, Index, Value
from ulda_jax.backbones.cpu.native.launch import Shape, call, scratch
from ulda_jax.backbones.cpu.native.parallel import Kernel
from ulda_jax.backbones.cpu.native.target import processor

__all__ = ["Buffer", "Index", "Kernel", "Shape", "Value", "call", "processor", "scratch"]
