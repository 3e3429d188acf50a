"""The real server, in this process or as the command."""

import socket
from contextlib import contextmanager

from tests import helpers
from ulda_jax import Project
from ulda_jax.app import Session, serving
from ulda_jax.importers.tables import read_table


@contextmanager
def app_on(images, model, table, port=0, proxy="", **options):
    """Yields the address. It spares each test the command's imports."""
    session = Session(images, table)
    with serving(session, port, proxy) as address:
        project = Project(images, table, model=model, **options)
        with session.working_on(project):
            yield address


@contextmanager
def command(*arguments, **options):
    """Yields the process and the address that it prints first."""
    with helpers.start("label", ["--nobrowser", *arguments], **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def on_disk(table, audit=False):
    return {row.path: row.label for row in read_table(table) if row.label and row.audit == audit}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
