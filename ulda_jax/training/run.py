"""Opening a run: everything is checked, and made ready for its next step."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from ulda_jax._base.progress import Progress
from ulda_jax._base.types import Tree
from ulda_jax.data.cache import ImageSet
from ulda_jax.learner import State
from ulda_jax.recipes.config import Config
from ulda_jax.store import checkpoints, folder, mirror
from ulda_jax.store.folder import Record
from ulda_jax.training import assembly, digests, resuming
from ulda_jax.training.assembly import Network, OwnParts, Parts
from ulda_jax.training.devices import DeviceGroup
from ulda_jax.training.feed import Feed
from ulda_jax.training.hosts import Hosts
from ulda_jax.training.own_images import OwnImages
from ulda_jax.training.sampling import Sampling
from ulda_jax.training.scoring import Scoring
from ulda_jax.training.shapes import StepShapes, step_shapes
from ulda_jax.training.writer import RunWriter, Snapshot


@dataclass
class Run:
    """A run as one host holds it. Only the primary host has a `writer`."""

    record: Record
    parts: Parts
    network: Network
    pool: ImageSet
    sampling: Sampling
    shapes: StepShapes
    model_variables: Callable[[Tree], Tree]
    hosts: Hosts
    writer: RunWriter | None
    opened_state: State  # in NumPy
    step: int

    def __post_init__(self) -> None:
        self.group = DeviceGroup.of(self.config.episodes_per_step)
        sampler, masks = self.sampling.sampler, self.record.masks_twins
        self.feed = Feed(self.config, sampler, self.pool.pixels, self.group, masks)
        self.dispatch = self._final_dispatch = self.group.sharded(self.parts.stepper.dispatch)
        if self.parts.final_stepper:
            self._final_dispatch = self.group.sharded(self.parts.final_stepper.dispatch)

    @property
    def config(self) -> Config:
        return self.record.config

    def dispatch_in(self, epoch: int) -> Callable[..., Tree]:
        """Epochs count from 1."""
        final = epoch > self.config.epochs - self.config.final_epochs
        return self._final_dispatch if final else self.dispatch

    def device_state(self) -> State:
        """The state that the run was opened with, as a copy that a dispatch may use up."""
        state = checkpoints.to_host(self.opened_state)
        return self.group.replicated(checkpoints.with_keys_of(self.shapes.first_state, state))


def prepare_run(
    config: Config,
    workdir: Path,
    images: OwnImages,
    own: OwnParts,
    progress: Progress,
    resources: ExitStack,
) -> Run:
    """The folder's lock, and its open files, last as long as `resources`."""
    hosts, writer, stored = Hosts(lambda: mirror.newest_step(workdir)), None, None
    with hosts.together():
        parts = assembly.assemble(config, images, own)  # a misspelt name fails before any decoding
        if hosts.is_primary:
            opened = resources.enter_context(mirror.open_folder(workdir))
            stored = _stored_record(opened, parts)
    stored = hosts.share("record", stored and stored.as_json())
    with hosts.together():
        record, pool = _record_and_pool(
            parts, stored and Record.from_json(stored), workdir, progress
        )
        config, network = record.config, parts.network._replace(preprocessing=record.preprocessing)
        if hosts.is_primary:
            scoring = Scoring(config, parts.dataset, pool, record.preprocessing, progress)
        sampling = Sampling(
            assembly.build_sampler(config, pool, own.sampler, progress), config.seed
        )
        shapes = step_shapes(config, parts, (*sampling.shape, *pool.pixels.shape[1:]))
        model_variables = assembly.variables_for_model(config, network, pool)
        state = checkpoints.to_host(shapes.first_state)
        now = Snapshot(state, state.variables, sampling.saved)
        if hosts.is_primary:
            record = _with_digests(record, parts, sampling, shapes, workdir)
            writer = RunWriter(opened, now, scoring, network.model, model_variables)
            now = resources.enter_context(closing(writer)).snapshot
    state, sampling.saved, step = hosts.broadcast((now.state, now.sampler, now.step))
    built = record, parts, network, pool, sampling, shapes, model_variables
    return Run(*built, hosts, writer, state, int(step))


def _stored_record(opened: mirror.RunFolder, parts: Parts) -> Record | None:
    """The record with which a saved run goes on."""
    if not (saved := checkpoints.saved_steps(opened.local / folder.CHECKPOINTS)):
        return None
    old = folder.read_record(opened.local)
    return resuming.resumed(old, saved[0], parts.config, parts.own.names, opened.workdir)


def _record_and_pool(
    parts: Parts, old: Record | None, workdir: Path, progress: Progress
) -> tuple[Record, ImageSet]:
    config, dataset, network = parts.config, parts.dataset, parts.network
    if old:
        pool = dataset.load("train", old.preprocessing, progress, trained_on=old.data_digest)
        if old.data_digest != pool.digest:
            change = f"data ({dataset.name}) no longer holds the images it was trained on"
            raise resuming.cannot_resume(workdir, [change])
        return old, pool
    preprocessing = dataset.settle(network.preprocessing, progress)
    pool = dataset.load("train", preprocessing, progress)
    described = network.name, pool.digest, preprocessing, network.settings, parts.own.names
    return Record(config, *described, validation_ways=config.val_ways), pool


def _with_digests(
    record: Record, parts: Parts, sampling: Sampling, shapes: StepShapes, workdir: Path
) -> Record:
    if not (names := digests.own_parts(parts.config, parts.own.names)):
        return record
    found = digests.part_digests(names, parts, sampling, shapes)
    return resuming.with_same_parts(record, found, digests.traced_with(), workdir)
