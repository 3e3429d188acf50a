"""How long training has left to run."""

from collections import deque
from statistics import median

from ulda_jax.training import RunInfo

_FEWEST, _MOST = 3, 200  # measurements of a step


class TimeLeft:
    """Compiling happens once, and a median leaves it out. An epoch's other work counts apart."""

    def __init__(self, run: RunInfo) -> None:
        self._config, self._growth, self._step = run.config, run.final_growth, run.step
        self._final_from = self._config.total_steps - (
            self._config.final_epochs * self._config.steps_per_epoch
        )
        # A dispatch's metrics arrive at once.
        self._dispatch = min(run.steps_per_dispatch, self._config.steps_per_epoch)
        self._times: deque[float] = deque(maxlen=self._dispatch + 1)
        self._step_seconds: deque[float] = deque(maxlen=_MOST)
        self._pauses: list[float] = []
        self._epoch_ended: float | None = None

    def record(self, step: int, now: float) -> None:
        """Call with the time at which each step's metrics arrived."""
        self._step = step
        self._times.append(now)
        if len(self._times) > self._dispatch:
            seconds = now - self._times[-1 - self._dispatch]
            self._step_seconds.append(seconds / self._work(step - self._dispatch, step))
        if step % (length := self._config.steps_per_epoch) == 0:
            if self._epoch_ended is not None:  # the first epoch also compiles the validation
                steps = median(self._step_seconds) * self._work(step - length, step)
                self._pauses.append(max(now - self._epoch_ended - steps, 0.0))
            self._epoch_ended = now

    def _work(self, start: int, stop: int) -> float:
        """In steps on the first size of view."""
        return stop - start + (self._growth - 1) * max(stop - max(start, self._final_from), 0)

    @property
    def step_seconds(self) -> float | None:
        """What a step takes now, or None until that is known."""
        if len(self._step_seconds) < _FEWEST * self._dispatch and len(self._step_seconds) < _MOST:
            return None
        return median(self._step_seconds) * self._work(self._step - 1, self._step)

    @property
    def seconds(self) -> float | None:
        if self.step_seconds is None:
            return None
        config = self._config
        steps = median(self._step_seconds) * self._work(self._step, config.total_steps)
        pause = median(self._pauses or [0.0])
        return steps + pause * (config.epochs - self._step // config.steps_per_epoch)
