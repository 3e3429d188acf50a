"""The function through which XLA's foreign function interface starts a kernel."""

from llvmlite import ir

from ulda_jax.backbones.cpu.native import team
from ulda_jax.backbones.cpu.native.code import INDEX, INT32, POINTER, Buffer, Code, Value

NAME = "handler"

# Places in the structures of jaxlib's `xla/ffi/api/c_api.h`, in words of 8 bytes. XLA checks that
# it supports this version of them before it takes a handler.
_VERSION = 0, 3
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 2, 3, 9, 14
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_TYPE, _METADATA_VERSION = 1, 3, 1, 3
_BUFFER_DATA, _API_DESTROY_ERROR, _API_SCHEDULE = 3, 8, 17


def _words(pointer: Value, element: ir.Type = POINTER) -> Buffer:
    return Buffer(pointer, element, (0,))


def _is_set(pointer: Value) -> Value:
    return pointer.cast("ptrtoint", INDEX) > 0


def write(kernel: ir.Function, inputs: int, outputs: int, threads: int) -> None:
    """What XLA calls: it fills in a job, asks XLA's threads to help, and runs the kernel."""
    handler = ir.Function(kernel.module, ir.FunctionType(POINTER, [POINTER]), NAME)
    code = Code(handler, lanes=1)
    frame = _words(code.value(handler.args[0]))
    _answer_for_version(code, frame[_FRAME_EXTENSION])
    size = code.value(8 * (team.HEADER + inputs + outputs))
    job = _words(code.call("malloc", POINTER, size), INDEX)
    job[team.TICKETS], job[team.DONE], job[team.HOLDERS] = 0, 0, threads
    arrays = [_words(frame[_FRAME_ARGUMENTS])[number] for number in range(inputs)]
    arrays += [_words(frame[_FRAME_RESULTS])[number] for number in range(outputs)]
    for number, array in enumerate(arrays):
        job[team.HEADER + number] = _words(array, INDEX)[_BUFFER_DATA]
    for _ in code.range(threads - 1):
        task = frame[_FRAME_CONTEXT], code.value(kernel), job.pointer
        error = _ask_xla(code, frame, _API_SCHEDULE, *task)
        with code.when(_is_set(error)):  # it has no threads to lend
            _ask_xla(code, frame, _API_DESTROY_ERROR, error)
            team.release(job)
    code.builder.call(kernel, [job.pointer.raw])
    code.builder.ret(POINTER(None))


def _answer_for_version(code: Code, extension: Value) -> None:
    with code.when(_is_set(extension)):
        kind = _words(_words(extension).at(_EXTENSION_TYPE).pointer, INT32)[0]
        with code.when(kind.equals(_METADATA_TYPE)):
            metadata = _words(_words(extension)[_EXTENSION_METADATA])
            version = _words(metadata.at(_METADATA_VERSION).pointer, INT32)
            version[0], version[1], version[2] = *_VERSION, 0  # and no traits
            code.builder.ret(POINTER(None))


def _ask_xla(code: Code, frame: Buffer, function: int, *fields: Value) -> Value:
    """Its functions take one structure, which begins with its size and an extension."""
    arguments = code.local(INDEX, 2 + len(fields))
    words = [8 * arguments.shape[0], 0, *(x.cast("ptrtoint", INDEX) for x in fields)]
    for number, word in enumerate(words):
        arguments[number] = word
    address = _words(frame[_FRAME_API], INDEX)[function]
    callee = address.cast("inttoptr", ir.FunctionType(POINTER, [POINTER]).as_pointer())
    return code.value(code.builder.call(callee.raw, [arguments.pointer.raw]))
