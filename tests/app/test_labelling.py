"""Labelling in a browser, against the real server: no label is lost."""

import shutil
import signal
import threading

import pytest
from playwright.sync_api import expect

from experiments import predict
from tests import helpers
from tests.app.screen import (
    answer,
    download,
    expect_keys,
    expect_saved,
    go_to,
    label_truly,
    rename,
    shown,
    skip,
    truth,
)
from tests.app.serving import app_on, command, free_port, on_disk
from ulda_jax import Classifier
from ulda_jax.app import Session, serving
from ulda_jax.importers.tables import read_table
from ulda_jax.labelling.features import FolderFeatures


@pytest.mark.slow
def test_the_command_goes_from_a_folder_to_results_and_a_kill_loses_nothing(
    visit, images, table, tmp_path
):
    arguments = f"--images={images}", f"--model={helpers.SAMPLE_RUN}"
    with command(*arguments, cwd=tmp_path) as (process, address):
        page = visit(address)
        page.set_default_timeout(200_000)
        given = label_truly(page, 12)
        expect_saved(page, 12)
        shown(page)
        process.kill()
        process.wait()
        assert on_disk(table) == {path: truth(path) for path in given}
        given += label_truly(page, 1)
        expect(page.locator("#status")).to_have_text("1 change not saved")
        expect(page.locator(".notices")).to_contain_text("run the same command again")
        keys = page.locator(".choose .name").all_text_contents()

    with command(*arguments, cwd=tmp_path) as (process, address):
        expect(page.locator("#status")).to_contain_text("13 labels saved", timeout=200_000)
        page.reload()
        assert shown(page) not in given
        expect(page.locator(".choose .name")).to_have_text(keys)
        go_to(page, "Take away")
        expect(page.locator(".embedding")).to_be_hidden()
        predictions = download(page, "predictions.csv", tmp_path)
        classifier = Classifier.load(download(page, "classifier.ulda", tmp_path))
        page.get_by_role("textbox").press("Enter")
        expect(page.locator("p.saved").last).to_contain_text("Placed 160 images")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in helpers.finish(process)

    batch = tmp_path / "batch.csv"
    assert not predict.command([*arguments, f"--labels={table}", f"--output={batch}"])
    assert predictions.read_bytes() == batch.read_bytes()
    assert {row.path: row.label for row in classifier.predict(images)} == on_disk(batch)
    links = (tmp_path / "sorted").glob("*/*.png")
    placed = {link.resolve().relative_to(images).as_posix(): link.parent.name for link in links}
    assert placed == on_disk(batch)


@pytest.mark.parametrize(
    "then",
    [
        "the tab waits",
        pytest.param("it is reloaded", marks=pytest.mark.slow),
        pytest.param("the port is another", marks=pytest.mark.slow),
    ],
)
def test_labels_given_while_the_app_is_down_are_saved_once_it_is_back(
    visit, images, features, table, then
):
    model = features()
    with app_on(images, model, table) as first:
        page = visit(first)
        expected = {answer(page, "cat\n"): "cat"}
        expect_saved(page, 1)
        page.wait_for_function(
            "() => performance.getEntries().filter(e => /large/.test(e.name))[3]"
        )
    expected |= {answer(page, "chatte née\n"): "chatte née", answer(page, "1"): "cat"}
    expect(page.locator("#status")).to_have_text("2 changes not saved")
    if then != "the tab waits":
        page.goto("about:blank")
    with app_on(images, model, table, free_port() if "port" in then else 0) as second:
        assert second != first
        if then != "the tab waits":
            page.goto(second)
        expect_saved(page, 3)
        assert on_disk(table) == expected
        expect(page.locator(".notice")).to_have_count(0)
        page.reload()
        expect_saved(page, 3)
        assert not page.context.cookies()
    # The first port's storage may still hold them, and must not undo a later correction.
    table.write_text(table.read_text("utf-8").replace("chatte née", "dog"), "utf-8")
    with app_on(images, model, table, int(first.split("/")[2].split(":")[1])) as third:
        page.goto(third)
        answer(page, "1")
        expect_saved(page, 4)
        assert sorted(on_disk(table).values()) == ["cat", "cat", "cat", "dog"]


@pytest.mark.slow
def test_labelling_with_undo_skips_and_merges(visit, images, features, table):
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        expect(page.locator(".message")).to_contain_text("two classes")
        page.get_by_role("link", name="Go on labelling").press("Enter")
        first, second = answer(page, "<b>cat\n"), answer(page, "=dog\n")
        skipped, undone = skip(page), answer(page, "2")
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
        asked = [answer(page, "1") for _ in range(30)]  # which takes a second round
        assert len({skipped, first, second, undone, *asked}) == 34


def test_an_image_that_has_not_arrived_takes_no_answer(visit, images, features, table):
    helpers.true_labels(table, images, 1)
    with app_on(images, features(), table) as address:
        page, held = visit(f"{address}#take"), []
        page.route("**/image?*size=large", lambda route: held.append(route))
        go_to(page, "Label")
        expect(page.locator(".stage > img")).to_be_attached()
        page.keyboard.press("1")
        page.locator(".choose").first.click()
        expect(page.get_by_role("button", name="Undo")).to_be_disabled()
        page.unroute("**/image?*size=large")
        answer(page, "1")
        expect_saved(page, 5)


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
@pytest.mark.slow
def test_two_tabs_and_a_spreadsheet_lose_no_label(visit, images, features, table):
    with app_on(images, features(), table) as address:
        one, two = visit(address), visit(address)
        assert shown(one) == shown(two)
        for _ in range(2):
            two.keyboard.press("ArrowRight")
        expected = {answer(one, "cat\n"): "cat", answer(two, "dog\n"): "dog"}
        expect_saved(one, 2)
        expect_saved(two, 2)
        assert on_disk(table) == expected
        header, *rows = table.read_text("utf-8-sig").replace(",", ";").splitlines()
        edited = next(iter(expected))
        expected[answer(two, "dog\n")] = "dog"
        expect_saved(one, 3)
        expected[answer(one, "cat\n")] = "cat"
        expect_saved(one, 4)
        assert shown(one) not in expected  # it has passed over what the other tab answered

        lines = [f"{header};notes", *(f"{row.replace(';cat', ';eel')};seen" for row in rows)]
        table.write_text("\ufeff" + "\r\n".join(lines), "utf-8")
        expect(two.locator(".notices")).to_contain_text("older copy")
        expected[edited] = "eel"
        assert on_disk(table) == expected
        two.get_by_role("button", name="OK").click()
        two.reload()
        expect_saved(two, 4)
        expect(two.locator(".notice")).to_have_count(0)

        kept = table.read_bytes()
        table.write_bytes(broken := kept.decode("utf-8-sig").replace("eel", "é").encode("cp1252"))
        expect(one.locator(".notices")).to_contain_text("CSV UTF-8")
        expected[answer(one, "fox\n")] = "fox"
        expect_saved(one, 5)
        assert table.read_bytes() == broken
        table.write_bytes(kept)
        expect(one.locator(".notice.warning")).to_have_count(0)
        assert on_disk(table) == expected
        assert table.read_text("utf-8").count(";seen") == 2


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
def test_an_old_copy_saved_between_two_starts_and_a_missing_image_lose_nothing(
    visit, images, features, table
):
    model = features()
    with app_on(images, model, table) as address:
        page = visit(address)
        first, second = answer(page, "cat\n"), answer(page, "dog\n")
        expect_saved(page, 2)
        sheet = table.read_bytes()
        page.keyboard.press("ArrowLeft")
        expected = {first: "cat", answer(page, "eel\n"): "eel", answer(page, "1"): "cat"}
        expect_saved(page, 3)
    table.write_bytes(sheet)
    (images / first).unlink()
    with app_on(images, model, table) as address:
        expect_saved(page := visit(address), 3)
        expect(page.locator(".notices")).to_contain_text("older copy")
        expect(page.locator(".notices")).to_contain_text(first)
        assert on_disk(table) == expected

        kept = [line for line in table.read_text("utf-8").splitlines() if second not in line]
        table.write_text("\n".join(kept), "utf-8")
        expect_saved(page, 2)
        page.get_by_role("button", name="Put them back").click()
        expect_saved(page, 3)
        assert on_disk(table) == expected


def test_a_table_of_the_last_release_opens_whole(visit, images, features, table):
    rows = ["kind00/0.png,cat,3,,", "kind04/0.png,dog,1,,", "kind09/0.png,,,yes,"]
    rows += ["kind00/1.png,cat,3,,yes", "kind04/1.png,,,,yes"]
    table.write_text("\n".join(["path,label,key,skipped,audit", *rows]))
    with app_on(images, features(), table) as address:
        page = visit(address)
        expect_keys(page, "1 dog", "3 cat")
        added = answer(page, "3")
        expect_saved(page, 3, audited=1)
        go_to(page, "Audit")
        assert shown(page) == "kind04/1.png"
    assert on_disk(table) == {"kind00/0.png": "cat", "kind04/0.png": "dog", added: "cat"}
    assert on_disk(table, audit=True) == {"kind00/1.png": "cat"}
    assert [row.path for row in read_table(table) if row.skipped] == ["kind09/0.png"]


@pytest.mark.parametrize("user_moves_on", [True, False])
@pytest.mark.parametrize(
    ("step", "slow"), [("Label", "suggestions"), ("Review", "review"), ("Audit", "audit")]
)
@pytest.mark.slow
def test_a_late_answer_takes_the_focus_unless_the_user_has_moved_it(
    visit, images, features, table, step, slow, user_moves_on
):
    helpers.true_labels(table, images, 2)
    with app_on(images, features(), table) as address:
        page, held = visit(f"{address}#{'audit' if step == 'Audit' else 'take'}"), []
        expect_saved(page, 8)
        start = page.get_by_role("button", name="Draw 30" if step == "Audit" else "Sort the")
        expect(start).to_be_visible()
        page.route(f"**/{slow}", lambda route: held.append(route))
        start.press("Enter") if step == "Audit" else go_to(page, step)
        while not held:
            page.wait_for_timeout(10)
        link = page.locator("header").get_by_role("link", name="Take away")
        if user_moves_on:
            link.focus()
        held[0].continue_()
        expect(page.locator("input.answer")).to_be_enabled()
        expect(link if user_moves_on else page.locator("input.answer")).to_be_focused()


@pytest.mark.filterwarnings("ignore:Skipped 1 of 5")
def test_a_small_folder_runs_out_and_names_what_it_left_out(visit, images, features, table):
    for file in images.rglob("*.png"):
        if file.stem != "0":
            file.unlink()
    model = features()
    (images / "new.png").write_bytes(b"no picture")
    with app_on(images, model, table) as address:
        page = visit(address)
        expect(page.locator(".notices")).to_contain_text("new.png")
        label_truly(page, 4)
        expect(page.locator(".stage")).to_contain_text("Nothing is left")


@pytest.mark.slow
def test_images_that_are_added_appear_without_a_restart(visit, photos, model, table, tmp_path):
    shutil.move(photos / "kind14", tmp_path / "later")
    with app_on(photos, model, table) as address:
        page = visit(address)
        expect(page.locator("h1")).to_contain_text("30 images")
        label_truly(page, 30)
        shutil.move(tmp_path / "later", photos / "kind14")
        expect(page.locator("h1")).to_contain_text("40 images")
        assert truth(shown(page)) == "kind14"


def test_labelling_begins_while_the_embedding_goes_on(visit, images, features, table, monkeypatch):
    may_go_on, embed_behind = threading.Event(), FolderFeatures.embed_behind
    monkeypatch.setattr("ulda_jax.labelling.features.FIRST_IMAGES", 64)
    monkeypatch.setattr(
        FolderFeatures, "embed_behind", lambda *given: may_go_on.wait(0.1) and embed_behind(*given)
    )
    with app_on(images, features(), table) as address:
        page = visit(address)
        expect(page.locator(".embedding")).to_contain_text("Read 64 of 160 images")
        answer(page, "cat\n")
        answer(page, "dog\n")
        go_to(page, "Take away")
        page.get_by_role("button", name="Download predictions.csv").click()
        expect(page.locator("p.failed")).to_contain_text("still to read: 96")
        may_go_on.set()
        expect(page.locator(".embedding")).to_be_hidden()
        assert len(read_table(download(page, "predictions.csv", table.parent))) == 160


def test_loading_and_failing_say_so(visit, table):
    session = Session("photos", table)
    with serving(session) as address:
        session.report("Embedding", 1200, 5000)
        page = visit(address)
        expect(page.locator("main")).to_contain_text("1,200 of 5,000 images")
        session.fail("The disk is full.", expect_a_page=True)
        expect(page.locator("main")).to_contain_text("The disk is full. Put that right")
