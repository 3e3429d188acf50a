"""News for the user, each with an id by which it stays dismissed."""

import hashlib
from typing import Any

from ulda_jax.labelling.project import Project

_REMEDIES = {"restored": "Take them out again", "erased": "Put them back"}


def notices(project: Project) -> list[dict[str, Any]]:
    found = [
        {"id": _id(notice.id, notice.text), "text": notice.text, "remedy": _REMEDIES.get(kind)}
        for kind, notice in project.labels.notices.items()
    ]
    if skipped := project.features.unreadable:
        name, reason = next(iter(skipped.items()))
        text = f"Files left out: {len(skipped):,}, such as {name} ({reason}). "
        found.append({"id": _id("skipped", name), "text": text + "The predictions name each."})
    if missing := project.labels.missing():
        text = f"Labelled images that are gone: {len(missing):,}, such as {missing[0]}. "
        found.append({"id": _id(*missing), "text": text + "Their rows are kept, and not fitted."})
    return found


def remedy(project: Project, notice_id: str) -> None:
    """Take back what a notice tells of."""
    for notice in project.labels.notices.values():
        if _id(notice.id, notice.text) == notice_id:
            project.labels.repeat(notice.reverse)


def _id(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]
