"""The app in a browser, against the real server."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect

from experiments import predict
from tests import helpers
from tests.app.screen import (
    PHONE,
    answer,
    expect_keys,
    fits_the_width,
    is_in_full_view,
    rename,
    shown,
)
from tests.app.serving import app_on, command
from ulda_jax import Classifier
from ulda_jax.app.server import serving
from ulda_jax.app.session import Session
from ulda_jax.labels.tables import read_table


@pytest.fixture
def table(tmp_path):
    return tmp_path / "labels.csv"


def on_disk(table):
    return {row.path: row.label for row in read_table(table) if row.label}


def expect_saved(page, count):
    expect(page.locator("#status")).to_have_text(re.compile(rf"^{count} labels? saved"))


def truth(path):
    return path.split("/")[0]


def label_truly(page, count):
    return [answer(page, f"{truth(shown(page))}\n") for _ in range(count)]


def go_to(page, step):
    page.locator("header").get_by_role("link", name=step).press("Enter")


def open_list(page, title):
    page.locator(".lists button", has_text=title).first.press("Enter")
    expect(page.locator(".sheet h2")).to_have_text(title)


def tiles(page):
    return page.locator(".tile img").evaluate_all("images => images.map(image => image.alt)")


def download(page, name, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=f"Download {name}").press("Enter")
    started.value.save_as(folder / name)
    return folder / name


def test_the_command_goes_from_a_folder_to_results_and_a_kill_loses_nothing(
    visit, images, table, tmp_path
):
    arguments = f"--images={images}", f"--model={helpers.SAMPLE_RUN}"
    with command(*arguments, cwd=tmp_path) as (process, address):
        page = visit(address)
        page.set_default_timeout(200_000)
        given = label_truly(page, 12)
        expect_saved(page, 12)
        process.kill()
        process.wait()
        assert on_disk(table) == {path: truth(path) for path in given}
        answer(page, "1")
        expect(page.locator("#status")).to_have_text("1 change not saved")
        expect(page.locator(".notices")).to_contain_text("run the command again")
        keys = page.locator(".choose .name").all_text_contents()

    with command(*arguments, cwd=tmp_path) as (process, address):
        page = visit(address)
        page.set_default_timeout(200_000)
        assert shown(page) not in given
        expect(page.locator(".choose .name")).to_have_text(keys)
        go_to(page, "Take away")
        predictions = download(page, "predictions.csv", tmp_path)
        classifier = Classifier.load(download(page, "classifier.ulda", tmp_path))
        page.get_by_role("button", name="Sort the images").press("Enter")
        expect(page.locator("p.saved").last).to_contain_text("Placed 160 images")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in helpers.finish(process)

    batch = tmp_path / "batch.csv"
    assert not predict.command(
        [*arguments, f"--labels={table}", "--head=auto", f"--output={batch}"]
    )
    assert predictions.read_bytes() == batch.read_bytes()
    assert {row.path: row.label for row in classifier.predict(images)} == on_disk(batch)
    links = (tmp_path / "sorted").glob("*/*.png")
    placed = {link.resolve().relative_to(images).as_posix(): link.parent.name for link in links}
    assert placed == on_disk(batch)


def test_labelling_with_undo_skips_and_merges(visit, images, features, table):
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        expect(page.locator(".message")).to_contain_text("two classes")
        page.get_by_role("link", name="Go on labelling").press("Enter")
        first, second = answer(page, "<b>cat\n"), answer(page, "=dog\n")
        skipped, undone = answer(page, "\n"), answer(page, "2")
        page.keyboard.press("Control+z")
        assert shown(page) == undone
        expect_saved(page, 2)
        assert [row.path for row in read_table(table)] == [first, second, skipped]
        answer(page, "kitten\n")
        rename(page, "kitten", "<b>cat")
        rename(page, "=dog", "dog")
        expect_saved(page, 3)
        assert on_disk(table) == {first: "<b>cat", second: "dog", undone: "<b>cat"}
        page.keyboard.press("Control+z")
        expect_saved(page, 3)
        page.reload()
        expect_keys(page, "1 <b>cat", "2 =dog")
        assert page.locator("b").count() == 0
        asked = [answer(page, "1") for _ in range(35)]  # which takes a second round
        assert len({skipped, first, second, undone, *asked}) == 39


def test_two_tabs_and_a_spreadsheet_lose_no_label(visit, images, features, table):
    with app_on(images, features(), table) as address:
        one, two = visit(address), visit(address)
        assert shown(one) == shown(two)
        for _ in range(2):
            two.keyboard.press("ArrowRight")
        expected = {answer(one, "cat\n"): "cat", answer(two, "dog\n"): "dog"}
        expect_saved(one, 2)
        expect_saved(two, 2)
        sheet = on_disk(table)
        assert sheet == expected
        expected[answer(two, "dog\n")] = "dog"
        expect_saved(one, 3)
        expected[answer(one, "cat\n")] = "cat"
        expect_saved(one, 4)
        assert shown(one) not in expected  # it has passed over what the other tab answered

        edits = {min(sheet): "eel"}
        rows = "".join(f"{path};{name};seen\r\n" for path, name in (sheet | edits).items())
        table.write_text(f"\ufeffpath;label;notes\r\n{rows}", "utf-8")
        expect(two.locator(".notices")).to_contain_text("older copy")
        expected |= edits
        assert on_disk(table) == expected

        kept = table.read_bytes()
        table.write_bytes(kept.decode("utf-8-sig").encode("utf-16"))
        expected[answer(one, "fox\n")] = "fox"
        expect(one.locator("#status")).to_have_text("1 change not saved")
        expect(one.locator(".notices")).to_contain_text("CSV UTF-8")
        table.write_bytes(kept)
        expect_saved(one, 5)
        assert on_disk(table) == expected
        assert table.read_text("utf-8").count(";seen") == 2


def test_labels_of_an_earlier_run_that_a_spreadsheet_drops_can_be_put_back(
    visit, images, features, table
):
    expected = on_disk(helpers.true_labels(table, images, 2))
    with app_on(images, features(), table) as address:
        expect_saved(page := visit(address), 8)
        helpers.true_labels(table, images, 1)
        page.get_by_role("button", name="Put them back").click()
        expect_saved(page, 8)
        assert on_disk(table) == expected


def test_reviewing_corrects_a_few_and_accepts_the_rest(visit, images, features, table):
    rows = [(f"{kind}/{n}.png", kind) for kind in ("kind00", "kind04", "kind09") for n in range(6)]
    helpers.write_labels(table, [*rows, ("kind00/6.png", "kind09")])
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        open_list(page, "Likely wrong labels")
        assert tiles(page) == ["kind00/6.png"]
        page.keyboard.type("1")
        page.keyboard.press("Alt+ArrowDown")
        expect(page.locator(".sheet h2")).to_have_text("Resemble no class")
        assert set(map(truth, tiles(page))) == {"kind14"}
        page.keyboard.type("kind14\n")
        expect(page.locator(".lists button", has_text="kind14")).to_have_text("kind1439")

        open_list(page, "kind04")
        surest = tiles(page)
        page.get_by_role("button", name="Least sure first").click()
        expect(page.locator(".tile img").first).not_to_have_attribute("alt", surest[0])
        sureness = [int(text[:-1]) for text in page.locator(".confidence").all_text_contents()]
        assert sureness == sorted(sureness)
        before, batch = on_disk(table), tiles(page)
        page.keyboard.press("ArrowRight")
        page.keyboard.type("1")
        expect_saved(page, 21)
        assert tiles(page) == batch  # nothing moves under the user's eyes
        page.keyboard.press("Control+Enter")
        expect_saved(page, 44)
        assert on_disk(table) == before | dict.fromkeys(batch, "kind04") | {batch[1]: "kind00"}
        expect(page.locator(".tile")).to_have_count(10)
        page.keyboard.press("Control+z")
        expect_saved(page, 21)
        assert len(read_table(table)) == 21


def test_an_audit_measures_the_predictions(visit, images, features, table):
    swapped = {"kind00": "kind00", "kind04": "kind04", "kind09": "kind14", "kind14": "kind14"}
    helpers.write_labels(table, [(f"{k}/{n}.png", swapped[k]) for k in swapped for n in range(3)])
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#audit")
        expect(page.get_by_role("button", name="Draw 30 images")).to_be_focused()
        page.keyboard.press("Enter")
        sample = label_truly(page, 30)
        missed = sum(truth(path) == "kind09" for path in sample)
        expect(page.locator(".figure")).to_have_text(f"{100 * (30 - missed) / 30:.0f}%")
        recalls, confusions = page.locator("tbody").all()
        expect(recalls.locator("tr", has_text="kind09")).to_contain_text(f"0 of {missed}")
        expect(confusions.locator("td")).to_have_text(["kind09", "kind14", str(missed)])
        assert [row.path for row in read_table(table) if row.audit] == sample
        page.get_by_role("button", name="Audit 30 more").press("Enter")
        assert shown(page) not in sample


def test_tags_are_answered_reviewed_and_audited(visit, images, features, table, tmp_path):
    def answer_truly():
        return answer(page, ("1" if truth(shown(page)) == "kind00" else "") + "0")

    with app_on(images, features(), table, ["wet", "torn"]) as address:
        page = visit(address)
        partly = answer(page, "2\n")
        answer(page, "note\n")
        expect(page.locator(".notices")).to_contain_text("cannot be called 'note'")
        for _ in range(20):
            answer_truly()
        rename(page, "wet", "damp")
        go_to(page, "Review")
        open_list(page, "damp")
        assert set(map(truth, batch := tiles(page))) == {"kind00"}
        page.keyboard.press("Control+Enter")
        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").press("Enter")
        for _ in range(30):
            answer_truly()
        expect(page.locator(".card.wide", has_text="damp")).to_contain_text("100% right on 30")
        go_to(page, "Take away")
        predicted = read_table(download(page, "predictions.csv", tmp_path))
    marks = {row.path: row.tags for row in read_table(table)}
    assert all(marks[path] == {"damp": True} for path in batch if path != partly)
    assert marks[partly]["torn"]
    assert all(row.tags["damp"] == (truth(row.path) == "kind00") for row in predicted)


@pytest.mark.parametrize("user_moves_on", [True, False])
@pytest.mark.parametrize(
    ("step", "slow"), [("Label", "suggestions"), ("Review", "review"), ("Audit", "audit")]
)
def test_a_late_answer_takes_the_focus_unless_the_user_has_moved_it(
    visit, images, features, table, step, slow, user_moves_on
):
    helpers.true_labels(table, images, 2)
    with app_on(images, features(), table) as address:
        page, held = visit(f"{address}#take"), []
        expect_saved(page, 8)
        page.route(f"**/{slow}", lambda route: held.append(route))
        go_to(page, step)
        if step == "Audit":
            page.get_by_role("button", name="Draw 30 images").press("Enter")
        while not held:
            page.wait_for_timeout(10)
        link = page.locator("header").get_by_role("link", name="Take away")
        if user_moves_on:
            link.focus()
        held[0].continue_()
        expect(page.locator("input.answer")).to_be_enabled()
        expect(link if user_moves_on else page.locator("input.answer")).to_be_focused()


def test_every_step_fits_a_phone(visit, images, features, table):
    long = "a-very-long-class-name" * 4
    helpers.write_labels(table, [("kind00/0.png", long), ("kind04/0.png", "dog")])
    with app_on(images, features(), table) as address:
        page = visit(address, **PHONE)
        for _ in range(2):
            page.locator(".choose", has_text="dog").tap()
            assert is_in_full_view(page.locator(".stage > img"))
        expect_saved(page, 4)
        assert fits_the_width(page)
        go_to(page, "Review")
        page.locator(".tile").last.tap()
        page.locator(".choose", has_text="dog").tap()
        expect_saved(page, 5)
        assert fits_the_width(page)
        for step, sign in (("Audit", "Draw 30 images"), ("Take away", "Sort the images")):
            go_to(page, step)
            expect(page.get_by_role("button", name=sign)).to_be_visible()
            assert fits_the_width(page)


@pytest.mark.filterwarnings("ignore:Skipped 1 of 5")
def test_a_small_folder_runs_out_and_names_what_it_left_out(visit, images, features, table):
    for file in images.rglob("*.png"):
        if file.stem != "0":
            file.unlink()
    model = features()
    shutil.copy(images / "kind00/0.png", images / "new.png")
    with app_on(images, model, table) as address:
        page = visit(address)
        expect(page.locator(".notices")).to_contain_text("new.png")
        label_truly(page, 4)
        expect(page.locator(".stage")).to_contain_text("Nothing is left")
        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").click()
        expect(page.locator(".message")).to_contain_text("Every image is labelled")


def test_loading_and_failing_say_so(visit):
    session = Session("photos")
    with serving(session, 0) as address:
        session.report("Embedding", 1200, 5000)
        page = visit(address)
        expect(page.locator("main")).to_contain_text("1,200 of 5,000 images")
        session.fail("The disk is full.", expect_a_page=True)
        expect(page.locator("main")).to_contain_text("The disk is full. Put that right")
