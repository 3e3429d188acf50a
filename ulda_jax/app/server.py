"""Serving the app on loopback."""

import html
import logging
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from waitress.server import TcpWSGIServer
from waitress.wasyncore import close_all, loop

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir, write_text
from ulda_jax.app.routes import create_app
from ulda_jax.app.session import Session

_HOST = "127.0.0.1"
_THREADS = 12  # a browser opens six connections, and a label must not wait behind thumbnails


@contextmanager
def serving(session: Session, port: int = 0, proxy: str = "") -> Iterator[str]:
    """Serve the labelling app in the background.

    Args:
        session: What to serve. Its project may be opened later.
        port: The port on 127.0.0.1. With 0 it is the table's last, or else any that is free.
        proxy: The address at which a browser reaches that port through a proxy, in which
            `{port}` stands for the port. On JupyterHub, the hub's own address is enough.

    Returns:
        A context that gives the address to open, and stops the server at its end.
    """
    if not 0 <= port < 2**16:
        raise UldaError(f"A port is 0 to 65535, not {port}.")
    proxy = _proxy_address(proxy)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever requests wait
    # Labels that wait in a browser are kept by port, so the next start takes the same.
    last = cache_dir("app") / f"{session.name}.port"
    with _bound(port, int(last.read_text()) if last.exists() else 0) as listener:
        port, token = listener.getsockname()[1], secrets.token_hex(16)
        with suppress(UldaError):
            write_text(last, str(port))
        root = proxy.replace("{port}", str(port))
        app = create_app(session, token, root)
        channels: dict[int, object] = {}
        settings = {"host": _HOST, "port": port, "threads": _THREADS}
        server = TcpWSGIServer(app, channels, _sock=listener, bind_socket=False, **settings)
        stopping = threading.Event()

        def serve() -> None:
            while not stopping.is_set():
                loop(timeout=1, map=channels, count=1)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"{root or f'http://{_HOST}:{port}'}/{token}/"
        finally:
            server.task_dispatcher.shutdown()  # lets a write that has begun finish
            stopping.set()
            server.pull_trigger()
            thread.join()
            close_all(channels)  # only now, since the trigger is one of them


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """Open an address without putting its token on a command line, which other users can read.

    Args:
        address: From `serving`.

    Returns:
        A context, for as long as which a private page leads there.
    """
    with tempfile.TemporaryDirectory(prefix="ulda_jax-") as folder:
        link = html.escape(address)
        text = (
            f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the app</a>'
        )
        (page := Path(folder, "open.html")).touch(0o600)
        page.write_text(f"<!doctype html>{text}", "utf-8")
        # A text browser would hold this thread until it is closed.
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield


def _proxy_address(given: str) -> str:
    """JupyterHub tells its servers their path, and their host only if it has been told that."""
    prefix = os.environ.get("JUPYTERHUB_SERVICE_PREFIX", "")
    address = given or (prefix and os.environ.get("JUPYTERHUB_PUBLIC_URL", ""))
    if not address:
        return ""
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise UldaError(f"A proxy's address is like https://hub.example.org, not {address}.")
    path = parts.path.rstrip("/")
    if prefix and "/proxy/" not in path and "{port}" not in address:
        path = f"{prefix.rstrip('/')}/proxy/{{port}}"
    return f"{parts.scheme}://{parts.netloc}{path}"


def _bound(port: int, last_port: int) -> socket.socket:
    if not port:
        with suppress(OSError):
            return _bind(last_port)
    try:
        return _bind(port)
    except OSError as error:
        raise UldaError(f"Cannot use port {port}: {error.strerror}. Give another.") from error


def _bind(port: int) -> socket.socket:
    listener = socket.socket()
    try:
        # On Windows SO_REUSEADDR, which waitress would set, takes a port that is in use.
        option = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
        listener.setsockopt(socket.SOL_SOCKET, option, 1)
        listener.bind((_HOST, port))
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener
