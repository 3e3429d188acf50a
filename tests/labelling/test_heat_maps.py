"""A mark is planted in one class's images, and the map must point at it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers import SAMPLE_RUN
from tests.store.published import TINY_SIGLIP
from ulda_jax import UldaError, embed, fit_classifier, load_model
from ulda_jax.labelling.heat_maps import heat_map

WIDTH, HEIGHT, RADIUS = 96, 64, 8
SPOTS = [(14, 14), (80, 48), (48, 20)]


def picture(seed, spot=None):
    image = Image.fromarray(np.random.default_rng(seed).integers(60, 90, (HEIGHT, WIDTH), "u1"))
    if spot is not None:
        ImageDraw.Draw(image).circle(tuple(spot), RADIUS, "white")
    return image


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("marks")
    spots = np.random.default_rng(0).integers(RADIUS, (WIDTH - RADIUS, HEIGHT - RADIUS), (8, 2))
    for name in ("plain", "marked"):
        (root / name).mkdir()
        for seed, spot in enumerate(spots):
            picture(seed, spot if name == "marked" else None).save(root / name / f"{seed}.png")
    return root


def misses(classifier, label="marked"):
    """How far each map's peak is from the mark's centre, in pixels."""
    for spot in SPOTS:
        heat = heat_map(classifier, picture(99, spot), label)
        assert (heat.min() >= 0, heat.max()) == (True, 1)
        peak = np.add(np.unravel_index(heat.argmax(), heat.shape), 0.5) / heat.shape
        yield np.linalg.norm(peak[::-1] * (WIDTH, HEIGHT) - spot)


@pytest.mark.parametrize(
    "options",
    [
        {"source": f"{SAMPLE_RUN}@64"},
        {"source": f"{TINY_SIGLIP}@42:patches", "pad": True},
        pytest.param({"source": "default@112"}, marks=pytest.mark.slow),
        pytest.param(
            {"source": f"{SAMPLE_RUN}@64", "combine": f"{TINY_SIGLIP}@48:patches"},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["convolutions", "padded transformer", "default", "joined"],
)
def test_the_map_points_at_the_mark(folder, options):
    assert max(misses(fit_classifier(load_model(**options), folder))) < 2 * RADIUS


def test_a_tag_has_a_map(folder, tmp_path):
    rows = [f"{file.parent.name}/{file.name}" for file in sorted(folder.glob("*/*"))]
    table = tmp_path / "tags.csv"
    table.write_text("\n".join(["path,spot", *(f"{x},{int('marked' in x)}" for x in rows)]))
    classifier = fit_classifier(load_model(f"{SAMPLE_RUN}@64"), table, folder)
    assert max(misses(classifier, "spot")) < 2 * RADIUS


def test_what_has_no_map(model, folder, tmp_path):
    classifier = fit_classifier(model, folder)
    np.savez(tmp_path / "f.npz", **embed(model, folder)._asdict())
    stored = replace(classifier, model=load_model(tmp_path / "f.npz"))
    assert heat_map(stored, folder / "plain/0.png", "plain") is None
    with pytest.raises(UldaError, match="has no 'rust', only marked, plain"):
        heat_map(classifier, folder / "plain/0.png", "rust")
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(UldaError, match="cut.png"):
        heat_map(classifier, tmp_path / "cut.png", "plain")
