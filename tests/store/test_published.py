"""Published weights: their settings, their download, and the warning that goes with them."""

import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import jax
import numpy as np
import pytest

from experiments import embed
from tests.helpers import SAMPLE_RUN, TINY, stripes, tiny_config
from tests.store.published import RESNET, write_resnet, write_transformer
from ulda_jax import UldaError, UldaWarning, evaluate, load_model, train
from ulda_jax.backbones import hub
from ulda_jax.backbones.resnet import IMAGENET_MEAN, IMAGENET_STD
from ulda_jax.store.loading import BEST_MODELS, DEFAULT_MODELS, warn_if_labels_leak


@pytest.mark.slow
def test_timms_config_decides_the_scaling_and_the_size(tmp_path):
    pixels = {"mean": [0.5] * 3, "std": [0.5] * 3, "input_size": [3, 32, 32]}
    model = load_model(write_resnet(tmp_path / "ra4", pretrained_cfg=pixels))
    usual = load_model(RESNET, image_size=32)
    assert model.preprocessing.size == 32
    assert model.digest != usual.digest
    image = np.stack([stripes(kind, 0, 32) for kind in (1, 8, 15)], axis=-1)[None]
    # The levels that the usual scaling takes to where this one takes the image's.
    levels = (image / 255 - 0.5) / 0.5 * IMAGENET_STD + IMAGENET_MEAN
    expected = jax.jit(usual.backbone.infer)(usual.variables, np.float32(2 * levels - 1))
    np.testing.assert_allclose(model.embed(image), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"architecture": "resnetaa50"}, "is a resnetaa50"),
        ({"architecture": "resnetblur50"}, "is a resnetblur50"),
        ({"global_pool": "max"}, "has global_pool=max"),
        ({"model_args": {"output_stride": 16}}, "has output_stride=16"),
    ],
)
def test_a_resnet_that_we_cannot_compute_is_refused(tmp_path, config, reason):
    folder = write_resnet(tmp_path / "other", **config)
    for source in (folder, folder / "model.safetensors"):
        with pytest.raises(UldaError, match=f"{reason}, which we cannot compute"):
            load_model(source)


def test_weights_without_a_config_say_what_was_assumed(tmp_path):
    (write_resnet(tmp_path / "bare") / "config.json").unlink()
    with pytest.warns(UldaWarning, match="taken for a plain resnet18"):
        assert load_model(tmp_path / "bare").digest == load_model(RESNET).digest


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", b"{", "config.json is not a JSON object"),
        ("model.safetensors", b"<html>", "not a whole safetensors file"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, file, content, message):
    (write_transformer(tmp_path / "tiny") / file).write_bytes(content)
    with pytest.raises(UldaError, match=message):
        load_model(tmp_path / "tiny")


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    """An empty cache, and a hub on loopback that answers `status`, or hangs up if that is None."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/resolve/" in self.path:  # the client also asks for settings of its own
                server.asked.append(self.path)
            status = 401 if "expired" in self.headers.get("Authorization", "") else server.status
            if status:
                self.send_response(status)
                if status == 200:
                    self.send_header("X-Repo-Commit", hub.REVISIONS[RESNET])
                    self.send_header("ETag", "1")
                    self.send_header("Content-Length", "2")
                self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status = [], None
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        }
        monkeypatch.setenv("HF_TOKEN", "made-up")
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_with_no_network_the_error_gives_the_command_that_needs_none(hub_server, photos, capsys):
    assert embed.command([f"--images={photos}", f"--output={photos}.npz"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{DEFAULT_MODELS[0].partition('@')[0]} is not on this machine" in line
    assert "python -m experiments.train --flagfile=folder.flags --data=" in line
    assert len(hub_server.asked) == 1


def test_a_name_that_the_hub_lacks_is_not_blamed_on_the_network(hub_server):
    hub_server.status = 404
    with pytest.raises(UldaError, match="does not serve config.json of facebook/dino-typo"):
        load_model("facebook/dino-typo")


def test_an_expired_token_does_not_stop_a_public_download(hub_server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "expired")
    hub_server.status = 200
    assert hub.fetch(RESNET, "config.json").read_text() == "{}"


@pytest.mark.parametrize(("status", "advice"), [(429, "Wait five minutes"), (503, "Try later")])
def test_a_busy_hub_is_not_blamed_on_the_network(hub_server, status, advice):
    hub_server.status = status
    with pytest.raises(UldaError, match=advice) as refusal:
        load_model(RESNET)
    assert "Connect" not in str(refusal.value)


def test_the_pinned_revision_is_asked_for_though_a_newer_one_is_here(hub_server, tmp_path):
    repository = tmp_path / "hub" / "models--timm--resnet18.a1_in1k"
    for file in (f"snapshots/{40 * 'f'}/config.json", "refs/main"):
        (repository / file).parent.mkdir(parents=True)
        (repository / file).write_text(40 * "f")
    hub_server.status = 200
    assert hub.revision_of(hub.fetch(RESNET, "config.json")) == hub.REVISIONS[RESNET]
    assert hub_server.asked[0] == f"/{RESNET}/resolve/{hub.REVISIONS[RESNET]}/config.json"


def test_the_models_that_we_choose_are_pinned():
    assert {name.partition("@")[0] for name in DEFAULT_MODELS + BEST_MODELS} <= hub.REVISIONS.keys()


def test_a_mistyped_path_is_never_sent_to_the_hub(hub_server):
    with pytest.raises(UldaError, match="runs/fodler does not exist"):
        load_model("runs/fodler")
    assert hub_server.asked == []


@pytest.fixture
def downloaded():
    """Ask for it before `hub_server`."""
    hub.fetch(RESNET, "config.json")
    return hub.fetch(RESNET, "model.safetensors").parent


def keep_in_cache(cache, downloaded, *files):
    repository = cache / "models--timm--resnet18.a1_in1k"
    (snapshot := repository / "snapshots" / downloaded.name).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(downloaded.name)
    for file in files:
        (snapshot / file).symlink_to(downloaded / file)


def test_downloaded_weights_cost_no_request(downloaded, hub_server, tmp_path):
    keep_in_cache(tmp_path / "hub", downloaded, "model.safetensors", "config.json")
    assert load_model(RESNET).backbone_name == "resnet18"
    assert hub_server.asked == []


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        ("facebook/dinov2-small@112", "mini_imagenet", "other data.*ImageNet's images"),
        ("google/vit-base-patch16-224", "tiered_imagenet", "ImageNet's labels"),
        ("default", "mini_imagenet", "dinov2-small saw other data.*ImageNet's images"),
        ("google/siglip-base-patch16-224:patches", "mini_imagenet", "captions"),
        (RESNET, "omniglot", "other data.*beside label-free results"),
    ],
)
def test_published_weights_are_set_apart_from_label_free_results(source, data, message):
    with pytest.warns(UldaWarning, match=message):
        warn_if_labels_leak(source, data)


def test_a_run_from_scratch_gets_no_such_warning():
    with warnings.catch_warnings(action="error"):
        warn_if_labels_leak(SAMPLE_RUN, "mini_imagenet")


@pytest.mark.slow
def test_a_run_on_clusters_of_published_weights_warns_then_and_later(benchmark_folder, tmp_path):
    clustered = {"sampler": "clustered", "clusters": 6, "partitions": 1, "queries": 1, "ways": 2}
    published = write_transformer(tmp_path / "tiny")
    config = tiny_config(benchmark_folder, epochs=0, cluster_model=published, **clustered)
    with pytest.warns(UldaWarning, match="tiny saw other data"):
        list(train(config, tmp_path / "run"))
    with pytest.warns(UldaWarning, match="tiny saw other data"):
        evaluate(tmp_path / "run", backbone=TINY, episodes=20)
