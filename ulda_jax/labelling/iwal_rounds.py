"""IWAL on a snapshot, with the state that lies beside each round's table."""

import hashlib
from typing import Any

import numpy as np

from ulda_jax import selection
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import parse_versioned
from ulda_jax.importers.sources import Labels, label_files
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.propagation import neighbour_graph
from ulda_jax.store.migrations import iwal_state

SUFFIX = ".iwal.json"
LATEST = "The last round of this project"
_MOST_CANDIDATES = 30_000
_FIELDS = {"setting", "round", "seed", "first_labels", "queries", "learners"}

State = dict[str, Any]


def next_round(
    snapshot: Snapshot,
    method: str,
    count: int,
    settled: set[str],
    states: dict[str, State],
    scale: float | None,
) -> list[str]:
    """The names of the images to label. It goes on from the latest of `states`, and adds one."""
    origin, state = max(states.items(), key=lambda item: item[1]["round"], default=("", None))
    # The candidates are a fixed sample, so that every round sees the same.
    fixed = np.random.default_rng(0).permutation(len(snapshot.folder.entries))[:_MOST_CANDIDATES]
    entries, pool, _ = snapshot.features.of([snapshot.folder.entries[x] for x in np.sort(fixed)])
    names = [entry.name for entry in entries]
    text = "\0".join([method, snapshot.features.loaded_model.digest, *names])
    setting = hashlib.sha256(text.encode()).hexdigest()
    if state and state["setting"] != setting:
        raise UldaError(
            f"{origin} was made with another model, method or set of images. Use those, or start "
            "IWAL again without it. Version 0.1's default was --model=facebook/dinov2-small@168."
        )
    answers, known = snapshot.embedded_answers()
    labelled = answers.entries
    round_ = selection.Round(
        pool,
        neighbour_graph(pool),
        known,
        answers.matrix() if answers.tags else np.array([entry.label for entry in labelled]),
        count,
        excluded=[row for row, name in enumerate(names) if name in settled],
        seed=snapshot.settings.seed,
        names=names + [entry.name for entry in labelled],
        state=state,
    )
    rows, state = selection.choose(round_, method, iwal_scale=scale)
    header = {"format_version": iwal_state.VERSION, "setting": setting}
    states[LATEST] = header | (state or {})
    return [names[row] for row in rows]


def stored_states(labels: Labels) -> dict[str, State]:
    """Those that lie beside the tables, by their paths."""
    found = {}
    for path in (table.with_suffix(SUFFIX) for table in label_files(labels) if table.is_file()):
        if path.exists():
            state = parse_versioned(path.read_bytes(), path, iwal_state.VERSION)
            if not state.keys() >= _FIELDS:
                raise UldaError(f"{path} is damaged. Move it away to start IWAL again.")
            found[str(path)] = iwal_state.upgrade(state)
    return found
