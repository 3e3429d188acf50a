"""Running a function of images over many of them, on every device of this machine."""

from collections import deque
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.types import Tree
from ulda_jax.backbones.base import batch_size

_AHEAD = 2  # batches that are kept waiting, so that no device is idle
_ACCELERATOR_PIXELS, _ACCELERATOR_IMAGES = 2**22, 512


def images_per_device(image_size: int, platform: str) -> int:
    """A CPU wants a batch that stays in its caches, and an accelerator one that fills it.

    It is a power of two, which divides the windows that images are decoded in. An accelerator takes
    64 at 224 pixels, and 128 at 168. A layer of 64 channels at full size then takes at most 1 GiB.
    """
    fitting = min(max(_ACCELERATOR_PIXELS // image_size**2, 1), _ACCELERATOR_IMAGES)
    return 2 ** ((batch_size(image_size) if platform == "cpu" else fitting).bit_length() - 1)


class Batched:
    """`function(variables, pixels)`, compiled, with a copy of the variables on each device.

    Every device gets batches of one shape, however many devices and images there are. So there is
    one compilation, and an image's rounding does not depend on its company.
    """

    def __init__(self, function: Callable[[Tree, Array], Array], variables: Tree) -> None:
        self._mesh = mesh = Mesh(np.array(jax.local_devices()), ("images",))
        whole, shared_out = PartitionSpec(), PartitionSpec("images")
        self._function = jax.jit(
            jax.shard_map(
                function,
                mesh=mesh,
                in_specs=(whole, shared_out),
                out_specs=shared_out,
                check_vma=False,
            )
        )
        self._variables = jax.device_put(variables, NamedSharding(mesh, whole))
        self._sharding = NamedSharding(mesh, shared_out)

    def __call__(self, pixels: np.ndarray | DiskArray) -> Iterator[np.ndarray]:
        """The results in order, a batch at a time."""
        size = self._mesh.size * images_per_device(pixels.shape[1], self._mesh.devices[0].platform)
        started: deque[tuple[Array, int]] = deque()
        for start in range(0, len(pixels), size):
            batch = pixels[start : start + size]
            padded = np.pad(batch, ((0, size - len(batch)), (0, 0), (0, 0), (0, 0)))
            result = self._function(self._variables, jax.device_put(padded, self._sharding))
            started.append((result, len(batch)))
            while len(started) > (_AHEAD if start + size < len(pixels) else 0):
                result, count = started.popleft()
                yield np.asarray(result)[:count]
