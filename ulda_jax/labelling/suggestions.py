"""Choosing the images to ask about: those most worth labelling, or an audit's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ulda_jax import selection
from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import IMPORTED, LABEL
from ulda_jax.labelling import iwal_rounds
from ulda_jax.labelling.examples import capped
from ulda_jax.labelling.searching import search
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.record import draws
from ulda_jax.record.answers import Answers
from ulda_jax.record.events import Draw, Event, Picture

MOST_SUGGESTED = 2000


def audit_order(snapshot: Snapshot) -> dict[str, float]:
    order = draws.random_order(snapshot.locator.full_digests(), snapshot.settings.seed)
    return {name: x for name, x in order.items() if name not in snapshot.features.unreadable}


def draw(
    snapshot: Snapshot, count: int, coming: Collection[str] = ()
) -> tuple[Draw | None, list[str]]:
    """The images that an audit asks for next, and their draw unless the latest holds them all.

    Those `coming` are about to be labelled in a table, like any that are imported.
    """
    imported = Event("", Picture(""), {LABEL: "?"}, IMPORTED, "", "")
    answers, earlier = dict.fromkeys(coming, imported) | snapshot.stated, snapshot.draws
    frame = draws.Frame(
        snapshot.locator, audit_order(snapshot), answers, snapshot.standing.tags, earlier
    )
    new, names = frame.draw(count, snapshot.groups)
    known = earlier and {*names} <= {*earlier[-1].names} and frame.lies_within(earlier[-1].draw)
    return None if known or not names else new, names


def choose(
    snapshot: Snapshot,
    count: int,
    *,
    like: Any = None,
    method: str = "auto",
    exclude: Sequence[str] = (),
    states: dict[str, iwal_rounds.State] | None = None,
    iwal_scale: float | None = None,
) -> list[str]:
    """`Project.suggest`, by the images' names. IWAL goes on from `states`, and adds to them."""
    selection.check_method(method, iwal_scale)
    if not 0 <= count <= MOST_SUGGESTED:
        raise UldaError(f"A round has 0 to {MOST_SUGGESTED:,} images, not {count:,}.")
    if not count:
        return []
    if not snapshot.folder.entries:
        raise UldaError("Suggesting needs the unlabelled images.")
    answers = snapshot.answers
    settled = {entry.name for entry in answers.entries} | answers.skipped
    settled |= {*snapshot.standing.disputes, *exclude}
    if like is not None:
        if method != "auto":
            raise UldaError(f"A search for like images takes no method, such as {method}.")
        return search(snapshot, like, count, settled)
    if method in selection.WITH_STATE:
        states = {} if states is None else states
        return iwal_rounds.next_round(snapshot, method, count, settled, states, iwal_scale)
    return _from_the_sample(snapshot, method, count, settled)


def _from_the_sample(snapshot: Snapshot, method: str, count: int, settled: set[str]) -> list[str]:
    """Only the graph's sample of the folder is embedded."""
    fitted = capped(snapshot, snapshot.standing.events)
    tags = snapshot.standing.tags
    answers, known = snapshot.embedded_answers(Answers.of(fitted, tags, snapshot.images))
    graph = snapshot.features.graph()
    embedded, size = snapshot.features.embedded(1), graph.pool_size
    names, pool = [entry.name for entry in embedded.entries[:size]], embedded.rows.mapped()[:size]
    groups = snapshot.groups
    if extra := _beyond_the_sample(groups, names, settled, count):
        entries, rows, _ = snapshot.features.of([snapshot.images.by_name[x] for x in extra])
        names, pool = names + [entry.name for entry in entries], np.concatenate([pool, rows])
        graph = graph._replace(duplicates=np.r_[graph.duplicates, size : len(pool)])
    round_ = selection.Round(
        pool,
        graph,
        known,
        answers.matrix() if answers.tags else np.array([x.label for x in answers.entries]),
        count,
        excluded=[row for row, name in enumerate(names) if name in settled],
        seed=snapshot.settings.seed,
        groups=np.array([groups.get(name, "") for name in names]) if groups else None,
    )
    return [names[row] for row in selection.choose(round_, method).rows]


def _beyond_the_sample(
    groups: Mapping[str, str], sample: list[str], settled: set[str], most: int
) -> list[str]:
    """The settled images that count for their groups, and one of each group too small to be in."""
    counted = sorted((settled & groups.keys()) - set(sample))
    present = {groups.get(name) for name in (*sample, *counted)}
    absent = {group: name for name, group in groups.items() if group not in present}
    return counted + list(absent.values())[:most]
