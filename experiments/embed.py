"""Write the features of every image to a .npz file, which then serves as a --model.

ulda embed --model=runs/folder --images=photos --output=features.npz
"""

from absl import flags

from experiments.support import hosts, options
from experiments.support.command import Command
from experiments.support.cores import embed_on_one_device_per_core
from experiments.support.display import Bars
from experiments.support.flagfiles import Given
from ulda_jax import save_features
from ulda_jax.images import counted


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define(values, "images", None, "A folder, a zip or tar archive, or one image.")
    options.define(values, "output", "features.npz", "The file to write.")
    options.define_regions(values)
    hosts.define_flags(values)


def run(values: flags.FlagValues, _: Given) -> None:
    hosts.share_images(values, _embed)


def _embed(values: flags.FlagValues, scan: hosts.Scan) -> None:
    output = options.output_path(values.output, ".npz")
    model, regions = options.model_from(values), options.regions_from(values)
    features, paths = save_features(model, scan(), output, **regions, progress=Bars())
    kind = "region" if values.boxes or values.masks or values.tile else "image"
    print(f"Wrote {features.shape[1]:,} features each for {counted(len(paths), kind)} to {output}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    embed_on_one_device_per_core()
    command.main()
