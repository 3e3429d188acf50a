"""Opening runs, wherever they are and whatever they were made with."""

import json
import shutil
import sys
from dataclasses import replace

import flax.linen as nn
import numpy as np
import pytest
import tifffile

from tests.helpers import SAMPLE_RUN, SAMPLES, TINY, stripes, tiny_config, true_labels
from tests.store.published import write_transformer
from ulda_jax import Classifier, UldaError, embed, evaluate, fit_classifier, load_model, train
from ulda_jax.images.preprocessing import UNSTATED, Preprocessing
from ulda_jax.store.loading import DEFAULT_MODELS, load_network

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
UNSCORED = {"epochs": 0, "val_episodes": 0, "eval_episodes": 0}


class Plain(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Dense(5)(images.reshape(len(images), -1))


def plain(**_):
    return Plain()


def test_a_run_reads_new_images_as_it_read_its_own(tmp_path):
    for name in ("pool", "dim"):
        (tmp_path / name).mkdir()
    for kind in range(8):
        bands = np.stack([stripes(kind + band, 0) for band in range(4)]).astype(np.uint16)
        options = {"photometric": "minisblack", "planarconfig": "separate"}
        tifffile.imwrite(tmp_path / "pool" / f"{kind}.tif", 16 * bands, **options)
    tifffile.imwrite(tmp_path / "dim" / "0.tif", 4 * bands, **options)
    list(train(tiny_config(tmp_path / "pool", bands=(3,), pad=True, **UNSCORED), tmp_path / "run"))

    model = load_model(tmp_path / "run", backbone=TINY)
    black, white = model.preprocessing.pixel_range
    assert 3000 < white <= 4096
    assert model.preprocessing == Preprocessing(16, 1, False, (black, white), (3,), True)
    expected = np.round(255 * np.clip((4.0 * bands[2] - black) / (white - black), 0, 1))
    np.testing.assert_allclose(
        embed(model, tmp_path / "dim").features,
        model.embed(expected.astype(np.uint8)[None, ..., None]),
        atol=0.02,
    )
    overridden = load_model(tmp_path / "run", backbone=TINY, pixel_range="0,1023")
    assert overridden.preprocessing == replace(model.preprocessing, pixel_range=(0, 1023))


def test_a_run_of_version_1_keeps_its_rule_for_deep_pixels(model):
    assert model.preprocessing.pixel_range == UNSTATED


def test_a_run_and_its_classifier_keep_the_settings_of_the_weights_it_began_with(photos, tmp_path):
    published = load_model(write_transformer(tmp_path / "tiny"))
    config = tiny_config(photos, backbone="", init=tmp_path / "tiny", channels=3, **UNSCORED)
    list(train(config, tmp_path / "run"))
    shutil.rmtree(tmp_path / "tiny")
    model = load_model(tmp_path / "run")
    assert (model.backbone, model.digest) == (published.backbone, published.digest)
    fit_classifier(model, true_labels(tmp_path / "t.csv", photos, 2), photos).save(
        tmp_path / "c.ulda"
    )
    assert Classifier.load(tmp_path / "c.ulda").model.backbone == published.backbone


def test_a_run_with_a_backbone_object_says_how_to_open_it(photos, tmp_path):
    run = tmp_path / "run"
    list(train(tiny_config(photos, backbone="", **UNSCORED), run, backbone=Plain()))
    with pytest.raises(UldaError, match="as an object.*backbone=.*--backbone=module:factory"):
        load_model(run)
    given, named = (load_model(run, backbone=x) for x in (Plain(), f"{__name__}:plain"))
    np.testing.assert_array_equal(embed(given, photos).features, embed(named, photos).features)
    with pytest.raises(UldaError, match="does not fit"):
        load_model(run, backbone=TINY)


def edited_run(folder, config=(), **fields):
    run = shutil.copytree(SAMPLES / "run_v2_halfway", folder / "run")
    record = json.loads((run / "run.json").read_text())
    record["config"].update(config)
    (run / "run.json").write_text(json.dumps(record | fields))
    return run


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    (tmp_path / "users_module.py").write_text("from tests.helpers import Tiny as factory")
    monkeypatch.syspath_prepend(tmp_path)
    yield "users_module:factory"
    sys.modules.pop("users_module", None)


def test_opening_a_run_imports_no_code_until_it_is_named_again(tmp_path, users_module, photos):
    names = dict.fromkeys(("backbone", "head", "sampler", "objective"), users_module)
    run = edited_run(tmp_path, names | {"query_augment": [users_module]}, backbone=users_module)
    for opening in (
        lambda: load_model(run),
        lambda: load_model(SAMPLE_RUN, combine=run),
        lambda: evaluate(run, photos),
        lambda: evaluate(run, photos, backbone=TINY),
        lambda: list(train(tiny_config(photos, backbone="", init=run), tmp_path / "next")),
    ):
        with pytest.raises(UldaError, match="does not import code.*=users_module:factory again"):
            opening()
    assert "users_module" not in sys.modules
    assert load_model(run, backbone=users_module).backbone_name == users_module


@pytest.mark.parametrize("field", ["novelty", "apply", "parent"])
def test_a_setting_that_the_backbone_lacks_is_refused(tmp_path, field):
    with pytest.raises(UldaError, match=f"sets {field}, which conv4 lacks"):
        load_model(edited_run(tmp_path, backbone="conv4", backbone_settings={field: 1}))


def upload(bucket, folder, name):
    for file in folder.rglob("*"):
        if file.is_file():
            bucket.pipe(f"gs://bucket/{name}/{file.relative_to(folder)}", file.read_bytes())


def test_a_run_opens_from_the_bucket_that_it_was_trained_in(bucket, benchmark_folder, tmp_path):
    for workdir in ("gs://bucket/run", tmp_path / "run"):
        list(train(tiny_config(benchmark_folder, **UNSCORED), workdir))
    remote, local = (load_model(x, backbone=TINY) for x in ("gs://bucket/run@16", tmp_path / "run"))
    assert remote.digest == local.digest
    assert evaluate("gs://bucket/run", backbone=TINY, episodes=20) == evaluate(
        tmp_path / "run", backbone=TINY, episodes=20
    )


@pytest.mark.parametrize("source", ["tiny", "tiny/model.safetensors", "c.ulda", "features.npz"])
def test_every_other_kind_of_model_opens_from_a_bucket(bucket, tmp_path, source):
    write_transformer(tmp_path / "tiny")
    shutil.copy(SAMPLES / "classifier_v1.ulda", tmp_path / "c.ulda")
    np.savez(tmp_path / "features.npz", features=np.eye(2), paths=["a.png", "b.png"])
    upload(bucket, tmp_path, "models")
    assert load_model(f"gs://bucket/models/{source}").digest == load_model(tmp_path / source).digest


def test_a_missing_model_in_a_bucket_is_named(bucket):
    with pytest.raises(UldaError, match="gs://bucket/run does not exist"):
        load_model("gs://bucket/run")


def test_with_no_source_the_default_is_opened():
    first, *others = DEFAULT_MODELS
    assert load_model().digest == load_model(first, combine=others).digest
    assert {part.preprocessing.size for part in load_model(image_size=56).parts} == {56}


def test_sizes_and_files_that_make_no_sense_are_refused(tmp_path):
    (tmp_path / "weights.pth").touch()
    np.savez(tmp_path / "f.npz", features=np.eye(1), paths=["a.png"])
    for source, message in (
        (f"{SAMPLE_RUN}@4", "image_size must be 8 to 1024, not 4"),
        (tmp_path / "weights.pth", "not a run folder, nor a .ulda"),
        (tmp_path, "not a run folder: it has no run.json"),
        (tmp_path / "f.npz", "needs one network, but.*holds only features"),
    ):
        with pytest.raises(UldaError, match=message):
            load_network(source)
