"""The page that `suggest` writes."""

import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.app.screen import (
    LATE_STORAGE,
    PHONE,
    answer,
    broken_words,
    expect_keys,
    is_in_full_view,
    layout_faults,
    rename,
    shown,
    skip,
)
from tests.app.serving import events
from ulda_jax import UldaWarning, load_model, suggest
from ulda_jax.importers.tables import read_table


@pytest.fixture
def write_page(images, features, tmp_path):
    def write(name="t", budget=6, **options):
        model = load_model(features())
        suggest(model, images, budget, output=tmp_path / f"{name}.csv", **options)
        return (tmp_path / f"{name}.html").as_uri()

    return write


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path)
    return read_table(path)


def labels_of(rows):
    return [row.label for row in rows]


def test_names_stay_text_and_read_back(visit, write_page, images, tmp_path):
    names = ["=1+1.png", "<b>x.png", "<!--<script>.png", 'é "猫", {{data}}.png', "-1.png"]
    for name, file in zip(names, sorted(images.rglob("*.png"))[::32], strict=True):
        file.rename(images / name)
    for folder in images.glob("kind*"):
        shutil.rmtree(folder)
    page = visit(write_page(budget=5))
    typed = ["=2+2", '<b>"é", 007', "-1", "#N/A"]
    paths = [answer(page, f"{label}\n") for label in typed] + [shown(page)]
    page.reload()
    expect(page.locator("#status")).to_have_text("4 of 5 labelled")
    rows = save(page, tmp_path / "saved.csv")

    assert sorted(paths) == sorted(names)
    assert [(row.path, row.label) for row in rows] == list(zip(paths, [*typed, ""], strict=True))
    assert page.locator("b").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    text = (tmp_path / "saved.csv").read_text("utf-8")
    assert '"=' not in text
    assert {e.cells["label"] for e in events(images, tmp_path / "saved.csv").values()} == {*typed}
    assert '"-1"' in text  # a plain number is no formula
    expect(page.locator(".notices")).to_contain_text("apostrophe")


def test_keys_go_back_undo_and_choose_from_the_list(visit, write_page, tmp_path):
    page = visit(write_page())
    answer(page, "Cat\n")
    answer(page, "cat\n")
    third = answer(page, "dog\n")
    expect_keys(page, "1 Cat", "2 dog")
    page.keyboard.press("Shift+Enter")
    assert shown(page) == third
    page.keyboard.press("Enter")
    fourth = answer(page, "2")
    page.keyboard.press("Control+z")
    assert shown(page) == fourth
    expect(page.locator("#status")).to_have_text("3 of 6 labelled")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert shown(page) != fourth
    assert labels_of(save(page, tmp_path / "saved.csv")) == ["Cat", "Cat", "dog", "Cat", "", ""]


def test_no_slip_answers_an_image_that_was_not_seen(visit, write_page, tmp_path):
    page = visit(write_page(budget=9))
    answer(page, "cat\n\n")
    answer(page, "dog\n")
    answer(page, "1\n")
    shown(page)
    page.locator(".choose", has_text="dog").dblclick()
    shown(page)
    page.get_by_role("button", name="Skip").dblclick()
    page.locator("input.answer").focus()
    rows = save(page, tmp_path / "saved.csv")
    assert labels_of(rows) == ["cat", "dog", "cat", "dog", *[""] * 5]
    assert [row.skipped for row in rows] == [False] * 4 + [True] + [False] * 4


def test_a_digit_is_always_a_key_and_only_undo_takes_an_answer_back(visit, write_page, tmp_path):
    page = visit(write_page(budget=9))
    for keys in ("cat\n", "dog\n", "2 "):
        answer(page, keys)
    page.keyboard.press("Escape")  # out of the viewer, which Space opened
    for keys in ("\n", "1", "2\n", "7\n"):
        answer(page, keys)
    page.locator("input.answer").click()
    answer(page, "2")
    answer(page, "+20x\n")
    answer(page, "1")
    expect_keys(page, "1 cat", "2 dog", "3 20x")
    expected = ["cat", "dog", "dog", "cat", "dog", "dog", "20x", "cat", ""]
    assert labels_of(save(page, tmp_path / "saved.csv")) == expected


def test_skipping_keeps_a_label_and_saving_takes_no_half_typed_one(visit, write_page, tmp_path):
    page = visit(write_page(budget=3))
    first = answer(page, "cat\n")
    page.keyboard.press("ArrowLeft")
    assert skip(page) == first
    answer(page, "ca")
    rows = save(page, tmp_path / "saved.csv")
    assert [(row.label, row.skipped) for row in rows] == [("cat", False), *[("", False)] * 2]
    expect(page.locator("input.answer")).to_have_value("ca")
    expect(page.locator(".notices")).to_contain_text("typing is not in it")


def test_shortcuts_hold_on_a_mac_and_on_other_layouts(visit, write_page):
    page = visit(write_page())
    answer(page, "кот\n")
    for event, labelled in [
        ({"key": "¡", "code": "Digit1", "altKey": True}, 2),  # a Mac's Option+1
        ({"key": "١", "code": "Digit1"}, 3),  # Arabic
        ({"key": "1", "code": "Digit1", "shiftKey": True}, 4),  # French
        ({"key": "я", "code": "KeyZ", "ctrlKey": True}, 3),  # Russian
        ({"key": "z", "code": "KeyY", "metaKey": True}, 2),  # a German Mac
    ]:
        shown(page)
        page.locator("input.answer").dispatch_event("keydown", event)
        expect(page.locator("#status")).to_have_text(f"{labelled} of 6 labelled")
    with page.expect_download():
        event = {"key": "ы", "code": "KeyS", "metaKey": True}
        page.locator("input.answer").dispatch_event("keydown", event)


def test_keys_and_skips_last_into_the_next_round(visit, write_page, tmp_path):
    page = visit(write_page())
    for keys in ("zebar\n", "moose\n", "ant\n", "mouse\n"):
        answer(page, keys)
    skipped = skip(page)
    rename(page, "zebar", "zebra")
    rename(page, "moose", "mouse")
    keys = "1 zebra", "3 ant", "4 mouse"
    expect_keys(page, *keys)
    page.reload()
    expect_keys(page, *keys)
    save(page, tmp_path / "t.csv")

    with pytest.warns(UldaWarning, match="Only 155 of 200"):
        later = visit(write_page("next", 200, labels=tmp_path / "t.csv", method="random"))
    expect_keys(later, *keys)
    assert skipped not in [row.path for row in read_table(tmp_path / "next.csv")]


def test_drafts_are_kept_by_a_browser_whose_storage_is_ready_late(visit, write_page):
    page = visit(write_page(), LATE_STORAGE)
    answer(page, "cat\n")
    page.reload()
    expect(page.locator("#status")).to_have_text("1 of 6 labelled")


def test_an_older_tab_saves_every_label_and_claims_no_file(visit, write_page, tmp_path):
    older = visit(address := write_page())
    shown(older)
    newer = visit(address)
    answer(newer, "cat\n")
    answer(newer, "dog\n")
    expect(older.locator("#status")).to_have_text("2 of 6 labelled")
    assert labels_of(save(older, tmp_path / "saved.csv"))[:3] == ["cat", "dog", ""]
    expect(older.locator(".notices")).to_contain_text("t (1).csv")
    expect(older.locator("body")).not_to_contain_text("Saved as")
    answer(newer, "1")
    expect(older.locator(".notices")).to_contain_text("Save again")


def test_drafts_belong_to_the_pictures_and_their_loss_is_told(visit, write_page, images):
    page = visit(write_page())
    first = answer(page, "cat\n")
    page.reload()
    shown(page)
    expect(page.locator(".notice")).to_have_count(0)

    Image.new("L", (16, 16)).save(images / first)
    other = visit(address := write_page())
    assert shown(other) == first
    expect(other.locator("#status")).to_have_text("0 of 6 labelled")
    expect(other.locator(".notices")).to_contain_text("no draft")

    refusing = visit(address, "Storage.prototype.setItem = () => { throw new Error('full'); }")
    answer(refusing, "cat\n")
    expect(refusing.locator("#status")).to_have_text("1 of 6 labelled")
    expect(refusing.locator(".notices")).to_contain_text("cannot keep drafts")


def test_a_phone_shows_the_whole_image_and_its_name(visit, write_page, images):
    for folder in list(images.iterdir()):
        folder.rename(images / f"{folder.name} {'a long name ' * 12}end")
    page = visit(write_page(), **PHONE)
    for name in ("cat", "polymorphonuclear", "rolled_in_scale_with_inclusions_and_pits"):
        page.locator("input.answer").fill(name)
        page.keyboard.press("Enter")
        assert is_in_full_view(page.locator(".stage > img"))
        assert is_in_full_view(page.locator(".caption .file"))
    assert not layout_faults(page)
    assert not broken_words(page)
    expect(page.locator("kbd:visible")).to_have_count(0)
    assert page.locator("header").bounding_box()["height"] < 70


def test_a_large_image_can_be_seen_closely_and_fits_again_when_the_screen_turns(
    visit, write_page, images
):
    for file in images.rglob("*.png"):
        Image.new("L", (1200, 900)).save(file) if file.stem == "0" else file.unlink()
    page = visit(write_page(budget=2))
    shown(page)
    assert page.locator(".stage > img").bounding_box()["height"] > 400
    page.keyboard.press("Space")
    expect(page.locator(".viewer")).to_contain_text("1200 × 900")
    page.keyboard.press("1")
    assert page.locator(".viewer img").bounding_box()["width"] == 1200
    for width, height in (360, 640), (640, 360):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(".viewer img")).to_be_in_viewport(ratio=1)
        page.wait_for_function("""() => {
            const [view, image] = document.querySelectorAll(".view, .view img");
            return Math.min(view.clientWidth - image.width, view.clientHeight - image.height) < 2;
        }""")
    page.keyboard.press("Escape")
    answer(page, "cat\n")
    expect(page.locator("#status")).to_have_text("1 of 2 labelled")


def test_tags_and_audits_come_back_in_the_table(visit, write_page, tmp_path):
    page = visit(write_page(budget=1, audit=2, tags=["wet", "torn"]))
    answer(page, "10")
    answer(page, "22\n")
    rows = save(page, tmp_path / "saved.csv")
    assert [row.tags for row in rows] == [{"wet": True, "torn": False}, {"torn": False}, {}]
    assert [row.audit for row in rows] == [False, True, True]
