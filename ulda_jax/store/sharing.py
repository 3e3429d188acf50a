"""Embedding one folder on several hosts.

Host 0 does a command's work as it would alone, but deals out the images that its cache lacks. So
the result is that of one host, and no disk need be shared.
"""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import jax

from ulda_jax._base import housekeeping
from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike
from ulda_jax._base.mailbox import Connection
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.boxes import Box, Region, whole_of
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder, scan
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reports import counted
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.feature_cache import Computed, as_record, cached_rows, compute
from ulda_jax.store.model import Model

_MOST_PER_REQUEST = 4096


@dataclass(frozen=True, eq=False, repr=False)
class SharedFolder(Folder):
    """A folder that the hosts at the end of `helpers` also have, and embed on request."""

    helpers: Sequence[Connection] = ()

    def compute(
        self, model: Model, wanted: Mapping[int, Entry], progress: Progress
    ) -> Iterator[Computed]:
        """As `feature_cache.compute`. What another host cannot read is done here."""
        hosts, facts, remaining = len(self.helpers) + 1, self.facts(), iter(wanted)
        network = {"digest": model.digest, "preprocessing": model.preprocessing.to_record()}
        finished, lacking = 0, []

        def report(task: str, done: int, _: int) -> None:
            progress(task, min(finished + done * hosts, len(wanted)), len(wanted))

        while dealt := list(islice(remaining, hosts * _MOST_PER_REQUEST)):
            for host, connection in enumerate(self.helpers, 1):
                images = {
                    i: (*_place(wanted[i]), facts[i].digest.hex()) for i in dealt[host::hosts]
                }
                connection.send(network | {"images": images})
            yield from compute(model, {i: wanted[i] for i in dealt[::hosts]}, report)
            for host, connection in enumerate(self.helpers, 1):
                made = _records_in(connection.receive(), host)
                yield made, {}
                lacking += [i for i in dealt[host::hosts] if i not in made]
            finished += len(dealt)
        covered: list[int] = []
        for made, failed in compute(model, {i: wanted[i] for i in lacking}, progress):
            covered += made
            yield made, failed
        if covered:
            warn(
                f"Other hosts lack {counted(len(covered), 'image')} of {self}, such as "
                f"{wanted[covered[0]].name}, or have other files of those names. Host 0's are used."
            )


def _place(entry: Entry) -> tuple[str, Box | None]:
    """Another host has only the images, and cuts a region where it is told to."""
    return (entry.region.image, entry.region.box) if entry.region else (entry.name, None)


def _records_in(reply: dict[str, Any], host: int) -> dict[int, bytes]:
    if "error" in reply:
        raise UldaError(f"Host {host} failed: {reply['error']}")
    return {int(index): base64.b64decode(text) for index, text in reply["records"].items()}


def on_all_hosts(
    images: PathLike,
    model: Callable[[], AnyModel],
    work: Callable[[Callable[[], Folder]], None],
    progress: Progress = silent,
) -> int:
    """Have host 0 work on a folder while the others help to embed it. Every host must call it.

    Args:
        images: This host's copy of the folder.
        model: Opens the model. Only the other hosts call it.
        work: Runs on host 0. It gets a function that gives the folder, to pass as `images`.
        progress: Called with what is being done, how much is finished, and the total.

    Returns:
        How many images this host embedded for host 0. A failure on one host is raised on all.
    """
    if host := jax.process_index():
        return _serve(Connection(host, 0), lambda: (model(), scan(images)), progress)
    helpers, failure = [Connection(0, other) for other in range(1, jax.process_count())], ""
    try:
        work(lambda: SharedFolder(**vars(scan(images)), helpers=helpers))
    except BaseException as error:
        failure = str(error) or repr(error)
        raise
    finally:
        for connection in helpers:
            connection.send({"error": failure})
    return 0


def _serve(
    connection: Connection, prepare: Callable[[], tuple[AnyModel, Folder]], progress: Progress
) -> int:
    """Answer host 0 until it is done, and return how many images that took."""
    answer: Callable[[dict[str, Any]], dict[str, str]] | None = None
    failure, count = "", 0
    try:
        answer = _answerer(*prepare(), progress)
    except Exception as error:  # host 0 must hear of it, or it would wait for ever
        failure = str(error) or repr(error)
    while "images" in (request := connection.receive()):
        try:
            records = answer(request) if answer else {}
        except Exception as error:
            records, failure = {}, str(error) or repr(error)
        connection.send({"error": failure} if failure else {"records": records})
        count += len(records)
    if failure or request["error"]:
        raise UldaError(failure or f"Host 0 failed: {request['error']}")
    return count


def _answerer(
    model: AnyModel, folder: Folder, progress: Progress
) -> Callable[[dict[str, Any]], dict[str, str]]:
    by_name = {entry.name: entry for entry in folder.entries}

    def entry_at(name: str, box: Sequence[int] | None) -> Entry:
        entry = by_name[name]
        part = Region(whole_of(entry.content), name, Box(*box)) if box else entry.content
        return entry._replace(content=part)

    @cache  # so that it compiles once
    def network(digest: str, preprocessing: Preprocessing) -> Model:
        for part in model.with_preprocessing(lambda _: preprocessing).parts:
            if isinstance(part, Model) and part.digest == digest:
                return part
        raise UldaError(
            "Its model is not the one that host 0 has. Hosts of different kinds tune differently, "
            "so give those a saved model, or --noadapt."
        )

    def answer(request: dict[str, Any]) -> dict[str, str]:
        part = network(request["digest"], Preprocessing(**request["preprocessing"]))
        asked = [(i, *image) for i, image in request["images"].items() if image[0] in by_name]
        entries = [entry_at(name, box) for _, name, box, _ in asked]
        facts = survey.facts_of(entries, progress)
        with housekeeping.writing():
            features, _, notes = cached_rows(part, entries, facts, progress)
        rows = features.mapped()
        return {
            index: base64.b64encode(as_record(notes[row], rows[row])).decode()
            for row, (index, _, _, digest) in enumerate(asked)
            if row in notes
            and facts[row].digest.hex() == digest
            and survey.still_holds(facts[row], entries[row])
        }

    return answer
