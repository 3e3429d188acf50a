"""A run folder's record of its settings, and its lock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import parse_versioned, write_json
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.recipes.config import Config

FORMAT_VERSION = 2
CHECKPOINTS = "checkpoints"
RESULTS = "results.json"
RECORD = "run.json"


class Record(NamedTuple):
    """`docs/formats.md` describes the fields."""

    config: Config
    backbone: str  # by name, also when it came from `init`
    data_digest: str
    preprocessing: Preprocessing
    backbone_settings: Mapping[str, Any]
    objects: Sequence[str] = ()
    masks_twins: bool = True
    restarts: Sequence[int] = ()
    fitted_to_minutes: float = 0.0
    validation_ways: int = 5
    validation_digest: str = ""

    def as_json(self) -> dict[str, Any]:
        nested = {"config": asdict(self.config), "preprocessing": self.preprocessing.to_record()}
        return {"format_version": FORMAT_VERSION, **self._asdict(), **nested}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Record":
        fields = {name: x for name, x in content.items() if name != "format_version"}
        config = fields["config"] = Config(**fields["config"])
        if content["format_version"] == 1:
            return cls(
                **fields,
                preprocessing=Preprocessing(config.image_size, config.channels, config.invert),
                backbone_settings={},
                masks_twins=False,
                validation_ways=min((5, *config.eval_ways)),
            )
        fields["preprocessing"] = Preprocessing(**fields["preprocessing"])
        return cls(**fields)


def read_record(workdir: Path) -> Record:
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


def cannot_resume(workdir: object, changes: Sequence[str]) -> UldaError:
    return UldaError(
        f"Cannot resume {workdir}: {'; '.join(changes)}. Restore the settings, or choose another "
        "workdir."
    )


def resumed(old: Record, step: int, config: Config, objects: Sequence[str], name: object) -> Record:
    """The record with which the run `name`, saved at `step`, goes on, unless it is refused."""
    was, restarts = old.config, old.restarts
    if old.fitted_to_minutes:  # its lengths were measured, not given
        config = replace(config, episodes_per_epoch=was.episodes_per_epoch)
        if config.minutes == old.fitted_to_minutes:
            config = replace(config, minutes=0.0, epochs=was.epochs)
        elif config.minutes:
            was = replace(was, minutes=old.fitted_to_minutes)
    if step == was.total_steps and config.epochs > was.epochs:
        was, restarts = replace(was, epochs=config.epochs), [*restarts, step]
    changes = [
        f"{setting} was {getattr(was, setting)!r} and is now {getattr(config, setting)!r}"
        for setting in config.differences(was)
    ]
    changes += [
        f"{part} was {'' if part in old.objects else 'not '}given to train() as an object"
        for part in sorted(set(objects) ^ set(old.objects))
    ]
    if changes:
        raise cannot_resume(name, changes)
    return old._replace(config=config, restarts=restarts)


@contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a kill leaves nothing to clean up."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise UldaError(
            f"Another run is using {workdir}. Wait for it to end, or choose another workdir."
        ) from error
    with held:
        yield
