"""One object that takes a folder from no labels to a report."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax.adaptation import adapt_or_keep
from ulda_jax.images.folders import Folder, Images, scan
from ulda_jax.images.reports import counted
from ulda_jax.images.survey import stamps_of
from ulda_jax.importers.cells import AUDIT, LABEL, as_answer, as_cells, as_text
from ulda_jax.importers.sources import IN_MEMORY, Columns, Labels
from ulda_jax.importers.spellings import respelling, tidy_label
from ulda_jax.labelling import fitting, grouping, suggestions, tables
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.labelling.head_fits import AUTO, check_head
from ulda_jax.labelling.predictions import Predictions, as_paths
from ulda_jax.labelling.snapshot import Settings, Snapshot
from ulda_jax.record import actions, draws
from ulda_jax.record.answers import Answers
from ulda_jax.record.events import NOTE, UNDO, Picture, new_id, timestamp
from ulda_jax.record.record import Record
from ulda_jax.regions.formats import Boxes
from ulda_jax.reporting import report
from ulda_jax.store.bundle import SUFFIX
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import list_regions
from ulda_jax.store.loading import load_model

Path = Any
"""An image's path from the folder. For an image in memory it is its position."""


class Project:
    """Label a few images of a folder, predict the rest, and measure the result.

    Nothing is embedded until it is needed, and features are cached. Any thread may call it.

    Args:
        images: A folder or an archive, a list of paths or of PIL images, or a uint8 array.
        labels: A table, a folder per class, a dict or a data frame, or a list of them. The first
            `.csv` table need not exist. It is kept up to date, with its history beside it, and the
            others' labels are copied in, as is a colleague's history. With no table, labels stay
            in memory.
        model: Whatever `load_model` takes or gives. A `Classifier`, or its `.ulda` file, goes on
            from what it has learned.
        adapt: Whether to tune the model to the folder first, as `ulda_jax.adapt` does. A model or
            a folder that cannot gain goes without.
        seed: Decides the tuning, the suggestions and the audit.
        head: `auto`, which also learns from the unlabelled images; another of ours; or
            `module:factory`. Tags have a head of their own.
        refine: Whether the unlabelled images also shape a head other than `auto`.
        tags: Ask yes or no for each of these, in place of one class an image.
        group: `folder`, or the heading of a column that gives each image's site, plate or patient.
            `field,week` crosses two columns.
        metadata: A table with a column of paths. Its other columns go into the predictions.
        audit: Labels of a random sample that you drew yourself.
        label_column: The heading of the labels, in a table where that is in doubt.
        labeller: Whose answers these are. Default: your login name.
        boxes: Label objects in place of whole images: a COCO or MegaDetector JSON file, a folder of
            Pascal VOC or YOLO files, or a table of `image,x,y,width,height`.
        masks: The same, from a folder of label images.
        tile: The same, for a grid of tiles with this side in pixels.
        box_threshold: The least score of a box that is kept. Default: the detector's own.
        progress: Called with a task's name, how much of it is done, and the total.
    """

    def __init__(
        self,
        images: Images | None,
        labels: Labels = None,
        *,
        model: AnyModel | Classifier | PathLike = "",
        adapt: bool = True,
        seed: int = 0,
        head: str = AUTO,
        refine: bool = False,
        tags: Sequence[str] = (),
        group: str = "",
        metadata: PathLike = "",
        audit: Labels = None,
        label_column: str = "",
        labeller: str = "",
        boxes: Boxes | None = None,
        masks: PathLike | None = None,
        tile: int = 0,
        box_threshold: float | None = None,
        progress: Progress = silent,
    ) -> None:
        if seed < 0:
            raise UldaError(f"The seed must be 0 or more, not {seed}.")
        check_head(head)
        if images is None and (boxes or masks or tile):
            raise UldaError("Boxes, masks and tiles need their images.")
        self._whole = Folder("", [], {}) if images is None else scan(images)
        self._cut = lambda whole: list_regions(whole, boxes, masks, tile, box_threshold, progress)
        self._files, folder = stamps_of(self._whole.entries), self._cut(self._whole)
        self._stamps = stamps_of(folder.entries) if folder.layout else self._files
        self._metadata = metadata
        tags = [tags] if isinstance(tags, str) else tags
        options = {"label_column": label_column, "labeller": tidy_label(labeller), "seed": seed}
        self.record = Record(folder, labels, audit=audit, tags=tags, progress=progress, **options)  # type: ignore[arg-type]
        self.settings = Settings(seed, head, refine, group, None)
        self._described: tuple[object, Columns, dict[str, str]] = None, {}, {}
        self._describe()  # refuses a group that is no column before the model loads
        if isinstance(model, str | os.PathLike):
            model = (
                Classifier.load(model) if os.fspath(model).endswith(SUFFIX) else load_model(model)
            )
        if isinstance(model, Classifier):
            self.settings, model = self.settings._replace(exported=model), model.network
        labelled, fixed = self.record.answers().entries, self.settings.exported is not None
        tune = partial(adapt_or_keep, seed=seed) if adapt and folder.entries and not fixed else None
        self.features = FolderFeatures(model, folder, labelled, progress, fixed=fixed, tune=tune)
        self.losses = 0  # how often a path has ceased to mean the picture that it did
        self._suggested: set[str] = set()
        self._iwal_states: dict[str, Any] = {}
        self._snapshot: Snapshot | None = None
        self._classifier: tuple[object, object, Classifier] | None = None

    def __repr__(self) -> str:
        labelled, audited = (len(self.answers(audit).entries) for audit in (False, True))
        images = counted(len(self.folder.entries), "image")
        counts = f"{images}, {counted(labelled, 'label')}, {audited:,} audited"
        return f"<Project on {self.folder}: {counts}>"

    def suggest(
        self,
        count: int = 30,
        *,
        like: Any = None,
        method: str = AUTO,
        exclude: Iterable[Path] = (),
    ) -> list[Path]:
        """Choose the images most worth labelling next. None is labelled, skipped or a duplicate.

        Args:
            count: How many.
            like: Look for more of a kind: images' paths, a class's name or, with SigLIP, a text.
            method: auto, typiclust, svgd, uncertainty, iwal, iwal_clusters or random.
            exclude: Further images not to choose.

        Returns:
            Their paths.
        """
        options = {"like": like, "method": method, "exclude": self._names(exclude)}
        names = suggestions.choose(self._current(), count, states=self._iwal_states, **options)
        self._suggested.update(names)
        return as_paths(self.folder, names)

    def label(
        self, answers: Mapping[Path, Any], *, audit: bool = False, exact: bool = False
    ) -> None:
        """Record answers. With a table, they are on disk when this returns.

        Args:
            answers: For each image its class, or `{tag: True or False}`. None takes it back. To
                answer for a disputed image settles it.
            audit: Whether these answer the images from `audit`.
            exact: Whether `Roe_Deer` is a new class beside `roe deer`, and not its other spelling.
        """
        if not hasattr(answers, "items") or hasattr(answers, "columns"):
            raise UldaError(
                f"Give the answers as {{path: label}}, not as {type(answers).__name__}."
            )
        pairs = list(answers.items())
        said = dict(
            zip(self._names(x for x, _ in pairs), (as_cells(x) for _, x in pairs), strict=True)
        )
        with self.record.drafting("label") as draft:
            labels = [cells.get(LABEL, "") for cells in said.values()]
            spell = str if exact else respelling(labels, draft.standing.counts)
            drawn = {x for one in self.record.draws() for x in one.names} if audit else set()
            for name, cells in said.items():
                cells = cells | {LABEL: spell(cells[LABEL])} if LABEL in cells else cells
                actions.label(draft, name, cells, name in drawn, name in self._suggested)
        if audit and (others := said.keys() - drawn):
            warn(
                f"{len(others):,} of these images, such as {min(others)}, are in no draw of this "
                "project's, so their answers are labels and measure nothing. Draw with audit(), "
                "or give a random sample of your own as Project(audit=)."
            )

    def accept(self, paths: Iterable[Path] | Mapping[Path, Any]) -> None:
        """Let predictions that you looked at stand. Those that were unsure are fitted to.

        Args:
            paths: The images, or for each the prediction that you saw. Your own labels among them
                stay as they are.
        """
        names = self._names(paths)
        if isinstance(paths, Mapping):
            said = dict(zip(names, paths.values(), strict=True))
        else:
            said = tables.predicted(self.snapshot(), names)
        with self.record.drafting("accept") as draft:
            for name, answer in said.items():
                actions.accept(draft, name, as_cells(answer))

    def skip(self, paths: Iterable[Path], *, audit: bool = False) -> None:
        """Pass over images that you cannot label, so that they are not asked again.

        Args:
            paths: The images. One that has a label keeps it.
            audit: Whether they are from `audit`. The intervals then allow for any answer there.
        """
        names = self._names(paths)
        with self.record.drafting("skip") as draft:
            for name in dict.fromkeys(names):
                actions.skip(draft, name, audit)

    def confirm(self, paths: Iterable[Path]) -> None:
        """Say that labels are right, which takes them off the list of likely mistakes.

        Args:
            paths: Labelled images that you looked at again.
        """
        names = self._names(paths)
        with self.record.drafting("confirm") as draft:
            for name in dict.fromkeys(names):
                actions.confirm(draft, name)

    def rename(self, old: str, new: str) -> None:
        """Rename a class or a tag. A class that takes another's name joins it.

        Args:
            old: Its name now.
            new: Its name from now on.
        """
        with self.record.drafting("rename") as draft:
            actions.rename(draft, tidy_label(old), tidy_label(new))

    def undo(
        self, paths: Iterable[Path] | None = None, *, audit: bool = False, action: str = ""
    ) -> None:
        """Take back your last action, however large, also after a restart. Later answers stand.

        Args:
            paths: Take back the latest answer for these images instead, be it a label, an
                acceptance or a deletion. Each gets the answer that it had before, if any.
            audit: Whether to take back only their answers to an audit.
            action: The id of another action to take back.
        """
        names = None if paths is None else self._names(paths)
        with self.record.drafting(UNDO) as draft:
            actions.undo(draft, names, audit, action)

    @contextmanager
    def action(
        self, id: str = "", *, age: float = 0.0, seen: str | None = None, checks: bool | None = None
    ) -> Iterator[None]:
        """Make several calls one action, which is saved and undone as a whole.

        Args:
            id: One of your choice. An action that is sent again under it is not recorded twice.
            age: How many seconds ago the answers were given.
            seen: The version of the labels that they were given in view of, if not the latest.
            checks: Whether they check rows for a target, and so must change no other row.
                Default: if most are of the rows that `report` listed last.

        Returns:
            A context for the calls. Each sees the labels as they were before it.
        """
        time_ = timestamp(time.time() - age)
        with self.record.drafting(id=id or new_id(), time=time_, seen=seen, checks=checks):
            yield

    def disputes(self) -> dict[Path, dict[str, Any]]:
        """Find the images for which people gave different answers without seeing each other's.

        Returns:
            For each, every person's answer. It is left out of the fit until it is labelled again.
        """
        self.record.refresh()
        found = self.record.standing.disputes
        answers = ({who: as_answer(e.cells) for who, e in x.items()} for x in found.values())
        return dict(zip(as_paths(self.folder, list(found)), answers, strict=True))

    def audit(self, count: int = 100) -> list[Path]:
        """Draw a random sample for the report to measure on. Answer it with `label(audit=True)`.

        Args:
            count: How many images to add to the audit. They are drawn from those that no person
                has answered here, in proportion to each group's size.

        Returns:
            The paths, in the order to answer them in. The seed and the images' content fix them.
        """
        if count < 0:
            raise UldaError(f"An audit has 0 or more images, not {count}.")
        draw, names = suggestions.draw(self._current(), count)
        if draw and self.record.path:
            with self.record.drafting(NOTE) as draft:
                draft.fields["draw"] = draw
        elif draw:
            self.record.note(draw=draw)
        return as_paths(self.folder, names)

    def classifier(self) -> Classifier:
        """Fit a classifier to the labels as they are now.

        Returns:
            The classifier, which can be saved and needs neither the folder nor the model again.
        """
        snapshot = self.snapshot()
        state = snapshot.standing, fitting.fit(snapshot).classifier
        if not (last := self._classifier) or last[0] is not state[0] or last[1] is not state[1]:
            self._classifier = last = *state, fitting.exportable(snapshot)
        return last[2]

    def predict(self, *, unknown: bool = False) -> Predictions:
        """Give every image a label. Your own labels stand, the audit's answers among them.

        Args:
            unknown: Whether an image that is unlike every class gets the label "unknown".

        Returns:
            The table, with a row for each image in order of path.
        """
        return tables.predictions(self._current(), unknown)

    def report(
        self, *, target: float | None = None, unknown: bool = False, contrast: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Measure the predictions on the audit. With no audit, there are no figures.

        Args:
            target: An accuracy, such as 0.95. The report then lists the rows to check to reach it.
                While you label those, no other row changes.
            unknown: As for `predict`.
            contrast: Two groups. The report then has their `difference`.

        Returns:
            What `predict` writes as JSON: `accuracy`, `shares`, `groups` and `made_by`.
        """
        found = report.build(self._current(), target, unknown, contrast)
        if paths := found.get("target", {}).get("paths"):
            queue = draws.pack(self.record.locator.digests(map(str, paths)))
            if not draws.holds(self.record.history.checking()[0], queue):
                self.record.note(queue=queue)
        return found

    def difference(self, first: str, second: str) -> dict[str, dict[str, float]]:
        """Compare two groups. It needs an audit.

        Args:
            first: A group's name, as in `groups`.
            second: Another's.

        Returns:
            For each class, its share in the first less that in the second, with a 95% interval.
        """
        return report.difference(self._current(), first, second)

    def answers(self, audit: bool = False) -> Answers:
        """Look at the answers that stand.

        Args:
            audit: Whether to give only those that were given for an audit.

        Returns:
            The answered `entries`, each with its `name` and `label`, and by name the `events`,
            each with its `origin`, `labeller`, `time` and `cells`.
        """
        found = self.snapshot().answers
        events = {name: event for name, event in found.events.items() if event.origin == AUDIT}
        return Answers.of(events, found.tags, self.record.locator.images) if audit else found

    def embedded_answers(self, audit: bool = False) -> tuple[Answers, np.ndarray]:
        """Get the answers with their images' features, to fit something of your own.

        Args:
            audit: As for `answers`.

        Returns:
            The answers, less the images that cannot be read, and a row of features for each entry.
        """
        return self.snapshot().embedded_answers(self.answers(audit))

    def audit_order(self) -> list[str]:
        """Put the whole folder in the order in which `audit` draws from each group.

        Returns:
            The name of each image that is not known to be unreadable.
        """
        return list(suggestions.audit_order(self.snapshot()))

    @property
    def folder(self) -> Folder:
        """The images, as they were when last looked for."""
        return self.record.locator.folder

    @property
    def columns(self) -> Columns:
        """Your own columns, from the label tables and the metadata: by heading, then by path."""
        return self._describe()[0]

    @property
    def groups(self) -> dict[str, str]:
        """Each image's group. Empty if no `group` was given."""
        return self._describe()[1]

    def snapshot(self) -> Snapshot:
        """Take the project as it is now, with whatever other programs have saved.

        Returns:
            Its images, features, groups and answers. Later changes do not reach it.
        """
        with (record := self.record).lock:
            record.refresh()
            last, described = self._snapshot, self._describe()
            same = last and last.standing is record.standing and last.features is self.features
            if not (last and same and last.columns is described[0]):
                views = record.draws(), *described, record.past(), record.taught()
                last = Snapshot(
                    self.settings, self.features, record.locator, record.standing, *views
                )
            self._snapshot = last
            return last

    def find(self, path: str, digest: str = "") -> str | None:
        """Find a picture that was shown earlier, whatever has become of its file.

        Args:
            path: Its path then.
            digest: Its digest then, as the history has it.

        Returns:
            Its path now, or None if it is gone.
        """
        locator = self.record.locator
        entry = locator.images.by_name.get(path)
        if entry and not stamps_of([entry]).items() <= self._stamps.items() and self.rescan():
            locator = self.record.locator
        with self.record.lock:
            name = locator.names([picture := Picture(path, digest)], self.record.history.hashes)[
                picture
            ]
        return name if name in locator.images.by_name else None

    def rescan(self) -> bool:
        """Look for images that were added to the folder, removed, renamed or changed.

        Returns:
            Whether there were any.
        """
        before = self._whole
        listed = before.path and not before.layout and as_path(before.path).exists()
        whole = scan(before.path) if listed else replace(before, _facts=[])
        files = stamps_of(whole.entries)
        with self.record.lock:
            if (files, whole.skipped) == (self._files, self._whole.skipped):
                return False
            folder = self._cut(whole)
            stamps = stamps_of(folder.entries) if folder.layout else files
            changed = {name for name, stamp in stamps.items() if self._stamps.get(name) != stamp}
            self.record.set_folder(folder)
            self.losses += not self._stamps.items() <= stamps.items()
            self._whole, self._files, self._stamps = whole, files, stamps
            self.features = self.features.following(folder, changed)
        return True

    def change_over(self, progress: Progress = silent) -> None:
        """Tune the model after an early start, while other threads go on with the untuned one.

        Args:
            progress: Told how far the tuning has come.
        """
        if not (tune := (before := self.features).tune):
            return
        try:
            model = tune(before.model, before.folder, progress=progress)
            if model is not before.model:
                before.by(model, before.folder).embedded(1)  # into the cache, so that nobody waits
                with self.record.lock:
                    self.features = self.features.by(model, self.folder)
        finally:
            self.features.tune = None

    def _current(self) -> Snapshot:
        """A snapshot in which no file has changed since it was read. The app looks for itself."""
        if not self.features.early and stamps_of(self._whole.entries) != self._files:
            self.rescan()
        return self.snapshot()

    def _describe(self) -> tuple[Columns, dict[str, str]]:
        if self._described[0] != (state := (self.record.locator, self.record.readings)):
            columns = grouping.joined(self.record.columns, grouping.region_columns(self.folder))
            if self._metadata:
                columns = grouping.joined(
                    columns, grouping.read_columns(self._metadata, state[0].images)
                )
            self._described = (
                state,
                columns,
                grouping.groups_of(self.folder, self.settings.group, columns),
            )
        return self._described[1:]

    def _names(self, paths: Iterable[Path], again: bool = True) -> list[str]:
        """Each image's name. An answer is for the picture that is at its path now."""
        given = [
            as_text(x) for x in ([paths] if isinstance(paths, str | os.PathLike | int) else paths)
        ]
        images, rows, names = self.record.locator.images, self.record.standing.rows, []
        for path in given:
            found = (
                (path,) if path in images.by_name or path in rows else images.find(path, IN_MEMORY)
            )
            names.append(found[0] if found else "")
        stamps = stamps_of([images.by_name[name] for name in names if name in images.by_name])
        if again and not (all(names) and stamps.items() <= self._stamps.items()) and self.rescan():
            return self._names(given, again=False)
        if "" in names:
            raise UldaError(f"{given[names.index('')]} is not one of the images.")
        return names
