"""Write the features of every image, as the arrays `features` and `paths`.

python -m experiments.embed --model=runs/folder --images=photos --output=features.npz
"""

import zipfile
from pathlib import Path

import numpy as np
from absl import flags

from experiments.support import hosts, options
from experiments.support.command import Command
from experiments.support.cores import embed_on_a_device_a_core
from experiments.support.display import Bars
from experiments.support.flagfiles import Given
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic
from ulda_jax.store.embedding import embed


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define(values, "images", None, "A folder, a zip or tar archive, or one image.")
    options.define(values, "output", "features.npz", "The file to write.")
    hosts.define_flags(values)


def run(values: flags.FlagValues, _: Given) -> None:
    hosts.share_images(values, _embed)


def _embed(values: flags.FlagValues, scan: hosts.Scan) -> None:
    output = options.output_path(values.output, ".npz")
    _check_replaceable(output, sources=[values.model, *values.combine])
    features, paths = embed(options.model_from(values), scan(), progress=Bars())
    with atomic(output) as draft, draft.open("wb") as file:
        np.savez(file, features=features, paths=np.array(paths))
    print(f"Wrote {features.shape[1]:,} features for each of {len(paths):,} images to {output}.")


def _check_replaceable(output: Path, sources: list[str]) -> None:
    if not output.exists():
        return
    if any(Path(source).expanduser().resolve() == Path(output).resolve() for source in sources):
        raise UldaError(f"{output} is where the features come from. Choose another output.")
    try:
        with output.open("rb") as file, zipfile.ZipFile(file) as archive:
            ours = sorted(archive.namelist()) == ["features.npy", "paths.npy"]
    except zipfile.BadZipFile:
        ours = not output.read_bytes()
    if not ours:
        raise UldaError(f"{output} holds other data, so it is left alone. Choose another output.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    embed_on_a_device_a_core()
    command.main()
