"""The real server, in this process or as the command."""

import http.client
import json
import secrets
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from tests import helpers
from ulda_jax import Project
from ulda_jax.app import Session, serving
from ulda_jax.images.folders import scan
from ulda_jax.importers.tables import read_table
from ulda_jax.record.record import Record


@contextmanager
def app_for(project, port=0, proxy=""):
    """Yields the address. It spares each test the command's imports."""
    session = Session(project.folder.path, project.record.path)
    with serving(session, port, proxy) as address, session.working_on(project):
        yield address


def app_on(images, model, table, port=0, proxy="", **options):
    return app_for(Project(images, table, model=model, **options), port, proxy)


@contextmanager
def command(*arguments, **options):
    """Yields the process and the address that it prints first."""
    with helpers.start("label", ["--nobrowser", *arguments], **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def on_disk(table):
    return {row.path: row.label for row in read_table(table) if row.label}


def events(images, table):
    """The answers that stand, as another program finds them."""
    return Record(scan(images), table).answers().events


def fetch(address, path, body=None, **headers):
    """`path` follows the token, unless it starts with a slash. A `body` of bytes goes as it is."""
    address = urlsplit(address)
    target = path if path.startswith("/") else address.path + path
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    headers |= {"Content-Type": "application/json"}
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("GET" if body is None else "POST", target, content, headers)
        with connection.getresponse() as response:
            return response.status, response.read()


def ask(address, path, body=None):
    status, content = fetch(address, path, body)
    assert status == 200, content
    return json.loads(content)


def sent(verb, answers=(), **details):
    """A command, as a page sends it."""
    return {"id": secrets.token_hex(7), "verb": verb, "answers": dict(answers)} | details
