"""The function through which XLA's foreign function interface starts a kernel."""

from llvmlite import ir

from ulda_jax.backbones.cpu.native import interface, parallel
from ulda_jax.backbones.cpu.native.code import INDEX, INT8, INT32, POINTER, Buffer, Code, Value

NAME = "handler"


def _field(struct: Value, name: str, element: ir.Type = POINTER) -> Buffer:
    """One of `interface.OFFSETS`, in the structure at that address."""
    return Buffer(struct, INT8, (0,)).at(interface.OFFSETS[name]).reshape(1, element=element)


def _is_set(pointer: Value) -> Value:
    return pointer.cast("ptrtoint", INDEX) > 0


def write(kernel: ir.Function, inputs: int, outputs: int, threads: int) -> None:
    """What XLA calls: it fills in a job, asks XLA's threads to help, and runs the kernel."""
    handler = ir.Function(kernel.module, ir.FunctionType(POINTER, [POINTER]), NAME)
    code = Code(handler, lanes=1)
    frame = code.value(handler.args[0])
    _answer_for_version(code, _field(frame, "CallFrame.extension_start")[0])
    size = code.value(8 * (parallel.HEADER + inputs + outputs))
    job = Buffer(code.call("malloc", POINTER, size), INDEX, (0,))
    job[parallel.TICKETS], job[parallel.DONE], job[parallel.REFERENCES] = 0, 0, threads
    arrays = [
        Buffer(_field(frame, name)[0], POINTER, (count,))[number]
        for name, count in (("CallFrame.args.args", inputs), ("CallFrame.rets.rets", outputs))
        for number in range(count)
    ]
    for number, array in enumerate(arrays):
        job[parallel.HEADER + number] = _field(array, "Buffer.data", INDEX)[0]
    for _ in code.range(threads - 1):
        context, task = _field(frame, "CallFrame.ctx")[0], code.value(kernel)
        error = _call_xla(frame, "ThreadPool_Schedule", ctx=context, task=task, data=job.pointer)
        with code.when(_is_set(error)):  # it has no threads to lend
            _call_xla(frame, "Error_Destroy", error=error)
            parallel.release(job)
    code.builder.call(kernel, [job.pointer.raw])
    code.builder.ret(POINTER(None))


def _answer_for_version(code: Code, extension: Value) -> None:
    with code.when(_is_set(extension)):
        kind = _field(extension, "Metadata_Extension.extension_base.type", INT32)[0]
        with code.when(kind.equals(interface.METADATA_EXTENSION)):
            metadata = _field(extension, "Metadata_Extension.metadata")[0]
            names = "api_version.major_version", "api_version.minor_version", "traits"
            for name, number in zip(names, (*interface.VERSION, 0), strict=True):
                _field(metadata, f"Metadata.{name}", INT32)[0] = number
            code.builder.ret(POINTER(None))


def _call_xla(frame: Value, function: str, **fields: Value) -> Value:
    """Its functions take one structure, which begins with its size and an extension."""
    code = frame.code
    arguments = code.local(INDEX, 2 + len(fields))
    arguments[0], arguments[1] = 8 * arguments.shape[0], 0
    for name, pointer in fields.items():
        place = _field(arguments.pointer, f"{function}_Args.{name}", INDEX)
        place[0] = pointer.cast("ptrtoint", INDEX)
    address = _field(_field(frame, "CallFrame.api")[0], f"Api.XLA_FFI_{function}", INDEX)[0]
    callee = address.cast("inttoptr", ir.FunctionType(POINTER, [POINTER]).as_pointer())
    return code.value(code.builder.call(callee.raw, [arguments.pointer.raw]))
