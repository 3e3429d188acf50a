"""One object that takes a folder from no labels to a report."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.folders import Folder, Images, scan
from ulda_jax.labelling import fitting, grouping
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.labelling.head_fits import AUTO, check_head
from ulda_jax.labelling.predictions import Predictions, as_paths
from ulda_jax.labels import editing
from ulda_jax.labels.answers import Answers
from ulda_jax.labels.history import ACCEPTED, AUDIT, LABEL, SKIPPED, SUGGESTED, TAG, TYPED
from ulda_jax.labels.label_set import LabelSet
from ulda_jax.labels.label_table import yes_or_no
from ulda_jax.labels.sources import Columns, Labels
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.loading import load_model

Path = Any
"""An image's path from the folder. For an image in memory it is its position."""


class Project:
    """Label a few images of a folder, predict the rest, and measure the result.

    Nothing is embedded until it is needed, and features are cached.

    Args:
        images: A folder or an archive, a list of paths or of PIL images, or a uint8 array.
        labels: A table, a folder per class, a dict or a data frame, or a list of them. The first
            `.csv` table need not exist. It is kept up to date, with its history beside it, and the
            others' labels are copied in. With no table, labels stay in memory.
        model: Whatever `load_model` takes or gives, or a `Classifier`, which is used as it is
            while there are no labels.
        seed: Decides the suggestions and the audit.
        head: `auto`, which also learns from the unlabelled images; another of ours; or
            `module:factory`. Tags have a head of their own.
        refine: Whether the unlabelled images also shape a head other than `auto`.
        tags: Ask yes or no for each of these, in place of one class an image.
        group: `folder`, or the heading of a column that gives each image's site, plate or patient.
        metadata: A table with a column of paths. Its other columns go into the predictions.
        audit: Labels of a random sample of your own, to measure on and never to fit.
        label_column: The heading of the labels, in a table where that is in doubt.
        progress: Called with a task's name, how much of it is done, and the total.
    """

    def __init__(
        self,
        images: Images | None,
        labels: Labels = None,
        *,
        model: AnyModel | Classifier | PathLike = "",
        seed: int = 0,
        head: str = AUTO,
        refine: bool = False,
        tags: Sequence[str] = (),
        group: str = "",
        metadata: PathLike = "",
        audit: Labels = None,
        label_column: str = "",
        progress: Progress = silent,
    ) -> None:
        if seed < 0:
            raise UldaError(f"The seed must be 0 or more, not {seed}.")
        self.exported = model if isinstance(model, Classifier) else None
        if not self.exported:
            check_head(head)
        self.seed, self.head, self.refine, self.progress = seed, head, refine, progress
        self.group, self.metadata = group, metadata
        self.folder = Folder("", [], {}) if images is None else scan(images)
        self._on_disk = images is not None and as_path(self.folder.path).exists()
        tags = [tags] if isinstance(tags, str) else tags
        self.labels = LabelSet(
            self.folder.entries, labels, audit=audit, tags=tags, label_column=label_column
        )
        grouping.groups_of(self.folder, group, self.columns)  # refuses before the model loads
        if isinstance(model, Classifier):
            model = model.network
        self.features = FolderFeatures(
            load_model(model) if isinstance(model, str | os.PathLike) else model,
            self.folder,
            self.answers().entries,
            progress,
            fixed=self.exported is not None,
        )
        self._suggested: set[str] = set()
        self._iwal_states: dict[str, Any] = {}
        self._fitting = threading.RLock()
        self._fit: tuple[int, object, Classifier] | None = None

    def __repr__(self) -> str:
        labelled, audited = (len(self.answers(audit).entries) for audit in (False, True))
        counts = f"{len(self.folder.entries):,} images, {labelled:,} labels, {audited:,} audited"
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
        from ulda_jax.labelling import suggestions  # which is built on this class

        self.labels.refresh()
        excluded = self._names(exclude)
        names = suggestions.choose(
            self, count, like=like, method=method, exclude=excluded, states=self._iwal_states
        )
        self._suggested.update(names)
        return as_paths(self.folder, names)

    def label(self, answers: Mapping[Path, Any], *, audit: bool = False) -> None:
        """Record answers. With a table, they are on disk when this returns.

        Args:
            answers: For each image its class, or `{tag: True or False}`. None takes it back.
            audit: Whether these answer the images from `audit`. Only the report looks at those.
        """
        changes = editing.changes_for(self.labels, answers, audit)
        if audit:
            self.labels.record(changes, AUDIT)
            return
        for origin in (SUGGESTED, TYPED):
            wanted = origin == SUGGESTED
            some = {n: x for n, x in changes.items() if (n in self._suggested) == wanted}
            if some:
                self.labels.record(some, origin)

    def accept(self, paths: Iterable[Path]) -> None:
        """Let predictions that you looked at stand. Those that were unsure are fitted to.

        Args:
            paths: The images. Your own labels among them stay as they are.
        """
        rows = {str(row.path): row for row in self.predict().rows}
        changes = {}
        for name in self._names(paths):
            if name not in rows or not (rows[name].label or rows[name].tags):
                raise UldaError(f"{name} has no prediction to accept.")
            tags = rows[name].tags.items()
            cells = {TAG + tag: yes_or_no(said.present) for tag, said in tags if not said.given}
            if cells or not (tags or rows[name].given):
                changes[name] = (cells or {LABEL: rows[name].label}) | {SKIPPED: ""}
        self.labels.record(changes, ACCEPTED)

    def skip(self, paths: Iterable[Path]) -> None:
        """Have `suggest` pass over images that you cannot label.

        Args:
            paths: The images. One that has a label keeps it.
        """
        self.labels.refresh()
        labelled = {entry.name for entry in self.answers().entries}
        self.labels.record({x: {SKIPPED: "yes"} for x in self._names(paths) if x not in labelled})

    def confirm(self, paths: Iterable[Path]) -> None:
        """Say that labels are right, which takes them off the list of likely mistakes.

        Args:
            paths: Labelled images that you looked at again.
        """
        self.labels.refresh()
        editing.confirm(self.labels, self._names(paths))

    def undo(self, paths: Iterable[Path], *, audit: bool = False) -> None:
        """Take back the latest answer for images, be it a label, an acceptance or a deletion.

        Args:
            paths: The images. Each gets the answer that it had before, if any.
            audit: Whether to take back their answers in the audit.
        """
        self.labels.refresh()
        editing.undo(self.labels, self._names(paths), audit)

    def audit(self, count: int = 100) -> list[Path]:
        """Draw the random sample that the report measures on. Answer it with `label(audit=True)`.

        Args:
            count: Its size. A larger sample begins with the same images.

        Returns:
            The paths, in an order fixed by the seed and the images' content.
        """
        if count < 0:
            raise UldaError(f"An audit has 0 or more images, not {count}.")
        return as_paths(self.folder, self.audit_order()[:count])

    def classifier(self) -> Classifier:
        """Fit a classifier to the labels as they are now.

        Returns:
            The classifier, which can be saved and needs neither the folder nor the model again.
        """
        self.labels.refresh()
        with self._fitting:
            version = self.labels.snapshot.version
            if not self._fit or self._fit[0] != version:
                fitting.check(self)
            graph = fitting.graph_for(self)
            if not self._fit or self._fit[0] != version or self._fit[1] is not graph:
                self._fit = version, graph, fitting.fit(self, graph)
            return self._fit[2]

    def predict(self, *, unknown: bool = False) -> Predictions:
        """Give every image a label. Your own labels stand, and the audit's answers do not show.

        Args:
            unknown: Whether an image that is unlike every class gets the label "unknown".

        Returns:
            The table, with a row for each image in order of path.
        """
        self.labels.refresh()
        fitting.check(self)  # before any image is embedded
        embedded = self.features.embedded()
        rows = self.classifier().predict_embedded(embedded, self.folder, unknown=unknown)
        return Predictions(rows, grouping.carried(self.columns, self.groups, self.group, rows))

    def report(self, *, target: float | None = None, unknown: bool = False) -> dict[str, Any]:
        """Measure the predictions on the audit. With no audit, there are no figures.

        Args:
            target: An accuracy, such as 0.95. The report then lists the rows to check to reach it.
            unknown: As for `predict`.

        Returns:
            What `predict` writes as JSON: `accuracy`, `shares`, `groups` and `made_by`.
        """
        from ulda_jax.labelling import report  # which is built on this class

        return report.build(self, target=target, unknown=unknown)

    def answers(self, audit: bool = False) -> Answers:
        """Look at the answers that stand.

        Args:
            audit: Whether to give the audit's, in place of the labels.

        Returns:
            The answered `entries`, each with its `name` and `label`, and by name the `events`,
            each with its `origin`, `time` and `cells`.
        """
        return Answers.of(self.labels.snapshot, self.labels.names, audit)

    def embedded_answers(self, audit: bool = False) -> tuple[Answers, np.ndarray]:
        """Get the answers with their images' features, to fit something of your own.

        Args:
            audit: As for `answers`.

        Returns:
            The answers, less the images that cannot be read, and a row of features for each entry.
        """
        answers = self.answers(audit)
        entries, features, unread = self.features.of(answers.entries)
        if unread:
            lost = {entry.label for entry in answers.entries} - {entry.label for entry in entries}
            name, why = next(iter(unread.items()))
            warn(
                f"{len(unread):,} labelled images cannot be read, such as {name} ({why}). Their "
                f"rows are kept, and left out{f', as is the class {min(lost)}' if lost else ''}."
            )
        return answers._replace(entries=entries), features

    def audit_order(self) -> list[str]:
        """Put the whole folder in the order that `audit` draws from.

        Returns:
            The name of each image that is not known to be unreadable.
        """
        # Copies are numbered, or they would be drawn together and narrow the intervals.
        seen: Counter[bytes] = Counter()
        places, unread = {}, self.features.unreadable
        for entry, facts in zip(self.folder.entries, self.folder.facts(self.progress), strict=True):
            if facts.kind != survey.UNREADABLE and entry.name not in unread:
                seen[facts.digest] += 1
                text = f"{self.seed} {facts.digest.hex()} {seen[facts.digest]}"
                places[entry.name] = hashlib.sha256(text.encode()).digest()
        return sorted(places, key=places.__getitem__)

    @property
    def columns(self) -> Columns:
        """Your own columns, from the label tables and the metadata: by heading, then by path."""
        return self.labels.columns | self._metadata

    @property
    def groups(self) -> dict[str, str]:
        """Each image's group. Empty if no `group` was given."""
        return grouping.groups_of(self.folder, self.group, self.columns)

    def rescan(self) -> bool:
        """Look for images that were added to the folder, or removed.

        Returns:
            Whether there were any.
        """
        folder = scan(self.folder.path) if self._on_disk else self.folder
        same = (folder.entries, folder.skipped) == (self.folder.entries, self.folder.skipped)
        if same and not self.features.has_mended():
            return False
        self.features.set_folder(folder)
        self.labels.set_images(folder.entries)
        self.folder = folder
        vars(self).pop("_metadata", None)
        return True

    @cached_property
    def _metadata(self) -> Columns:
        return grouping.read_columns(self.metadata, self.labels.names) if self.metadata else {}

    def _names(self, paths: Iterable[Path]) -> list[str]:
        return editing.names_of(self.labels, paths)
