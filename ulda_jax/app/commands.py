"""What a page may ask to be done to the labels. Each command is one call of `Project`."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import LABEL, TAG
from ulda_jax.project import Project

_KINDS: dict[str, Any] = dict.fromkeys(["verb", "id", "seen", "old", "new", "action", "list"], str)
_KINDS |= {"age": int | float, "checks": bool, "audit": bool, "answers": dict, "pictures": dict}


def run(project: Project, sent: Any, selection: Callable[[str], list[str]]) -> None:
    """`static/table.js` describes the commands. `selection` gives the images of a list's id."""
    if not _is_command(sent):
        raise UldaError("That is not a command.")
    if sent["id"] in project.record.history.batches:  # it was saved, and the reply was lost
        return
    verb, audit = sent.get("verb"), sent.get("audit", False)
    answers = _as_named_now(project, sent.get("answers", {}), sent.get("pictures", {}))
    if "list" in sent:
        answers = dict.fromkeys(selection(sent["list"]), sent.get("answer"))
    age, seen, checks = sent.get("age", 0), sent.get("seen"), sent.get("checks", False)
    with project.action(sent["id"], age=age, seen=seen, checks=checks):
        if verb == "label":
            project.label(answers, audit=audit, exact=True)
        elif verb == "accept":
            project.accept(answers)
        elif verb == "skip":
            project.skip(answers, audit=audit)
        elif verb == "confirm":
            project.confirm(answers)
        elif verb == "take back":
            project.label(_without_accepted(project, answers or project.answers().events))
        elif verb == "rename":
            project.rename(sent.get("old", ""), sent.get("new", ""))
        elif verb == "undo" and sent.get("action"):
            project.undo(action=sent["action"])
        else:
            raise UldaError("That is not a command.")


def _is_command(sent: Any) -> bool:
    return (
        isinstance(sent, dict)
        and all(isinstance(sent[key], _KINDS[key]) for key in sent.keys() & _KINDS.keys())
        and re.fullmatch("[0-9a-f]{14}", sent.get("id", "")) is not None
        and 0 <= sent.get("age", 0) < 1e9
        and all(map(_is_answer, [sent.get("answer"), *sent.get("answers", {}).values()]))
    )


def _is_answer(answer: Any) -> bool:
    if isinstance(answer, dict):
        return all(isinstance(said, bool | None) for said in answer.values())
    return isinstance(answer, str | None)


def _as_named_now(
    project: Project, answers: dict[str, Any], pictures: dict[str, Any]
) -> dict[str, Any]:
    """An answer is for the picture that the page showed. Those that are gone are left out."""
    names = {path: project.find(path, str(pictures.get(path, ""))) for path in answers}
    if answers and not any(names.values()):
        raise UldaError(f"{next(iter(answers))} is no longer one of the images.")
    return {name: answers[path] for path, name in names.items() if name}


def _without_accepted(project: Project, names: Iterable[str]) -> dict[str, Any]:
    """The answers that take back what was accepted for some images, and nothing else."""
    standing, answers = project.snapshot().standing, dict[str, Any]()
    for name in names:
        if (event := standing.event(name)) and event.accepted:
            tags = {column.removeprefix(TAG): None for column in event.accepted}
            answers[name] = None if LABEL in event.accepted else tags
    return answers
