"""Label images in a browser, check the predictions, and take them away.

python -m experiments.label --images=photos
"""

import signal
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars
from experiments.support.flagfiles import Given
from ulda_jax._base.errors import UldaError
from ulda_jax.app.opening import claimed, open_book
from ulda_jax.app.project import Project
from ulda_jax.app.server import serving
from ulda_jax.app.session import Session
from ulda_jax.images.folders import scan
from ulda_jax.labelling.head_fits import AUTO, check_head

_TABLE = "labels.csv"


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "images", None, "A folder, or a zip or tar archive.")
    text = f"The .csv table to keep up to date. Default: {_TABLE}. The labels of any further table,"
    options.define_repeated(values, "labels", f"{text} or of a folder per class, are copied in.")
    options.define(values, "tags", (), "Ask yes or no for each of these, in place of one class.")
    options.define(values, "port", 0, "The port on 127.0.0.1. Default: any that is free.")
    options.define(values, "browser", True, "Open the address in a browser.")
    options.define_model(values)
    options.define(values, "head", AUTO, "The classifier.")


def run(values: flags.FlagValues, _: Given) -> None:
    check_head(values.head)
    sources = [Path(source).expanduser() for source in values.labels]
    table = next((s for s in sources if s.suffix.lower() == ".csv"), Path(_TABLE))
    others = [source for source in sources if source != table]
    # A shell ignores it for a command that it starts in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session = Session(values.images)
    with claimed(table), serving(session, values.port) as address:
        print(address, flush=True)
        if values.browser:  # a text browser would hold this thread until it is closed
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        try:
            project = session.project = _load(values, session, table, others)
        except (UldaError, OSError) as error:
            session.fail(str(error), expect_a_page=values.browser)
            raise
        print(f"Each label is saved in {table} at once. Press Ctrl+C to stop.", flush=True)
        with suppress(KeyboardInterrupt):
            project.book.follow_until(threading.Event())
        project.book.follow()


def _load(
    values: flags.FlagValues, session: Session, table: Path, others: Sequence[Path]
) -> Project:
    bars = Bars()

    def progress(task: str, done: int, total: int) -> None:
        bars(task, done, total)
        session.report(task, done, total)

    session.report("Finding the images")
    folder = scan(values.images)
    book = open_book(table, folder, others, values.tags)
    session.report("Loading the model")
    model = options.model_from(values)
    session.report("Reading the images")
    return Project(model, folder, book, values.head, progress)


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
