"""The real server, in this process or as the command."""

import threading
from contextlib import contextmanager

from tests import helpers
from ulda_jax import load_model
from ulda_jax._base.progress import silent
from ulda_jax.app.opening import open_book
from ulda_jax.app.project import Project
from ulda_jax.app.server import serving
from ulda_jax.app.session import Session
from ulda_jax.images.folders import scan


@contextmanager
def app_on(images, model, table, tags=()):
    """Yields the address. It spares each test the command's imports."""
    folder, session, stop = scan(images), Session(str(images)), threading.Event()
    book = open_book(table, folder, [], tags)
    session.project = Project(load_model(model), folder, book, "auto", silent)
    follower = threading.Thread(target=book.follow_until, args=(stop,))
    with serving(session, 0) as address:
        follower.start()
        try:
            yield address
        finally:
            stop.set()
            follower.join()


@contextmanager
def command(*arguments, **options):
    """Yields the process and the address that it prints first."""
    with helpers.start("label", ["--nobrowser", *arguments], **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()
