"""The backbone as an objective sees it during one step."""

import dataclasses
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ulda_jax._base import collectives
from ulda_jax._base.types import Tree
from ulda_jax.backbones.base import infer, infer_training, on_axis


def own_rows(rows: Array, axis_name: str | None) -> Array:
    """This device's share of rows that every device holds."""
    shares = rows.reshape(collectives.size(axis_name), -1, *rows.shape[1:])
    return shares[collectives.position(axis_name)]


@dataclass
class Embedder:
    """The `embed` that an objective is given: `embed(images[..., H, W, C]) -> features[..., D]`.

    Each call is one batch for batch norm, and moves `variables` on. It lives inside one trace of
    the loss, so call it outside any `vmap` or `scan` of your own.

    Attributes:
        backbone: The network.
        variables: Its variables, as the calls so far have left them.
        key: For dropout.
        axis_name: For a `PerDevice` loss, the devices that hold the step's other episodes.
        sources: `[episodes, ways, K]`: what each class was made from, if the step was told.
        train: Whether the network is in training mode.
        split_over: For any other loss, the devices that share the work of each call.
    """

    backbone: nn.Module
    variables: Tree
    key: Array
    axis_name: str | None = None
    sources: Int[Array, "episodes ways sources"] | None = None
    train: bool = True
    split_over: str | None = None

    def __call__(
        self, images: Float[Array, "*batch height width channels"]
    ) -> Float[Array, "*batch features"]:
        self.key, key = jax.random.split(self.key)
        flat = images.reshape(-1, *images.shape[-3:])
        # Images that do not divide among the devices are all embedded by each.
        if self.split_over and len(flat) % collectives.size(self.split_over) == 0:
            features, self.variables = self._run_split(flat, key, self.split_over)
        else:
            features, self.variables = self._run(self.backbone, self.variables, flat, key)
        return features.reshape(*images.shape[:-3], -1)

    def using(
        self, variables: Tree, *, backbone: nn.Module | None = None, train: bool = True
    ) -> "Embedder":
        """Embed with other variables, such as a teacher's. This embedder's own do not move.

        Args:
            variables: As Flax takes them.
            backbone: The network that they belong to, if it is not this one.
            train: False runs it with its running statistics and no dropout.

        Returns:
            Another `embed`, on the same devices.
        """
        self.key, key = jax.random.split(self.key)
        network = self.backbone if backbone is None else on_axis(backbone, self.axis_name)
        return dataclasses.replace(
            self, backbone=network, variables=variables, key=key, train=train
        )

    def gather(self, rows: Array) -> Array:
        """Collect what every device has, in a `PerDevice` loss. Any other loss has it already.

        Args:
            rows: This device's.

        Returns:
            The rows of the whole step, joined in order along the first axis.
        """
        return collectives.gather(rows, self.axis_name)

    def _run(
        self, backbone: nn.Module, variables: Tree, images: Array, key: Array
    ) -> tuple[Array, Tree]:
        if self.train:
            return infer_training(backbone, variables, images, key)
        return infer(backbone, variables, images), variables

    def _run_split(self, images: Array, key: Array, axis: str) -> tuple[Array, Tree]:
        device = collectives.position(axis)
        key = jnp.where(device == 0, key, jax.random.fold_in(key, device))
        own = jax.lax.pcast(self.variables, axis, to="varying")
        features, moved = self._run(on_axis(self.backbone, axis), own, own_rows(images, axis), key)
        changed = {name: x for name, x in moved.items() if name != "params" and self.train}
        variables = {**self.variables, **collectives.mean(changed, axis)}
        return collectives.gather(features, axis), variables
