"""Parts of images, whose names hold `#` and `,`, in the app and on the offline page."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from experiments import suggest
from tests import helpers
from tests.app.screen import (
    PHONE,
    accept,
    answer,
    download,
    expect_saved,
    go_to,
    layout_faults,
    open_list,
    shown,
    tiles,
)
from tests.app.serving import app_on, on_disk

pytestmark = pytest.mark.slow
_SIDE = 32


@pytest.fixture
def trays(tmp_path):
    """4 images of 6 by 2 tiles. The upper row is of one kind, and the lower of another."""
    (folder := tmp_path / "trays").mkdir()
    for tray in range(4):
        rows = [[helpers.stripes(k, 6 * tray + n, _SIDE) for n in range(6)] for k in (0, 9)]
        Image.fromarray(np.block(rows)).save(folder / f"tray {tray}, #a.png")
    return folder


def box_of(name):
    return tuple(map(int, name.rpartition("#xywh=")[2].split(",")))


def truth(name):
    return "lower" if box_of(name)[1] else "upper"


def expect_outlined(page, name):
    """The yellow outline in the whole tray lies around the region's own place."""
    image = page.locator(".within img")
    expect(image).to_have_js_property("naturalWidth", 6 * _SIDE)
    content = image.evaluate("async x => [...await (await fetch(x.src)).bytes()]")
    pixels = np.asarray(Image.open(io.BytesIO(bytes(content))), int)
    columns = np.flatnonzero((pixels[..., 0] - pixels[..., 2] > 200).any(axis=0))
    assert abs((columns[0] + columns[-1]) / 2 - box_of(name)[0] - _SIDE / 2) < _SIDE * 0.6
    assert not layout_faults(page)


def test_every_step_works_on_regions_and_shows_them_in_their_images(
    visit, trays, model, table, tmp_path
):
    with app_on(trays, model, table, tile=_SIDE) as address:
        page = visit(address)
        page.set_default_timeout(200_000)
        first = shown(page)
        expect_outlined(page, first)
        given = [answer(page, f"{truth(shown(page))}\n") for _ in range(6)]
        expect_saved(page, 6)
        example = shown(page)
        page.get_by_role("link", name="More like this").click()
        assert truth(tiles(page)[0]) == truth(example)
        page.reload()
        expect(page.locator("img.example")).to_have_attribute("alt", example)
        batch = open_list(page, "lower")
        expect_outlined(page, batch[0])
        page.get_by_role("button", name="Heat map").click()
        page.get_by_alt_text("Heat map for lower").wait_for()
        accept(page)
        expect_saved(page, 6, accepted=len(batch))
        assert on_disk(table) == {name: truth(name) for name in (*given, *batch)}
        go_to(page, "Map")
        expect(page.locator(".legend .count")).to_have_text(["24", "24"])
        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").click()
        for _ in range(30):
            answer(page, f"{truth(shown(page))}\n")
        expect(page.locator(".figure").first).to_be_visible()
        go_to(page, "Take away")
        rows = helpers.read_rows(download(page, "predictions.csv", tmp_path))
        assert [row["label"] for row in rows] == [truth(row["path"]) for row in rows]
        assert [int(row["x"]) for row in rows] == [box_of(row["path"])[0] for row in rows]
        with zipfile.ZipFile(download(page, "regions.zip", tmp_path)) as archive:
            assert archive.read("counts.csv").decode().count('#a.png",6,6') == 4


def test_the_offline_page_shows_a_region_in_its_image(visit, trays, table):
    flags = f"--images={trays}", f"--model={helpers.SAMPLE_RUN}", f"--tile={_SIDE}", "--budget=3"
    assert not suggest.command([*flags, f"--output={table}"])
    page = visit(table.with_suffix(".html").as_uri(), **PHONE)
    name = shown(page)
    expect_outlined(page, name)
    page.locator("input.answer").fill("cell")
    page.keyboard.press("Enter")
    with page.expect_download() as saving:
        page.locator("#save").tap()
    saving.value.save_as(table)
    assert on_disk(table) == {name: "cell"}
