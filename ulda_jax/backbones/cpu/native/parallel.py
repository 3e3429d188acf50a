"""Sharing a kernel's loops among threads, which may join late or never.

Every thread runs the whole kernel, and takes the turns of its shared loops by numbered tickets.
A turn waits only for the earlier loops, whose tickets are all held by running threads, so nothing
can deadlock. Which thread takes a turn does not change the result.
"""

import sys
from collections.abc import Iterator

from llvmlite import ir

from ulda_jax.backbones.cpu.native.code import INDEX, INT32, Buffer, Code, Index, Value

# The words of a job, which the addresses of its arrays follow.
TICKETS, DONE, REFERENCES, HEADER = range(4)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def add_atomically(job: Buffer, word: int, amount: int) -> Value:
    """Returns what was there before."""
    code, place = job.pointer.code, job.at(word).pointer
    return code.value(code.builder.atomic_rmw("add", place.raw, INDEX(amount), "acq_rel"))


def release(job: Buffer) -> None:
    """A thread may start after the call has returned, so the last one to leave frees the job."""
    code = job.pointer.code
    with code.when(add_atomically(job, REFERENCES, -1).equals(1)):
        code.call("free", ir.VoidType(), job.pointer)


class Kernel(Code):
    """Code that several threads run. Outside `shared` loops it must not touch its arrays."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        super().__init__(function, lanes)
        self.job = Buffer(self.value(function.args[0]), INDEX, (HEADER,))
        self._ticket, self._passed = self.local(INDEX, 1), self.local(INDEX, 1)
        self._ticket[0], self._passed[0] = add_atomically(self.job, TICKETS, 1), 0

    def shared(self, count: Index, at_once: int = 1) -> Iterator[Value]:
        """As `range`, for steps that do not depend on each other. These loops do not nest."""
        turns = (count + at_once - 1) // at_once
        with self.while_(lambda: self._ticket[0] < self._passed[0] + turns):
            self.wait()
            first = (self._ticket[0] - self._passed[0]) * at_once
            yield from (first + step for step in self.range(self.minimum(count - first, at_once)))
            add_atomically(self.job, DONE, 1)
            self._ticket[0] = add_atomically(self.job, TICKETS, 1)
        self._passed[0] += turns

    def wait(self) -> None:
        """Until the loops so far are done."""

        def busy() -> Value:
            done = self.builder.load_atomic(self.job.at(DONE).pointer.raw, "acquire", 8, typ=INDEX)
            return self.value(done) < self._passed[0]

        with self.while_(busy):
            self.call(_YIELD, INT32)
