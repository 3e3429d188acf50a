"""Reading flags from the command line and from flag files, as people write them."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags

from ulda_jax import UldaError
from ulda_jax.files import local_copy
from ulda_jax.importers import read_text

RECIPES = Path(__file__).parent.parent / "flags"
_LINE = re.compile(
    r"""--?(?P<name>\w[\w-]*)
        (?:(?:\s*=\s*|\s+(?!\#))
           (?:"(?P<double>(?:[^"]|"")*)"|'(?P<single>(?:[^']|'')*)'
             |(?P<bare>(?!["'\#])(?:(?!\s+(?:\#|--)).)*)))?
        (?:\s+\#.*)?""",
    re.VERBOSE,
)


class Setting(NamedTuple):
    name: str
    value: str | None
    origin: str  # what to quote in an error


class Given(NamedTuple):
    """What the command line itself held."""

    files: list[Path]
    flags: set[str]


def parse(values: flags.FlagValues, arguments: Sequence[str]) -> Given:
    """Set `values`, later flags over earlier ones."""
    given = Given([], set())
    for setting in _from_arguments(values, arguments):
        if setting.name == "flagfile":
            given.files.append(_find(setting, []))
            for inner in _from_file(given.files[-1], []):
                _apply(values, inner)
        else:
            given.flags.add(_apply(values, setting))
    values.mark_as_parsed()
    return given


def format_flags(settings: Mapping[str, object]) -> str:
    """The text of a flag file that gives these values back."""
    lines = []
    for name, value in settings.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        if "".join(text.splitlines()) != text:
            raise UldaError(f"--{name} cannot hold a line break.")
        if re.search(r"""[\s#"'“”‘’]|^--""", text):
            quote = "'" if '"' in text and "'" not in text else '"'
            text = quote + text.replace(quote, 2 * quote) + quote  # doubled, as in CSV
        lines.append(f"--{name}={text}\n")
    return "".join(lines)


def _from_arguments(values: flags.FlagValues, arguments: Sequence[str]) -> Iterator[Setting]:
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not re.match(r"--?\w", argument):
            raise UldaError(f"Unexpected argument '{argument}'. Write flags as --name=value.")
        name, equals, value = argument.lstrip("-").partition("=")
        name = name.replace("-", "_")
        takes_value = name == "flagfile" or (name in values and not values[name].boolean)
        if not equals and takes_value and remaining and not remaining[0].startswith("--"):
            equals, value = "=", remaining.pop(0)
        yield Setting(name, value if equals else None, f"'{argument}'")


def _find(setting: Setting, including: list[Path]) -> Path:
    """Beside the file that names it, then as typed, then among the recipes."""
    name = local_copy(setting.value or "")
    for folder in [*(file.parent for file in including[-1:]), Path(), RECIPES]:
        if (folder / name).is_file() and (folder / name).resolve() not in including:
            return (folder / name).resolve()
    if any(file.name == name.name for file in including):
        raise UldaError(f"{setting.origin}: the flag file includes itself.")
    recipes = sorted(path.name for path in RECIPES.glob("*.flags"))
    close = difflib.get_close_matches(name.name, recipes, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The recipes are: {', '.join(recipes)}."
    raise UldaError(f"{setting.origin}: there is no such flag file. {hint}")


def _from_file(path: Path, including: list[Path]) -> Iterator[Setting]:
    for number, raw in enumerate(read_text(path, "Save it as UTF-8.").splitlines(), start=1):
        line = raw.strip()
        if not line or line.startswith(("#", "//")):
            continue
        origin = f"{path}, line {number}, '{line}'"
        match = _LINE.fullmatch(line)
        quoted = match and match.lastgroup in ("double", "single")
        if not quoted and re.search("[=\\s][“”‘’]", line.partition(" #")[0]):
            raise UldaError(f"{origin}: use straight quotes.")
        if not match or (match["bare"] or "").startswith("--"):
            raise UldaError(f"{origin}: expected one --name=value on the line.")
        value = match["bare"]
        for kind, quote in (("double", '"'), ("single", "'")):
            value = value if match[kind] is None else match[kind].replace(2 * quote, quote)
        setting = Setting(match["name"].replace("-", "_"), value, origin)
        if setting.name == "flagfile":
            yield from _from_file(_find(setting, [*including, path]), [*including, path])
        else:
            yield setting


def _apply(values: flags.FlagValues, setting: Setting) -> str:
    """Returns the flag's name."""
    name, value, origin = setting
    if value is None and name.startswith("no") and name[2:] in values and values[name[2:]].boolean:
        name, value = name[2:], "false"
    if name not in values:
        close = "".join(f" Did you mean --{x}?" for x in difflib.get_close_matches(name, values, 1))
        raise UldaError(f"{origin}: there is no flag --{name}.{close}")
    if value is None and not values[name].boolean:
        raise UldaError(f"{origin}: --{name} needs a value.")
    try:
        # As text: a Path would tidy values that are not paths.
        values[name].parse("true" if value is None else os.path.expanduser(value))  # noqa: PTH111
    except flags.Error as error:
        raise UldaError(f"{origin}: {error}.") from error
    return name
