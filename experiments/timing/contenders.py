"""Contenders take turns, each in a process of its own so that its memory can be measured.

They have the same allocator settings and precision. Each turn begins with an untimed step, and the
median turn counts.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from experiments.support import runtime
from ulda_jax._base.errors import warn
from ulda_jax.memory import MemoryWatch

Steps = Callable[[int], float]
_steps: list[Steps] = []  # in a worker: its contender
_memory: list[MemoryWatch] = []  # and its memory, trimmed as in `train`


def _worker() -> ProcessPoolExecutor:
    """One process, with the allocator settings that the commands use."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=runtime.keep_freed_memory)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a worker. Only one process may hold a TPU, so the parent keeps off it."""
    with _worker() as process:
        process.submit(runtime.cache_compilations).result()
        return process.submit(function, *arguments).result()


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _prepare(build: Callable[[], Steps]) -> None:
    _memory.append(MemoryWatch(trim=True))
    _steps.append(build())


def _time(count: int, warm_up: int = 0) -> float:
    if warm_up:  # the contender before has had the caches
        _steps[0](warm_up)
    start = time.perf_counter()
    _steps[0](count)
    return (time.perf_counter() - start) / count


def _finish() -> int:
    _steps.clear()  # stops any workers of its own
    return _memory[0].peak


def race(
    builders: Mapping[str, Callable[[], Steps]], rounds: int, dispatches: int, dispatch: int
) -> dict[str, dict[str, Any]]:
    """For each contender: the median step, its compilation time and its peak memory on the host.

    One that fails to start is left out with a warning, unless it is the first.
    """
    steps = dispatches * dispatch
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_worker()) for name in builders}
        first = {}
        for name, process in list(workers.items()):
            try:
                process.submit(_prepare, builders[name]).result()
                first[name] = process.submit(_time, dispatch).result()
            except Exception as error:
                if not first:
                    raise
                warn(f"{name} is left out, since it failed: {first_line(error)}")
                workers.pop(name).shutdown()
        timed = [
            {n: w.submit(_time, steps, 1).result() for n, w in workers.items()}
            for _ in range(rounds)
        ]
        medians = {name: statistics.median(round_[name] for round_ in timed) for name in workers}
        return {
            name: {
                "step_seconds": medians[name],
                "rounds": [round_[name] for round_ in timed],
                "compile_seconds": max(dispatch * (first[name] - medians[name]), 0.0),
                "peak_memory_gb": process.submit(_finish).result() / 1e9,
            }
            for name, process in workers.items()
        }
