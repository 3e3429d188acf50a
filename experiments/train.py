"""Learn an embedding from unlabelled images. The same command again resumes.

ulda train --flagfile=mini.flags
"""

if __name__ == "__main__":  # before the slow imports, which would be made twice
    from experiments.support import start

    start.restart_for_training()

from absl import flags

from experiments.support import hosts, options
from experiments.support.command import Command
from experiments.support.cores import prepare_for_training
from experiments.support.flagfiles import Given
from experiments.support.training import run_training


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "workdir", "", "The run folder, local or gs://…. Default: runs/RECIPE.")
    options.define_config(values)
    hosts.define_flags(values)


def run(values: flags.FlagValues, given: Given) -> None:
    config = options.config_from(values)
    joined = hosts.join(values)
    if __name__ == "__main__" and not joined:  # a caller's process is not ours to set up
        prepare_for_training(config)
    recipe = given.files[-1].stem if given.files else "default"
    run_training(config, values.workdir or f"runs/{recipe}")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
