"""`metrics.jsonl`, and the same numbers as TensorBoard events."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import write_text

Metrics = dict[str, float]
LINES = "metrics.jsonl"
EVENTS = "events.out.tfevents.ulda"


def read_metrics(workdir: Path) -> list[Metrics]:
    """Read what a run has logged so far.

    Args:
        workdir: The run folder, as `as_path` gives it.

    Returns:
        A dict for each step. A last line that a kill cut short is left out.
    """
    if not (workdir / LINES).exists():
        return []
    try:
        return [json.loads(line) for line in (workdir / LINES).read_bytes().split(b"\n")[:-1]]
    except ValueError as error:
        raise UldaError(f"{workdir / LINES} is damaged. Remove the broken line.") from error


class MetricsLog:
    """Opening it drops what was logged after `step`, since those steps are about to run again."""

    def __init__(self, workdir: Path, step: int) -> None:
        # The usual summary writers work in a thread, and hang if the disk fills.
        from tensorboard.summary.writer.record_writer import RecordWriter

        kept = [metrics for metrics in read_metrics(workdir) if metrics["step"] <= step]
        self._path = workdir / LINES
        write_text(self._path, "".join(json.dumps(metrics) + "\n" for metrics in kept))
        self._events = RecordWriter((workdir / EVENTS).open("wb"))
        for metrics in kept:
            self._write_event(metrics)

    def write(self, batch: list[Metrics]) -> None:
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(metrics) + "\n" for metrics in batch)
            for metrics in batch:
                self._write_event(metrics)
            self._events.flush()
        except OSError as error:
            raise UldaError(
                f"Cannot write metrics in {self._path.parent}: {error.strerror}. Checkpoints are "
                "intact; make room and run the same command again."
            ) from error

    def sync(self) -> None:
        """Call before a checkpoint, so that the log is never behind it."""
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        with suppress(OSError):  # every write was flushed, so a failure has been reported already
            self._events.close()

    def _write_event(self, metrics: Metrics) -> None:
        from tensorboard.compat.proto import event_pb2

        event = event_pb2.Event(wall_time=time.time(), step=int(metrics["step"]))
        for name in metrics.keys() - {"step"}:
            event.summary.value.add(tag=name, simple_value=metrics[name])
        self._events.write(event.SerializeToString())
