"""An audit's draws: making one, and working out what sample several amount to.

Each picture has a probability of having been drawn so far. A draw raises the lowest first, so a new
season catches up with the old ones, and pictures of one probability are one even sample.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax.importers.cells import AUDIT, IMPORTED, answered
from ulda_jax.record.events import Draw, Event
from ulda_jax.record.history import History
from ulda_jax.record.locating import Locator
from ulda_jax.record.standing import Standing

_BYTES = 6  # of a digest, in a packed set
_SURELY_OURS = 20  # answers that all lie in the first half of our order


def pack(digests: Iterable[str]) -> str:
    return base64.b64encode(
        bytes.fromhex("".join(sorted({x[: 2 * _BYTES] for x in digests})))
    ).decode()


def among(digests: Sequence[str], *packed: str) -> np.ndarray:
    """Which of `digests` are in any of some packed sets."""
    members = _unpack("".join(packed))
    return np.array([digest[: 2 * _BYTES] in members for digest in digests], bool)


def holds(packed: str, part: str) -> bool:
    return _unpack(packed) >= _unpack(part)


def _unpack(packed: str) -> set[str]:
    text = base64.b64decode(packed).hex()
    return {text[at : at + 2 * _BYTES] for at in range(0, len(text), 2 * _BYTES)}


def is_checked(event: Event | None, tags: Sequence[str]) -> bool:
    """Whether a person has given all of this answer here. Only then is it taken as the truth."""
    whole = event is not None and len(answered(event.cells)) >= max(len(tags), 1)
    return bool(event and whole and not event.accepted and event.origin != IMPORTED)


class Drawn(NamedTuple):
    """A draw as it stands. An audit may stop anywhere, but what it passed over is part of it."""

    draw: Draw
    names: list[str]
    reached: int


def drawn_so_far(history: History, standing: Standing, locator: Locator) -> list[Drawn]:
    draws = [batch.draw for batch in history.batches.values() if batch.draw]
    asked = (
        [history.picture(e) for e in history.live() if e.origin == AUDIT and e.cells]
        if draws
        else []
    )
    name_of = locator.names([*asked, *(x for draw in draws for x in draw.pictures)], history.hashes)
    seen, later, found = {name_of[picture] for picture in asked}, set[str](), []
    for draw in reversed(draws):
        names = [name_of[picture] for picture in draw.pictures]
        # What a later draw asks again was not reached by this one.
        own = names[: next((at for at, name in enumerate(names) if name in later), len(names))]
        open_ = (
            at for at, name in enumerate(own) if not is_checked(standing.event(name), standing.tags)
        )
        last = max((at + 1 for at, name in enumerate(own) if name in seen), default=0)
        found.append(Drawn(draw, names, max(last, next(open_, len(own)))))
        later.update(names)
    return found[::-1]


class Sample(NamedTuple):
    """For each of some pictures."""

    probability: np.ndarray  # of its being drawn. 0 if no draw could have picked it
    place: np.ndarray  # the least probability at which it is drawn, or infinity
    unchecked: np.ndarray  # whether it had an accepted or imported label when it could first be

    @property
    def drawn(self) -> np.ndarray:
        return np.isfinite(self.place)

    def even(self, rows: np.ndarray) -> "Sample":
        """Thinned to one probability, which all but a hundredth of some `rows` have reached."""
        reached = self.probability[rows & (self.probability > 0)]
        level = np.quantile(reached, 0.01, method="lower") if len(reached) else 0.0
        inside = self.probability >= level
        place = np.where(inside & (self.place <= level + 1e-9), self.place, np.inf)
        return Sample(inside * level, place, self.unchecked)


def sample_of(
    draws: Sequence[Drawn], names: Sequence[str], digests: Sequence[str], start: int = 0
) -> Sample:
    """The sample that the draws from `start` on are, of the pictures that they could pick."""
    count, row_of = len(names), {name: row for row, name in enumerate(names)}
    before, covered, place = np.zeros(count), np.zeros(count), np.full(count, np.inf)
    inside, unchecked = np.zeros(count, bool), np.zeros(count, bool)
    for number, (draw, listed, reached) in enumerate(draws):
        if not reached:
            continue
        labelled = among(digests, draw.unchecked)
        frame = labelled | among(digests, draw.predicted)
        if number >= start:
            new = frame & ~inside
            before[new], unchecked[new], inside[new] = covered[new], labelled[new], True
            for name, level in zip(listed[:reached], draw.probabilities, strict=False):
                if name in row_of:
                    place[row_of[name]] = level
        frame |= among(digests, draw.answered)
        covered[frame] = covered[frame].clip(draw.probabilities[reached - 1])
    rest = np.maximum(1 - before, 1e-9)
    probability = np.where(inside, (covered - before) / rest, 0)
    return Sample(
        probability, np.where(probability > 0, (place - before) / rest, np.inf), unchecked
    )


def random_order(digests: Mapping[str, str], seed: int) -> dict[str, float]:
    """Names in an order that the seed and their content fix, each with a further random number."""
    copies, hashes = Counter[str](), {}
    for name, digest in digests.items():
        copies[digest] += 1  # or they would be drawn together, and narrow the intervals
        hashes[name] = hashlib.sha256(f"{seed} {digest} {copies[digest]}".encode()).digest()
    return {
        name: int.from_bytes(hashes[name][-6:]) / 2**48
        for name in sorted(hashes, key=hashes.__getitem__)
    }


class Frame:
    """The pictures that can be drawn now: those that `answers` have no checked answer for."""

    def __init__(
        self,
        locator: Locator,
        order: Mapping[str, float],
        answers: Mapping[str, Event],
        tags: Sequence[str],
        earlier: Sequence[Drawn],
    ) -> None:
        self._locator, self._order, self._names = locator, order, list(order)
        self._digests = [locator.folder_digests[name] for name in self._names]
        self.so_far = sample_of(earlier, self._names, self._digests)
        events = [answers.get(name) for name in self._names]
        self._labelled = np.array([bool(e and answered(e.cells)) for e in events], bool)
        self.open = ~self.so_far.drawn & [not is_checked(event, tags) for event in events]

    def draw(self, count: int, groups: Mapping[str, str]) -> tuple[Draw, list[str]]:
        """A draw, in proportion to each group's size, and the names that it asks for."""
        covered = self.so_far.probability
        # One that has been answered since an earlier draw keeps its chance, and is not asked.
        rows = np.flatnonzero(self.open | ((covered > 0) & ~self.so_far.drawn))
        strata: dict[tuple[float, str], list[int]] = {}
        for row in rows.tolist():
            strata.setdefault((covered[row], groups.get(self._names[row], "")), []).append(row)
        places = np.zeros(len(covered))
        for (start, _), some in strata.items():
            spread = (np.arange(len(some)) + self._order[self._names[some[0]]]) / len(some)
            places[some] = start + (1 - start) * spread
        rows = rows[np.argsort(places[rows], kind="stable")]
        rows = rows[np.cumsum(self.open[rows]) - self.open[rows] < count]
        asked = [self._names[row] for row in rows[self.open[rows]]]
        return self._record(rows, places[rows]), asked

    def lies_within(self, draw: Draw) -> bool:
        return bool(among(self._digests, draw.predicted, draw.unchecked)[self.open].all())

    def adopt(self, sample: Collection[str]) -> Draw:
        """A draw for a sample that was never recorded: the user's own, or an earlier release's."""
        row_of = {name: row for row, name in enumerate(self._names)}
        rows = np.array([row_of[name] for name in sample if name in row_of], int)
        ours = len(rows) >= _SURELY_OURS and rows.max() < len(row_of) / 2
        rows = np.arange(rows.max() + 1) if ours else rows
        rows = rows[self.open[rows]]
        if not self._labelled[rows].any() and len(rows) * np.mean(self._labelled[self.open]) > 3:
            self.open &= ~self._labelled  # it was drawn among the images that had no label
        start = self.so_far.probability[self.open].max(initial=0)
        places = start + (1 - start) * (np.arange(len(rows)) + 1) / max(self.open.sum(), 1)
        return self._record(rows, places)._replace(brought=not ours)

    def _record(self, rows: np.ndarray, places: np.ndarray) -> Draw:
        sets = (
            self.open & ~self._labelled,
            self.open & self._labelled,
            ~self.open & (self.so_far.probability > 0),
        )
        packed = (pack(self._digests[row] for row in np.flatnonzero(mask)) for mask in sets)
        pictures = self._locator.pictures(self._names[row] for row in rows)
        return Draw(*packed, pictures, places.round(9).tolist())  # type: ignore[call-arg,arg-type]
