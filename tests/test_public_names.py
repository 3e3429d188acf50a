"""The public names are documented, and the commands need no others."""

import ast
import importlib
import inspect
import re

import pytest

import ulda_jax
from tests.helpers import ROOT

COMMANDS = sorted([*ROOT.glob("experiments/*.py"), *ROOT.glob("experiments/support/*.py")])


def public(module=ulda_jax):
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            yield from public(value)
        elif inspect.isfunction(inspect.unwrap(value)):
            yield name, value
        elif inspect.isclass(value) and value.__module__.startswith("ulda_jax"):
            yield name, value
            for member in vars(value):
                method = getattr(value, member, None)
                ours = getattr(method, "__module__", "") == value.__module__
                if not member.startswith("_") and callable(method) and ours:
                    yield f"{name}.{member}", method


def faults(value):
    text = inspect.getdoc(value) or ""
    if not text:
        yield "a docstring"
    if inspect.isclass(value):
        return
    signature = inspect.signature(value)
    arguments = text.partition("Args:")[2]
    for name in signature.parameters.keys() - {"self"}:
        if not re.search(rf"^\s+(\w+, )*\**{name}(, \w+)*:", arguments, re.M):
            yield name
    if signature.return_annotation not in (None, "None") and not re.search(
        "Returns:|Yields:", text
    ):
        yield "its result"


def test_every_public_docstring_gives_the_arguments_and_the_result():
    assert not {name: lacking for name, value in public() if (lacking := list(faults(value)))}


@pytest.mark.parametrize("script", COMMANDS, ids=lambda path: path.name)
def test_commands_import_public_names_alone(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ulda_jax"):
            assert node.module.count(".") <= 1
            assert "._" not in node.module
            names = {x.name for x in node.names} - {"__version__"}
            assert names <= set(importlib.import_module(node.module).__all__)
