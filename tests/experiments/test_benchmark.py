import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from experiments.timing import check, contenders
from tests.helpers import as_flags, finish, start, tiny_settings
from ulda_jax import Config, UldaWarning
from ulda_jax.training import variants


@pytest.mark.slow
def test_the_benchmark_reports_its_figures(photos, tmp_path):
    output = tmp_path / "benchmark.json"
    flags = as_flags(**tiny_settings(photos), recipes="omniglot.flags", rounds=1, output=output)
    assert "Images/s" in finish(start("benchmark", [*flags, "--notorch", "--nostart_up"]))
    figures = json.loads(output.read_text())["recipes"]["omniglot.flags"]
    assert figures["contenders"]["ulda_jax"]["images_per_second"] > 0


@pytest.mark.slow
def test_the_check_needs_no_data():
    flags = as_flags(**tiny_settings("absent"), precision="bfloat16")
    output = finish(start("benchmark", [*flags, "--check"], {"JAX_NUM_CPU_DEVICES": "2"}))
    assert "2 × cpu" in output
    assert output.count("| ok") == 8
    assert output.count(" ms ") == 7


def test_the_check_fails_a_device_that_computes_wrongly():
    random = np.random.default_rng(0)
    right, wrong = (
        {"loss": x, "accuracy": x}
        | dict.fromkeys(["views", "gradient", "features"], random.random(99))
        for x in (1, 2)
    )
    assert not any(row.passed for row in check._against_the_cpu(wrong, right))


def test_the_check_shows_each_variant_and_fails_one_that_disagrees_or_does_not_run(monkeypatch):
    found = {"stock": variants.Trial(0.004, 0, 1), "pool_first": variants.Trial(0.001, 0.5, 1)}
    monkeypatch.setattr(variants, "trials", lambda *_: found)
    rows = [(x.result, x.passed) for x in check._variants(Config())[1:]]
    assert rows == [("4.00 ms", True), ("1.00 ms", False), ("does not run", False)]


def test_a_stage_of_the_check_that_raises_leaves_the_other_rows(monkeypatch, tmp_path):
    for stage in ("_resuming", "_parts", "_variants", "_lookups"):
        monkeypatch.setattr(check, stage, lambda *_: [check.Row("Other", "", True)])
    monkeypatch.setattr(check, "_first_step", lambda *_: 1 / 0)
    judged = [x for x in check._on_the_device(Config(), tmp_path, {"views": 0}) if x[2] is not None]
    assert judged[0] == ("A step", "ZeroDivisionError: division by zero", False)
    assert [x.passed for x in judged[1:]] == [True] * 4


def test_a_rival_that_fails_is_left_out_of_the_race(monkeypatch):
    monkeypatch.setattr(contenders, "_worker", lambda: ThreadPoolExecutor(1))
    with pytest.warns(UldaWarning, match="rival is left out.*ZeroDivisionError"):
        timings = contenders.race({"ours": lambda: float, "rival": lambda: 1 / 0}, 1, 1, 1)
    assert list(timings) == ["ours"]
