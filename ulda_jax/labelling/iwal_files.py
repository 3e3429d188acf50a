"""IWAL on a project, with the state that lies beside each round's table."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ulda_jax import selection
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import parse_versioned
from ulda_jax.images.decoding import Entry
from ulda_jax.labelling.features import FolderFeatures
from ulda_jax.labelling.project import Project
from ulda_jax.labels.sources import Labels, label_sources
from ulda_jax.propagation import neighbour_graph
from ulda_jax.store.migrations import iwal_state

SUFFIX = ".iwal.json"
LATEST = "The last round of this project"
_MOST_CANDIDATES = 30_000
_FIELDS = {"setting", "round", "seed", "first_labels", "queries", "learners"}

State = dict[str, Any]


def next_round(
    project: Project,
    method: str,
    count: int,
    settled: set[str],
    states: dict[str, State],
    scale: float | None,
) -> list[str]:
    """The names of the images to label. It goes on from the latest of `states`, and adds one."""
    origin, state = max(states.items(), key=lambda item: item[1]["round"], default=("", None))
    for features, candidates in _pools(project):
        entries, pool, _ = features.of(candidates)
        names = [entry.name for entry in entries]
        text = "\0".join([method, features.loaded_model.digest, *names])
        setting = hashlib.sha256(text.encode()).hexdigest()
        if not state or state["setting"] == setting:
            break
    else:
        raise UldaError(
            f"{origin} was made with another model, method or set of images. Use those, or start "
            "IWAL again without it."
        )
    answers = project.answers()
    labelled, known, _ = features.of(answers.entries)
    answers = answers._replace(entries=labelled)
    round_ = selection.Round(
        pool,
        neighbour_graph(pool),
        known,
        answers.matrix() if answers.tags else np.array([entry.label for entry in labelled]),
        count,
        excluded=[row for row, name in enumerate(names) if name in settled],
        seed=project.seed,
        names=names + [entry.name for entry in labelled],
        state=state,
    )
    rows, state = selection.choose(round_, method, iwal_scale=scale)
    header = {"format_version": iwal_state.VERSION, "setting": setting}
    states[LATEST] = header | (state or {})
    return [names[row] for row in rows]


def _pools(project: Project) -> Iterator[tuple[FolderFeatures, list[Entry]]]:
    """The features and candidates for a new state, then those that a stored one may have had."""
    features, entries = project.features, project.folder.entries
    yield features, _sample(entries)
    if older := iwal_state.model_of_version_2(features.loaded_model):
        labelled = project.answers().entries
        sources = [FolderFeatures(older, project.folder, labelled, project.progress), features]
        yield sources[0], _sample(entries)
    else:
        sources = [features]
    for source in sources if len(entries) > _MOST_CANDIDATES else ():
        unreadable = source.embedded().skipped  # which were once left out before the draw
        yield source, _sample([entry for entry in entries if entry.name not in unreadable])


def _sample(entries: list[Entry]) -> list[Entry]:
    """It is fixed, so that every round sees the same candidates."""
    rows = np.random.default_rng(0).permutation(len(entries))[:_MOST_CANDIDATES]
    return [entries[row] for row in np.sort(rows)]


def stored_states(labels: Labels) -> dict[str, State]:
    """Those that lie beside the tables, by their paths."""
    found = {}
    for path in (table.with_suffix(SUFFIX) for table in label_sources(labels) if table.is_file()):
        if path.exists():
            state = parse_versioned(path.read_bytes(), path, iwal_state.VERSION)
            if not state.keys() >= _FIELDS:
                raise UldaError(f"{path} is damaged. Move it away to start IWAL again.")
            found[str(path)] = iwal_state.upgrade(state)
    return found
