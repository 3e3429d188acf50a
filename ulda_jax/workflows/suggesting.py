"""Suggesting images in one call, with a table and a page on which to label them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ulda_jax import selection
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path, write_json, write_text
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Images
from ulda_jax.importers.cells import AUDIT, LABEL
from ulda_jax.importers.sources import Labels
from ulda_jax.importers.tables import write_table
from ulda_jax.labelling import iwal_rounds
from ulda_jax.labelling.outputs import check_page_replaceable, check_replaceable
from ulda_jax.labelling.page import labelling_page
from ulda_jax.labelling.predictions import as_paths
from ulda_jax.labelling.suggestions import MOST_SUGGESTED, choose, draw
from ulda_jax.project import Project
from ulda_jax.record.files import HistoryFile, history_path
from ulda_jax.store.combined import AnyModel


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
        method: auto, typiclust, svgd, uncertainty, iwal, iwal_clusters or random. The IWAL methods
            use the model untuned.
        seed: Decides the clustering, any draws, and the audit.
        output: A `.csv` table to write, with a page beside it on which to fill it in. The IWAL
            methods also leave their state there, and find it again beside a table in `labels`.
        progress: Called with a task's name, how much of it is done, and the total.
        audit: How many images to draw at random for an audit. The table marks them, and the draw
            is recorded in a history beside it. With these, `budget` may be 0.
        tags: Ask yes or no for each of these and any in `labels`, in place of one class an image.
        iwal_scale: Multiplies IWAL's bound, from this round on. Below 1, it prunes sooner.
        like: Look for more of a kind: images, a class's name or, with SigLIP, a text.
        options: Any further arguments of `Project`, such as `group`.

    Returns:
        The chosen images' paths, then the audit's.
    """
    selection.check_method(method, iwal_scale)
    if min(budget, audit) < 0 or not 1 <= budget + audit <= MOST_SUGGESTED:
        raise UldaError(f"The budget must be 1 to {MOST_SUGGESTED:,}, any audit included.")
    path = as_path(output) if output else None
    _check_outputs(path, labels)
    if method in selection.WITH_STATE:  # its rounds must share one model, however the folder grows
        options["adapt"] = False
    project = Project(
        images, labels, model=model, seed=seed, tags=tags, progress=progress, **options
    )
    project.record.check_exists()
    snapshot = project.snapshot()
    states = iwal_rounds.stored_states(labels) if method in selection.WITH_STATE else {}
    picks = choose(snapshot, budget, like=like, method=method, states=states, iwal_scale=iwal_scale)
    drawn, audited = draw(snapshot, audit, picks) if audit else (None, [])
    if not (names := [name for name in picks if name not in audited] + audited):
        raise UldaError(f"Nothing in {project.folder} is left to suggest.")
    if (found := len(picks) + len(audited)) < budget + audit:
        warn(
            f"Only {found} of {budget + audit}: the rest are labelled, skipped or near-duplicates."
        )
    batches = [project.record.note(draw=drawn)] if drawn else []
    if path:
        page = labelling_page(snapshot, names, path.name, audited)
        _check_outputs(path, labels)  # someone may have saved there meanwhile
        if state := states.get(iwal_rounds.LATEST):
            write_json(path.with_suffix(iwal_rounds.SUFFIX), state)
        write_text(path.with_suffix(".html"), page)
        history_path(path).unlink(missing_ok=True)  # it holds only a draw that nobody answered
        if batches:  # the draw goes wherever the table is given
            HistoryFile(history_path(path), "").append(batches)
        blanks = dict.fromkeys(snapshot.standing.tags or [LABEL], "")
        rows = (
            [name, *blanks.values(), *["yes" * (name in audited)] * bool(audited)] for name in names
        )
        write_table(path, ["path", *blanks, *[AUDIT] * bool(audited)], rows)
    return as_paths(project.folder, names)


def _check_outputs(table: Path | None, labels: Labels) -> None:
    if table:
        check_replaceable(table, labels)
        check_page_replaceable(table.with_suffix(".html"))
