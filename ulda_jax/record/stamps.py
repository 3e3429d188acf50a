"""A row's `ulda_event`: the version that it belongs to, and enough to stand with no history."""

import zlib
from typing import NamedTuple

from ulda_jax.importers.cells import ACCEPTED, ORIGINS, checksum
from ulda_jax.record.events import Event


class Stamp(NamedTuple):
    origin: str
    version: str
    event: str
    digest: str
    path: str  # a checksum of the row's path as we wrote it
    cells: str  # and one of its answer
    labeller: str

    def __str__(self) -> str:
        return "-".join(self)


def stamp(event: Event, version: str, digest: str, path: str) -> Stamp:
    origin, checks = ACCEPTED if event.accepted else event.origin, path_checksum(path)
    return Stamp(origin, version, event.id, digest, checks, checksum(event.cells), event.labeller)


def parse_stamp(text: str) -> Stamp | None:
    parts = text.split("-", 6)
    return Stamp(*parts) if len(parts) == 7 and parts[0] in ORIGINS else None


def path_checksum(path: str) -> str:
    return f"{zlib.crc32(path.encode(errors='replace')):08x}"[:6]
