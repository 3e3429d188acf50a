"""A label table and its history on disk. This is the only part of the record that writes."""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ulda_jax._base.errors import UldaError, UnsavedError, warn
from ulda_jax._base.files import append_text, atomic, copy_permissions, in_bucket, parse_versioned
from ulda_jax._base.locks import locked
from ulda_jax.importers.sheets import write_lines
from ulda_jax.record.events import FORMAT_VERSION, Batch, format_batch, parse_batch
from ulda_jax.record.version_1 import Migration

_SETTLING_SECONDS = 0.2  # a table that has been still for this long is taken to be whole
# What Dropbox, Nextcloud, ownCloud and Syncthing put into the name of a conflicted copy.
_CONFLICT = re.compile(r" \([^()]*conflict[^()]*\)|[._](sync-)?conflict-[\w-]+", re.IGNORECASE)


def history_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.history.jsonl")


class HistoryFile:
    """`batches` are those that it held when it was last read or written."""

    def __init__(self, path: Path, labeller: str) -> None:
        self.path, self.batches, self.label_column = path, list[Batch](), ""
        self._labeller, self._version = labeller, FORMAT_VERSION
        self._content = bytearray()  # its whole lines
        self._status: object = None

    @property
    def has_changed(self) -> bool:
        return _status(self.path) != self._status

    def read(self) -> None:
        self._status, content = _status(self.path), _content(self.path)
        whole = content[: content.rfind(b"\n") + 1]
        with suppress(
            ValueError
        ):  # otherwise a crash cut it short, and it was never said to be saved
            whole += b"\n".join([json.loads(content[len(whole) :]) and content[len(whole) :], b""])
        if not whole.startswith(self._content):
            self._content, self.batches = bytearray(), []
        migrate = Migration(self.path.name.removesuffix(".history.jsonl"), self._labeller)
        lines = whole[len(self._content) :].split(b"\n")
        for number, line in enumerate(lines, self._content.count(b"\n") + 1):
            try:
                fields = json.loads(line) if line.strip() else {}
                if "format_version" in fields:
                    self._version = parse_versioned(line, self.path, FORMAT_VERSION)[
                        "format_version"
                    ]
                    self.label_column = fields.get("label_column", "")
                elif fields:
                    self.batches.append(
                        parse_batch(fields) if "action" in fields else migrate(fields)
                    )
            except (ValueError, TypeError, KeyError, AttributeError):
                warn(
                    f"Line {number:,} of {self.path} is damaged. The table's rows stand in for its "
                    "answers: check the latest, then mend or delete that line."
                )
        self._content = bytearray(whole)

    def append(self, batches: Sequence[Batch], label_column: str = "") -> None:
        """Returns once they are on disk. Hold the lock, and have read the file under it."""
        text = "".join(map(format_batch, batches))
        whole = self._status and self._status[0] == len(self._content)  # type: ignore[index]
        try:
            if whole and self._content and self._version == FORMAT_VERSION:
                append_text(self.path, text)
                self._content += text.encode()
            else:
                self._start(text, label_column or self.label_column)
        except (UldaError, OSError) as error:
            with suppress(OSError):
                os.truncate(self.path, len(self._content) if whole else self.path.stat().st_size)
            raise UnsavedError(f"The labels could not be saved: {error}") from error
        self.batches += batches
        self._status = _status(self.path)

    def _start(self, text: str, label_column: str) -> None:
        """Write all of it: a new file, or one with an old header or a line that was cut short."""
        header = {"format_version": FORMAT_VERSION} | (
            {"label_column": label_column} if label_column else {}
        )
        lines = re.sub(rb'\A[^\n]*"format_version"[^\n]*\n', b"", self._content)
        content = json.dumps(header).encode() + b"\n" + lines + text.encode()
        with atomic(_followed(self.path)) as draft:
            draft.write_bytes(content)
            _like_table(self.path.with_name(self.path.name.removesuffix(".history.jsonl")), draft)
        self._content, self._version, self.label_column = (
            bytearray(content),
            FORMAT_VERSION,
            label_column,
        )


class TableFile:
    """`content` is what it held when it was last read or written."""

    def __init__(self, path: Path, labeller: str) -> None:
        self.path, self.content = path, b""
        self.history = HistoryFile(history_path(path), labeller)

    @property
    def has_changed(self) -> bool:
        return self.history.has_changed or _content(self.path) != self.content

    def read(self) -> None:
        """The table comes first, so that the history has every version that it names."""
        while (content := _content(self.path)) != self.content:
            self.content = content
            age = time.time() - self.path.stat().st_mtime if content else 0
            time.sleep(min(max(_SETTLING_SECONDS - age, 0), _SETTLING_SECONDS))
        self.history.read()

    def write(self, text: str) -> None:
        """Leaves a table that has been saved meanwhile, which the next `read` finds."""
        if _content(self.path) == self.content:
            is_new, self.content = not self.content, write_lines(_followed(self.path), text)
            if is_new:
                _like_table(self.history.path, self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """It lies beside the table, so that it holds for every program and person that writes."""
        path = _followed(self.path).with_name(f".{_followed(self.path).name}.lock")
        with ExitStack() as held:
            try:
                held.enter_context(locked(path))
            except OSError as error:
                raise UnsavedError(f"The labels could not be saved: {error}") from error
            _like_table(self.path, path)
            yield

    def conflicted_copies(self) -> list[Path]:
        """What a tool for syncing has set aside of either file. OneDrive adds a machine's name."""
        ours, beside = (self.path.name, self.history.path.name), list[Path]()
        with suppress(OSError):
            beside = sorted(
                self.path.parent.glob(
                    f"{self.path.stem[:1]}*" if self.path.stem[:1].isalnum() else "*"
                )
            )
        return [
            path
            for path in beside
            if path.name not in ours
            and (
                _CONFLICT.sub("", path.name) in ours
                or (path.name.startswith(self.history.path.stem) and path.suffix == ".jsonl")
            )
        ]


def _followed(path: Path) -> Path:
    """A link to a file stays a link."""
    return path if in_bucket(path) else path.resolve()


def _like_table(table: Path, file: Path) -> None:
    if not in_bucket(table):
        copy_permissions(table, file)


def _status(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
