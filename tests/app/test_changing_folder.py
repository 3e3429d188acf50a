"""Files are added, removed, renamed and overwritten while the app runs."""

import shutil
import threading

import pytest
from playwright.sync_api import expect

from tests import helpers
from tests.app.screen import (
    accept,
    answer,
    expect_saved,
    go_to,
    hold,
    label_truly,
    open_list,
    shown,
    tiles,
    truth,
)
from tests.app.serving import app_on, on_disk
from ulda_jax.labelling.features import FolderFeatures

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


def size_of(page, list_id):
    return page.locator(f"[name='{list_id}'] .count")


@pytest.mark.slow
def test_accepting_the_lists_the_map_and_an_audit_follow_removals(visit, images, features, table):
    before = on_disk(helpers.true_labels(table, images, 2))
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        gone, *batch = open_list(page, "kind04")
        hold(page, "**/state?*")  # so that the page has not heard
        (images / gone).unlink()
        accept(page)
        expect_saved(page, 8, accepted=23)
        assert on_disk(table) == before | dict.fromkeys(batch, "kind04")
        page.unroute_all()
        page.reload()
        expect(size_of(page, "class:kind09")).to_have_text("38")
        (images / "kind09/20.png").unlink()
        expect(size_of(page, "class:kind09")).to_have_text("37")

        go_to(page, "Map")
        expect(page.locator(".legend .count")).to_have_text(["40", "39", "39", "40"])
        (images / "kind00/20.png").unlink()
        expect(page.locator(".legend .count")).to_have_text(["39", "39", "39", "40"])

        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").click()
        (images / (asked := shown(page))).unlink()
        expect(page.locator(".advice")).to_contain_text("29 of 29")
        assert label_truly(page, 1) != [asked]


@pytest.mark.slow
def test_the_map_is_complete_without_an_unreadable_file_and_its_menu_stays_open(
    visit, images, features, table, monkeypatch
):
    steps, embed_more = threading.Semaphore(0), FolderFeatures.embed_more
    monkeypatch.setattr("ulda_jax.labelling.features.FIRST_IMAGES", 64)
    monkeypatch.setattr(
        FolderFeatures, "embed_more", lambda self: steps.acquire(timeout=0.1) and embed_more(self)
    )
    model = features()
    helpers.true_labels(table, images, 2)
    (images / "broken.png").write_bytes(b"no picture")
    with app_on(images, model, table) as address:
        page = visit(f"{address}#map")
        (menu := page.get_by_label("Colour by")).click()
        steps.release()
        expect(page.locator(".toolbar")).to_contain_text("64 of 16")
        steps.release(9)
        expect(page.locator(".legend .count")).to_have_text(["40"] * 4)
        expect(page.locator(".toolbar")).not_to_contain_text(" of ")
        expect(page.locator("h1")).to_contain_text("160 images")
        expect(page.locator(".notices")).to_contain_text("broken.png")
        assert menu.evaluate("menu => menu.matches(':open')")


@pytest.mark.slow
def test_labels_and_predictions_stay_with_their_pictures(visit, photos, model, table, tmp_path):
    shutil.move(photos / "kind14", tmp_path / "later")
    labels = on_disk(helpers.true_labels(table, photos, 3))
    with app_on(photos, model, table) as address:
        page = visit(f"{address}#review")
        page.set_default_timeout(200_000)
        overwritten = open_list(page, "kind04")[0]
        shutil.copy(photos / open_list(page, "kind00")[0], tmp_path / "copy.png")
        open_list(page, "kind04")
        (tmp_path / "copy.png").replace(photos / overwritten)
        expect(page.locator(f".tile img[alt='{overwritten}']")).to_have_count(0)
        assert overwritten in open_list(page, "kind00")

        go_to(page, "Label")
        waiting = shown(page)
        held = hold(page, "**/command?*")
        answer(page, "waited\n")
        swapped = {"kind00": "kind04", "kind04": "kind00", "kind09": "renamed"}
        for old in swapped:
            (photos / old).rename(tmp_path / old)
        for old, new in swapped.items():
            (tmp_path / old).rename(photos / new)
        shutil.move(tmp_path / "later", photos / "kind14")
        expect(page.locator("h1")).to_contain_text("40 images")
        held[0].continue_()
        expect_saved(page, 10)
        labels[waiting] = "waited"
        moved = {path.replace(truth(path), swapped[truth(path)]): x for path, x in labels.items()}
        assert on_disk(table) == moved
        assert (photos / shown(page)).exists()
        go_to(page, "Review")
        tiles(page)
        assert set(open_list(page, "Your labels")) == set(moved)
        expect(page.locator(".notice")).to_have_count(0)
