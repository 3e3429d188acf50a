"""Review, the map and the audit in a browser, against the real server."""

import csv
import io
import math
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import helpers
from tests.app import firefox
from tests.app.screen import (
    FIRST_CLUSTER,
    LAYOUT_FAULTS,
    PHONE,
    WIDTHS,
    accept,
    answer,
    broken_words,
    download,
    expect_saved,
    go_to,
    hold,
    is_in_full_view,
    label_truly,
    lasso,
    layout_faults,
    open_list,
    rename,
    shown,
    tiles,
    truth,
)
from tests.app.serving import app_on, events, on_disk
from ulda_jax import Project
from ulda_jax.importers.tables import read_table


def test_reviewing_corrects_a_few_and_accepts_the_rest(visit, images, features, table):
    rows = [(f"{kind}/{n}.png", kind) for kind in ("kind00", "kind04", "kind09") for n in range(6)]
    helpers.write_labels(table, [*rows, ("kind00/6.png", "kind09")])
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        assert open_list(page, "Likely wrong labels") == ["kind00/6.png"]
        page.keyboard.type("1")
        page.keyboard.press("Alt+ArrowDown")
        expect(page.locator(".sheet h2")).to_have_text("Resemble no class")
        assert set(map(truth, tiles(page))) == {"kind14"}
        expect(page.locator("[name=accept]")).to_be_disabled()
        expect(page.locator(".tile .badge")).to_have_count(0)
        page.keyboard.type("kind14\n")
        expect(page.locator(".lists button", has_text="kind14")).to_have_text("kind1439")

        surest = open_list(page, "kind04")
        expect(page.locator(".nearest .badge")).to_have_text(["kind04"] * 3)
        page.get_by_role("button", name="Least sure first").click()
        assert (batch := tiles(page))[0] != surest[0]
        sureness = [int(t.strip(">%")) for t in page.locator(".confidence").all_text_contents()]
        assert sureness == sorted(sureness)
        before = on_disk(table)
        page.keyboard.press("ArrowRight")
        page.keyboard.type("1\n")
        expect(page.locator(".tile").nth(2)).to_have_attribute("aria-current", "true")
        expect_saved(page, 21)
        assert tiles(page) == batch  # nothing moves under the user's eyes
        expect(page.get_by_role("button", name="Skip", exact=True)).to_be_visible()
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("Shift+ArrowRight")
        accept(page)
        expect_saved(page, 21, accepted=23)
        assert on_disk(table) == before | dict.fromkeys(batch, "kind04") | {batch[1]: "kind00"}
        expect(page.locator(".tile")).to_have_count(10)
        page.reload()
        tiles(page)
        page.keyboard.press("Control+z")
        expect_saved(page, 21)
        assert on_disk(table) == before | {batch[1]: "kind00"}


@pytest.mark.slow
def test_accepted_predictions_are_told_apart_and_taken_back_after_a_restart(
    visit, images, features, table
):
    own, model = on_disk(helpers.true_labels(table, images, 2)), features()
    with app_on(images, model, table) as address:
        page = visit(f"{address}#review")
        batch = open_list(page, "kind04")
        page.locator("[name=accept]").dblclick(delay=300)
        expect_saved(page, 8, accepted=24)
    with app_on(images, model, table) as address:
        page = visit(f"{address}#review")
        assert set(open_list(page, "Your labels")) == set(own)
        assert set(accepted := open_list(page, "Accepted")) == set(batch)
        expect(page.locator(".tile .badge.accepted")).to_have_count(24)
        page.get_by_role("button", name="It is right").click()
        page.get_by_role("button", name="Take back these 23").click()
        expect_saved(page, 9)
        assert on_disk(table) == own | {accepted[0]: "kind04"}


def test_paging_passes_over_no_image_and_a_confirmed_label_is_not_doubted_again(
    visit, images, features, table
):
    rows = [(f"{kind}/{n}.png", kind) for kind in ("kind00", "kind04", "kind09") for n in range(6)]
    rows += [(f"kind14/{n}.png", "kind14") for n in range(6)]
    helpers.write_labels(table, [*rows, ("kind00/6.png", "kind09")])
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        first = open_list(page, "kind04")
        page.keyboard.type("222222")
        expect_saved(page, 31)
        page.keyboard.press("PageDown")
        assert sorted(first + tiles(page)) == sorted(f"kind04/{n}.png" for n in range(6, 40))
        page.keyboard.press("PageUp")
        assert tiles(page) == first

        assert open_list(page, "Likely wrong labels") == ["kind00/6.png"]
        page.get_by_role("button", name="It is right").click()
        expect(page.locator("[name=wrong] .count")).to_have_text("0")
        page.reload()
        expect(page.locator(".grid")).to_contain_text("Nothing here")
        assert on_disk(table)["kind00/6.png"] == "kind09"


@pytest.mark.parametrize("tags", [(), ("defective",)])
@pytest.mark.slow
def test_a_tile_whose_prediction_has_changed_is_not_accepted_as_the_old_one(
    visit, images, features, table, tags
):
    for file in images.rglob("*.png"):
        if int(file.stem) >= 12 or file.parent.name == "kind14":
            file.unlink()
    model = features()
    with np.load(model) as stored:
        rows, paths = stored["features"], stored["paths"]
    rows[np.char.startswith(paths, "kind04"), 0] += 0.8  # nearer to kind00, until one is answered
    np.savez(model, features=rows, paths=paths)
    yes, no = ("yes", "no") if tags else ("defective", "sound")
    lines = [f"kind00/{n}.png,{yes}\nkind09/{n}.png,{no}\n" for n in range(3)]
    table.write_text(f"path,{'defective' if tags else 'label'}\n{''.join(lines)}")
    with app_on(images, model, table) as address:
        page = visit(f"{address}#review")
        batch = open_list(page, "defective")
        for index in [at for at, path in enumerate(batch) if truth(path) == "kind04"][1:5]:
            while page.locator(".tile").nth(index).get_attribute("aria-current") != "true":
                page.keyboard.press("ArrowRight")
            tiles(page)
            page.keyboard.type("11" if tags else "2")
        expect_saved(page, 10)
        expect(page.locator(".badge.doubt", has_text="now ")).to_have_count(8)
        accept(page)
        expect_saved(page, 10, accepted=9)
    defective = [r.path for r in read_table(table) if r.label == yes or r.tags.get("defective")]
    assert set(map(truth, defective)) == {"kind00"}


def test_more_like_this_works_from_one_label_and_shows_the_example(visit, images, features, table):
    with app_on(images, features(), table) as address:
        page = visit(address)
        first = answer(page, "rare\n")
        page.keyboard.press("ArrowLeft")
        page.get_by_role("link", name="More like this").click()
        found = tiles(page)
        assert set(map(truth, found)) == {truth(first)}
        expect(page.locator("img.example")).to_have_attribute("alt", first)
        assert page.locator("img.example").evaluate("image => image.decode().then(() => true)")
        menu = page.get_by_role("combobox")
        for key, chosen in ("ArrowDown", "rare"), ("ArrowUp", ""), ("ArrowDown", "rare"):
            menu.press(key)
            expect(menu).to_have_value(chosen)
            expect(menu).to_be_focused()
        accept(page)
        expect_saved(page, 25)
        assert on_disk(table) == dict.fromkeys([first, *found], "rare")


@pytest.mark.slow
def test_a_text_finds_images_if_the_model_reads_text(visit, images, features, table, monkeypatch):
    def scores(_, rows, texts):
        return rows[:, [int(texts[0][-1])]]  # the features' nth axis is the nth subfolder

    monkeypatch.setattr("ulda_jax.app.explaining.reads_text", lambda _: True)
    monkeypatch.setattr("ulda_jax.labelling.searching.reads_text", lambda _: True)
    monkeypatch.setattr("ulda_jax.labelling.searching.text_scores", scores)
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#review")
        page.get_by_role("searchbox").fill("stripes of sort 2")
        page.keyboard.press("Enter")
        assert set(map(truth, found := tiles(page))) == {"kind09"}
        page.keyboard.type("found\n")
        expect_saved(page, 1)
        assert on_disk(table) == {found[0]: "found"}


def test_a_region_of_the_map_is_labelled_corrected_and_undone_in_one_step_each(
    visit, images, features, table
):
    helpers.true_labels(table, images, 2)
    with app_on(images, features(), table, group="folder") as address:
        page = visit(f"{address}#map")
        kinds = [f"kind{n:02d}" for n in (0, 4, 9, 14)]
        expect(page.locator(".legend button")).to_have_text([f"{kind}40" for kind in kinds])
        lasso(page, page.wait_for_function(f"() => {FIRST_CLUSTER}").json_value())
        assert not layout_faults(page)
        before, region = on_disk(table), [f"kind00/{n}.png" for n in range(40)]
        for typed, name in ("moss", "moss"), ("KIND04", "kind04"):
            page.get_by_label("Class for the selection").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator(".said")).to_have_text(f"Labelled 40 images as {name}.")
            expect_saved(page, 46)
            assert on_disk(table) == before | dict.fromkeys(region, name)
        stored = events(images, table)
        assert {(stored[x].origin, *stored[x].accepted) for x in region} == {("typed",)}
        page.keyboard.press("Control+z")
        expect(page.locator(".legend")).to_contain_text("moss")
        page.keyboard.press("Control+z")
        expect_saved(page, 8)
        assert on_disk(table) == before

        colours = page.get_by_label("Colour by")
        colours.select_option("label")
        expect(page.locator(".legend .count")).to_have_text([*"2222", "152"])
        colours.select_option("confidence")
        expect(page.locator(".legend")).to_contain_text("%")
        colours.select_option("group")
        expect(page.locator(".legend .name")).to_have_text(kinds)
        page.get_by_role("button", name="Review 40").click()
        assert set(map(truth, tiles(page))) == {"kind00"}
        accept(page)
        expect_saved(page, 8, accepted=24)


def test_sixteen_classes_have_colours_that_show_on_both_grounds(visit, images, features, table):
    def luminance(css):
        levels = np.array(css.strip("rgb()").split(","), float) / 255
        linear = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722]

    helpers.write_labels(table, [(f"kind00/{n}.png", f"c{n}") for n in range(16)])
    colour = "parts => parts.map(part => getComputedStyle(part).backgroundColor)"
    with app_on(images, features(), table) as address:
        page = visit(f"{address}#map")
        expect(page.locator(".swatch")).to_have_count(16)
        colours = set(page.locator(".swatch").evaluate_all(colour))
        assert len(colours) == 16
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            (ground,) = page.locator(".plot").evaluate_all(colour)
            for each in colours:
                darker, lighter = sorted([luminance(each), luminance(ground)])
                assert (lighter + 0.05) / (darker + 0.05) > 2, (scheme, each)


@pytest.mark.filterwarnings("ignore:.*disagrees")
def test_the_list_of_disputes_settles_them(visit, images, features, table, tmp_path):
    ours, theirs = (
        Project(images, path, model=features(), labeller=name)
        for path, name in ((table, "first"), (tmp_path / "theirs.csv", "second"))
    )
    ours.label({"kind00/0.png": "cat", "kind04/0.png": "dog", "kind00/1.png": "cat"})
    theirs.label({"kind00/0.png": "cat", "kind04/1.png": "dog", "kind00/1.png": "dog"})
    with app_on(images, features(), [table, tmp_path / "theirs.csv"], labeller="first") as address:
        page = visit(f"{address}#review")
        expect_saved(page, 3, disputed=1)
        assert open_list(page, "Disputed") == ["kind00/1.png"]
        expect(page.locator(".dispute")).to_have_text(["first: cat", "second: dog"])
        page.keyboard.type("1")
        expect_saved(page, 4)
        expect(page.locator("[name=disputed]")).to_have_count(0)
    assert (ours.disputes(), on_disk(table)["kind00/1.png"]) == ({}, "cat")


@pytest.mark.slow
def test_an_audit_is_blind_can_be_corrected_and_gives_the_reports_figures(
    visit, images, features, table, tmp_path
):
    swapped = {"kind00": "kind00", "kind04": "kind04", "kind09": "kind14", "kind14": "kind14"}
    labels = [(f"{k}/{n}.png", swapped[k]) for k in swapped for n in range(12)]
    helpers.write_labels(table, labels)
    plates = (f"{kind}/{n}.png,p{n % 2}\n" for kind in swapped for n in range(40))
    (tmp_path / "plates.csv").write_text(f"path,plate\n{''.join(plates)}")
    options = {"group": "plate", "metadata": tmp_path / "plates.csv", "seed": 3}
    with app_on(images, model := features(), table, **options) as address:
        page = visit(f"{address}#audit")
        expect(page.get_by_role("button", name="Draw 30 images")).to_be_focused()
        page.keyboard.press("Enter")
        shown(page)
        expect(page.locator(".badge, .choose img, [aria-pressed=true]")).to_have_count(0)
        sample = label_truly(page, 29)
        last = answer(page, "slip\n")
        expect(page.locator(".figure")).to_have_count(3)
        page.keyboard.press("Control+z")
        assert label_truly(page, 1) == [last]
        sample.append(last)
        expect_saved(page, len(dict(labels).keys() - sample), audited=30)
        assert on_disk(table) == dict(labels) | {path: truth(path) for path in sample}
        assert set(sample) & dict(labels).keys()

        report = Project(images, table, model=model, **options).report()
        expect(page.locator(".accuracy")).to_have_count(3)
        for at, name in enumerate(("table", "predicted", "new_images")):
            card, figure = page.locator(".accuracy").nth(at), report["accuracy"][name]
            low, high = math.floor(100 * figure["low"]), math.ceil(100 * figure["high"])
            expect(card).to_contain_text(f"{figure['value']:.0%} right ({low}–{high}%)")
        shares, groups, recalls, confusions = page.locator("tbody").all()
        expect(shares.locator(".name")).to_have_text(list(report["shares"]))
        expect(groups.locator(".name")).to_have_text([f"p{n}" for n in range(2)])
        recall = "{right} of {of}".format(**report["audit"]["recalls"]["kind09"])
        expect(recalls.locator("tr", has_text="kind09")).to_contain_text(recall)
        expect(confusions.locator("tr")).to_have_count(len(report["audit"]["confusions"]))

        page.get_by_role("button", name="See the audited images").click()
        assert shown(page) == sample[0]
        expect(page.locator(".caption .badge")).to_have_text(truth(sample[0]))
        page.get_by_role("link", name="See the result").click()
        page.get_by_role("link", name="Check rows to reach a target").click()
        expect(page.locator(".sheet h2")).to_contain_text("95%")
        queue = tiles(page)
        assert not {*queue} & {*sample}
        accept(page)
        expect(page.locator(".said")).to_contain_text(f"Labelled {len(queue)} images")
        target = page.get_by_label("Target accuracy")
        for percent in (98, 99):
            target.press("ArrowDown")
            expect(page.locator(".sheet h2")).to_contain_text(f"{percent}%")
            expect(target).to_be_focused()

        go_to(page, "Take away")
        page.get_by_label("First group").select_option("p0")
        page.get_by_label("Second group").select_option("p1")
        assert "p0 less that in p1" in download(page, "report.html", tmp_path).read_text("utf-8")
        with zipfile.ZipFile(download(page, "figures.zip", tmp_path)) as archive:
            rows = list(csv.DictReader(io.StringIO(archive.read("figures.csv").decode())))
            plots = [archive.read(name) for name in archive.namelist() if name.endswith(".svg")]
        assert {ElementTree.fromstring(x).tag for x in plots} == {"{http://www.w3.org/2000/svg}svg"}
        difference = Project(images, table, model=model, **options).difference("p0", "p1")
        found = {row["name"]: float(row["low"]) for row in rows if row["figure"] == "difference"}
        assert found == pytest.approx({name: x["low"] for name, x in difference.items()}, abs=1e-4)

        go_to(page, "Audit")
        page.get_by_role("button", name="Audit 30 more").press("Enter")
        assert not {*label_truly(page, 30)} & {*sample, *queue}
        expect(page.locator(".page")).to_contain_text(re.compile(r"of [6-8]\d random images"))


@pytest.mark.slow
def test_a_heat_map_is_announced_named_and_only_over_its_own_image(visit, photos, model, table):
    helpers.true_labels(table, photos, 2)
    with app_on(photos, model, table) as address:
        page = visit(f"{address}#review")
        page.set_default_timeout(200_000)
        second = open_list(page, "kind04")[1]
        expect(page.get_by_role("searchbox")).to_be_hidden()  # this model reads no text
        with page.expect_response("**/heat?*") as answered:
            page.get_by_role("button", name="Heat map").click()
        pixels = np.asarray(Image.open(io.BytesIO(answered.value.body())), int)
        assert np.ptp(pixels[..., 0] - pixels[..., 2]) > 60  # from cold to hot, on a grey image
        expect(page.locator(".frame")).to_have_text("Bright parts speak for kind04")
        page.get_by_alt_text("Heat map for kind04").click()
        assert page.locator(".viewer img").get_attribute("src").startswith("heat?")
        page.keyboard.press("Escape")
        hold(page, "**/heat?*")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".frame")).to_have_text("Finding what speaks for kind04…")
        expect(page.locator(".frame img:visible")).to_have_attribute("alt", second)


@pytest.mark.slow
def test_tags_are_answered_reviewed_and_audited(visit, images, features, table, tmp_path):
    def answer_truly():
        return answer(page, ("1" if truth(shown(page)) == "kind00" else "") + "0")

    with app_on(images, features(), table, tags=["wet", "torn"]) as address:
        page = visit(address)
        partly = answer(page, "2\n")
        answer(page, "note\n")
        expect(page.locator(".notices")).to_contain_text("cannot be called 'note'")
        for _ in range(20):
            answer_truly()
        rename(page, "wet", "damp")
        go_to(page, "Review")
        assert set(map(truth, batch := open_list(page, "damp"))) == {"kind00"}
        accept(page)
        go_to(page, "Audit")
        page.get_by_role("button", name="Draw 30 images").press("Enter")
        for _ in range(30):
            answer_truly()
        expect(page.locator("tbody").first.locator(".name")).to_have_text(["damp", "torn"])
        go_to(page, "Take away")
        predicted = read_table(download(page, "predictions.csv", tmp_path))
    marks = {row.path: row.tags for row in read_table(table)}
    assert all(marks[path]["damp"] for path in batch)
    assert marks[partly]["torn"]
    assert all(row.tags["damp"] == (truth(row.path) == "kind00") for row in predicted)


@pytest.mark.slow
def test_a_phone_can_label_and_accept(visit, images, features, table):
    names = "a-very-long-class-name" * 4, "dog", "polymorphonuclear", "rolled_in_scale"
    helpers.write_labels(
        table, [(f"kind{k:02d}/0.png", n) for k, n in zip((0, 4, 9, 14), names, strict=True)]
    )
    with app_on(images, features(), table) as address:
        page = visit(address, **PHONE)
        shown(page)
        page.locator(".choose", has_text="dog").tap()
        expect_saved(page, 5)
        assert is_in_full_view(page.locator(".stage > img"))
        assert not broken_words(page) + layout_faults(page)
        go_to(page, "Review")
        tiles(page)
        expect(page.locator("kbd:visible, .hint:visible")).to_have_count(0)
        page.locator(".tile").last.tap()
        page.locator(".choose", has_text="dog").tap()
        expect_saved(page, 6)
        for tile in page.locator(".tile").all():
            tile.scroll_into_view_if_needed()
        page.locator("[name=accept]").tap()
        expect(page.locator(".said")).to_contain_text("Accepted")
        assert is_in_full_view(page.locator(".said"))
        assert not broken_words(page) + layout_faults(page)


SIGNS = {"label": ".stage > img", "review": ".tile", "map": ".legend button"}
SIGNS |= {"audit": ".figure", "take": ".card"}


@pytest.fixture
def audited_app(images, features, table):
    helpers.true_labels(table, images, 3)
    project = Project(images, table, model=features())
    project.label({path: truth(path) for path in project.audit(30)}, audit=True)
    with app_on(images, features(), table, group="folder") as address:
        yield address


def test_labelling_on_the_map_leaves_the_audits_answers(visit, audited_app, images, table):
    page = visit(f"{audited_app}#map")
    page.get_by_role("button", name="Select all").click()
    page.get_by_label("Class for the selection").fill("moss")
    page.keyboard.press("Enter")
    expect_saved(page, 130, audited=30)
    for path, event in events(images, table).items():
        assert event.cells["label"] == (truth(path) if event.origin == "audit" else "moss")


def test_every_step_fits_every_width(visit, audited_app):
    page = visit(audited_app)
    for step, sign in SIGNS.items():
        page.goto(f"{audited_app}#{step}")
        page.wait_for_selector(sign)
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 700})
            assert not layout_faults(page) + broken_words(page), (step, width)


@pytest.mark.slow
def test_firefox_labels_accepts_and_lassoes_at_every_width(audited_app, table, tmp_path):
    def loaded(images):
        found = f"[...document.querySelectorAll('{images}')]"
        return tab.wait_for(f"{found}.every(i => i.naturalWidth) && {found}.map(i => i.alt)")

    def saved(text):
        tab.wait_for(f"document.querySelector('#status').textContent.includes('{text}')")

    with firefox.firefox(tmp_path / "profile") as tab:
        for step, sign in SIGNS.items():
            tab.goto(f"{audited_app}#{step}")
            tab.wait_for(f"document.querySelectorAll('{sign}').length")
            for width in WIDTHS:
                tab.resize(width, 700)
                assert not tab.evaluate(LAYOUT_FAULTS), (step, width)
        tab.goto(f"{audited_app}#map")
        tab.drag(tab.wait_for(FIRST_CLUSTER))
        tab.wait_for("document.querySelector('[name=review]')?.textContent.endsWith(' 40')")
        tab.goto(f"{audited_app}#review")
        tab.wait_for("document.querySelector('[name=accept]:enabled')?.name")
        batch = loaded(".tile img")
        tab.type(firefox.ENTER, held=firefox.CONTROL)
        saved(f"{len(batch)} accepted")
        tab.goto(f"{audited_app}#label")
        (path,) = loaded(".stage > img")
        tab.type(f"new{firefox.ENTER}")
        tab.wait_for("document.querySelector('#status.saved')?.textContent")
    assert on_disk(table).items() >= ({p: truth(p) for p in batch} | {path: "new"}).items()
