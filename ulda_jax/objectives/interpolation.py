"""ACAI, the adversarially constrained autoencoder interpolation of Berthelot et al. (2019)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from ulda_jax._base import collectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, Loss, Objective, PerDevice, Tree
from ulda_jax.backbones.embedder import Embedder, own_rows
from ulda_jax.backbones.plain import PlainDecoder, PlainEncoder
from ulda_jax.objectives.common import axis_of, first_key


def acai(
    image_shape: tuple[int, int, int],
    *,
    width: int = 16,
    adversarial_weight: float = 0.5,
    real_share: float = 0.2,
) -> Objective:
    """ACAI: train the backbone as an autoencoder's encoder, whose mixed codes fool a critic.

    The critic guesses the lesser weight in each mixture of two codes, and the autoencoder tries to
    make it guess zero. The loss is the sum of both players', and each player's gradient is of its
    own alone. Every view counts as an image, whatever its class or set.

    Args:
        image_shape: The views' (H, W, C).
        width: The channels of decoder and critic at full size, as for `backbones.PlainEncoder`.
        adversarial_weight: The paper's λ: what fooling the critic counts, beside reconstruction.
        real_share: The paper's γ: the critic is to say zero to this blend of an image into its
            reconstruction.

    Returns:
        An objective, with each term of the loss as a metric.
    """
    image_shape = (*image_shape,)
    decoder, critic = PlainDecoder(width=width, shape=image_shape), PlainEncoder(width=width)

    def init(key: Array, feature_size: int) -> Tree:
        decoder_key, critic_key = jax.random.split(key)
        return {
            "decoder": decoder.init(decoder_key, jnp.zeros((1, feature_size)))["params"],
            "critic": critic.init(critic_key, jnp.zeros((1, *image_shape)))["params"],
        }

    def guess(params: Tree, images: Array) -> Array:
        return jnp.asarray(critic.apply({"params": params}, images)).mean(axis=1)

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        if (given := episodes.support.shape[2:]) != image_shape:
            raise UldaError(f"ACAI was made for images of shape {image_shape}, not {given}.")
        views = jnp.concatenate([episodes.support, episodes.query], axis=1)
        images = views.reshape(-1, *image_shape)
        codes = embed(images)
        axis_name = axis_of(embed)
        gathered = collectives.gather(codes, axis_name)
        drawn = jax.random.uniform(first_key(key, axis_name), (len(gathered),), maxval=0.5)
        weights, partners = (own_rows(x, axis_name) for x in (drawn, gathered[::-1]))
        mixed = codes + weights[:, None] * (partners - codes)
        decoded = decoder.apply({"params": params["decoder"]}, jnp.concatenate([codes, mixed]))
        rebuilt, between = jnp.split(jnp.asarray(decoded), 2)

        reconstruction = jnp.mean((rebuilt - images) ** 2)
        detected = jnp.mean(guess(stop_gradient(params["critic"]), between) ** 2)
        nearly_real = rebuilt + real_share * (images - rebuilt)
        critic_loss = jnp.mean((guess(params["critic"], stop_gradient(between)) - weights) ** 2)
        critic_loss += jnp.mean(guess(params["critic"], stop_gradient(nearly_real)) ** 2)
        metrics = {
            "reconstruction_loss": reconstruction,
            "adversarial_loss": detected,
            "critic_loss": critic_loss,
        }
        return reconstruction + adversarial_weight * detected + critic_loss, metrics

    return Objective(init, PerDevice(loss))
