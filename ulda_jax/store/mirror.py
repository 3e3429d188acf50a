"""A run folder in a bucket, worked on through a copy on this machine.

A bucket cannot append to a file or rename a folder. So files go up whole after each save, and a
checkpoint counts only once a marker beside it says that all of it has arrived.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ulda_jax._base import housekeeping
from ulda_jax._base.bucket_path import BucketPath
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir, fingerprint, in_bucket
from ulda_jax._base.locks import locked
from ulda_jax.images import buckets
from ulda_jax.store import checkpoints, metrics
from ulda_jax.store.folder import CHECKPOINTS, RECORD, RESULTS, read_record

_MARKER = ".whole"


def _whole_steps(folder: Path) -> list[int]:
    """Newest first, wherever the checkpoints are."""
    if not in_bucket(folder):
        return checkpoints.saved_steps(folder)
    return sorted((int(marker.stem) for marker in folder.glob(f"*{_MARKER}")), reverse=True)


def _copy_of(workdir: Path) -> Path:
    """Not among what the cache's limit removes, since it may hold the only copy of some steps."""
    return cache_dir("runs") / fingerprint([], str(workdir))


def _copy_is_ahead(workdir: Path) -> bool:
    """Whether an outage left this machine with later steps of the run that the bucket holds."""
    here = _copy_of(workdir)
    if not (steps := _whole_steps(here / CHECKPOINTS)) or not (workdir / RECORD).exists():
        return False
    ours, theirs = read_record(here), read_record(workdir)
    same = ours.data_digest == theirs.data_digest and not ours.config.differences(theirs.config)
    return same and steps[:1] > _whole_steps(workdir / CHECKPOINTS)[:1]


def newest_step(workdir: Path) -> int:
    """The step from which this machine would resume, or -1."""
    ahead = in_bucket(workdir) and _copy_is_ahead(workdir)
    return max(_whole_steps((_copy_of(workdir) if ahead else workdir) / CHECKPOINTS), default=-1)


def local_checkpoints(folder: Path) -> Path | None:
    """A local folder with the whole checkpoints of `folder`, if any. A bucket's are cached."""
    if not (steps := set(map(str, _whole_steps(folder)))):
        return None
    return buckets.local_copy(folder, only=lambda name: name.partition("/")[0] in steps)


class RunFolder:
    """A locked run folder. Write in `local`, which is `workdir` unless that is in a bucket."""

    def __init__(self, workdir: Path, local: Path, check_lock: Callable[[], None]) -> None:
        self.workdir, self.local, self._check_lock = workdir, local, check_lock
        self.unsent = False  # whether the newest checkpoint has yet to go up

    def upload(self, new_checkpoint: bool = False, may_wait: bool = False) -> None:
        """Bring the bucket up to date. If that `may_wait` for the next save, a failure warns."""
        self.unsent |= new_checkpoint
        try:
            self._check_lock()
            if isinstance(self.workdir, BucketPath):
                self._upload(self.workdir)
        except OSError as error:
            failure = f"Cannot write to {self.workdir}: {error.strerror}."
            if may_wait:
                return warn(f"{failure} Training goes on, and each save tries again.")
            kept = f" The latest steps are in {self.local}, and the same command sends them."
            raise UldaError(failure + kept * self.unsent) from error
        self.unsent = False

    def _upload(self, remote: BucketPath) -> None:
        def send(*names: str) -> None:
            for name in names:
                if (self.local / name).exists():
                    (remote / name).upload(self.local / name)

        send(RECORD, metrics.LINES, metrics.EVENTS)  # first, so no checkpoint is ahead of the log
        if self.unsent:
            _send_checkpoint(self.local / CHECKPOINTS, remote / CHECKPOINTS)
        send(RESULTS)


def _send_checkpoint(local: Path, remote: BucketPath) -> None:
    step, present = checkpoints.saved_steps(local)[0], list(remote.objects())

    def remove(number: int) -> None:
        (remote / f"{number}{_MARKER}").unlink(missing_ok=True)
        for name in (name for name in present if name.startswith(f"{number}/")):
            (remote / name).unlink(missing_ok=True)

    remove(step)
    for file in (file for file in (local / str(step)).rglob("*") if file.is_file()):
        remote.joinpath(*file.relative_to(local).parts).upload(file)
    (remote / f"{step}{_MARKER}").write_bytes(b"")
    numbers = {name.partition("/")[0].removesuffix(_MARKER) for name in present}
    others = {int(number) for number in numbers if number.isdecimal()} - {step}
    fallback = max((x for x in others if x < step and f"{x}{_MARKER}" in present), default=None)
    for stale in others - {fallback}:
        remove(stale)


@contextmanager
def open_folder(workdir: Path) -> Iterator[RunFolder]:
    """Hold the folder's lock. A bucket's copy is removed at the end, unless it has unsent steps."""
    busy = f"Another run is using {workdir}. Wait for it to end, or choose another workdir."
    with locked(workdir / ".lock", busy) as check_lock:
        if not in_bucket(workdir):
            yield RunFolder(workdir, workdir, check_lock)
            return
        opened = RunFolder(workdir, _copy_of(workdir), check_lock)
        opened.unsent = _copy_is_ahead(workdir)
        if not opened.unsent:
            with housekeeping.writing():
                _download(workdir, opened.local)
        try:
            yield opened
        finally:
            if not opened.unsent:
                housekeeping.remove(opened.local)


def _download(workdir: Path, local: Path) -> None:
    housekeeping.remove(local)
    local.mkdir(parents=True)
    for name in (RECORD, metrics.LINES):
        if (workdir / name).exists():
            (local / name).write_bytes((workdir / name).read_bytes())
    if saved := local_checkpoints(workdir / CHECKPOINTS):
        shutil.copytree(saved, local / CHECKPOINTS)
