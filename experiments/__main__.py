"""`ulda`: choosing a command by its name."""

import ast
import difflib
import runpy
import sys

import ulda_jax
from experiments.support import start


def _usage() -> str:
    lines = ["Usage: ulda COMMAND [--FLAG=VALUE ...]", "", "Commands:"]
    for name, file in start.commands().items():
        described = ast.get_docstring(ast.parse(file.read_bytes())) or ""  # an import is slow
        lines.append(f"  {name:<11}{described.splitlines()[0]}")
    ending = "`ulda COMMAND --help` lists its flags, and `ulda --version` gives the version."
    return "\n".join([*lines, "", ending])


def main() -> None:
    name = sys.argv[1] if sys.argv[1:] else "--help"
    if name == "--version":
        return print(f"ulda_jax {ulda_jax.__version__}")
    if name in ("--help", "-h", "help"):
        return print(_usage())
    if name not in start.commands():
        close = "".join(
            f" Did you mean {x}?" for x in difflib.get_close_matches(name, start.commands(), 1)
        )
        sys.exit(f"Error: There is no command '{name}'.{close} `ulda --help` lists them.")
    start.prepare_process()
    del sys.argv[1]
    runpy.run_module(f"experiments.{name}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
