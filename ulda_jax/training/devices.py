"""The one file that knows pmap: spreading a step over every device of every host.

If the episodes divide among the devices, each takes its own, with batch norm synchronised. If not,
or if the hosts have unequal numbers of devices, the step is traced whole with Flax's stock layers,
and XLA splits each batch of images.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ulda_jax._base.types import DEVICE_AXIS, Tree
from ulda_jax.backbones import cpu
from ulda_jax.training.step import Shard

_IMAGE_AXIS = "images"


class DeviceGroup(NamedTuple):
    """The devices that take a step together.

    Given equal shares of the episodes, each runs the step on its own under pmap. Means over
    devices would be wrong for unequal shares, so there the step is traced whole, as for one device,
    and XLA splits each batch of images that a network is given.
    """

    devices: Sequence[Any]
    episodes: np.ndarray  # the numbers of those that this host draws, a row for each of its devices
    episodes_per_step: int
    equal_shares: bool

    @classmethod
    def of(cls, episodes_per_step: int) -> "DeviceGroup":
        devices = _all_devices()
        each = -(-episodes_per_step // len(devices))
        # Spare places repeat the last episode, and are dropped within the step.
        numbers = np.minimum(np.arange(len(devices) * each, dtype=np.int32), episodes_per_step - 1)
        mine = numbers.reshape(-1, each)[[d.process_index == jax.process_index() for d in devices]]
        hosts_alike = len(set(Counter(d.process_index for d in devices).values())) == 1
        return cls(
            devices, mine, episodes_per_step, hosts_alike and len(numbers) == episodes_per_step
        )

    def sharded(self, dispatch: Callable[..., Tree]) -> Callable[..., Tree]:
        """Spread `Stepper.dispatch`'s last argument. The rest is replicated, and state donated."""
        if self.equal_shares:
            spread = jax.pmap(
                dispatch,
                DEVICE_AXIS,
                in_axes=(None, None, None, None, None, 0),
                out_axes=None,
                devices=self.devices,
                donate_argnums=0,
            )
        else:
            whole = self.partitioned(dispatch)
            spread = lambda *given: whole(*given[:-1], _stacked(given[-1]))  # noqa: E731
        if jax.default_backend() != "cpu":
            return spread
        # A CPU gains nothing from a queued dispatch, which would hold a second set of buffers.
        return lambda *arguments: jax.block_until_ready(spread(*arguments))

    def partitioned(self, dispatch: Callable[..., Tree]) -> Any:
        """The whole step as one compiled function, which XLA splits among the devices."""
        count = self.episodes_per_step

        def by_step(rows: jax.Array) -> jax.Array:
            joined = jnp.moveaxis(rows, 0, 1).reshape(rows.shape[1], -1, *rows.shape[3:])
            return joined[:, :count]

        def whole(*given: Tree) -> Tree:
            *rest, shard = given
            drawn, sources = jax.tree.map(by_step, (shard.drawn, shard.sources))
            merged = Shard(jnp.arange(count), drawn, sources, shard.stop.max())
            # XLA cannot split the CPU's own kernels, which loop over the images.
            with cpu.stock_layers(), nn.intercept_methods(_split_images):
                # An axis of one serves a backbone that was built to synchronise over it.
                step = partial(dispatch, *rest, merged, axis_name=None)
                one = jax.vmap(lambda: step(), axis_name=DEVICE_AXIS, axis_size=1)
                return jax.tree.map(lambda x: x[0], one())

        return jax.jit(whole, out_shardings=_along(), donate_argnums=0)

    def replicated(self, tree: Tree) -> Tree:
        """Put a copy on each device, where the step finds it without another transfer."""
        if not self.equal_shares:
            return jax.jit(lambda x: x, out_shardings=_along())(tree)
        local = [d for d in self.devices if d.process_index == jax.process_index()]
        mesh = Mesh(np.array(local), (DEVICE_AXIS,))
        return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def from_host(tree: Tree, host: int) -> Tree:
    """That host's tree of NumPy arrays. Every host must call it, with a tree of the same shapes.

    JAX's own broadcast needs hosts with equally many devices.
    """
    source = next(device for device in _all_devices() if device.process_index == host)

    def rows(leaf: Any) -> list[np.ndarray]:
        return [np.asarray(leaf) if d == source else np.zeros_like(leaf) for d in _local_devices()]

    stacked = jax.tree.map(lambda leaf: _global_array(rows(leaf)), tree)
    total = partial(jax.tree.map, lambda x: x.sum(axis=0, dtype=x.dtype))
    return jax.device_get(jax.jit(total, out_shardings=_along())(stacked))


def _all_devices() -> list[Any]:
    return sorted(jax.devices(), key=lambda device: device.process_index)


def _local_devices() -> list[Any]:
    return [device for device in _all_devices() if device.process_index == jax.process_index()]


def _along(*axes: str | None) -> NamedSharding:
    return NamedSharding(Mesh(np.array(_all_devices()), (_IMAGE_AXIS,)), PartitionSpec(*axes))


def _global_array(rows: Any) -> jax.Array:
    """From a row for each of this host's devices, an array with a row for every device."""
    parts = [jax.device_put(x[None], d) for x, d in zip(rows, _local_devices(), strict=True)]
    shape = (jax.device_count(), *parts[0].shape[1:])
    return jax.make_array_from_single_device_arrays(shape, _along(_IMAGE_AXIS), parts)


def _stacked(shard: Shard) -> Shard:
    return jax.tree.map(_global_array, shard)


def _split_images(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Any network that is called on a batch of images, a teacher too, shares them out."""
    outermost = context.method_name == "__call__" and not context.module.path
    if not (outermost and args and np.ndim(args[0]) == 4):
        return call(*args, **kwargs)
    split = partial(jax.lax.with_sharding_constraint, shardings=_along(_IMAGE_AXIS))
    features = call(split(args[0]), *args[1:], **kwargs)
    return split(features) if isinstance(features, jax.Array) and features.ndim else features
