"""Running a command: its flags, its help, and its errors as one line."""

import gc
import io
import logging
import re
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from absl import flags
from tqdm import tqdm

import ulda_jax
from experiments.support import flagfiles, runtime, start
from ulda_jax import UldaError, UldaWarning
from ulda_jax.files import cache_dir


class Command(NamedTuple):
    """`run` gets the flags and what the command line held, and may return an exit status."""

    description: str | None
    define_flags: Callable[[flags.FlagValues], None]
    run: Callable[[flags.FlagValues, flagfiles.Given], int | None]

    def __call__(self, arguments: Sequence[str]) -> int:
        if "--version" in arguments:
            print(f"ulda_jax {ulda_jax.__version__}")
            return 0
        values = flags.FlagValues()
        self.define_flags(values)
        if {"--help", "-h"} & set(arguments):
            print(self._help(values))
            return 0
        with warnings.catch_warnings():
            warnings.simplefilter("default", UldaWarning)
            warnings.showwarning = partial(_show_once, set())
            try:
                start.imports_done()
                given = flagfiles.parse(values, arguments)
                if missing := [f"--{name}" for name in values if values[name].value is None]:
                    raise UldaError(f"Give {' and '.join(missing)}. --help describes the flags.")
                return self.run(values, given) or 0
            except UldaError as error:
                message = str(error)
            except OSError as error:
                cause = error.strerror or str(error).rstrip(".")
                message = f"{error.filename}: {cause}." if error.filename else f"{cause}."
            except KeyboardInterrupt:
                return 130
        tqdm.write(f"Error: {' '.join(message.splitlines())}", file=sys.stderr)
        return 1

    def main(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be beyond its encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        runtime.keep_freed_memory()
        runtime.cache_compilations()
        for name in ("absl", "gcsfs"):  # Orbax and gcsfs log the traceback of what they then raise
            logging.getLogger(name).setLevel(logging.CRITICAL)
        status = self(sys.argv[1:])
        gc.freeze()  # or Python walks all of JAX's objects several times on its way out
        sys.exit(status)

    def _help(self, values: flags.FlagValues) -> str:
        lines = [self.description or "", "", "  --flagfile=FILE", "      More flags, one a line."]
        for name in values:
            default = values[name].default
            shown = flagfiles.format_flags({name: "" if default in (None, []) else default}).strip()
            lines.append(f"  {shown}{'  (required)' if default is None else ''}")
            lines.append(textwrap.indent(textwrap.fill(values[name].help or "", 90), " " * 6))
        return "\n".join([*lines, "  --version", "      Print the version, and do nothing else."])


def _show_once(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    if (text := str(message)) not in shown and not _clears_damaged_program(text):
        shown.add(text)
        tqdm.write(f"Warning: {text}", file=sys.stderr)


def _clears_damaged_program(warning: str) -> bool:
    """JAX keeps what a full disk or a kill cut short, and would warn of it on every later start."""
    named = re.match(r"Error \w+ persistent compilation cache entry for '([\w.]+)'", warning)
    files = list(cache_dir("compiled").glob(f"{named[1]}-*")) if named else []
    for file in files:
        with suppress(OSError):
            file.unlink()
    return bool(files)
