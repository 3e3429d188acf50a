"""Put a finished run's model and curve into the package, where --model=NAME finds them.

python -m experiments.studies.ship --run=runs/omniglot --name=omniglot_conv4
"""

import dataclasses
import shutil

import numpy as np
from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import UldaError
from ulda_jax.analysis import epochs, plots
from ulda_jax.files import as_path
from ulda_jax.store import checkpoints, folder, read_metrics, shipped


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "run", None, "The run folder.")
    options.define(values, "name", None, "What --model is to call it.")


def run(values: flags.FlagValues, _: Given) -> None:
    source, target = as_path(values.run), shipped.FOLDER / values.name
    if not values.name.isidentifier():
        raise UldaError(f"The name must be of letters, digits and _, not '{values.name}'.")
    record, saved = folder.read_record(source), checkpoints.restore(source / folder.CHECKPOINTS)
    config, rows = record.config, read_metrics(source)
    if not (saved and saved["step"] == config.total_steps and (source / folder.RESULTS).exists()):
        raise UldaError(f"{source} has not finished.")
    shutil.rmtree(target, ignore_errors=True)
    model = {"chosen": checkpoints.subtree(saved, "chosen"), "step": saved["step"]}
    checkpoints.save(target / folder.CHECKPOINTS, config.total_steps, model)
    folder.write_record(target, record._replace(config=dataclasses.replace(config, data_dir="")))
    shutil.copy(source / folder.RESULTS, target)
    curve, header = epochs.of_run(rows, config.steps_per_epoch), ",".join(epochs.COLUMNS)
    np.savetxt(target / "curve.csv", curve, "%.5g", ",", header=header, comments="")
    figure = plots.against_epochs({plots.with_ways(values.name, rows): curve})
    plots.save(figure, target / "curve.png")
    print(f"The network is in {target}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
