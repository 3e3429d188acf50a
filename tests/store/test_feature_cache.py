"""The oracle is the network run on each decoded image, with no cache between."""

import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from tests.helpers import SAMPLE_RUN, stripes
from ulda_jax import UldaError, UldaWarning, embed, load_model
from ulda_jax._base.files import cache_dir
from ulda_jax.images import decoding
from ulda_jax.images.reading import decode
from ulda_jax.store import checkpoints
from ulda_jax.store.chosen import chosen_variables
from ulda_jax.store.model import Model


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def cost(monkeypatch):
    """Embeds a folder, checks the result, and gives how many images went through the network."""
    run, counts = Model.embed, []
    monkeypatch.setattr(
        Model, "embed", lambda self, x, *more: counts.append(len(x)) or run(self, x, *more)
    )

    def measure(model, folder):
        counts.clear()
        features, paths = embed(model, folder)
        pixels = np.array([decode(folder / path, model.preprocessing) for path in paths])
        np.testing.assert_array_equal(features, run(model, pixels))
        return sum(counts)

    return measure


def test_one_image_costs_one_image(model, photos, cost):
    assert (cost(model, photos), cost(model, photos)) == (40, 0)
    Image.fromarray(stripes(1, 0)).save(photos / "new.png")
    assert cost(model, photos) == 1
    Image.fromarray(stripes(1, 1)).save(photos / "new.png")
    assert cost(model, photos) == 1
    (photos / "kind00/3.png").unlink()
    assert cost(model, photos) == 0


def test_moving_touching_and_copying_cost_nothing(model, photos, cost, monkeypatch):
    cost(model, photos)
    moved = photos.rename(photos.with_name("moved"))
    shutil.copy(moved / "kind00/0.png", moved / "copy.png")
    (moved / "kind04/1.png").touch()
    monkeypatch.setattr(decoding, "_attempt", None)
    assert cost(model, moved) == 0
    assert len(embed(model, moved).paths) == 41


def test_other_settings_and_weights_share_no_features(model, photos, cost):
    Image.fromarray(stripes(1, 0)[:5]).save(photos / "thin.png")
    assert cost(model, photos) == 41
    assert cost(load_model(SAMPLE_RUN, pad=True), photos) == 41
    params = model.variables["params"]
    changed = {name: {key: 2 * x for key, x in layer.items()} for name, layer in params.items()}
    variables = model.variables | {"params": changed}
    other = Model(model.backbone_name, model.backbone, variables, model.preprocessing)
    assert (cost(other, photos), cost(model, photos)) == (41, 0)


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
def test_another_range_costs_only_the_deep_images(model, photos, cost):
    tifffile.imwrite(photos / "deep.tif", stripes(1, 0).astype("u2") * 16)
    assert cost(model, photos) == 41
    assert cost(load_model(SAMPLE_RUN, pixel_range=(0, 9000)), photos) == 1


EDITED = """
import flax.linen as nn, numpy as np
class Network(nn.Module):
    @nn.compact
    def __call__(self, images):
        table = np.where(np.arange(256) == 100, {}, 1).astype("f")
        return nn.Dense(4)(images.reshape(len(images), -1) * table)
"""


def test_an_edited_backbone_does_not_get_the_old_codes_features(model, photos, cost):
    def version(constant):
        exec(EDITED.format(constant), names := {"__name__": __name__})
        variables = {"params": {"Dense_0": {"kernel": np.ones((256, 4)), "bias": np.ones(4)}}}
        return Model("mine:network", names["Network"](), variables, model.preprocessing)

    assert [cost(version(constant), photos) for constant in (2, 2, 3)] == [40, 0, 40]


def flip_a_byte_of_one_record(file):
    with closing(sqlite3.connect(file)) as database, database:
        (value,) = database.execute("SELECT value FROM records WHERE rowid = 7").fetchone()
        flipped = value[:-2] + bytes([value[-2] ^ 1]) + value[-1:]
        database.execute("UPDATE records SET value = ? WHERE rowid = 7", [flipped])


def test_a_damaged_record_alone_is_made_again(model, photos, cost):
    cost(model, photos)
    flip_a_byte_of_one_record(*cache_dir("features").iterdir())
    assert (cost(model, photos), cost(model, photos)) == (1, 0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[: len(old) // 2],
        lambda old: b"junk" * 999,
        lambda old: old[:200] + bytes(len(old) - 200),
        lambda old: old[:-9000] + np.random.default_rng(0).bytes(9000),
    ],
    ids=["empty", "cut", "junk", "zeros", "noise"],
)
def test_damaged_files_are_made_again(model, photos, cost, damage):
    cost(model, photos)
    for file in cache_dir("").rglob("*.sqlite"):
        file.write_bytes(damage(file.read_bytes()))
    assert cost(model, photos) > 0
    assert cost(model, photos) == 0


def test_deleting_the_cache_changes_nothing_even_while_it_is_in_use(model, photos, cost):
    def delete(*_):
        shutil.rmtree(cache_dir(""), ignore_errors=True)

    first = embed(model, photos, progress=delete)
    delete()
    assert cost(model, photos) == 40
    np.testing.assert_array_equal(embed(model, photos).features, first.features)


def test_a_failure_is_not_cached(model, photos, cost, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(stripes(1, 0, 64))).save(photos / "phone.heic")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        for _ in range(2):
            with pytest.warns(UldaWarning, match="1 of 41.*phone.heic.*heic extra"):
                assert "phone.heic" not in embed(model, photos).paths
    assert cost(model, photos) == 1


def test_an_interrupted_run_keeps_what_it_finished(model, photos, cost, monkeypatch):
    def interrupt(task, done, total):
        if task == "Embedding" and done > 16:
            raise KeyboardInterrupt

    monkeypatch.setattr(decoding, "_WINDOW_IMAGES", 16)
    with pytest.raises(KeyboardInterrupt):
        embed(model, photos, progress=interrupt)
    assert cost(model, photos) == 24


def test_a_file_that_changes_meanwhile_does_not_lend_its_features(model, photos, cost):
    original = (file := photos / "kind00/0.png").read_bytes()

    def change(task, done, total):
        if (task, done) == ("Reading", total):
            Image.new("L", (16, 16)).save(file)

    embed(model, photos, progress=change)
    file.write_bytes(original)
    assert cost(model, photos) == 1


def test_the_model_longest_unused_is_evicted(model, photos, cost, monkeypatch):
    second, third = load_model(SAMPLE_RUN, pad=True), load_model(SAMPLE_RUN, bands=[1])
    shutil.rmtree(cache_dir(""))  # their weights
    assert (cost(second, photos), cost(model, photos), cost(second, photos)) == (40, 40, 0)
    size = sum(file.stat().st_size for file in cache_dir("").rglob("*.sqlite"))
    monkeypatch.setenv("ULDA_CACHE_GB", str((size + 999) / 1e9))
    assert (cost(third, photos), cost(second, photos), cost(model, photos)) == (40, 0, 40)


def test_with_no_room_in_the_cache_the_result_is_the_same(model, photos, cost, monkeypatch):
    monkeypatch.setenv("ULDA_CACHE_GB", "0")
    assert (cost(model, photos), cost(model, photos)) == (40, 40)
    monkeypatch.setenv("ULDA_CACHE_GB", "lots")
    with pytest.raises(UldaError, match="ULDA_CACHE_GB must be a number"):
        embed(model, photos)


def test_a_runs_weights_are_cached_until_its_checkpoints_change(tmp_path, monkeypatch):
    saved = shutil.copytree(SAMPLE_RUN / "checkpoints", tmp_path / "checkpoints")
    expected = checkpoints.subtree(checkpoints.restore(saved), "chosen")
    chosen_variables(saved)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "restore", None)
        np.testing.assert_equal(chosen_variables(saved), expected)
    (saved / "200").mkdir()
    for _ in range(2):
        with pytest.warns(UldaWarning, match="200 is damaged"):
            np.testing.assert_equal(chosen_variables(saved), expected)
