"""Starting a command on several hosts."""

import signal
from collections.abc import Callable
from functools import partial

import jax
from absl import flags

from experiments.support import clusters, options
from experiments.support.display import Bars
from ulda_jax import UldaError
from ulda_jax.images import Folder, counted, scan
from ulda_jax.store import AnyModel, on_all_hosts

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


def share_images(
    values: flags.FlagValues,
    work: Callable[[flags.FlagValues, Scan], None],
    model_from: Callable[[flags.FlagValues], AnyModel] = options.model_from,
) -> None:
    """Host 0 does the `work`, and the others each embed a share of the folder that it scans."""
    if not join(values):
        return work(values, lambda: scan(values.images))
    if host := jax.process_index():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's cannot end a wait for host 0
    model, folder = partial(model_from, values), values.images
    done = on_all_hosts(folder, model, partial(work, values), Bars())
    if host:
        print(f"Host {host} embedded {counted(done, 'image')}. Host 0 has written the output.")
    return None
