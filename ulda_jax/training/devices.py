"""The one file that knows pmap: sharding a step's episodes over devices."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ulda_jax._base.types import DEVICE_AXIS, Tree


def largest_even_split(episodes: int, hosts: int, each: int) -> tuple[int, int]:
    """The hosts, and the devices on each, that share `episodes` evenly among the most devices."""
    sizes = product(range(1, hosts + 1), range(1, each + 1))
    return max((h * d, h, d) for h, d in sizes if episodes % (h * d) == 0)[1:]


class DeviceGroup(NamedTuple):
    """The devices that take part in a step.

    Batch norm and losses are means over devices, which are only right for equal shares. So where
    the episodes do not divide among all the devices, some stay idle.
    """

    devices: Sequence[Any]
    episodes: np.ndarray  # the numbers of this host's, a row for each of its devices

    @classmethod
    def of(cls, episodes_per_step: int, primary_host: int = 0) -> "DeviceGroup":
        """The host `primary_host` is always in it."""
        counts = jax.process_count(), jax.local_device_count()
        hosts, each = largest_even_split(episodes_per_step, *counts)
        chosen = sorted((primary_host + i) % jax.process_count() for i in range(hosts))
        devices = [device for host in chosen for device in jax.local_devices(host)[:each]]
        numbers = np.arange(episodes_per_step, dtype=np.int32).reshape(len(devices), -1)
        return cls(devices, numbers[[d.process_index == jax.process_index() for d in devices]])

    def sharded(self, dispatch: Callable[..., Tree]) -> Callable[..., Tree]:
        """Map `Stepper.dispatch` over its last argument. The rest is replicated, state donated."""
        mapped = jax.pmap(
            dispatch,
            DEVICE_AXIS,
            in_axes=(None, None, None, None, None, 0),
            out_axes=None,
            devices=self.devices,
            donate_argnums=0,
        )
        if jax.default_backend() != "cpu":
            return mapped
        # A CPU gains nothing from a queued dispatch, which would hold a second set of buffers.
        return lambda *arguments: jax.block_until_ready(mapped(*arguments))

    def replicated(self, tree: Tree) -> Tree:
        """Put a copy on each local device, where pmap finds it without another transfer."""
        local = [d for d in self.devices if d.process_index == jax.process_index()]
        mesh = Mesh(np.array(local), (DEVICE_AXIS,))
        return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


Team = DeviceGroup
