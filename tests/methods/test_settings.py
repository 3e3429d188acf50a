"""A part's name may carry settings."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments import train as train_command
from tests.helpers import as_flags, tiny_settings
from ulda_jax import Config, UldaError, heads, objectives
from ulda_jax.recipes import parts, split_names
from ulda_jax.store.packing import trusted_part

OWN = "tests.methods.test_settings"


def echo(rate=1, **others):
    return rate, others


def scaled(head, factor=1.0):
    return objectives.episodic(head, initial_scale=factor)


def test_settings_reach_our_factories_and_a_users():
    assert parts.any_head(f"{OWN}:echo(rate=-5e-1, sizes=(1, None), text='a,b')") == (
        -0.5,
        {"sizes": (1, None), "text": "a,b"},
    )
    assert parts.backbone("resnet12(pooled=True)") == parts.backbone("resnet12_pooled")
    features, targets = jnp.arange(6.0).reshape(2, 3), jnp.eye(2)
    named, direct = parts.head("ridge(penalty=2)"), heads.ridge(2.0)
    np.testing.assert_array_equal(*(jax.jit(x.fit)(features, targets) for x in (named, direct)))


def test_an_operators_settings_outrank_the_flags_that_it_would_take():
    names = split_names("crop(padding=0),randomly(operator='grey(probability=1)', probability=0)")
    images = np.random.default_rng(0).integers(256, size=(4, 1, 6, 6, 3), dtype=np.uint8)
    views, _ = jax.jit(parts.pipeline(names, Config(crop_padding=3)))(jax.random.key(0), images)
    np.testing.assert_allclose(views, images[:, 0] / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("svm(cost=print(1))", "Cannot read"),
        ("svm(cost=2**9)", "Cannot read"),
        ("svm(cost=one)", "Cannot read"),
        ("svm(1)", "as name=value"),
        ("svm(cost=1", "Cannot read"),
        ("svm(cost=1)(cost=2)", "Cannot read"),
        ("svm(cost=1, cost=2)", "each setting once"),
        ("svm(**{'cost': 1})", "Cannot read"),
        ("svm(costs=1)", "no setting 'costs'. It takes cost, iterations"),
        ("cosine(cost=1)", "It takes none"),
        ("svm(iterations=0.5)", "iterations must be like 60"),
        ("smv(cost=1)", "no head 'smv'"),
    ],
)
def test_anything_but_literal_settings_that_the_part_takes_is_refused(name, message):
    with pytest.raises(UldaError, match=message):
        parts.head(name)


@pytest.mark.parametrize("inner", ["mine:head", r"mine\x3ahead"])
def test_a_stored_name_imports_no_code_through_its_settings(inner):
    with pytest.raises(UldaError, match="does not import code"):
        trusted_part("head", f"transformed(head='{inner}')", "", "run")


@pytest.mark.slow
def test_settings_are_recorded_and_a_resume_must_repeat_them(benchmark_folder, tmp_path, capsys):
    settings = tiny_settings(
        benchmark_folder, epochs=1, workdir=tmp_path, eval_head="opta(passes=2)"
    )
    settings |= {"query_augment": ("blur(min_sigma=0.2, max_sigma=0.5)", "flip")}
    assert train_command.command(as_flags(**settings, objective=f"{OWN}:scaled(factor=7)")) == 0
    assert "transductive" in capsys.readouterr().out
    assert json.loads((tmp_path / "results.json").read_text())["results"][0]["transductive"]
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])["scale"] == 7
    assert "scaled(factor=7)" in (tmp_path / "run.json").read_text()
    again = [f"--flagfile={tmp_path / 'config.flags'}", f"--workdir={tmp_path}"]
    assert train_command.command(again) == 0
    assert train_command.command([*again, f"--objective={OWN}:scaled(factor=8)"]) != 0
