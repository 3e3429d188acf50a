"""`adapt` on a folder of JPEGs, from launch to exit, against the same work in PyTorch.

python -m experiments.timing.tuning

Use an idle machine.
"""

import sys
import tempfile
from pathlib import Path

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from experiments.timing import embedding
from experiments.timing.embedding import OURS, TORCH
from ulda_jax._base.errors import UldaError
from ulda_jax.adaptation import Recipe

_PROGRAM = """
import sys, ulda_jax
from experiments.support import runtime
runtime.cache_compilations()
ulda_jax.adapt(ulda_jax.load_model(), sys.argv[1])
"""


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "rounds", 3, "Turns that each contender takes. Our first compiles.")
    options.define(values, "torch_python", "", "A Python that has PyTorch. Default: this one.")


def run(values: flags.FlagValues, _: Given) -> None:
    if values.rounds < 1:
        raise UldaError("--rounds must be 1 or more.")
    weights = embedding.published(embedding.JOBS["default"].model)
    with tempfile.TemporaryDirectory() as scratch:
        embedding.write_photos(photos := Path(scratch, "photos"), Recipe().images)
        programs = {OURS: [sys.executable, "-c", _PROGRAM, photos]}
        if python := embedding.python_with_torch(values.torch_python):
            programs[TORCH] = [python, "-m", "experiments.timing.torch_tune", weights, photos]
        turns = [
            {name: embedding.launch(program, Path(scratch)) for name, program in programs.items()}
            for _ in range(values.rounds)
        ]
    print(f"\nadapt: the default model on {Recipe().images} JPEGs\n")
    embedding.show(embedding.medians(turns))


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
