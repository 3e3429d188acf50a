"""Suggesting which of a project's images to label."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ulda_jax import selection
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path, write_json, write_text
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Images
from ulda_jax.labelling import iwal_files
from ulda_jax.labelling.outputs import check_page_replaceable, check_replaceable
from ulda_jax.labelling.page import labelling_page
from ulda_jax.labelling.predictions import as_paths
from ulda_jax.labelling.previews import shown_as
from ulda_jax.labelling.project import Project
from ulda_jax.labelling.searching import search
from ulda_jax.labels.history import Key
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.labels.sources import Labels
from ulda_jax.store.combined import AnyModel

MOST_SUGGESTED = 2000


def suggest(
    model: AnyModel | PathLike,
    images: Images,
    budget: int = 50,
    *,
    labels: Labels = (),
    method: str = "auto",
    seed: int = 0,
    output: PathLike | None = None,
    progress: Progress = silent,
    audit: int = 0,
    tags: Sequence[str] = (),
    iwal_scale: float | None = None,
    like: Any = None,
    **options: Any,
) -> list[Any]:
    """Choose the images most worth labelling next, and write a page on which to label them.

    Args:
        model: From `load_model`.
        images: A folder or an archive, a list of paths or of PIL images, or a uint8 array.
        budget: How many images to choose.
        labels: The labels so far, as for `Project`. An image that they label or mark as skipped
            is not asked for again, nor are its near-duplicates.
        method: auto, typiclust, svgd, uncertainty, iwal, iwal_clusters or random.
        seed: Decides the clustering, any draws, and the audit.
        output: A `.csv` table to write, with a page beside it on which to fill it in. The IWAL
            methods also leave their state there, and find it again beside a table in `labels`.
        progress: Called with a task's name, how much of it is done, and the total.
        audit: How many images of the audit to add at the end, after any that `labels` hold. The
            table marks them, so that they are never fitted to. With these, `budget` may be 0.
        tags: Ask yes or no for each of these and any in `labels`, in place of one class an image.
        iwal_scale: Multiplies IWAL's bound, from this round on. Below 1, it prunes sooner.
        like: Look for more of a kind: images, a class's name or, with SigLIP, a text.
        options: Any further arguments of `Project`, such as `group`.

    Returns:
        The chosen images' paths, then the audit's. An image may be among both.
    """
    selection.check_method(method, iwal_scale)
    if min(budget, audit) < 0 or not 1 <= budget + audit <= MOST_SUGGESTED:
        raise UldaError(f"The budget must be 1 to {MOST_SUGGESTED:,}, any audit included.")
    path = as_path(output) if output else None
    _check_outputs(path, labels)
    project = Project(
        images, labels, model=model, seed=seed, tags=tags, progress=progress, **options
    )
    project.labels.check_exists()
    states = iwal_files.stored_states(labels) if method in selection.WITH_STATE else {}
    picks = choose(project, budget, like=like, method=method, states=states, iwal_scale=iwal_scale)
    asked = project.labels.snapshot.audit
    audited = [name for name in project.audit_order() if name not in asked][:audit] if audit else []
    if not (names := picks + audited):
        raise UldaError(f"Nothing in {project.folder} is left to suggest.")
    if len(names) < budget + audit:
        rest = "the rest are labelled, skipped or near-duplicates"
        warn(f"Only {len(names)} of {budget + audit}: {rest}.")
    if path:
        answers = project.answers()
        table = LabelTable.new(answers.tags)
        for number, name in enumerate(names):
            table.set(Key(name, number >= len(picks)), {})
        page = labelling_page(
            [project.labels.names.entries[name] for name in names],
            sorted({entry.label for entry in answers.entries} - {""}),
            path.name,
            labels=labels,
            audit=audited,
            tags=table.tags,
            preprocessing=shown_as(project.features.model),
        )
        _check_outputs(path, labels)  # someone may have saved there meanwhile
        if state := states.get(iwal_files.LATEST):
            write_json(path.with_suffix(iwal_files.SUFFIX), state)
        write_text(path.with_suffix(".html"), page)
        table.write(path)
    return as_paths(project.folder, names)


def _check_outputs(table: Path | None, labels: Labels) -> None:
    if table:
        check_replaceable(table, labels)
        check_page_replaceable(table.with_suffix(".html"))


def choose(
    project: Project,
    count: int,
    *,
    like: Any = None,
    method: str = "auto",
    exclude: Sequence[str] = (),
    states: dict[str, iwal_files.State] | None = None,
    iwal_scale: float | None = None,
) -> list[str]:
    """`Project.suggest`, by the images' names. IWAL goes on from `states`, and adds to them."""
    selection.check_method(method, iwal_scale)
    if not 0 <= count <= MOST_SUGGESTED:
        raise UldaError(f"A round has 0 to {MOST_SUGGESTED:,} images, not {count:,}.")
    if not count:
        return []
    if not project.folder.entries:
        raise UldaError("Suggesting needs the unlabelled images.")
    answers = project.answers()
    settled = {entry.name for entry in answers.entries} | answers.skipped | set(exclude)
    if like is not None:
        if method != "auto":
            raise UldaError(f"A search for like images takes no method, such as {method}.")
        return search(project, like, count, settled)
    if method in selection.WITH_STATE:
        states = {} if states is None else states
        return iwal_files.next_round(project, method, count, settled, states, iwal_scale)
    return _from_the_sample(project, method, count, settled)


def _from_the_sample(project: Project, method: str, count: int, settled: set[str]) -> list[str]:
    """Only the graph's sample of the folder is embedded."""
    answers, known = project.embedded_answers()
    graph = project.features.graph()
    embedded, size = project.features.embedded(1), graph.pool_size
    names, pool = [entry.name for entry in embedded.entries[:size]], embedded.rows.mapped()[:size]
    groups = project.groups
    if extra := _beyond_the_sample(groups, names, settled, count):
        entries, rows, _ = project.features.of([project.labels.names.entries[x] for x in extra])
        names, pool = names + [entry.name for entry in entries], np.concatenate([pool, rows])
        graph = graph._replace(duplicates=np.r_[graph.duplicates, size : len(pool)])
    round_ = selection.Round(
        pool,
        graph,
        known,
        answers.matrix() if answers.tags else np.array([x.label for x in answers.entries]),
        count,
        excluded=[row for row, name in enumerate(names) if name in settled],
        seed=project.seed,
        groups=np.array([groups.get(name, "") for name in names]) if groups else None,
    )
    return [names[row] for row in selection.choose(round_, method).rows]


def _beyond_the_sample(
    groups: dict[str, str], sample: list[str], settled: set[str], most: int
) -> list[str]:
    """The settled images that count for their groups, and one of each group too small to be in."""
    counted = sorted((settled & groups.keys()) - set(sample))
    present = {groups.get(name) for name in (*sample, *counted)}
    absent = {group: name for name, group in groups.items() if group not in present}
    return counted + list(absent.values())[:most]
