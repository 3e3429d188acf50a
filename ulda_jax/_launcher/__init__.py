"""The console script `ulda`.

The commands are in the package `experiments`, a name that many users give to a folder of their own.
So this folder, which holds only a pointer to ours, is put first on the path.
"""

import importlib
import os
import sys
from pathlib import Path


def main() -> None:
    """Run the command that the arguments name. Processes that it starts find the same modules."""
    here = str(Path(__file__).parent)
    sys.path.insert(0, here)
    others = [x for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x not in ("", here)]
    os.environ["PYTHONPATH"] = os.pathsep.join([here, *others])
    os.environ["PYTHONSAFEPATH"] = "1"  # or `python -m` would look in the current folder first
    importlib.import_module("experiments.__main__").main()
