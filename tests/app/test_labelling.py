"""Labelling in a browser, against the real server: no label is lost."""

import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from experiments import predict
from tests import helpers
from tests.app.screen import (
    LATE_STORAGE,
    accept,
    answer,
    download,
    expect_keys,
    expect_saved,
    go_to,
    hold,
    label_truly,
    open_list,
    rename,
    shown,
    skip,
    truth,
)
from tests.app.serving import app_for, app_on, command, events, on_disk
from ulda_jax import Classifier, Project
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
        expect(page.locator(".notices")).to_contain_text("started again")
        page.goto(address)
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
        go_to(page, "Review")
        with page.expect_request("**/heat?*", timeout=200_000):  # which has to be compiled
            page.get_by_role("button", name="Heat map").click()
        process.send_signal(signal.SIGINT)
        assert not re.search("Traceback|FATAL", helpers.finish(process))

    batch = tmp_path / "batch.csv"
    assert not predict.command([*arguments, f"--labels={table}", f"--output={batch}"])
    assert predictions.read_bytes() == batch.read_bytes()
    assert {row.path: row.label for row in classifier.predict(images)} == on_disk(batch)
    links = (tmp_path / "sorted").glob("*/*.png")
    placed = {link.resolve().relative_to(images).as_posix(): link.parent.name for link in links}
    assert placed == on_disk(batch)


def test_labels_that_waited_in_the_browser_are_saved_and_overwrite_no_later_answer(
    visit, images, features, table
):
    model = features()
    with app_on(images, model, table) as first:
        page = visit(first, LATE_STORAGE)
        expected = {answer(page, "cat\n"): "cat"}
        expect_saved(page, 1)
        page.wait_for_function(
            "() => performance.getEntries().filter(e => /large/.test(e.name))[3]"
        )
    expected[answer(page, "chatte née\n")] = "chatte née"
    overtaken = answer(page, "1")
    expect(page.locator("#status")).to_have_text("2 changes not saved")
    page.goto("about:blank")
    Project(images, table, model=model).label({overtaken: "dog"})
    with app_on(images, model, table) as second:
        assert second != first
        page.goto(second)
        expect_saved(page, 3)
        assert on_disk(table) == expected | {overtaken: "dog"}
        expect(page.locator(".notice")).to_have_count(0)
        assert not page.context.cookies()
        assert not page.evaluate("localStorage.length")


@pytest.mark.slow
def test_the_app_and_python_write_the_same_events(visit, images, features, table, tmp_path):
    def batches(project):
        return [
            (
                batch.action,
                batch.rename,
                batch.keys,
                batch.draw,
                len(batch.undoes),
                [e._replace(id="", time="", replaces=len(e.replaces)) for e in batch.events],
            )
            for batch in project.record.history.batches.values()
        ]

    tables = (helpers.true_labels(x, images, 2) for x in (table, tmp_path / "other.csv"))
    served, scripted = (Project(images, x, model=features()) for x in tables)
    with app_for(served) as address:
        page = visit(address)
        first, skipped, undone = answer(page, "cat\n"), skip(page), answer(page, "dog\n")
        page.keyboard.press("Control+z")
        rename(page, "cat", "eel")
        go_to(page, "Review")
        accepted = open_list(page, "kind04")
        accept(page)
        confirmed = open_list(page, "Accepted")[0]
        page.get_by_role("button", name="It is right").click()
        expect_saved(page, 10, accepted=len(accepted) - 1)
        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").click()
        audited = answer(page, "eel\n")
        expect(page.locator("#status")).to_contain_text("1 audited saved")

    assert scripted.suggest(22)[:3] == [first, skipped, undone]
    scripted.label({first: "cat"})
    scripted.skip([skipped])
    scripted.label({undone: "dog"})
    scripted.undo()
    scripted.rename("cat", "eel")
    scripted.accept(accepted)
    scripted.confirm([confirmed])
    assert scripted.audit(30)[0] == audited
    scripted.label({audited: "eel"}, audit=True)
    assert len(batches(served)) == 10
    assert batches(served)[1:] == batches(scripted)[1:]  # the first imports each one's table


@pytest.mark.slow
def test_labelling_with_undo_skips_and_merges(visit, images, features, table):
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        expect(page.locator(".message")).to_contain_text("2 or more classes")
        page.get_by_role("link", name="Go on labelling").press("Enter")
        first, second = answer(page, "<b>cat\n"), answer(page, "=dog\n")
        skipped, undone = skip(page), answer(page, "2")
        page.keyboard.press("Control+z")
        assert shown(page) == undone
        expect_saved(page, 2)
        assert [row.path for row in read_table(table) if row.answer()] == [first, second, skipped]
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


def test_an_image_takes_no_answer_until_it_is_shown_and_is_shown_once_the_app_is_back(
    visit, images, features, table
):
    def try_to_answer():
        page.locator("input.answer").focus()
        page.keyboard.type("1kind00\n")
        page.locator(".choose").first.click()
        page.locator("input.answer").press("Escape")
        expect(page.get_by_role("button", name="Undo")).to_be_disabled()

    helpers.true_labels(table, images, 1)
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#take")
        held = hold(page, "**/image?*size=large")
        go_to(page, "Label")
        expect(page.locator(".stage > img")).to_be_attached()
        try_to_answer()
        page.route("**/state?*", lambda route: route.abort())
        for route in held:
            route.abort()
        expect(page.locator(".stage")).to_contain_text("cannot be shown")
        expect(page.locator(".notices")).to_contain_text("does not answer")
        try_to_answer()
        page.unroute_all()
        answer(page, "1")
        expect_saved(page, 5)
        expect(page.locator(".notice")).to_have_count(0)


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

        third = next(path for path in expected if path not in (first, second))
        script, lines = Project(images, table, model=model), table.read_text("utf-8").splitlines()
        table.write_text("\n".join(x for x in lines if second not in x and third not in x), "utf-8")
        expect_saved(page, 1)
        script.label({third: "later"})
        expect_saved(page, 2)
        page.get_by_role("button", name="Put them back").click()
        expect_saved(page, 3)
        assert on_disk(table) == expected | {third: "later"}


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
    earlier = {"kind00/0.png": "cat", "kind04/0.png": "dog", "kind00/1.png": "cat"}
    assert on_disk(table) == earlier | {added: "cat"}
    assert events(images, table)["kind00/1.png"].origin == "audit"
    assert [row.path for row in read_table(table) if row.skipped] == ["kind09/0.png"]


@pytest.mark.slow
@pytest.mark.parametrize("user_moves_on", [True, False])
def test_a_late_answer_takes_the_focus_unless_the_user_has_moved_it(
    visit, images, features, table, user_moves_on
):
    helpers.true_labels(table, images, 2)
    with app_on(images, features(), table) as address:
        for step, slow in ("Label", "suggestions"), ("Review", "review"), ("Audit", "audit"):
            page = visit(f"{address}#{'audit' if step == 'Audit' else 'take'}")
            start = page.get_by_role("button", name="Draw 30" if step == "Audit" else "Sort the")
            expect(start).to_be_visible()
            held = hold(page, f"**/{slow}?*")
            start.press("Enter") if step == "Audit" else go_to(page, step)
            while not held:
                page.wait_for_timeout(10)
            link = page.locator("header").get_by_role("link", name="Take away")
            if user_moves_on:
                link.focus()
            held[0].continue_()
            expect(page.locator("input.answer")).to_be_enabled()
            expect(link if user_moves_on else page.locator("input.answer")).to_be_focused()
            page.close()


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


def test_labelling_begins_while_the_embedding_goes_on(visit, images, features, table, monkeypatch):
    may_go_on, embed_more = threading.Event(), FolderFeatures.embed_more
    monkeypatch.setattr("ulda_jax.labelling.features.FIRST_IMAGES", 64)
    monkeypatch.setattr(
        FolderFeatures, "embed_more", lambda *given: may_go_on.wait(0.1) and embed_more(*given)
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
