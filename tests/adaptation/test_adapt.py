import json
import shutil
import threading
import time
from contextlib import nullcontext
from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

from tests.app.serving import app_for, ask, sent
from tests.helpers import SAMPLES, stripes, true_labels, write_classes
from tests.store.published import TINY_SIGLIP, write_transformer
from ulda_jax import (
    Classifier,
    Project,
    UldaError,
    UldaWarning,
    adapt,
    describe_model,
    embed,
    fit_classifier,
    heat_map,
    load_model,
)
from ulda_jax.adaptation import Recipe, adapt_or_keep, folders, joining, low_rank, tune
from ulda_jax.backbones import cpu
from ulda_jax.store.combined import together
from ulda_jax.store.describing import model_in_words

QUICK = Recipe(images=100, steps=3, ways=8, views=2, rank=4)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return load_model(f"{write_transformer(tmp_path_factory.mktemp('base') / 'tiny')}:patches")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("folder"), [0, 4, 9, 14], 52)


@pytest.fixture(scope="module")
def adapted(base, folder):
    return adapt(base, folder, recipe=QUICK)


@pytest.mark.slow
def test_the_halves_are_the_frozen_end_and_a_tuned_copy_with_equal_variance(base, folder, adapted):
    params = adapted.variables["params"]
    first, second = np.split(embed(adapted, folder).features, 2, axis=1)
    frozen = embed(base, folder).features
    np.testing.assert_allclose(
        first, frozen @ params["tuned_matrix"] + params["tuned_offset"], atol=1e-4
    )
    np.testing.assert_allclose(first.mean(axis=0), frozen.mean(axis=0), atol=0.03)
    assert second.var(axis=0).sum() == pytest.approx(first.var(axis=0).sum(), rel=0.25)
    assert all(params[name] is x for name, x in base.variables["params"].items())
    moved = params["tuned_block1_fc1"]["kernel"] - params["block1_fc1"]["kernel"]
    assert np.linalg.matrix_rank(moved, tol=1e-5) == QUICK.rank


def test_damped_features_keep_their_mean_and_spread_and_the_tuned_get_that_spread(base):
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(40, *base.preprocessing.shape), dtype=np.uint8)
    damping = np.diag(random.uniform(0.1, 1, base.feature_size)).astype(np.float32)
    both = joining.joined(base, low_rank.merged(base, {}), damping, pixels, {"seed": 0})
    frozen, (damped, tuned) = base.embed(pixels), np.split(both.embed(pixels), 2, axis=1)
    np.testing.assert_allclose(damped.mean(axis=0), frozen.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(tuned.mean(axis=0), 0, atol=1e-5)
    for half in (damped, tuned):
        assert half.var(axis=0).sum() == pytest.approx(frozen.var(axis=0).sum(), rel=1e-3)


@pytest.mark.slow
def test_a_saved_model_opens_with_its_record(adapted, photos, tmp_path):
    adapted.save(path := tmp_path / "adapted.safetensors")
    opened = load_model(path)
    assert describe_model(opened) == json.loads(json.dumps(describe_model(adapted)))
    assert (opened.tuning["images"], opened.tuning["steps"], opened.tuning["seed"]) == (100, 3, 0)
    assert "tuned without labels on 100 images (3 episodes of 8 ways" in model_in_words(opened)
    with pytest.raises(UldaError, match="must end in .safetensors"):
        adapted.save(tmp_path / "adapted.ulda")


def test_the_model_of_version_1_gives_the_features_that_it_did():
    model = load_model(SAMPLES / "model_v1.safetensors")
    pixels = np.stack([stripes(kind, 0) for kind in (1, 8, 15)], axis=-1)[None]
    features = jax.jit(model.features)(model.variables, pixels)
    np.testing.assert_allclose(features, np.load(SAMPLES / "model_v1.npy"), atol=1e-4)
    assert model.tuning["blocks"] == [1, 2]


@pytest.mark.slow
def test_a_classifier_keeps_it_explains_by_it_and_exports_it(adapted, photos, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    fitted = fit_classifier(adapted, true_labels(tmp_path / "l.csv", photos, 2), photos)
    fitted.save(tmp_path / "c.ulda")
    classifier = Classifier.load(tmp_path / "c.ulda")
    assert (classifier.model.digest, classifier.model.tuning) == (adapted.digest, adapted.tuning)
    pixels = np.stack([stripes(kind, 77) for kind in (0, 4, 9, 14)])[..., None].repeat(3, axis=3)
    assert heat_map(classifier, pixels[0], classifier.classes[0]).shape == (4, 4)
    classifier.save_onnx(tmp_path / "c.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx")
    expected = fitted.scores(jax.jit(adapted.features)(adapted.variables, pixels)).probabilities
    np.testing.assert_allclose(session.run(None, {"pixels": pixels})[0], expected, atol=5e-3)


@pytest.mark.slow
def test_a_few_more_images_start_no_tuning_but_many_do(
    base, folder, adapted, tmp_path, monkeypatch
):
    def refuse(*_, **__):
        raise InterruptedError

    monkeypatch.setattr(folders, "tune", refuse)
    grown = shutil.copytree(folder, tmp_path / "grown")
    write_classes(grown / "new", [2], 6)
    again = adapt(base, grown, recipe=QUICK)
    assert (again.digest, again.tuning) == (adapted.digest, adapted.tuning)
    with pytest.raises(InterruptedError):
        adapt(base, folder, recipe=QUICK, seed=1)
    write_classes(grown / "newer", [6], 100)
    with pytest.raises(InterruptedError):
        adapt(base, grown, recipe=QUICK)


@pytest.mark.slow
def test_the_same_images_give_the_same_model_under_any_names(
    base, folder, adapted, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (renamed := tmp_path / "renamed").mkdir()
    for number, file in enumerate(sorted(folder.glob("*/*"), reverse=True)):
        shutil.copy(file, renamed / f"{number:03}{file.suffix}")
    (renamed / "damaged.png").write_bytes(b"no image")
    told = []
    again = adapt(base, renamed, recipe=QUICK, progress=lambda *x: told.append(x))
    assert again.digest == adapted.digest
    done = [done for task, done, _ in told if task == "Tuning"]
    assert (done[0], done[-1], done) == (0, 100, sorted(done))


def test_what_cannot_gain_is_given_back(base, folder, photos, model):
    copies = [Image.fromarray(stripes(0, example % 20)) for example in range(300)]
    for given, images, why in (
        (base, photos, "too few"),
        (base, copies, "too few"),
        (load_model(SAMPLES / "model_v1.safetensors"), folder, "tuned already"),
        (model, folder, "only a vision transformer"),
        (load_model(TINY_SIGLIP), folder, "only a vision transformer"),
    ):
        assert adapt_or_keep(given, images) is given
        with pytest.warns(UldaWarning, match=why):
            assert adapt(given, images) is given


@pytest.mark.slow
def test_of_joined_models_the_transformer_is_tuned(base, folder, adapted, model):
    joined = adapt(together([model, base]), folder, recipe=QUICK)
    assert [part.digest for part in joined.parts] == [model.digest, adapted.digest]


@pytest.mark.parametrize("layers", [nullcontext, cpu.stock_layers])
def test_low_rank_changes_have_the_features_and_gradients_of_the_merged_kernels(base, layers):
    random = np.random.default_rng(0)
    tokens = random.normal(size=(3, 5, 1, base.backbone.width)).astype(np.float32)
    direction = random.normal(size=(3, base.feature_size))
    with layers():
        end, variables = low_rank.trainable_end(base, 2, jax.random.key(0))
    factors = jax.tree.map(
        lambda x: random.normal(0, 0.2, x.shape).astype("f"), variables["params"]
    )

    def ours(factors):
        return (end.apply(variables | {"params": factors}, tokens) * direction).sum()

    def plain(params):
        features = base.backbone.apply({"params": params}, tokens[:, :, 0], method="end")
        return (features * direction).sum()

    value, found = jax.jit(jax.value_and_grad(ours))(factors)
    expected, whole = jax.jit(jax.value_and_grad(plain))(low_rank.merged(base, factors))
    np.testing.assert_allclose(value, expected, atol=0.01)
    for name, factor in factors.items():
        wanted = factor["down"].T @ whole[name]["kernel"]
        np.testing.assert_allclose(found[name]["up"], wanted, atol=0.05 * np.abs(wanted).max())


@pytest.mark.slow
@pytest.mark.parametrize("plain_support", [False, True])
def test_the_tuned_end_learns_to_know_an_image_in_other_light(base, plain_support):
    random = np.random.default_rng(0)
    colours = random.uniform(-25, 25, (260, 1, 1, 3))
    plain = 110 + colours - colours.mean(axis=3, keepdims=True) + np.zeros((16, 16, 3))
    lit = (plain * random.uniform(0.65, 1.35, (260, 1, 1, 1))).astype(np.uint8)
    recipe = Recipe(steps=150, ways=32, learning_rate=3e-3, plain_support=plain_support)
    tuned = tune(base, plain[:200].astype(np.uint8), recipe=recipe)

    def recognised(features_of):
        a, b = features_of(plain[200:].astype(np.uint8)), features_of(lit[200:])
        return np.mean(np.square(b[:, None] - a).sum(axis=2).argmin(axis=1) == np.arange(60))

    assert recognised(lambda x: tuned.embed(x)[:, base.feature_size :]) > (
        recognised(base.embed) + 0.15
    )


@pytest.mark.parametrize(
    "changes", [{"views": 1}, {"images": 10}, {"rank": 0}, {"operators": ("spin",)}]
)
def test_a_recipe_that_makes_no_sense_is_refused(changes):
    with pytest.raises(UldaError, match="recipe needs|no operator 'spin'"):
        Recipe(**changes)


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr("ulda_jax.project.adapt_or_keep", partial(adapt_or_keep, recipe=QUICK))


def truth(paths):
    return {path: path[:6] for path in paths}


@pytest.mark.slow
def test_a_project_tunes_by_default_and_says_so(base, folder, adapted, photos, quickly, tmp_path):
    project = Project(folder, model=base)
    project.label(truth(project.suggest(12)))
    assert project.features.model.digest == adapted.digest
    assert "tuned without labels on 100 images" in project.report()["methods"]
    assert not Project(folder, model=base, adapt=False).features.model.tuning
    assert not Project(photos, model=base).features.model.tuning  # too few to gain
    project.classifier().save(tmp_path / "c.ulda")
    assert Project(folder, model=tmp_path / "c.ulda").features.model.digest == adapted.digest


@pytest.mark.slow
def test_a_projects_labels_weigh_the_halves_but_its_audit_does_not(adapted, folder, monkeypatch):
    given, tables = [], {}

    def choose(share, model, features, labels):
        given.append(len(labels))
        return share

    for share in (0.5, 0.9):
        monkeypatch.setattr("ulda_jax.adaptation.weighing.tuned_share", partial(choose, share))
        project = Project(folder, model=adapted)
        project.label(truth(project.suggest(12)))
        project.label(truth(project.audit(30)), audit=True)
        tables[share], report = project.predict().probabilities, project.report()
        assert report["made_by"]["tuned_share"] == share
        assert (
            Project(folder, model=project.classifier()).report()["made_by"]["tuned_share"] == share
        )
        assert ("tuned features 90% of the variance" in report["methods"]) == (share == 0.9)
    assert set(given) == {12}
    assert not np.array_equal(*tables.values())


@pytest.mark.slow
def test_the_app_starts_untuned_and_changes_over(base, folder, adapted, monkeypatch, tmp_path):
    go = threading.Event()
    monkeypatch.setattr("ulda_jax.project.adapt_or_keep", lambda *_, **__: go.wait(60) and adapted)
    project = Project(folder, tmp_path / "labels.csv", model=base)
    with app_for(project) as address:
        ask(address, "command", sent("label", truth(project.suggest(12))))
        assert ask(address, "state")["tuning"]
        assert not project.features.model.tuning
        go.set()
        for _ in range(600):
            if not ask(address, "state")["tuning"]:
                break
            time.sleep(0.1)
    again = Project(folder, tmp_path / "labels.csv", model=adapted)
    assert project.features.model.digest == adapted.digest
    np.testing.assert_allclose(*(x.predict().probabilities for x in (project, again)), atol=1e-4)
