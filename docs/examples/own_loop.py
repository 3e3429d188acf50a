"""ULDA in a training loop of your own."""

import jax
import optax

import ulda_jax
from ulda_jax import Learner, augment, backbones, data, episodes, evaluation, heads, objectives

pool, _ = data.load("glyphs", "train", 16, channels=1, invert=True)
images, labels = data.load("glyphs", "val", 16, channels=1, invert=True)

sample = episodes.pretext(len(pool), ways=5)
views = episodes.views(
    support=[augment.autoaugment(), augment.tim_sub(0.8)],
    query=[augment.traditional(padding=4), augment.turn(), augment.tim_add(0.6)],
    shots=1,
    queries=4,
)
objective = objectives.episodic(heads.prototypes(), rotation_weight=1.0)
learner = Learner(backbones.Conv4(), objective, optax.adam(1e-3))


@jax.jit
def step(state, pool, key):
    sample_key, view_key, key = jax.random.split(key, 3)
    indices = jax.vmap(sample)(jax.random.split(sample_key, 16))
    batch = jax.vmap(views)(jax.random.split(view_key, 16), pool[indices])
    return learner.step(state, batch, key)


state = learner.init(jax.random.key(0), pool.shape[1:])
for i in range(200):
    state, metrics = step(state, pool, jax.random.key(i))
    print(i, metrics["loss"])

print(evaluation.few_shot(learner.embed(state, images), labels, ways=5, shots=1).accuracy)
ulda_jax.save_model("runs/own_loop", learner, state, pool.shape[1:], invert=True)
