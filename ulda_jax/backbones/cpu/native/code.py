"""Writing a function in LLVM's language with Python's operators, subscripts and `for`.

As under `jax.jit`, the Python runs once and records. A loop over `Code.range` is a loop of the
kernel's, and a loop over anything else is unrolled.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from llvmlite import ir

FLOAT, POINTER = ir.FloatType(), ir.PointerType()
INT8, INT16, INT32, INDEX = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _arithmetic(whole: str, real: str = "") -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        name, flag = (real, "contract") if _element(self.type) == FLOAT else (whole, "")
        emit = getattr(self.code.builder, name)
        return self.like(emit(self.raw, self.like(other).raw, flags=flag.split()))

    return method


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        builder = self.code.builder
        emit = builder.fcmp_ordered if _element(self.type) == FLOAT else builder.icmp_signed
        return self.like(emit(symbol, self.raw, self.like(other).raw))

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A number or a vector. The other operand may be a Python number."""

    code: "Code"
    raw: Any

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__ = _arithmetic("sub", "fsub")
    __truediv__ = _arithmetic("", "fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # of what is not negative
    __and__ = _arithmetic("and_")
    __lt__, __gt__, __ge__, equals = map(_comparison, ("<", ">", ">=", "=="))

    @property
    def type(self) -> ir.Type:
        return self.raw.type

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other) - self

    def like(self, other: Any) -> "Value":
        return self.code.value(other, self.type)

    def pick(self, if_true: Any, if_false: Any) -> "Value":
        """Choose by this truth, lane by lane. Two Python numbers give int32."""
        given = [x.type for x in (if_true, if_false) if isinstance(x, Value)]
        kind = given[0] if given else self._of(INT32)
        chosen = (self.code.value(x, kind).raw for x in (if_true, if_false))
        return self.like(self.code.builder.select(self.raw, *chosen))

    def spread(self) -> "Value":
        """This number in every lane."""
        builder, lanes = self.code.builder, self.code.lanes
        blank = ir.VectorType(self.type, lanes)(ir.Undefined)
        first = builder.insert_element(blank, self.raw, INT32(0))
        return self.like(builder.shuffle_vector(first, blank, ir.VectorType(INT32, lanes)(None)))

    def cast(self, instruction: str, element: ir.Type) -> "Value":
        return self.like(getattr(self.code.builder, instruction)(self.raw, self._of(element)))

    def apply(self, intrinsic: str) -> "Value":
        """One of LLVM's functions of a float, such as `sqrt` or `rint`."""
        lanes = f"v{self.type.count}" if isinstance(self.type, ir.VectorType) else ""
        return self.code.call(f"llvm.{intrinsic}.{lanes}f32", self.type, self)

    def reciprocal(self) -> "Value":
        return self.like(1) / self

    def maximum(self, other: Any) -> "Value":
        """NaN here stays NaN."""
        return (self < other).pick(other, self)

    def first(self, count: int) -> "Value":
        """With zeros in the later lanes."""
        kept = [int(lane < count) for lane in range(self.type.count)]
        return self.like(self._of(ir.IntType(1))(kept)).pick(self, 0)

    def reduce(self, combine: Callable[["Value", "Value"], "Value"] = operator.add) -> "Value":
        """One number from the lanes: by default, their sum."""
        builder, count = self.code.builder, self.type.count
        if count == 1:
            return self.like(builder.extract_element(self.raw, INT32(0)))
        halves = (list(range(start, start + count // 2)) for start in (0, count // 2))
        orders = map(ir.VectorType(INT32, count // 2), halves)
        parts = (self.like(builder.shuffle_vector(self.raw, self.raw, order)) for order in orders)
        return combine(*parts).reduce(combine)

    def _of(self, element: ir.Type) -> ir.Type:
        vector = isinstance(self.type, ir.VectorType)
        return ir.VectorType(element, self.type.count) if vector else element


Index = Value | int


@dataclass(frozen=True)
class Buffer:
    """An array in row-major order. Nothing checks a subscript."""

    pointer: Value
    element: ir.Type
    shape: tuple[int, ...]

    def at(self, *indices: Index) -> "Buffer":
        """The part that starts there. A subscript for every axis gives the rest of the row."""
        code = self.pointer.code
        steps = (index * prod(self.shape[axis + 1 :]) for axis, index in enumerate(indices))
        pointer = self.pointer.raw
        for step in steps:
            pointer = code.builder.gep(pointer, [code.value(step).raw], source_etype=self.element)
        shape = self.shape[len(indices) :] or self.shape[-1:]
        return Buffer(Value(code, pointer), self.element, shape)

    @property
    def vectors(self) -> "Buffer":
        """The same memory, with the last axis in vectors."""
        lanes = self.pointer.code.lanes
        shape = (*self.shape[:-1], self.shape[-1] // lanes)
        return Buffer(self.pointer, ir.VectorType(self.element, lanes), shape)

    def reshape(self, *shape: int, element: ir.Type | None = None) -> "Buffer":
        return Buffer(self.pointer, element or self.element, shape)

    def moved(self, elements: Index) -> "Buffer":
        """With the same strides, but starting so much later."""
        return replace(self, pointer=self.reshape(0).at(elements).pointer)

    def run(self, count: int) -> "Buffer":
        """The first `count` numbers, as one vector."""
        return self.reshape(1, element=ir.VectorType(self.element, count))

    def inside_or(self, outside: "Buffer", row: Value, column: Value) -> "Buffer":
        """As `at`, but `outside` stands for any place beyond the first two axes."""
        inside = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        part = self.at(row, column)
        return replace(part, pointer=inside.pick(part.pointer, outside.pointer))

    def __getitem__(self, indices: Any) -> Value:
        code = self.pointer.code
        return Value(code, code.builder.load(self._place(indices), align=1, typ=self.element))

    def __setitem__(self, indices: Any, value: Any) -> None:
        code = self.pointer.code
        code.builder.store(code.value(value, self.element).raw, self._place(indices), align=1)

    def _place(self, indices: Any) -> Any:
        return self.at(*(indices if isinstance(indices, tuple) else (indices,))).pointer.raw


class Code:
    """The body of one function, as it is being written."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        self.lanes, self.vector = lanes, ir.VectorType(FLOAT, lanes)
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))

    def value(self, x: Any, kind: ir.Type = INDEX) -> Value:
        if isinstance(x, Value | ir.Value):
            return x if isinstance(x, Value) else Value(self, x)
        number = _element(kind)(float(x) if _element(kind) == FLOAT else x)
        vector = isinstance(kind, ir.VectorType)
        return Value(self, kind([number] * kind.count) if vector else number)

    def local(self, element: ir.Type, *shape: int) -> Buffer:
        """On the stack, or in registers if every subscript is a Python number."""
        place = self._entry.alloca(ir.ArrayType(element, prod(shape)))
        place.align, place.type = 64, POINTER
        return Buffer(Value(self, place), element, shape)

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        module, kind = self.builder.module, ir.FunctionType(result, [x.type for x in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return Value(self, self.builder.call(function, [x.raw for x in arguments]))

    def minimum(self, a: Index, b: Index) -> Value:
        return (self.value(a) < b).pick(self.value(a), b)

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.raw)

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, count: Index) -> Iterator[Value]:
        counter = self.local(INDEX, 1)
        counter[0] = 0
        with self.while_(lambda: counter[0] < count):
            yield counter[0]
            counter[0] += 1

    def blocks(self, count: Index, size: int) -> Iterator[tuple[Value, Value]]:
        """As `chunks`, with the body written once, and so a length that is not a Python number."""
        for number in self.range((count + size - 1) // size):
            yield number * size, self.minimum(count - number * size, size)

    def chunks(self, count: int, size: int) -> Iterator[tuple[Index, int]]:
        """Where each run of `size` starts, and its length, which the last may fall short of."""
        if count >= size:
            yield from ((number * size, size) for number in self.range(count // size))
        if count % size:
            yield count - count % size, count % size
