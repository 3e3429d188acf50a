"""A run, checked and ready to take its next step."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress
from ulda_jax._base.types import Tree
from ulda_jax.data.datasets import Dataset, open_dataset
from ulda_jax.learner import State
from ulda_jax.recipes.config import Config
from ulda_jax.store import checkpoints, folder, mirror
from ulda_jax.store.folder import Record
from ulda_jax.training import assembly
from ulda_jax.training.assembly import OwnParts
from ulda_jax.training.devices import DeviceGroup
from ulda_jax.training.feed import Feed
from ulda_jax.training.hosts import Hosts
from ulda_jax.training.own_images import ArrayDataset, OwnImages
from ulda_jax.training.sampling import Sampling
from ulda_jax.training.scoring import Scoring
from ulda_jax.training.step import first_key
from ulda_jax.training.writer import RunWriter, Snapshot


class Run:
    """`writer` is None on hosts that leave the folder alone, and `feed` on idle hosts."""

    def __init__(
        self,
        config: Config,
        workdir: Path,
        images: OwnImages,
        own: OwnParts,
        progress: Progress,
        resources: ExitStack,
    ) -> None:
        self.hosts = hosts = Hosts(max(mirror.saved_steps(workdir), default=-1))
        self.group = DeviceGroup.of(config.episodes_per_step, hosts.primary_host)
        self.own, self.writer, old = own, None, None
        with hosts.together():
            arrays = None if images is None else ArrayDataset(images, config)
            config = arrays.config if arrays else config
            # A misspelt name fails before any decoding.
            self.network = assembly.choose_network(config, own.backbone)
            self.stepper = assembly.build_stepper(config, self.network, own)
            self._final_stepper = self.stepper
            if config.grown_view_size and own.views is None:
                final = replace(config, view_size=config.grown_view_size)
                self._final_stepper = assembly.build_stepper(final, self.network, own)
            dataset = arrays or open_dataset(config.data, config.data_dir)
            if hosts.is_primary:
                local = resources.enter_context(mirror.local_copy(workdir))
                resources.enter_context(folder.locked(local))
                if saved := mirror.saved_steps(local):
                    stored = folder.read_record(local)
                    old = folder.resumed(stored, saved[0], config, own.names, workdir).as_json()
        old = hosts.share("record", old)
        with hosts.together():
            self._load_pool(config, dataset, old and Record.from_json(old), workdir, progress)
            if hosts.is_primary:
                preprocessing, ways = self.record.preprocessing, self.record.validation_ways
                scoring = Scoring(self.config, dataset, self.pool, preprocessing, ways, progress)
            now = self._first_snapshot(progress)
            self.finished = assembly.variables_for_model(self.config, self.network, self.pool)
            if hosts.is_primary:
                writer = RunWriter(local, workdir, now, scoring, self.network.model, self.finished)
                self.writer, now = resources.enter_context(closing(writer)), writer.snapshot
        self._state, self.sampling.saved, step = hosts.broadcast((now.state, now.sampler, now.step))
        self.step, self.feed = int(step), None
        if len(self.group.episodes):
            sampler, masks = self.sampling.sampler, self.record.masks_twins
            self.feed = Feed(self.config, sampler, self.pool.pixels, self.group, masks)
        self.dispatch = self._final_dispatch = self.group.sharded(self.stepper.dispatch)
        if self._final_stepper is not self.stepper:
            self._final_dispatch = self.group.sharded(self._final_stepper.dispatch)

    @property
    def config(self) -> Config:
        return self.record.config

    def dispatch_in(self, epoch: int) -> Callable[..., Tree]:
        """Epochs count from 1."""
        final = epoch > self.config.epochs - self.config.final_epochs
        return self._final_dispatch if final else self.dispatch

    def device_state(self) -> State:
        """The state that the run was opened with, as a copy that a dispatch may use up."""
        return self.group.replicated(
            checkpoints.with_keys_of(self._layout, checkpoints.to_host(self._state))
        )

    def _load_pool(
        self,
        config: Config,
        dataset: Dataset | ArrayDataset,
        old: Record | None,
        workdir: Path,
        progress: Progress,
    ) -> None:
        preprocessing = (
            old.preprocessing if old else dataset.settle(self.network.preprocessing, progress)
        )
        self.network = self.network._replace(preprocessing=preprocessing)
        self.pool = dataset.load(
            "train", preprocessing, progress, trained_on=old.data_digest if old else ""
        )
        if old and old.data_digest != self.pool.digest:
            change = f"data ({dataset.name}) no longer holds the images it was trained on"
            raise folder.cannot_resume(workdir, [change])
        self.record = old or Record(
            config,
            self.network.name,
            self.pool.digest,
            preprocessing,
            self.network.settings,
            self.own.names,
            validation_ways=min((5, *config.eval_ways)),
        )

    def _first_snapshot(self, progress: Progress) -> Snapshot:
        config = self.config
        sampler = assembly.build_sampler(config, self.pool, self.own.sampler, progress)
        self.sampling = Sampling(sampler, config.seed)
        drawn = jax.ShapeDtypeStruct((*self.sampling.shape, *self.pool.pixels.shape[1:]), np.uint8)
        episode = jax.eval_shape(self.stepper.views, jax.random.key(0), drawn)
        sets = episode.support, episode.query
        self.images_per_step = config.episodes_per_step * sum(map(len, sets))
        self.values_per_step = config.episodes_per_step * sum(views.size for views in sets)
        self._layout = self.stepper.learner_at(0.0).init(
            first_key(config.seed), episode.support.shape[1:], self.network.variables
        )
        self.final_growth = 1.0  # of a view's area
        if self._final_stepper is not self.stepper:
            final = jax.eval_shape(self._final_stepper.views, jax.random.key(0), drawn).support
            self._check_state_suits(final.shape[1:])
            self.final_growth = final.size / episode.support.size
        state = checkpoints.to_host(self._layout)
        return Snapshot(state, state.variables, self.sampling.saved)

    def _check_state_suits(self, view_shape: tuple[int, ...]) -> None:
        learner = self._final_stepper.learner_at(0.0)
        needed = jax.eval_shape(lambda: learner.init(first_key(0), view_shape))
        shapes = [[x.shape for x in jax.tree.leaves(state)] for state in (needed, self._layout)]
        if shapes[0] != shapes[1]:
            raise UldaError(
                "final_view_size cannot be used here, since the backbone or the objective has "
                "weights that fit one size of view. Conv4 with objective=many_way has none."
            )
