"""How many of a table's rows are right, and which to check so that enough are."""

import math
from collections import Counter
from typing import Any

import numpy as np

from ulda_jax import inference
from ulda_jax.labelling import trees
from ulda_jax.record.draws import Sample, among
from ulda_jax.reporting.evidence import Evidence

Figure = dict[str, float]

CONFIDENCE = 0.9  # that a target is reached
_DOUBT_CUTS = (0.05, 0.2, 0.5)
# A fold's fit is not quite the table's. It errs more, so the interval's hopeful side grows most.
_STRETCH_DOWN, _STRETCH_UP = 1.2, 1.05
_TYPICAL_WIDTH = 1.4  # of an accuracy's interval, times the root of the sample's size


def figure(value: float, low: float, high: float) -> Figure:
    value = float(np.clip(value, 0, 1))
    return {
        "value": value,
        "low": max(min(float(low), value), 0.0),
        "high": min(max(float(high), value), 1.0),
    }


def strata_of(sample: Sample) -> np.ndarray:
    return np.unique(sample.probability.round(6), return_inverse=True)[1]


class Accuracy:
    """The sample estimates the reference fit's errors. Those that people have found are known."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._table = evidence, evidence.table
        starts = range(evidence.start, len(evidence.draws))
        # Earlier draws add answers, but all that was labelled between them loosens their word.
        self._sample = min(map(evidence.sample_from, starts), key=self._expected_width)
        self._labels = evidence.measured(self._sample)
        self._doubt = evidence.doubt(self._labels)
        # Most errors lie among the doubtful rows, whose number is known.
        levels = strata_of(self._sample) * (len(_DOUBT_CUTS) + 1)
        self._strata = levels + np.digitize(self._doubt, _DOUBT_CUTS)

    def of_rows(self, depth: int = 0, predicted: bool = False) -> list[Figure | None]:
        """For the whole table and then each group, or for the rows that are still `predicted`."""
        table, sample, evidence = self._table, self._sample, self._evidence
        rows = table.predicted if predicted else np.ones(len(table.names), bool)
        rest, errors = rows & ~table.checked, evidence.errors(self._labels, depth)
        kinds = 2 * table.groups + sample.unchecked
        rates = inference.unanswered_rates(errors, sample.drawn, self._doubt, self._strata, kinds)
        rates = np.where(np.isnan(errors), rates, errors) * rest
        # The errors of rows that were fitted for being chosen tell nothing of the fit without them.
        errors[self._between(sample)] = np.nan
        domain = ~sample.unchecked | rest if predicted else rows
        aside = domain & ~rest & np.isnan(errors)
        changed, found = rest & self._changed(sample, self._labels, depth), []
        for groups in table.partitions[: 1 if predicted else None]:
            count = groups.max() + 1
            inside = np.where(domain & ((sample.probability > 0) | rest), groups, count)
            low, high = (
                x[:count]
                for x in inference.unanswered_bounds(errors, sample.drawn, self._strata, inside)
            )

            def total(values: np.ndarray, groups: np.ndarray = groups) -> np.ndarray:
                return np.bincount(groups, values, groups.max() + 1)

            known = total(rest & (errors == 1))
            value = (total(rates) - known).clip(low, high)
            low = (value - _STRETCH_DOWN * (value - low)).clip(0)
            high = value + _STRETCH_UP * (high - value)
            low = (low + known - total(aside & (sample.probability > 0)) - total(changed)).clip(0)
            high = np.minimum(high + known + total(changed), total(rest))
            measured = (total(domain & sample.drawn) > 0) | (total(rest) == 0)
            figures = 1 - np.array([total(rates), high, low]) / total(rows).clip(1)
            found += [
                figure(*x) if ok and size else None
                for x, ok, size in zip(figures.T, measured, total(rows), strict=True)
            ]
        return found

    def summary(self) -> dict[str, Any]:
        """Recalls and confusions, before the audit put them right. A missing answer may be any."""
        evidence, tags = self._evidence, self._table.tags
        drawn, labels = (
            np.flatnonzero(evidence.sample.drawn).tolist(),
            evidence.measured(evidence.sample),
        )
        pairs = [(evidence.truth[row], labels[row]) for row in drawn if row in evidence.truth]
        size, missing = len(pairs), len(drawn) - len(pairs)
        if tags:
            said = (
                (tag, truth[tag], tag in label)
                for truth, label in pairs
                for tag in tags
                if tag in truth
            )
            pairs = [
                (f"{t}: {'yes' if a else 'no'}", f"{t}: {'yes' if b else 'no'}") for t, a, b in said
            ]
        counts, recalls = (
            Counter((true, true if trees.is_under(x, true) else x) for true, x in pairs),
            {},
        )
        for name, total in sorted(Counter(true for true, _ in pairs).items()):
            right = counts[name, name]
            hits = np.repeat([1, 0, np.nan], [right, total - right, missing])
            recalls[name] = {"right": right, "of": total} | inference.accuracy(hits)._asdict()
        confusions = [
            {"true": true, "predicted": label, "count": count}
            for (true, label), count in counts.most_common()
            if true != label
        ]
        return {"size": size, "unanswered": missing, "recalls": recalls, "confusions": confusions}

    def changed_rows(self) -> int:
        return int(np.sum(self._changed(self._sample, self._labels) & ~self._table.checked))

    def to_check(self, target: float) -> tuple[list[int], int]:
        """The rows to check, the least sure first, and how many twice the audit would leave."""
        table, sample = self._table, self._sample.even(~self._table.checked)
        inside = np.flatnonzero(sample.probability > 0)
        order = inside[np.argsort(-self._doubt[inside], kind="stable")]
        places = np.flatnonzero(sample.drawn[order])
        right = 1 - self._evidence.errors(self._labels)[order[places]]
        allowed = math.floor((1 - target) * len(table.names) + 1e-9)
        # The audit says nothing of a row that it could not draw, or whose label has changed since.
        first = np.flatnonzero((sample.probability == 0) | self._changed(sample, self._labels))

        def queue(times: int) -> list[int]:
            some = np.tile(places, times), np.tile(right, times)
            count = inference.rows_to_check(len(order), *some, allowed, confidence=CONFIDENCE)
            rows = dict.fromkeys([*first.tolist(), *order[:count].tolist()])
            open_ = [row for row in rows if not table.checked[row]]
            return open_[: max(int(np.sum(~table.checked)) - allowed, 0)]

        return queue(1), len(queue(2 if 2 * len(places) <= len(order) else 1))

    def _between(self, sample: Sample) -> np.ndarray:
        """Rows that were answered between two of the draws, for reasons of the user's own."""
        digests = self._evidence.digests
        drawn = {digests[row] for row in np.flatnonzero(sample.drawn)}
        chosen = among(digests, self._evidence.draws[-1].draw.answered) & (sample.probability > 0)
        return chosen & [digest not in drawn for digest in digests]

    def _changed(self, sample: Sample, labels: np.ndarray, depth: int = 0) -> np.ndarray:
        changed = (labels != self._table.said) & (sample.probability > 0)
        for row in np.flatnonzero(changed) if depth else ():
            changed[row] = trees.at_depth(labels[row], depth) != trees.at_depth(
                self._table.said[row], depth
            )
        return changed

    def _expected_width(self, sample: Sample) -> float:
        """It does not look at the errors, or the choice would favour a lucky sample."""
        rest, inside = ~self._table.checked, sample.probability > 0
        changed = self._changed(sample, self._evidence.measured(sample)) & rest
        sampling = _TYPICAL_WIDTH * inside.sum() / max(sample.drawn.sum(), 1e-9) ** 0.5
        unmeasured = np.sum(rest & ~inside) + self._between(sample).sum() + 2 * changed.sum()
        return float(sampling + unmeasured) if sample.drawn.any() else np.inf
