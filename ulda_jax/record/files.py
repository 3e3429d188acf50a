"""A label table and its history on disk. This is the only part of the record that writes."""

import glob
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError, UnsavedError, warn
from ulda_jax._base.files import append_text, atomic, copy_permissions, in_bucket, parse_versioned
from ulda_jax._base.locks import locked
from ulda_jax.importers.sheets import write_lines
from ulda_jax.record.events import FORMAT_VERSION, Batch, format_batch, parse_batch
from ulda_jax.record.version_1 import Migration

_SUFFIX = ".history.jsonl"
_SETTLING_SECONDS = 0.2  # a table that has been still for this long is taken to be whole
# What Dropbox, Nextcloud, ownCloud and Syncthing put into the name of a conflicted copy. OneDrive
# adds a machine's name, which is safe to go by only in a history's.
_CONFLICT = re.compile(
    r" \([^()]*conflict[^()]*\)|[._](sync-)?conflict-[\w-]+|(?<=\.history)-[\w-]+(?=\.jsonl$)",
    re.IGNORECASE,
)


def history_path(table: Path) -> Path:
    return table.with_name(table.name + _SUFFIX)


def table_name(history: Path) -> str:
    return history.name.removesuffix(_SUFFIX)


class HistoryFile:
    """`batches` are those that it held when it was last read or written.

    Version 1 named nobody. Its answers are `labeller`'s, as the header says once it is written.
    """

    def __init__(self, path: Path, labeller: str) -> None:
        self.path, self._labeller = path, labeller
        self._status: tuple[int, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self.batches: list[Batch] = []
        self._header: dict[str, Any] = {}
        self._content = bytearray()  # its whole lines
        self._migration = Migration(table_name(self.path))

    @property
    def has_changed(self) -> bool:
        return _status(self.path) != self._status

    @property
    def label_column(self) -> str:
        """The heading that the user chose for the labels, if they did."""
        return self._header.get("label_column", "")

    def read(self) -> None:
        """Only the lines that are new are parsed."""
        if not self.has_changed:
            return
        self._status, content = _status(self.path), _whole_lines(_content(self.path))
        if not content.startswith(self._content):
            self._forget()
        lines = content[len(self._content) :].split(b"\n")
        for number, line in enumerate(lines, self._content.count(b"\n") + 1):
            try:
                self._parse(line)
            except (ValueError, TypeError, KeyError, AttributeError):
                warn(
                    f"Line {number:,} of {self.path} is damaged. The table's rows stand in for its "
                    "answers: check the latest, then repair or delete that line."
                )
            except UldaError:
                self._status = None  # so that it is refused again, and never written to
                raise
        self._content = bytearray(content)

    def append(self, batches: Sequence[Batch], label_column: str = "") -> None:
        """Returns once they are on disk. Hold the lock, and have read the file under it."""
        text = "".join(map(format_batch, batches))
        is_whole = self._status is not None and self._status[0] == len(self._content)
        try:
            if is_whole and self._header.get("format_version") == FORMAT_VERSION:
                self._add(text)
            else:
                self._rewrite(text, label_column or self.label_column)
        except (UldaError, OSError) as error:
            raise UnsavedError(f"The labels could not be saved: {error}") from error
        self.batches += batches
        self._status = _status(self.path)

    def _parse(self, line: bytes) -> None:
        fields = json.loads(line) if line.strip() else {}
        if "format_version" in fields:
            self._header = parse_versioned(line, self.path, FORMAT_VERSION)
        elif "action" in fields:
            self.batches.append(parse_batch(fields))
        elif fields:
            labeller = self._header.setdefault("labeller", self._labeller)
            self.batches.append(self._migration.batch(fields, labeller))

    def _add(self, text: str) -> None:
        try:
            append_text(self.path, text)
        except (UldaError, OSError):
            with suppress(OSError):  # or some of its lines would count
                os.truncate(self.path, len(self._content))
            raise
        self._content += text.encode()

    def _rewrite(self, text: str, label_column: str) -> None:
        """For a new file, or one with an old header or a last line that was cut short."""
        header = self._header | {"format_version": FORMAT_VERSION, "label_column": label_column}
        header = {key: value for key, value in header.items() if value}
        lines = re.sub(rb'\A[^\n]*"format_version"[^\n]*\n', b"", self._content)
        content = json.dumps(header).encode() + b"\n" + lines + text.encode()
        with atomic(_followed(self.path)) as draft:  # one that exists keeps its permissions
            draft.touch()
            _share_like(self.path.with_name(table_name(self.path)), draft, at_least=0o600)
            draft.write_bytes(content)
        self._content, self._header = bytearray(content), header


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
            self.content, status = content, _status(self.path)
            age = time.time() - status[1] / 1e9 if status else 0
            time.sleep(min(max(_SETTLING_SECONDS - age, 0), _SETTLING_SECONDS))
        self.history.read()

    def write(self, text: str) -> None:
        """Leaves a table that has been saved meanwhile, which the next `read` finds."""
        if _content(self.path) == self.content:
            is_new = not self.path.exists()
            self.content = write_lines(_followed(self.path), text)
            if is_new:
                _share_like(self.history.path, self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """It lies beside the table, so that it holds for every program and person that writes."""
        table = _followed(self.path)
        path = table.with_name(f".{table.name}.lock")
        with ExitStack() as held:
            try:
                held.enter_context(locked(path))
            except OSError as error:
                raise UnsavedError(f"The labels could not be saved: {error}") from error
            # It is empty, and must not shut out someone with whom the table is shared later.
            _share_like(table, path, at_least=0o644)
            yield

    def conflicted_copies(self) -> list[Path]:
        """What a tool for syncing has set aside of either file."""
        ours = (self.path.name, self.history.path.name)
        try:
            beside = sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}*"))
        except OSError:
            return []
        return [x for x in beside if x.name not in ours and _CONFLICT.sub("", x.name) in ours]


def _whole_lines(content: bytes) -> bytes:
    """A last line that a crash cut short was never said to be saved. An editor may drop its end."""
    end = content.rfind(b"\n") + 1
    try:
        json.loads(content[end:])
    except ValueError:
        return content[:end]
    return content + b"\n"


def _followed(path: Path) -> Path:
    """A link to a file stays a link."""
    return path if in_bucket(path) else path.resolve()


def _share_like(model: Path, file: Path, at_least: int = 0) -> None:
    if not in_bucket(model):
        copy_permissions(model, file)
        with suppress(OSError):  # only its owner may
            file.chmod(file.stat().st_mode | at_least)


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
