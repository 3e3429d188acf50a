"""Shortening a recipe that would not end in time.

A run that is stopped halfway has not lowered its learning rate, and is far worse than a shorter one
that ends. Only the number of epochs changes, so every compiled program still serves.
"""

from dataclasses import replace

from ulda_jax import Config

WATCHED_SECONDS = 20.0  # of a run's steps, validation and saves, to find its pace
_CLOSING_SECONDS = 25.0  # loading the step for the larger views, scoring, drawing the curves
_RESTART_SECONDS = 25.0
_OVERRUN_SECONDS = 60.0  # starting again would waste about as much


def _work(config: Config) -> float:
    """In steps with the first size of view. A step's time grows with a view's area."""
    growth = (config.grown_view_size / (config.view_size or config.image_size)) ** 2
    return config.steps_per_epoch * (config.epochs + config.final_epochs * (growth - 1))


def fewer_epochs(config: Config, step: int, step_seconds: float, share: float, left: float) -> int:
    """The epochs with which to start a run again, or 0 to let it go on from `step`.

    It may take `share` more seconds, and `left` are all that there are.
    """
    needed = (_work(config) - step) * step_seconds + _CLOSING_SECONDS
    if needed <= min(share + _OVERRUN_SECONDS, left):
        return 0
    possible = (share - _RESTART_SECONDS - _CLOSING_SECONDS) / step_seconds
    fitting = (n for n in range(1, config.epochs) if _work(replace(config, epochs=n)) <= possible)
    return max(fitting, default=0)
