"""What a resumed run may change, and what it may not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.recipes.config import Config
from ulda_jax.store.folder import LEARNER, REPLACED_SETTINGS, Record


def cannot_resume(workdir: object, changes: Sequence[str]) -> UldaError:
    return UldaError(
        f"Cannot resume {workdir}: {'; '.join(changes)}. Restore the settings, or choose another "
        "workdir."
    )


def resumed(old: Record, step: int, config: Config, objects: Sequence[str], name: object) -> Record:
    """The record with which the run `name`, saved at `step`, goes on, unless it is refused."""
    if LEARNER in old.objects:
        raise UldaError(
            f"{name} holds a model from save_model, not a run. To train it further, give it as "
            "init, with another workdir."
        )
    was, config = old.config, replace(config, val_ways=old.validation_ways)
    if old.fitted_to_minutes:  # its lengths were measured, not given
        config = replace(config, episodes_per_epoch=was.episodes_per_epoch)
        if config.minutes == old.fitted_to_minutes:
            config = replace(config, minutes=0.0, epochs=was.epochs)
        elif config.minutes:
            was = replace(was, minutes=old.fitted_to_minutes)
    if step == was.total_steps and config.epochs > was.epochs:
        # An optimizer of the user's own has a schedule, which may follow the run's length.
        kept = {part: x for part, x in old.part_digests.items() if part != "optimizer"}
        old = old._replace(restarts=[*old.restarts, step], part_digests=kept)
        was = replace(was, epochs=config.epochs)
    unused = {setting for part in old.objects for setting in REPLACED_SETTINGS.get(part, ())}
    changes = [
        f"{setting} was {getattr(was, setting)!r} and is now {getattr(config, setting)!r}"
        for setting in config.differences(was)
        if setting not in unused
    ]
    changes += [
        f"{part} was {'' if part in old.objects else 'not '}given to train() as an object"
        for part in sorted(set(objects) ^ set(old.objects))
    ]
    if changes:
        raise cannot_resume(name, changes)
    return old._replace(config=config)


def with_same_parts(
    record: Record, digests: Mapping[str, str], traced_with: str, workdir: object
) -> Record:
    """The record with the `digests` of the user's own parts, unless it holds others."""
    changed = [part for part, x in digests.items() if record.part_digests.get(part, x) != x]
    if "backbone" in changed and "objective" in changed:  # which calls the backbone
        changed.remove("objective")
    if changed and record.traced_with == traced_with:
        raise cannot_resume(workdir, [f"your own {x} computes something else now" for x in changed])
    if changed:
        warn(
            f"{workdir} was saved with {record.traced_with}, so a change to your own "
            f"{' or '.join(changed)} would not be noticed."
        )
    return record._replace(part_digests=digests, traced_with=traced_with)
