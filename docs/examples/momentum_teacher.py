"""A momentum teacher with a queue, as in MoCo. Stop it and run it again: it resumes exactly."""

import jax.numpy as jnp
import optax

import ulda_jax
from ulda_jax import augment, episodes, geometry, objectives


def directions(features):
    return geometry.unit(features.reshape(-1, features.shape[-1]))


def momentum_teacher(queue_size=256, momentum=0.9, temperature=0.1):
    def init(key, feature_size, variables):  # no parameters; the rest is state
        return {}, {"teacher": variables, "queue": jnp.zeros((queue_size, feature_size))}

    def loss(params, state, embed, batch, key):
        keys = directions(embed.using(state["teacher"])(batch.support))
        queries = directions(embed(batch.query))
        own = jnp.sum(queries * keys, axis=1, keepdims=True)
        logits = jnp.concatenate([own, queries @ state["queue"].T], axis=1) / temperature
        value = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.zeros(len(own), int))
        queue = jnp.concatenate([keys, state["queue"]])[:queue_size]
        return value.mean(), {}, state | {"queue": queue}

    def after_update(state, params, variables):
        teacher = optax.incremental_update(variables, state["teacher"], 1 - momentum)
        return state | {"teacher": teacher}

    return objectives.StatefulObjective(init, loss, after_update)


config = ulda_jax.Config(
    data="glyphs",
    image_size=16,
    channels=1,
    invert=True,
    ways=8,
    episodes_per_step=4,
    episodes_per_epoch=400,
    epochs=2,
    schedule="cosine",
    learning_rate=0.003,
    eval_split="val",
    eval_episodes=500,
    eval_untrained=True,
)
operators = [augment.stroke(), augment.warp()]
views = episodes.views(operators, operators, shots=1, queries=1)

if __name__ == "__main__":
    for metrics in ulda_jax.train(config, "runs/moco", views=views, objective=momentum_teacher()):
        print(metrics)
