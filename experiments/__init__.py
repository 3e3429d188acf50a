"""The commands. Run one as `ulda NAME` or `python -m experiments.NAME`."""

import sys

from experiments.support import start

# Under `python -m experiments.NAME`, no other code of ours runs before the command's slow imports.
if sys.argv[:1] == ["-m"] and start.is_command(sys.orig_argv[-len(sys.argv)]):
    start.prepare_process()
