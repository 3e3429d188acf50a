"""Writes api.md from the docstrings of the public names: `python docs/write_api.py`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ulda_jax

PAGE = Path(__file__).with_name("api.md")
_INTRODUCTION = """# API reference

`docs/write_api.py` writes this page from the docstrings, whose examples run as tests.
[From Python](guide.md) is the overview."""


def _prose(docstring: str | None) -> str:
    """Examples become code blocks, and the entries of `Args:` and its like become a list."""
    text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", docstring or "", flags=re.M)
    text = re.sub(r"^(Args|Attributes|Returns):$", r"\1:\n", text, flags=re.M)
    return re.sub(r"^    (\w+): ", r"- `\1`: ", text, flags=re.M)


def _signature(node: ast.FunctionDef) -> str:
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return f"{node.name}({re.sub('^(self|cls)(, )?', '', ast.unparse(node.args))}){returns}"


def _entry(name: str, value: Any) -> Iterator[str]:
    node = ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(value)))).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    yield f"### {name}"
    if isinstance(node, ast.FunctionDef):
        yield f"```python\n{_signature(node)}\n```"
    elif name == "Config":
        yield f"{ast.get_docstring(node)} `ulda train --help` lists the fields."
        return
    elif fields := [ast.unparse(x) for x in node.body if isinstance(x, ast.AnnAssign)]:
        yield "\n".join(["```python", *(x for x in fields if not x.startswith("_")), "```"])
    yield _prose(ast.get_docstring(node))
    for member in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
            is_property = any("property" in ast.unparse(x) for x in member.decorator_list)
            heading = member.name if is_property else _signature(member)
            if docstring := ast.get_docstring(member):
                yield f"`{name}.{heading}`\n\n{_prose(docstring)}"


def _constant(name: str, value: Any) -> Iterator[str]:
    """A type or a setting, which has no docstring. A table is shown by its keys."""
    shown = f"{{{', '.join(f'{key!r}: …' for key in value)}}}" if isinstance(value, dict) else value
    yield from (f"### {name}", f"```python\n{name} = {shown}\n```")


def _section(module: Any) -> Iterator[str]:
    yield from (f"## {module.__name__}", _prose(module.__doc__))
    for name in sorted(module.__all__):
        value = getattr(module, name)
        if inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)):
            yield from _entry(name, value)
        elif not inspect.ismodule(value):
            yield from _constant(name, value)


def page() -> str:
    public = (getattr(ulda_jax, name) for name in ulda_jax.__all__)
    modules = [ulda_jax, *filter(inspect.ismodule, public)]
    parts = [_INTRODUCTION, *(part for module in modules for part in _section(module))]
    return "\n\n".join(part.strip() for part in parts if part.strip()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
