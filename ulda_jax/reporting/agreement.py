"""How often people who did not see each other's answers gave the same."""

from typing import Any

from ulda_jax import inference
from ulda_jax.importers.cells import AUDIT, answered
from ulda_jax.labelling.snapshot import Snapshot


def agreement(snapshot: Snapshot) -> dict[str, Any]:
    """Empty unless two people answered for some image. Settling a dispute does not change it."""
    authors: dict[str, str] = {}  # of the answers that saw nobody else's
    said: dict[str, dict[str, dict[str, str]]] = {}
    for name, event in snapshot.past():
        if all(authors.get(old) == event.labeller for old in event.replaces):
            authors[event.id] = event.labeller
            if (cells := answered(event.cells)) and not event.accepted and event.origin != AUDIT:
                said.setdefault(name, {})[event.labeller] = cells
    shared = [answers for answers in said.values() if len(answers) > 1]
    if not shared:
        return {}
    pooled = ([pair for x in answers.values() for pair in x.items()] for answers in shared)
    agreed = [len(set(pairs)) == len(dict(pairs)) for pairs in pooled]
    labellers = sorted({labeller for answers in shared for labeller in answers})
    found = {"labellers": labellers, "images": len(shared), "agreed": sum(agreed)}
    if len(labellers) == 2 and not snapshot.standing.tags:
        from sklearn.metrics import cohen_kappa_score  # slow to import

        first, second = ([answers[who]["label"] for answers in shared] for who in labellers)
        found |= (
            {"kappa": float(cohen_kappa_score(first, second))} if len({*first, *second}) > 1 else {}
        )
    return found | inference.accuracy(agreed)._asdict()
