import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from ulda_jax import Episode, UldaError, backbones, objectives
from ulda_jax.backbones.plain import PlainDecoder

KEY, SHAPE = jax.random.key(0), (6, 5, 2)
IMAGES = np.random.default_rng(0).uniform(-1, 1, (4, *SHAPE)).astype("f")
BATCH = Episode(IMAGES[None, :2], None, IMAGES[None, 2:], None, None)


def filled(shapes):
    """Random parameters with no zero bias, sooner than their initialisers compile."""
    random = np.random.default_rng(0)
    return jax.tree.map(
        lambda x: np.float32(random.normal(0, np.prod(x.shape[:-1]) ** -0.5, x.shape)), shapes
    )


def convolved(x, layer, slope=0.2):
    planes = [
        sum(
            ndimage.correlate(x[..., i], kernel[..., i], mode="constant")
            for i in range(x.shape[-1])
        )
        for kernel in np.moveaxis(layer["kernel"], -1, 0)
    ]
    y = np.stack(planes, -1) + layer["bias"]
    return np.maximum(y, slope * y)


def encoded(params, image):
    x = convolved(image, params["pixels"], slope=1)
    for scale in range(3):
        x = convolved(convolved(x, params[f"conv{scale}a"]), params[f"conv{scale}b"])
        x = np.pad(x, [(0, len(x) % 2), (0, x.shape[1] % 2), (0, 0)], "edge")
        x = (x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4
    return convolved(convolved(x, params["last"]), params["latent"], slope=1).ravel()


def decoded(params, code):
    x = code.reshape(1, 1, -1)
    for scale, (height, width) in [(2, (2, 2)), (1, (3, 3)), (0, (6, 5))]:
        x = convolved(convolved(x, params[f"conv{scale}a"]), params[f"conv{scale}b"])
        x = np.kron(x, np.ones((2, 2, 1)))[:height, :width]
    return convolved(convolved(x, params["last"]), params["pixels"], slope=1)


def losses(params, codes):
    """The paper's two: the autoencoder's and the critic's."""
    alphas = np.asarray(jax.random.uniform(KEY, (4,)), np.float64) / 2
    autoencoder = critic = 0
    for image, code, other, alpha in zip(IMAGES, codes, codes[::-1], alphas, strict=True):
        rebuilt = decoded(params["decoder"], code)
        mixture = decoded(params["decoder"], alpha * other + (1 - alpha) * code)
        guess = encoded(params["critic"], mixture).mean()
        autoencoder += np.mean((image - rebuilt) ** 2) + 0.5 * guess**2
        critic += (guess - alpha) ** 2
        critic += encoded(params["critic"], 0.2 * image + 0.8 * rebuilt).mean() ** 2
    return np.array([autoencoder, critic]) / 4


@pytest.mark.slow
def test_each_player_descends_its_own_loss_and_not_the_others():
    objective = objectives.acai(SHAPE, width=2)
    start = filled(jax.eval_shape(lambda: objective.init(KEY, 3)))
    start["codes"] = np.random.default_rng(1).standard_normal((4, 3), np.float32)

    def loss(params):
        return objective.loss(params, lambda images: params["codes"], BATCH, KEY)[0]

    value, gradients = jax.device_get(jax.jit(jax.value_and_grad(loss))(start))
    assert value == pytest.approx(losses(start, start["codes"]).sum(), rel=1e-4)
    for part, player in [("codes", 0), ("decoder", 0), ("critic", 1)]:
        squared = sum(np.sum(np.float64(x) ** 2) for x in jax.tree.leaves(gradients[part]))

        def along(step, part=part):
            moved = jax.tree.map(
                lambda at, g: at + step * np.float64(g), start[part], gradients[part]
            )
            params = start | {part: moved}
            return losses(params, params["codes"])

        step = 1e-5 / squared**0.5
        assert (along(step) - along(-step))[player] / (2 * step) == pytest.approx(squared, rel=2e-3)


@pytest.mark.parametrize(("side", "size"), [(28, 256), (32, 256), (84, 1936)])
def test_the_size_of_the_code(side, size):
    images = jnp.zeros((2, side, side, 1))
    assert jax.eval_shape(backbones.PlainEncoder().init_with_output, KEY, images)[0].shape == (
        2,
        size,
    )


def test_any_backbones_features_decode_but_other_images_are_refused():
    decoder = PlainDecoder(shape=(84, 84, 3))
    images, _ = jax.eval_shape(decoder.init_with_output, KEY, jnp.zeros((2, 1600)))
    assert images.shape == (2, 84, 84, 3)
    with pytest.raises(UldaError, match=r"shape \(8, 8, 1\), not \(6, 5, 2\)"):
        objectives.acai((8, 8, 1)).loss({}, None, BATCH, KEY)
