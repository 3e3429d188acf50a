"""Who may use the app, and what it remembers of a table from one start to the next."""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import append_text, cache_dir, in_bucket, write_text


class Access:
    """The address of one table's app is /HOME/TOKEN/.

    The token is new at each start. It follows from a public salt and a secret that open pages
    hold and never send, so they carry on after a restart while an old address opens nothing.
    All this is kept in the cache, where only the user can read it. Losing it loses no label.
    """

    def __init__(self, table: Path) -> None:
        name = os.fsencode(table if in_bucket(table) else table.resolve())
        self._folder = cache_dir("app") / hashlib.sha256(name).hexdigest()[:32]
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.secret = self._read("secret") or secrets.token_hex(32)
        self._write("secret", self.secret)
        self.salt = secrets.token_hex(16)
        self.home = self._signed("home")[:8]
        self.port = int(self._read("port") or 0)
        self._done = set(self._read("done").split())

    @property
    def token(self) -> str:
        """This start's token. It holds for one port, so a program on the old one learns nothing."""
        return self._signed(f"{self.port} {self.salt}")[:32]

    def listen_on(self, port: int) -> None:
        """Note the port, so that the next start is where the open pages look for it."""
        self.port = port
        self._write("port", str(port))

    def is_done(self, name: str) -> bool:
        """Whether a change has been saved before, or a notice dismissed."""
        return name in self._done

    def mark_done(self, name: str, *, lasting: bool) -> None:
        """What is `lasting` is remembered at later starts too."""
        self._done.add(name)
        if lasting:
            with suppress(UldaError, OSError):  # the labels themselves are safe
                append_text(self._folder / "done", f"{name}\n")

    def _signed(self, text: str) -> str:
        return hmac.new(self.secret.encode(), text.encode(), "sha256").hexdigest()

    def _read(self, name: str) -> str:
        file = self._folder / name
        return file.read_text("utf-8") if file.exists() else ""

    def _write(self, name: str, text: str) -> None:
        write_text(self._folder / name, text)
