"""Label images in a browser, check the predictions, and take them away.

ulda label --images=photos
"""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import Project, UldaError
from ulda_jax.app import Session, opened_in_browser, serving
from ulda_jax.files import as_path, check_writable

_TABLE = "labels.csv"


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "images", None, "A folder, or a zip or tar archive.")
    text = f"The .csv table to keep up to date. Default: {_TABLE}. The labels of any further table,"
    options.define_repeated(values, "labels", f"{text} or of a folder per class, are copied in.")
    options.define_project(values)
    options.define(values, "tags", (), "Ask yes or no for each of these, in place of one class.")
    options.define(values, "seed", 0, "Decides the tuning, the suggestions and the audit.")
    text = "The port on 127.0.0.1. Default: the last one for this table, or any that is free."
    options.define(values, "port", 0, text)
    text = "On JupyterHub, the hub's address. Behind another proxy, the address that leads to the "
    options.define(values, "proxy", "", text + "port, in which {port} stands for its number.")
    options.define(values, "browser", True, "Open the address in a browser.")
    options.define_model(values)
    options.define_relearn(values)
    options.define(values, "head", "auto", "The classifier.")


def run(values: flags.FlagValues, _: Given) -> None:
    sources = [as_path(source) for source in values.labels]
    table = next((s for s in sources if s.suffix.lower() in (".csv", ".tsv")), Path(_TABLE))
    check_writable(table)
    # A shell ignores it for a command that it starts in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session = Session(values.images, table)
    with serving(session, values.port, values.proxy) as address, ExitStack() as held:
        print(address, flush=True)
        if "JUPYTERHUB_SERVICE_PREFIX" in os.environ and "/proxy/" not in address:
            print("To open it through JupyterHub, add --proxy=https://YOUR.HUB.", flush=True)
        if values.browser:
            held.enter_context(opened_in_browser(address))
        try:
            project = _open(values, session, [table, *(s for s in sources if s != table)])
            with session.working_on(project), suppress(KeyboardInterrupt):
                print(f"Each label is saved in {table} at once. Press Ctrl+C to stop.", flush=True)
                while True:
                    time.sleep(3600)  # on Windows, Ctrl+C ends no other wait
        except (UldaError, OSError) as error:
            session.fail(str(error), expect_a_page=values.browser)
            raise


def _open(values: flags.FlagValues, session: Session, labels: Sequence[Path]) -> Project:
    if not as_path(values.images).exists():  # before a model is downloaded
        raise UldaError(f"{values.images} does not exist.")
    session.report("Loading the model")
    model = options.classifier_or_model(values)
    session.report("Finding the images")
    return Project(
        values.images,
        labels,
        model=model,
        seed=values.seed,
        head=values.head,
        tags=values.tags,
        progress=session.report,
        **options.project_options(values),
    )


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    try:
        command.main()
    except SystemExit as ending:
        # A request may still be computing, and Python's tidying up would abort within it.
        sys.stdout.flush()
        os._exit(ending.code if isinstance(ending.code, int) else int(bool(ending.code)))
