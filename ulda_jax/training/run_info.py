"""What `train` tells its caller before the first step."""

from typing import NamedTuple

from ulda_jax.evaluation import Result
from ulda_jax.recipes.config import Config
from ulda_jax.training.feed import dispatch_size
from ulda_jax.training.run import Run


class RunInfo(NamedTuple):
    """A run that is about to take its steps, as `train` gives it to `on_start`.

    Attributes:
        config: The settings in force. With `minutes`, they hold the lengths that were fitted.
        step: How many steps were taken before. 0 unless the run resumes.
        data: The name of the training images.
        images: How many of them there are.
        devices: How many devices share each step, on all hosts.
        images_per_step: The views in a step.
        steps_per_dispatch: How many steps' metrics arrive at once.
        final_growth: By what factor a view's area grows in `config.final_epochs`.
        fitted_to_minutes: The time that the lengths were fitted to, or 0.
        is_primary: Whether this host writes the run folder. Only there are the next fields set.
        validates: Whether validation chooses the weights. Otherwise the last are kept.
        split: The split that is scored at the end.
        untrained: The results before training, with `eval_untrained`.
    """

    config: Config
    step: int
    data: str
    images: int
    devices: int
    images_per_step: int
    steps_per_dispatch: int
    final_growth: float
    fitted_to_minutes: float
    is_primary: bool = False
    validates: bool = False
    split: str = ""
    untrained: tuple[Result, ...] = ()


def describe(run: Run) -> RunInfo:
    info = RunInfo(
        run.config,
        run.step,
        run.pool.name,
        len(run.pool.pixels),
        len(run.group.devices),
        run.shapes.images,
        dispatch_size(run.config),
        run.shapes.final_growth,
        run.record.fitted_to_minutes,
    )
    if not (writer := run.writer):
        return info
    return info._replace(
        is_primary=True,
        validates=bool(writer.scoring.validation_digest),
        split=writer.scoring.split,
        untrained=tuple(writer.untrained_results()) if run.config.eval_untrained else (),
    )
