"""A run folder in a bucket: the real gcsfs, against an emulator."""

import json
from itertools import islice

import pytest

from experiments import ablate
from experiments import train as train_command
from tests.helpers import TINY, as_flags, tiny_config, tiny_settings, true_labels
from ulda_jax import UldaError, UldaWarning, load_model, train
from ulda_jax.files import as_path, cache_dir
from ulda_jax.store.metrics import read_metrics

RUN = "gs://bucket/run"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch, bucket):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def unbroken(benchmark_folder, tmp_path_factory):
    config, workdir = tiny_config(benchmark_folder, epochs=3), tmp_path_factory.mktemp("local")
    return config, list(train(config, workdir)), load_model(workdir, backbone=TINY).digest


def test_a_run_in_a_bucket_resumes_and_opens(unbroken, benchmark_folder, bucket, tmp_path):
    (config, whole, digest), workdir = unbroken, as_path(RUN)
    for placeholder in ("run/", "run/checkpoints/"):
        bucket.pipe(placeholder, b"")
    steps = train(config, RUN)
    assert list(islice(steps, 8)) == whole[:8]
    steps.close()
    (workdir / "checkpoints/8.whole").unlink()  # as if the upload had been cut short
    assert list(train(config, RUN)) == whole[4:]

    flags = as_flags(**tiny_settings(benchmark_folder, epochs=3), workdir=RUN)
    assert train_command.command(flags) == 0
    assert {"config.flags", "curves.png", "results.json"} <= {x.name for x in workdir.iterdir()}
    assert read_metrics(workdir) == whole
    kept = {x.name for x in (workdir / "checkpoints").iterdir()}
    assert kept == {"8", "8.whole", "12", "12.whole"}
    assert load_model(RUN, backbone=TINY).digest == digest
    bucket.downloads.clear()
    assert load_model(RUN, backbone=TINY).digest == digest
    assert set(bucket.downloads) == {"run/run.json"}
    assert not list(tmp_path.iterdir())
    assert not list(cache_dir("runs").iterdir())
    assert "run/.lock" not in bucket.objects


@pytest.mark.slow
def test_an_outage_loses_no_step(unbroken, bucket):
    config, whole, digest = unbroken
    steps = train(config, RUN)
    assert list(islice(steps, 5)) == whole[:5]
    bucket.fault = lambda *_: 503
    with (
        pytest.warns(UldaWarning, match="Training goes on"),
        pytest.raises(UldaError, match="Cannot write to gs://bucket/run.*same command sends them"),
    ):
        list(steps)
    bucket.fault = lambda *_: None
    del bucket.objects["run/.lock"]  # as its lease would run out
    assert list(train(config, RUN)) == []
    assert read_metrics(as_path(RUN)) == whole
    assert json.loads(as_path(f"{RUN}/results.json").read_bytes())["results"]
    assert load_model(RUN, backbone=TINY).digest == digest


@pytest.mark.slow
def test_a_run_that_has_lost_its_lock_writes_nothing_more(unbroken, bucket):
    steps = train(unbroken[0], RUN)
    list(islice(steps, 5))
    bucket.pipe("run/.lock", b"another's")
    before = dict(bucket.objects)
    with pytest.raises(UldaError, match="Another process has taken over gs://bucket/run"):
        list(steps)
    assert bucket.objects == before


@pytest.mark.slow
def test_the_images_and_labels_that_report_progress_may_be_in_a_bucket(bucket, photos, tmp_path):
    true_labels(tmp_path / "labels.csv", photos, 3)
    bucket.copy_in(tmp_path, "gs://bucket/in")
    remote, local = (
        list(train(tiny_config(f"{at}/photos", labels=f"{at}/labels.csv", epochs=1), name))
        for at, name in (("gs://bucket/in", "remote"), (tmp_path, "local"))
    )
    assert remote == local
    assert "label_accuracy" in remote[-1]


@pytest.mark.slow
def test_a_study_is_kept_in_a_bucket(bucket, benchmark_folder, tmp_path):
    (tmp_path / "base.flags").write_text("\n".join(as_flags(**tiny_settings(benchmark_folder))))
    study = {"study": "ingredients", "only": "whole", "seeds": 1, "workdir": "gs://bucket/study"}
    assert ablate.command(as_flags(flagfile="base.flags", **study)) == 0
    assert {
        "study/table.md",
        "study/plot.png",
        "study/whole/seed0/run.json",
    } <= bucket.objects.keys()
    assert [path.name for path in tmp_path.iterdir()] == ["base.flags"]
