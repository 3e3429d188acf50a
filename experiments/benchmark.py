"""Time the whole training step against the same step in PyTorch. Use an idle machine.

ulda benchmark --output=benchmark.json

On a new accelerator, run it with --check first.
Any training flag changes every recipe, as --precision=bfloat16 does.
"""

if __name__ == "__main__":  # before the slow imports, which would be made twice
    from experiments.support import start

    start.restart_for_training()

import dataclasses
import importlib
import os
from typing import Any

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import table
from experiments.support.flagfiles import Given
from experiments.timing import check, steps
from experiments.timing.contenders import alone
from ulda_jax import Config, UldaError
from ulda_jax.files import write_json

# Their modules in experiments.timing.
_JOBS = {"embed": "embedding", "adapt": "tuning", "predict": "predict_again", "app": "app"}


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "check", False, "Only test the device against the CPU, with no data.")
    options.define(values, "jobs", ("steps",), f"What to time, from steps, {', '.join(_JOBS)}.")
    options.define(values, "recipes", ("omniglot.flags", "mini.flags"), "The recipes to time.")
    options.define(values, "rounds", 5, "Turns that each contender takes. The median counts.")
    options.define(values, "dispatches", 5, "Timed dispatches in a turn, after one that is not.")
    options.define(values, "torch", True, "Also time PyTorch. Needs the benchmark extra.")
    options.define(values, "torch_compile", False, "Time PyTorch under torch.compile.")
    options.define(values, "start_up", True, "Also time train's start, with warm caches.")
    options.define(values, "stream_copies", 0, "Also stream from this many copies of the pool.")
    options.define(values, "output", "benchmark.json", "The figures, as JSON.")
    options.define_config(values)


def _show(figures: dict[str, Any]) -> None:
    columns = {
        "Images/s": ("images_per_second", "{:,.0f}"),
        "Step (s)": ("step_seconds", "{:.3g}"),
        "Our speed": ("our_speed_ratio", "{:.2f}×"),
        "Compile (s)": ("compile_seconds", "{:.0f}"),
        "Peak memory (GB)": ("peak_memory_gb", "{:.1f}"),
        "Of matmul rate": ("matmul_fraction", "{:.0%}"),
    }
    rows = (
        {"Contender": name}
        | {t: form.format(x[key]) for t, (key, form) in columns.items() if key in x}
        for name, x in figures["contenders"].items()
    )
    print(table(rows))
    print(f"\nMatmul rate: {figures['matmul_gflops']:,.0f} GFLOP/s")
    print(f"Augmentation: {figures['augmentation_share']:.1%} of the step")
    print(f"5,000 episodes of 5-way 1-shot: {figures['scoring_seconds']:.1f} s")
    if "start_up_seconds" in figures:
        print(f"From launch to the end of the first step: {figures['start_up_seconds']:.1f} s")


def _check(config: Config) -> int:
    rows, verdicts = check.check(config), {True: "ok", False: "FAILED", None: ""}
    print(
        table({"Check": x.check, "Result": x.result, "Verdict": verdicts[x.passed]} for x in rows)
    )
    return int(any(verdicts[row.passed] == "FAILED" for row in rows))


def run(values: flags.FlagValues, given: Given) -> int:
    if values.check:
        return _check(options.config_from(values))
    if unknown := set(values.jobs) - {"steps", *_JOBS}:
        raise UldaError(f"There is no job '{min(unknown)}'. Choose from steps, {', '.join(_JOBS)}.")
    for job in values.jobs:
        if job == "steps":
            _time_steps(values, given)
        elif status := importlib.import_module(f"experiments.timing.{_JOBS[job]}").command([]):
            return status
    return 0


def _time_steps(values: flags.FlagValues, given: Given) -> None:
    output = options.output_path(values.output, ".json")
    if min(values.rounds, values.dispatches) < 1:
        raise UldaError("--rounds and --dispatches must be 1 or more.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the contenders share a GPU
    machine = alone(steps.machine)
    with_torch = values.torch and steps.can_time_torch(machine["platform"])
    figures = {}
    for name in map(str, given.files or values.recipes):
        print(f"\n{name}\n", flush=True)
        settings = options.typed_settings(values, given)
        settings["epochs"] = 1000  # so that the steps never run out
        figures[name] = steps.measure(
            dataclasses.replace(options.recipe(name), **settings), values, with_torch
        )
        _show(figures[name])
    write_json(output, {"machine": machine, "recipes": figures})


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
