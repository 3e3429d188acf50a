"""A part's name with its settings, as in `svm(cost=1)` or `mine:sinkhorn(rate=5)`."""

import ast
import difflib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from ulda_jax._base.errors import UldaError

Factories = Mapping[str, Callable[..., Any]]


def base_name(name: str) -> str:
    """The name without its settings."""
    return name.partition("(")[0].strip()


def is_own(name: str) -> bool:
    """Whether the name, or one among its settings, may point into the user's code."""
    return ":" in name or "\\" in name  # an escape in a setting's text could spell a colon


def split_names(text: str) -> list[str]:
    """Split a flag's list at its commas, except at those among a part's settings.

    Args:
        text: Such as `warp(degrees=5, shift=0),flip`.

    Returns:
        The items, as they were written.
    """
    items: list[str] = []
    for piece in text.split(","):
        if items and items[-1].count("(") > items[-1].count(")"):
            items[-1] += f",{piece}"
        else:
            items.append(piece)
    return items


def settings_of(kind: str, name: str) -> dict[str, Any]:
    """What stands in the brackets. It is parsed, and never run."""
    if "(" not in name:
        return {}
    try:
        call = ast.parse("f" + name[name.index("(") :].strip(), mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            settings = {x.arg: ast.literal_eval(x.value) for x in call.keywords if x.arg}
            if len(settings) == len(call.keywords):
                return settings
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise UldaError(
        f"Cannot read the {kind} '{name}'. Write each setting once, as name=value, where the value "
        "is a number, True, False, None, text in quotes, or a tuple of those."
    )


def resolve(name: str, kind: str = "part", known: Factories | None = None) -> Callable[..., Any]:
    """The factory that a name means. `module:factory` imports it."""
    name, known = base_name(name), known or {}
    if is_own(name):
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UldaError(f"Cannot import the {kind} '{name}': {error}.") from error
    if name not in known:
        close = "".join(f" Did you mean {x}?" for x in difflib.get_close_matches(name, known, 1))
        raise UldaError(
            f"There is no {kind} '{name}'.{close} Choose from {', '.join(known)}, or give "
            "module:factory."
        )
    return known[name]


def build(kind: str, name: str, known: Factories, *arguments: Any, **named: Any) -> Any:
    """Call the name's factory with the name's settings, after what every such factory is given."""
    settings = settings_of(kind, name)
    factory = resolve(name, kind, known)
    if not settings:
        return factory(*arguments, **named)
    parameters = list(inspect.signature(factory).parameters.values())[len(arguments) :]
    taken = {x.name: x for x in parameters if x.name not in {*named, "parent", "name"}}
    for setting, value in settings.items():
        if setting in taken:
            # A user's own factory may take any type, whatever its default.
            default = taken[setting].default
            if is_own(base_name(name)) or type(default) not in (bool, int, float, str, tuple):
                continue
            if (type(value), type(default)) == (int, float):
                settings[setting] = float(value)
            elif type(value) is not type(default):
                raise UldaError(f"In '{name}', {setting} must be like {default!r}, not {value!r}.")
        elif setting in named or all(x.kind != x.VAR_KEYWORD for x in parameters):
            choices = f"It takes {', '.join(taken)}." if taken else "It takes none."
            raise UldaError(f"The {kind} {base_name(name)} has no setting '{setting}'. {choices}")
    return factory(*arguments, **named, **settings)
