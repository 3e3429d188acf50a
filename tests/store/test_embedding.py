"""`Model.embed`, with its batches, devices and folded kernels, against the plain function."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from experiments.timing import embedding
from tests.helpers import ROOT, SAMPLE_RUN, stripes
from tests.store.published import RESNET
from ulda_jax import load_model
from ulda_jax.store.batching import Batched, images_per_device

ON_THREE_DEVICES = """
import sys, jax, numpy as np, ulda_jax
model, pixels = ulda_jax.load_model(sys.argv[1]), np.load(sys.argv[2])
np.save(sys.argv[2], model.embed(pixels))
print(*(len(leaf.devices()) for leaf in jax.live_arrays()))
"""


def images(count, size, channels):
    return np.stack([stripes(n % 18, n, size) for n in range(count)])[..., None].repeat(channels, 3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), [(RESNET, 224), ("timm/resnet50.a1_in1k", 100)])
def test_folding_batch_norm_leaves_the_features_alone(name, size):
    model, pixels = load_model(name, image_size=size), images(2, size, 3)
    expected = jax.jit(model.features)(model.variables, pixels)
    np.testing.assert_allclose(model.embed(pixels), expected, atol=2e-4)


def test_an_images_features_do_not_depend_on_its_company(model):
    pixels = images(300, 16, 1)
    together = model.embed(pixels)
    np.testing.assert_array_equal(model.embed(pixels[::-1])[::-1], together)
    np.testing.assert_array_equal(model.embed(pixels[299:]), together[299:])
    assert model.embed(pixels[:0]).shape == (0, 64)


@pytest.mark.slow
def test_every_local_device_takes_a_share_and_the_features_are_the_same(model, tmp_path):
    np.save(tmp_path / "x.npy", pixels := images(500, 16, 1))
    output = subprocess.check_output(
        [sys.executable, "-c", ON_THREE_DEVICES, SAMPLE_RUN, tmp_path / "x.npy"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "3", "PYTHONPATH": str(ROOT)},
    )
    assert b"3" in output.split()
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), model.embed(pixels), atol=1e-5)


def test_views_are_not_scaled_a_second_time(model):
    pixels, features = images(3, 16, 1), jax.jit(model.features)
    for given in (pixels, np.float32(pixels), np.float32(pixels / 127.5 - 1)):
        np.testing.assert_allclose(features(model.variables, given), model.embed(pixels), atol=1e-4)


def test_reading_images_in_another_way_compiles_nothing(monkeypatch):
    model, made = load_model(SAMPLE_RUN), []
    monkeypatch.setattr(Batched, "__init__", counted(Batched.__init__, made))
    for white in (100, 200):
        ranged = model.with_preprocessing(partial(replace, pixel_range=(0, white)))
        ranged.embed(images(white // 50, 16, 1))
    assert len(made) == 1


def counted(function, calls):
    return lambda *arguments: calls.append(1) or function(*arguments)


def test_an_accelerator_gets_batches_that_fill_it():
    assert [images_per_device(size, "gpu") for size in (28, 168, 224, 1024)] == [512, 128, 64, 4]
    assert images_per_device(224, "cpu") < 8


@pytest.mark.slow
def test_the_timed_job_runs():
    figures = embedding.time_job(embedding.Job(RESNET, 16, 3), rounds=1)
    assert list(figures) == [embedding.OURS]
    assert figures[embedding.OURS]["rounds"] == [figures[embedding.OURS]["seconds"]]
    assert figures[embedding.OURS]["peak_memory_gb"] > 0.05
