"""The trial among Conv4's variants. `stock_layers` makes a CPU act as an accelerator does."""

import jax
import numpy as np
import pytest

from tests.helpers import tiny_config
from ulda_jax import Config, UldaWarning, backbones, train
from ulda_jax.backbones import cpu
from ulda_jax.backbones.fast import pooled_convolution
from ulda_jax.training import variants
from ulda_jax.training.assembly import choose_network
from ulda_jax.training.variants import Trial

SHAPE = (4, 16, 16, 1)


@pytest.fixture
def tried(monkeypatch, tmp_path):
    """The shapes that were tried. The fastest variant is wrong."""
    shapes = []
    found = {
        "stock": Trial(0.003, 0.0, 1.0),
        "pool_first": Trial(0.002, 0.01, 0.99),
        "patch_moments": Trial(0.001, 0.01, float("nan")),
    }
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(variants, "trials", lambda _, shape: shapes.append(shape) or found)
    return shapes


def test_training_takes_the_fastest_that_agrees_and_a_machine_tries_each_shape_once(tried):
    with cpu.stock_layers():
        networks = [choose_network(Config(seed=seed)) for seed in (0, 1)]
        choose_network(Config(image_size=96))
    assert [(x.training.variant, x.module.variant) for x in networks] == [
        ("pool_first", "auto")
    ] * 2
    queries = -(-16 // jax.device_count()) * 20
    assert tried == [(queries, 84, 84, 3), (queries, 96, 96, 3)]


def test_there_is_no_trial_where_it_would_not_pay_or_the_variant_is_set(tried):
    assert choose_network(Config()).training.variant == "auto"  # on a CPU
    with cpu.stock_layers():
        assert choose_network(Config(image_size=28)).training.variant == "auto"
        assert choose_network(Config(epochs=0)).training.variant == "auto"
        assert choose_network(Config(conv4_variant="stock")).training.variant == "stock"
        choose_network(Config(backbone="resnet12"))
    assert not tried


def test_a_cache_that_is_damaged_or_cannot_be_written_costs_only_a_trial(tried, tmp_path):
    with cpu.stock_layers():
        choose_network(Config())
        [file] = tmp_path.rglob("*.json")
        file.write_text('"pool_')
        assert choose_network(Config()).training.variant == "pool_first"
        file.unlink()
        file.parent.rmdir()
        file.parent.touch()
        assert choose_network(Config()).training.variant == "pool_first"
    assert len(tried) == 3


@pytest.mark.slow
def test_a_real_trial_finds_that_the_variants_agree():
    with cpu.stock_layers():
        found = variants.trials(backbones.Conv4(axis_name="devices"), SHAPE)
    assert tuple(found) == variants.VARIANTS
    assert all(x.error < 1e-4 and x.correlation > 0.999 and x.seconds > 0 for x in found.values())


@pytest.mark.slow
def test_a_real_trial_rejects_a_wrong_variant_and_survives_one_that_fails(monkeypatch):
    def fail(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: no kernel\nfor this")

    right = pooled_convolution.with_statistics
    monkeypatch.setattr(pooled_convolution, "with_statistics", lambda x, k: right(x, k[::-1]))
    monkeypatch.setattr(pooled_convolution, "activated", fail)
    with cpu.stock_layers(), pytest.warns(UldaWarning, match="patch_moments fails.*no kernel$"):
        found = variants.trials(backbones.Conv4(), SHAPE)
    assert {name: x.agrees for name, x in found.items()} == {"stock": True, "pool_first": False}


@pytest.mark.slow
def test_in_a_compiled_loop_of_steps_the_tuned_variant_gives_the_stock_losses(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 1), np.uint8)
    short = {"backbone": "conv4", "optimizer": "sgd", "epochs": 1, "steps_per_dispatch": 4}

    def losses(variant):
        config = tiny_config("", **short, query_augment=(), conv4_variant=variant)
        with cpu.stock_layers():
            return [row["loss"] for row in train(config, tmp_path / variant, images=images)]

    np.testing.assert_allclose(losses("patch_moments"), losses("stock"), atol=1e-4)
