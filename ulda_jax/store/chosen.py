"""A run's chosen weights, cached, since importing Orbax takes longer than a cached `predict`."""

from contextlib import suppress
from pathlib import Path

from safetensors.numpy import load, save

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir, fingerprint
from ulda_jax._base.records import Records
from ulda_jax._base.types import Tree
from ulda_jax.store import checkpoints, mirror


def chosen_variables(saved_in: Path) -> Tree | None:
    """From the newest sound checkpoint in a folder, local or in a bucket. None if it has none."""
    if (folder := mirror.local_checkpoints(saved_in)) is None:
        return None
    records = Records(cache_dir("survey") / "weights.sqlite")
    key = fingerprint(sorted(folder.rglob("*"))).encode()
    with suppress(UldaError):  # a run opens whatever the state of the cache
        if known := records.get([key]):
            return checkpoints.subtree(load(known[key]), "chosen")
    if (saved := checkpoints.restore(folder)) is None:
        return None
    if [saved["step"]] == checkpoints.saved_steps(folder)[:1]:  # damage is reported every time
        chosen = {name: x.copy("C") for name, x in saved.items() if name.startswith("chosen/")}
        with suppress(UldaError):
            records.put({key: save(chosen)})
    return checkpoints.subtree(saved, "chosen")
