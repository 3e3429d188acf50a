"""Suggesting which of a user's images to label."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ulda_jax import propagation
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, parse_versioned, write_json, write_text
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import scan
from ulda_jax.labelling import methods
from ulda_jax.labelling.audit import draw_audit
from ulda_jax.labelling.iwal_rounds import MEMORY_VERSION, Memory
from ulda_jax.labelling.outputs import check_page_replaceable, check_replaceable
from ulda_jax.labelling.page import labelling_page
from ulda_jax.labelling.pool import Pool, Round
from ulda_jax.labelling.previews import shown_as
from ulda_jax.labels.answers import Answers, Labels, label_sources, read_answers, refuse_unreadable
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedded, embed_entries, embed_folder, with_pixel_range

MOST_SUGGESTED = 2000
MOST_CANDIDATES = 30_000
MEMORY_SUFFIX = ".iwal.json"


class _Known(NamedTuple):
    """What earlier rounds found. `features` are those of `answers.entries`."""

    answers: Answers
    features: np.ndarray
    settled: list[int]  # the folder's rows that are labelled, skipped or in an audit


def suggest(
    model: AnyModel,
    images: PathLike,
    budget: int = 50,
    *,
    labels: Labels = (),
    method: str = "typiclust",
    seed: int = 0,
    output: PathLike | None = None,
    progress: Progress = silent,
    audit: int = 0,
    tags: Sequence[str] = (),
    iwal_scale: float | None = None,
) -> list[str]:
    """The paths, relative to `images`, of the `budget` images most worth labelling next.

    Args:
        labels: The labels so far: a table or a folder per class, or a list of them. An image that
            they label, mark as skipped or hold in an audit is not asked for again.
        method: auto, typiclust, svgd, uncertainty, iwal, iwal_clusters or random.
        output: A `.csv` table to write, with a page beside it on which to fill it in. The IWAL
            methods also leave their state there, and find it again beside a table in `labels`.
        audit: How many images drawn at random to add at the end. The table marks them, so that
            they measure the classifier and do not shape it. With these, `budget` may be 0.
        tags: Ask yes or no for each of these and any in `labels`, in place of one class an image.
        iwal_scale: Multiplies IWAL's bound, from this round on. Below 1, it prunes sooner.
    """
    methods.check_method(method, iwal_scale)
    if min(budget, audit, seed) < 0 or not 1 <= budget + audit <= MOST_SUGGESTED:
        raise UldaError(
            f"The budget must be 1 to {MOST_SUGGESTED:,}, any audit included, and the seed 0 or "
            "more."
        )
    path = Path(output).expanduser() if output else None
    _check_outputs(path, labels)
    folder = scan(images)
    answers = read_answers(labels, folder.entries)
    if tags and not answers.tags and (answers.entries or answers.audit):
        raise UldaError("The labels so far are classes, so tags cannot be added to them.")
    table = LabelTable.new([*answers.tags, *tags])
    seeing = with_pixel_range(model, folder, answers.entries, progress)
    embedded = embed_folder(seeing, folder, progress)
    known = _gather(seeing, embedded, answers, progress)

    # The audit comes first, so that it is a fair sample of all that has no label yet.
    audited = draw_audit(len(embedded.entries), audit, excluded=known.settled, seed=seed).tolist()
    known = known._replace(settled=known.settled + audited)
    picks: list[int] = []
    memory = None
    if budget and method == methods.AUTO:
        picks = _from_graph(embedded, known, budget, seed)
    elif budget:
        candidates, round_ = _round(embedded, known, budget, seed)
        memory = _choose(method, round_, labels, model.digest, iwal_scale)
        picks = candidates[round_.picks].tolist()
    chosen = [embedded.entries[row] for row in picks + audited]
    if not chosen:
        raise UldaError(f"Nothing in {images} is left to suggest by the method {method}.")
    if len(chosen) < budget + audit:
        rest = "the rest are labelled, skipped or near-duplicates"
        warn(f"Only {len(chosen)} of {budget + audit}: {rest}.")
    if path:
        for number, entry in enumerate(chosen):
            table.set(entry.name, audit=number >= len(picks))
        page = labelling_page(
            chosen,
            sorted({entry.label for entry in answers.entries} - {""}),
            path.name,
            labels=labels,
            audit=[entry.name for entry in chosen[len(picks) :]],
            tags=table.tags,
            preprocessing=shown_as(seeing),
        )
        _check_outputs(path, labels)  # someone may have saved there meanwhile
        if memory:
            write_json(path.with_suffix(MEMORY_SUFFIX), memory)
        write_text(path.with_suffix(".html"), page)
        table.write(path)
    return [entry.name for entry in chosen]


def _check_outputs(table: Path | None, labels: Labels) -> None:
    if table:
        check_replaceable(table, labels)
        check_page_replaceable(table.with_suffix(".html"))


def _gather(model: AnyModel, embedded: Embedded, answers: Answers, progress: Progress) -> _Known:
    features = embedded.rows.take(np.zeros(0, int))
    if answers.entries:
        labelled = embed_entries(model, answers.entries, progress)
        refuse_unreadable(labelled.skipped)
        features = labelled.rows[:]
    names = {entry.name for entry in answers.entries} | answers.skipped | answers.asked
    settled = [row for row, entry in enumerate(embedded.entries) if entry.name in names]
    return _Known(answers, features, settled)


def _from_graph(embedded: Embedded, known: _Known, budget: int, seed: int) -> list[int]:
    answers, graph = known.answers, propagation.neighbour_graph(embedded.rows.mapped())
    classes = np.array([entry.label for entry in answers.entries])
    said = answers.matrix(answers.entries) if answers.tags else classes
    return propagation.next_rows(
        graph, known.features, said, budget, excluded=known.settled, seed=seed
    )


def _round(embedded: Embedded, known: _Known, budget: int, seed: int) -> tuple[np.ndarray, Round]:
    """The folder's rows that are candidates, and a round among them."""
    # The sample is fixed, so that every round sees the same candidates.
    rows, entries = embedded.rows.fixed_sample(MOST_CANDIDATES), known.answers.entries
    index_of = {embedded.entries[row].name: index for index, row in enumerate(rows)}
    outside = [number for number, entry in enumerate(entries) if entry.name not in index_of]
    index_of |= {entries[number].name: len(rows) + i for i, number in enumerate(outside)}
    features = np.concatenate([embedded.rows.take(rows), known.features[outside]])
    # To these methods, each combination of tags is a class.
    marks = known.answers.marks
    labels = {
        index_of[e.name]: e.label or str(sorted(tag for tag, yes in marks[e.name].items() if yes))
        for e in entries
    }
    excluded = np.flatnonzero(np.isin(rows, known.settled)).tolist()
    return rows, Round(Pool.of(features, list(index_of), len(rows)), labels, budget, seed, excluded)


def _choose(
    method: str, round_: Round, labels: Labels, digest: str, iwal_scale: float | None
) -> Memory | None:
    """Fill the round. Returns the state to store, if the method has any."""
    names = "\0".join([method, digest, *round_.pool.names[: round_.pool.size]])
    setting = hashlib.sha256(names.encode()).hexdigest()
    memory = _recall(labels, setting) if method in methods.IWAL_CLUSTERS else None
    memory = methods.choose(method, round_, memory, iwal_scale)
    return memory and {"format_version": MEMORY_VERSION, "setting": setting} | memory


def _recall(labels: Labels, setting: str) -> Memory | None:
    """The latest IWAL state that lies beside one of the tables."""
    paths = [
        source.with_suffix(MEMORY_SUFFIX) for source in label_sources(labels) if source.is_file()
    ]
    found = {p: parse_versioned(p.read_bytes(), p, MEMORY_VERSION) for p in paths if p.exists()}
    if not found:
        return None
    for path, memory in found.items():
        if not memory.keys() >= {"setting", "round", "seed", "first_labels", "queries", "learners"}:
            raise UldaError(f"{path} is damaged. Move it away to start IWAL again.")
    path = max(found, key=lambda path: found[path]["round"])
    if found[path]["setting"] != setting:
        raise UldaError(
            f"{path} was made with another model, method or set of images. Use those, or move it "
            "away to start IWAL again."
        )
    return found[path]
