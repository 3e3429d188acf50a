"""Each class's share of the folder and of its groups, by prediction-powered inference."""

from collections import Counter

import numpy as np

from ulda_jax import inference
from ulda_jax.importers.cells import as_answer
from ulda_jax.importers.corrections import UNKNOWN
from ulda_jax.inference.stratified import CUTS
from ulda_jax.labelling import trees
from ulda_jax.reporting.accuracy import Figure, figure, strata_of
from ulda_jax.reporting.evidence import Evidence, Table

# The audit's images are sorted into strata by other fits than the rest are. That adds a little
# noise, which shows in the whole folder's narrow intervals and not in a group's.
_STRETCH = 1.1


def names_in(table: Table) -> list[str]:
    """The classifier's classes or tags, then any that only the labels have."""
    standing, classes = table.snapshot.standing, table.classifier.classes
    others = (
        standing.tags if table.tags else {*map(as_answer, (e.cells for e in table.events.values()))}
    )
    return classes + sorted(set(others) - set(classes))


def counts(table: Table) -> list[dict[str, int]]:
    """The rows that the table gives each class or tag: in all, and then in each group."""
    names = names_in(table) + [UNKNOWN] * table.unknown
    found = [dict.fromkeys(names, 0) for _ in range(1 + len(table.titles))]
    for (group, label), count in Counter(
        zip(table.groups.tolist(), table.said, strict=True)
    ).items():
        for name in label if table.tags else [label]:
            for section in (0, 1 + group) if table.titles else (0,):
                found[section][name] += count
    return found


def shares(evidence: Evidence) -> list[dict[str, Figure]]:
    """For the whole folder, and then for each group."""
    table, names = evidence.table, names_in(evidence.table)
    branches = set() if table.tags else trees.branches(names)
    leaves, estimator = (
        [name for name in names if name not in branches],
        _Estimator(evidence, branches),
    )
    sizes, values, bounds = np.bincount(table.groups), {}, {}
    estimates = {name: estimator.counts(name) for name in [*leaves, *sorted(branches)]}
    # The classes of the unanswered rows must add up to those rows.
    total = np.sum([estimates[name][1] for name in leaves], axis=0)
    scale = 1.0 if table.tags else np.bincount(table.groups, estimator.blank) / total.clip(1e-12)
    for name, (known, rest, *bounds[name]) in estimates.items():  # type: ignore[assignment]
        values[name] = known + scale * rest
    for name in branches:
        values[name] = np.sum(
            [values[leaf] for leaf in leaves if trees.is_under(leaf, name)], axis=0
        )
    sizes = np.r_[sizes.sum(), sizes]
    found = {
        x: np.array([np.r_[values[x].sum(), values[x]], *bounds[x]]).T / sizes[:, None]
        for x in estimates
    }
    for name, figures in found.items():
        value, low, high = figures[0]
        known = min(low, estimates[name][0].sum() / sizes[0])
        figures[0, 1] = max(value - _STRETCH * (value - low), known)
        figures[0, 2] = value + _STRETCH * (high - value)
    order = sorted(found) if branches else names
    return [
        {name: figure(*found[name][at]) for name in order} for at in range(1 + len(table.titles))
    ]


class _Estimator:
    def __init__(self, evidence: Evidence, branches: set[str]) -> None:
        self._evidence, self._table, self._sample = evidence, evidence.table, evidence.sample
        self._levels = strata_of(self._sample) * (len(CUTS) + 1)
        self._truth, self._stored = (
            _Answers(evidence.truth),
            _Answers({row: as_answer(e.cells) for row, e in evidence.stored(self._sample).items()}),
        )
        self.blank = ~self._table.mask(evidence.truth)
        self._within = (
            {name: evidence.chances(name) for name in branches & {*self._truth.distinct}}
            if branches
            else {}
        )
        self._leaves = {
            name: sum(trees.is_under(x, name) for x in names_in(self._table) if x not in branches)
            for name in self._within
        }

    def counts(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """By group, the known and the estimated count. Then bounds, the whole folder's first."""
        table, drawn = self._table, self._sample.drawn
        answers, chances = self._truth.column(name, len(drawn)), self._evidence.chances(name)
        stored = self._stored.column(name, len(drawn))
        # An accepted or imported label is as good a hint as the model's.
        hints = np.where(np.isnan(stored), chances, (stored + chances) / 2)
        strata = self._levels + np.digitize(hints, CUTS, right=True)
        rates = inference.unanswered_rates(answers, drawn, hints, strata, table.groups)
        known = np.nan_to_num(answers)
        for branch in self._within.keys() & trees.ancestors(name):  # the model shares those out
            vague = self._truth.rows[self._truth.answers == branch]
            known[vague] = (chances[vague] + 1e-9) / (
                self._within[branch][vague] + 1e-9 * self._leaves[branch]
            )
        rest = np.bincount(table.groups, rates * (np.isnan(answers) if table.tags else self.blank))
        ends = [inference.unanswered_bounds(answers, drawn, strata, x) for x in table.partitions]
        yes = np.bincount(table.groups, answers == 1)
        low, high = (
            np.resize(np.concatenate(x), 1 + len(yes)) + np.r_[yes.sum(), yes]
            for x in zip(*ends, strict=True)
        )
        return np.bincount(table.groups, known), rest, low, high


class _Answers:
    """Some rows' answers, to be read one class or tag at a time."""

    def __init__(self, answers: dict[int, object]) -> None:
        self.rows, self.answers = (
            np.array(list(answers), int),
            np.array(list(answers.values()), object),
        )
        keys = [tuple(x.items()) if isinstance(x, dict) else x for x in answers.values()]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.distinct, self._which = list(numbers), np.array([numbers[key] for key in keys], int)

    def column(self, name: str, size: int) -> np.ndarray:
        """1, 0, or NaN where a row has no answer, or one that leaves it open."""

        def says(answer: object) -> float:
            if isinstance(answer, tuple):
                return dict(answer).get(name, np.nan)
            if trees.is_under(str(answer), name):
                return 1.0
            return np.nan if trees.is_under(name, str(answer)) else 0.0

        found = np.full(size, np.nan, np.float32)
        found[self.rows] = np.array([says(answer) for answer in self.distinct], np.float32)[
            self._which
        ]
        return found
