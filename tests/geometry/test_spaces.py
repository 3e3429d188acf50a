import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import minimize

from ulda_jax.geometry import means, spaces
from ulda_jax.geometry.descent import riemannian

U, V, W = np.random.default_rng(0).normal(0, 0.6, (3, 200, 3)).astype("f")
WEIGHTS = np.random.default_rng(1).random(7).astype("f")
SPACES = {
    "euclidean": spaces.euclidean(),
    "poincare": spaces.poincare(0.7),
    "lorentz": spaces.lorentz(0.7),
}
every_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


def numerical_minimum(space, cost):
    at = jax.jit(lambda v: cost(space.lift(v)))
    found = minimize(lambda v: float(at(v.astype("f"))), np.full(3, 0.1), method="Powell", tol=1e-9)
    return space.lift(jnp.float32(found.x))


@every_space
def test_metric_axioms(space):
    x, y, z = map(jax.jit(space.lift), (U, V, W))
    d = jax.jit(space.distance)
    assert (d(x, x) == 0).all()
    assert (d(x, y) > 0).all()
    np.testing.assert_allclose(d(x, y), d(y, x), rtol=1e-5)
    assert (d(x, z) <= d(x, y) + d(y, z) + 1e-5).all()
    np.testing.assert_allclose(
        d(jax.jit(space.lift)(0 * U), x), np.linalg.norm(U, axis=1), rtol=1e-4
    )


@every_space
def test_log_inverts_exp_along_a_geodesic(space):
    @jax.jit
    @jax.vmap
    def walk(u, v):
        x, y = space.lift(u), space.lift(v)
        half = space.log(x, y) / 2
        middle = space.exp(x, half)
        distances = (2 * space.distance(x, middle), space.distance(x, y))
        return (space.exp(x, 2 * half), y), (space.log(x, middle), half), distances

    for actual, expected in walk(U, V):
        np.testing.assert_allclose(actual, expected, atol=3e-3)


def test_poincare_distance_has_its_textbook_value():
    x, y = np.float64(U / 4), np.float64(V / 4)
    room = (1 - np.sum(x * x, 1)) * (1 - np.sum(y * y, 1))
    expected = np.arccosh(1 + 2 * np.sum((x - y) ** 2, 1) / room)
    np.testing.assert_allclose(
        jax.jit(spaces.poincare().distance)(U / 4, V / 4), expected, rtol=1e-4
    )


def test_the_two_hyperbolic_models_agree():
    ball, sheet = SPACES["poincare"], SPACES["lorentz"]

    @jax.jit
    def pairs(u, v):
        x, y, p, q = ball.lift(u), ball.lift(v), sheet.lift(u), sheet.lift(v)
        mean = spaces.lorentz_to_poincare(means.frechet_mean(sheet, p[:7], WEIGHTS), 0.7)
        return [
            (spaces.poincare_to_lorentz(x, 0.7), p),
            (spaces.lorentz_to_poincare(p, 0.7), x),
            (ball.distance(x, y), sheet.distance(p, q)),
            (spaces.minkowski(p, p), -1 / 0.7),
            (means.frechet_mean(ball, x[:7], WEIGHTS), mean),
        ]

    for actual, expected in pairs(U, V):
        np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("model", [spaces.poincare, spaces.lorentz])
def test_euclidean_limit(model):
    space = model(1e-5)

    @jax.jit
    def measures(u, v):
        mean = means.frechet_mean(space, space.lift(u[:7]), WEIGHTS)
        flat = space.lift(means.euclidean_mean(u[:7], WEIGHTS))
        return space.distance(space.lift(u), space.lift(v)), space.distance(mean, flat)

    distances, gap = measures(U, V)
    np.testing.assert_allclose(distances, np.linalg.norm(U - V, axis=1), atol=1e-3)
    assert gap < 1e-3


@pytest.mark.slow
@every_space
def test_frechet_mean_is_the_numerical_minimum_and_optax_finds_it_too(space):
    points = jax.jit(space.lift)(2 * U[:7])

    def cost(mean):
        return jnp.average(space.distance(mean, points) ** 2, weights=WEIGHTS)

    optimizer = riemannian(space, optax.chain(optax.clip(10.0), optax.sgd(0.1)))

    def descend(_, carry):
        updates, state = optimizer.update(jax.grad(cost)(carry[0]), carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    expected = numerical_minimum(space, cost)
    np.testing.assert_allclose(means.frechet_mean(space, points, WEIGHTS), expected, atol=3e-3)
    found, _ = jax.lax.fori_loop(0, 100, descend, (points[0], optimizer.init(points[0])))
    np.testing.assert_allclose(found, expected, atol=3e-3)


def test_lorentzian_centroid_and_focal_point_are_numerical_minima():
    sheet = SPACES["lorentz"]
    points = jax.jit(sheet.lift)(U[:7])
    centroid = numerical_minimum(
        sheet, lambda m: WEIGHTS @ spaces.squared_lorentzian_distance(points, m)
    )
    np.testing.assert_allclose(means.lorentzian_centroid(points, WEIGHTS, 0.7), centroid, atol=3e-3)
    reweighted = WEIGHTS * spaces.squared_lorentzian_distance(points, centroid)
    focus = numerical_minimum(sheet, lambda m: -reweighted @ spaces.minkowski(points, m)[:, 0])
    np.testing.assert_allclose(means.lorentzian_focal_point(points, WEIGHTS, 0.7), focus, atol=3e-3)


def test_the_squared_lorentzian_distance_is_no_metric():
    a, b, c = spaces.lorentz().lift(jnp.array([[-2.0], [0.0], [2.0]]))
    chord = lambda x, y: spaces.squared_lorentzian_distance(x, y) ** 0.5  # noqa: E731
    assert chord(a, c) > chord(a, b) + chord(b, c)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["poincare", "lorentz"])
def test_values_and_gradients_are_finite_at_the_edge_and_at_zero_distance(model):
    space, rim = getattr(spaces, model)(), np.array([0.6, 0.8], "f")
    hard = np.stack([0 * rim, rim / 2, rim * (1 - 1e-7), rim, -rim, rim[::-1], 1.001 * rim])
    if model == "lorentz":
        hard = np.asarray(spaces.poincare_to_lorentz(jnp.asarray(hard)))

    def everything(x, y):
        pair, weights = jnp.stack([x, y]), jnp.ones(2)
        results = [space.distance(x, y), space.exp(x, space.log(x, y)), space.lift(1e4 * x)]
        results.append(means.frechet_mean(space, pair, weights, 3))
        if model == "lorentz":
            results.append(means.lorentzian_focal_point(pair, weights))
        return sum(result.sum() for result in results)

    all_pairs = np.repeat(hard, len(hard), 0), np.tile(hard, (len(hard), 1))
    results = jax.jit(jax.vmap(jax.value_and_grad(everything, (0, 1))))(*all_pairs)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
