"""Starting a command on several hosts."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any

import jax
from absl import flags

from experiments.support import clusters, options
from experiments.support.display import Bars
from ulda_jax import UldaError
from ulda_jax._base.mailbox import Mailbox
from ulda_jax.images.folders import Folder, scan
from ulda_jax.store.sharing import SharedFolder, dismiss, serve

Scan = Callable[[], Folder]


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "coordinator", "", "For several hosts: auto, or host 0's ADDRESS:PORT.")
    options.define(values, "hosts", 1, "How many hosts join that coordinator.")
    options.define(values, "host_id", 0, "This host's number, from 0.")


def join(values: flags.FlagValues) -> bool:
    """Returns whether this process is one of a cluster's."""
    if not 0 <= values.host_id < values.hosts or (values.hosts > 1 and not values.coordinator):
        raise UldaError("Several hosts need --coordinator, and each a --host_id below --hosts.")
    clusters.join_hosts(values.coordinator, values.hosts, values.host_id)
    return jax.distributed.is_initialized()


def share_images(values: flags.FlagValues, work: Callable[[flags.FlagValues, Scan], None]) -> None:
    """Host 0 does the `work`, and the others each embed a share of the folder that it scans."""
    if not join(values):
        return work(values, lambda: scan(values.images))
    if host := jax.process_index():
        done = serve(_Line(0), lambda: (options.model_from(values), scan(values.images)), Bars())
        print(f"Host {host} embedded {done:,} images. Host 0 has written the output.")
        return None
    lines, failure = [_Line(host) for host in range(1, jax.process_count())], ""
    try:
        return work(values, lambda: SharedFolder(**vars(scan(values.images)), helpers=lines))
    except BaseException as error:
        failure = str(error) or repr(error)
        raise
    finally:
        for line in lines:
            dismiss(line, failure)


class _Line:
    """Messages in order, to and from one other host. Each is held only until it is read."""

    def __init__(self, other: int) -> None:
        me = jax.process_index()
        self._out, self._in = Mailbox(f"{me}-{other}"), Mailbox(f"{other}-{me}")
        self._sent, self._received = count(), count()

    def send(self, message: Any) -> None:
        self._out.put(next(self._sent), json.dumps(message).encode())

    def receive(self) -> Any:
        content = self._in.wait_for(number := next(self._received))
        self._in.discard(number)
        return json.loads(content)
