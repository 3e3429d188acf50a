"""A run folder's record of its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import parse_versioned, write_json
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes.config import Config
from ulda_jax.store.migrations.run_folder import current_record
from ulda_jax.store.model import OBJECT

FORMAT_VERSION = 3
CHECKPOINTS = "checkpoints"
RESULTS = "results.json"
RECORD = "run.json"

LEARNER = "learner"
"""Among a record's `objects`, this marks a model from a loop of the user's own."""
REPLACED_SETTINGS = {
    "sampler": ["sampler"],
    "views": ["support_augment", "query_augment"],
    "objective": ["objective"],
    "optimizer": ["optimizer"],
    LEARNER: ["sampler", "support_augment", "query_augment", "objective", "optimizer"],
}
"""For each part that may be given as an object, the settings that then name nothing."""


class Record(NamedTuple):
    """`docs/formats.md` describes the fields."""

    config: Config
    backbone: str  # by name, also when it came from `init`
    data_digest: str
    preprocessing: Preprocessing
    backbone_settings: Mapping[str, Any]
    objects: Sequence[str] = ()
    masks_twins: bool = True  # an image that a step draws twice is not set against itself
    restarts: Sequence[int] = ()
    fitted_to_minutes: float = 0.0
    validation_ways: int = Config.val_ways
    validation_digest: str = ""
    part_digests: Mapping[str, str] = MappingProxyType({})
    traced_with: str = ""

    def as_json(self) -> dict[str, Any]:
        replaced = {name: OBJECT for x in self.objects for name in REPLACED_SETTINGS.get(x, ())}
        nested = {
            "config": asdict(self.config) | replaced,
            "preprocessing": self.preprocessing.to_record(),
            "part_digests": dict(self.part_digests),
        }
        return {"format_version": FORMAT_VERSION, **self._asdict(), **nested}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Record":
        fields = {
            name: x for name, x in current_record(content).items() if name != "format_version"
        }
        fields["config"] = Config(**{k: x for k, x in fields["config"].items() if x != OBJECT})
        fields["preprocessing"] = Preprocessing.from_record(fields["preprocessing"])
        return cls(**fields)


def read_record(workdir: Path) -> Record:
    """Read the settings that a run was made with, from a folder of any version.

    Args:
        workdir: The run folder, as `as_path` gives it.

    Returns:
        Its `run.json`, whose `config` has every setting. `docs/formats.md` describes the rest.
    """
    path = workdir / RECORD
    if not path.exists():
        raise UldaError(f"{workdir} is not a run folder: it has no {RECORD}.")
    content = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
    try:
        return Record.from_json(content)
    except (KeyError, TypeError) as error:
        raise UldaError(f"{path} is damaged, or from a later ulda_jax: {error}.") from error


def write_record(workdir: Path, record: Record) -> None:
    write_json(workdir / RECORD, record.as_json())
