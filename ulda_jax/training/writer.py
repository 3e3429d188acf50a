"""Writing a run folder: its log, its checkpoints, the choice of weights, and the results."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import write_json
from ulda_jax._base.types import Tree
from ulda_jax.evaluation import Result
from ulda_jax.learner import State
from ulda_jax.store import checkpoints, folder
from ulda_jax.store.metrics import Metrics, MetricsLog, read_metrics
from ulda_jax.store.mirror import RunFolder
from ulda_jax.store.model import Model
from ulda_jax.training.scoring import Scoring

# A run has diverged if its recent steps' median loss is so many times both its first loss and 1.
_DIVERGED_FACTOR, _RECENT_STEPS = 5, 20


class Snapshot(NamedTuple):
    """A checkpoint, in NumPy. Each carries the chosen weights, so it is whole by itself."""

    state: State
    chosen: Tree  # the latest variables that validation cannot tell from the best
    sampler: Tree  # its state in the epoch of the latest step
    step: int = 0
    chosen_step: int = 0
    best_accuracy: float = -1.0
    seconds: float = 0.0


def diverged(what: str, step: float, saved: int) -> UldaError:
    return UldaError(
        f"{what} at step {step}. Nothing after step {saved} was saved. Try a lower learning_rate."
    )


def _sign_of_divergence(state: State, losses: list[float]) -> str:
    """Empty if there is none. A spike that passes is none."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves((state.params, state.collections))):
        return "The loss has made the weights not finite"
    first, recent = losses[0], statistics.median_low(losses[-_RECENT_STEPS:])
    if recent > _DIVERGED_FACTOR * max(abs(first), 1):
        return f"Training has diverged: the loss rose from {first:.3g} to {recent:,.0f}"
    return ""


class RunWriter:
    """Logs and saves a run, chooses its weights, and scores them at the end."""

    def __init__(
        self,
        opened: RunFolder,
        first: Snapshot,
        scoring: Scoring,
        model_of: Callable[[Tree], Model],
        model_variables: Callable[[Tree], Tree],
    ) -> None:
        self._folder, self.local, self.scoring, self.snapshot = opened, opened.local, scoring, first
        self._model_of, self._model_variables = model_of, model_variables
        self._untrained, self._untrained_results = first.chosen, list[Result]()
        self._log: MetricsLog | None = None
        if saved := checkpoints.restore(self.local / folder.CHECKPOINTS):
            filled = checkpoints.fill(first, saved)
            self.snapshot = Snapshot(*filled[:3], *(number.item() for number in filled[3:]))

    def begin(self, record: folder.Record) -> None:
        """The first thing that changes the folder."""
        digest, now = self.scoring.validation_digest, self.snapshot
        if now.best_accuracy >= 0 and record.validation_digest not in ("", digest):
            # Scores on other images do not compare, so the chosen weights are scored again.
            accuracy = self.scoring.validate(self._model_of(now.chosen)).get("val_accuracy", -1.0)
            self.snapshot = now._replace(best_accuracy=accuracy)
            self._save()
        folder.write_record(self.local, record._replace(validation_digest=digest))
        self._log, self._saved_at = MetricsLog(self.local, now.step), time.monotonic()
        self._losses = [row["loss"] for row in read_metrics(self.local)]
        self._folder.upload()

    def close(self) -> None:
        if self._log:
            self._log.close()

    @property
    def unsaved_seconds(self) -> float:
        return time.monotonic() - self._saved_at

    def log(self, rows: list[Metrics]) -> None:
        assert self._log
        self._log.write(rows)
        self._losses += [row["loss"] for row in rows]

    def save(self, state: State, sampler: Tree, rows: list[Metrics], epoch_ends: bool) -> None:
        """Log `rows` and save. At an epoch's end, the last row gains its validation."""
        state, step = checkpoints.to_host(state), int(rows[-1]["step"])
        if sign := _sign_of_divergence(state, [*self._losses, *(row["loss"] for row in rows)]):
            raise diverged(sign, step, self.snapshot.step)
        seconds = self.snapshot.seconds + self.unsaved_seconds
        now = self.snapshot._replace(state=state, sampler=sampler, step=step, seconds=seconds)
        variables = self._model_variables(state.variables)
        if epoch_ends:
            rows[-1] |= self.scoring.after_epoch(self._model_of(variables))
        accuracy = rows[-1].get("val_accuracy", -1.0)
        # The best of many epochs leads by luck, so later weights stand unless plainly worse.
        if accuracy + rows[-1].get("val_ci95", 0.0) >= now.best_accuracy:
            best = max(accuracy, now.best_accuracy)
            now = now._replace(chosen=variables, chosen_step=step, best_accuracy=best)
        self.snapshot = now
        self.log(rows)
        self._save()

    def _save(self) -> None:
        if self._log:
            self._log.sync()
        checkpoints.save(self.local / folder.CHECKPOINTS, self.snapshot.step, self.snapshot)
        self._folder.upload(new_checkpoint=True, may_wait=True)
        self._saved_at = time.monotonic()

    def stop(self) -> None:
        """Make sure that the last save has reached the bucket."""
        if self._folder.unsent:
            self._folder.upload()

    def untrained_results(self) -> list[Result]:
        if not self._untrained_results:
            self._untrained_results = self.scoring.results(self._model_of(self._untrained))
            self._saved_at = time.monotonic()  # that was no training
        return self._untrained_results

    def _warn_if_training_harmed(self) -> None:
        """A network can also collapse while its loss stays level."""
        best = self.snapshot.best_accuracy
        before = self.scoring.validate(self._model_of(self._untrained)) if best >= 0 else {}
        if before and best + before["val_ci95"] < before["val_accuracy"]:
            warn(
                f"Training made the network worse: validation gave {before['val_accuracy']:.1f}% "
                f"before it, and at best {best:.1f}% since. Try a lower learning_rate, or longer."
            )

    def finish(self, record: folder.Record, images_per_step: int) -> None:
        """Score the chosen weights, and write `results.json`."""
        now = self.snapshot
        if now.step == 0:
            self._save()
        self._warn_if_training_harmed()
        summary: dict[str, Any] = {
            "results": [x._asdict() for x in self.scoring.results(self._model_of(now.chosen))],
            "data": record.config.data,
            "split": self.scoring.split,
            **self.scoring.caveats,
            "step": now.chosen_step,
            "chosen_by": "validation" if now.best_accuracy >= 0 else "last",
            "images_seen": now.step * images_per_step,
            "training_seconds": round(now.seconds, 1),
        }
        if record.config.eval_untrained:
            summary["untrained"] = [result._asdict() for result in self.untrained_results()]
        write_json(self.local / folder.RESULTS, summary)
        self._folder.upload()
