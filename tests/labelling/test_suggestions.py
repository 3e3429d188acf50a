import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial.distance import cdist

from experiments import suggest as command
from tests.helpers import SAMPLE_RUN, read_rows, stripes, true_labels, write_labels
from tests.store.published import write_transformer
from ulda_jax import Project, UldaError, UldaWarning, selection, suggest
from ulda_jax.labelling import features, searching


@pytest.mark.parametrize(
    "method", [pytest.param(x, marks=[pytest.mark.slow] * (x == "svgd")) for x in selection.METHODS]
)
def test_rounds_never_repeat_an_image_or_its_near_duplicate(model, photos, tmp_path, method):
    tables = [true_labels(tmp_path / "0.csv", photos, 1)]
    for image in list(photos.glob("*/*.png")):
        Image.open(image).save(image.with_suffix(".jpg"), quality=98)
    asked = [f"{folder.name}/0.png" for folder in photos.iterdir()]
    for number in (1, 2):
        table = tmp_path / f"{number}.csv"
        paths = suggest(model, photos, 4, labels=tables, method=method, output=table)
        tables.append(write_labels(table, [(path, path.split("/")[0]) for path in paths]))
        asked += paths
    assert len({path[:-4] for path in asked}) == 12


def test_iwal_carries_its_state_between_rounds_and_checks_it(model, photos, tmp_path):
    tables = [true_labels(tmp_path / "0.csv", photos, 1), tmp_path / "1.csv"]
    paths = suggest(model, photos, 4, labels=tables[0], method="iwal", output=tables[1])
    write_labels(tables[1], [(path, path.split("/")[0]) for path in paths])
    suggest(model, photos, 4, labels=tables, method="iwal", output=tmp_path / "2.csv")
    first, second = (json.loads((tmp_path / f"{n}.iwal.json").read_text()) for n in (1, 2))
    assert second["queries"][: len(first["queries"])] == first["queries"]
    assert all(0 < query["probability"] <= 1 for query in second["queries"])
    assert not any(first["learners"][0]["weighted_losses"])
    assert all(second["learners"][0]["weighted_losses"])
    with pytest.raises(UldaError, match="Give every earlier table again|another model"):
        suggest(model, photos, 4, labels=tables, method="iwal_clusters")


@pytest.mark.slow
def test_iwal_goes_on_only_with_the_model_that_it_began_with(photos, tmp_path):
    source = f"{write_transformer(tmp_path / 'tiny')}@28"
    tables = [true_labels(tmp_path / "0.csv", photos, 1), tmp_path / "1.csv"]
    paths = suggest(source, photos, 4, labels=tables[0], method="iwal", output=tables[1])
    write_labels(tables[1], [(path, path[:6]) for path in paths])
    assert set(paths).isdisjoint(suggest(source, photos, 4, labels=tables, method="iwal"))
    with pytest.raises(UldaError, match="another model"):
        suggest(f"{source}:patches", photos, 4, labels=tables, method="iwal")


def test_a_project_keeps_iwals_state_between_rounds(model, photos):
    project = Project(photos, {f"kind{x}/0.png": x for x in ("00", "04")}, model=model)
    for _ in range(2):
        project.label({path: path[4:6] for path in project.suggest(3, method="iwal")})
    (state,) = project._iwal_states.values()
    assert (state["round"], len(state["first_labels"])) == (2, 2)


def test_a_pool_that_runs_out_and_a_method_without_labels_say_so(model, photos, tmp_path):
    (tmp_path / "same").mkdir()
    for name in "abc":
        shutil.copy(photos / "kind00/0.png", tmp_path / f"same/{name}.png")
    with pytest.warns(UldaWarning, match="Only 1 of 2"):
        suggest(model, tmp_path / "same", 2)
    with pytest.raises(UldaError, match="needs labels for 2 or more classes"):
        suggest(model, photos, 2, method="iwal")


@pytest.mark.parametrize("method", ["auto", "typiclust"])
def test_skipped_images_are_never_suggested_again(model, photos, tmp_path, method):
    names = sorted(str(path.relative_to(photos)) for path in photos.glob("*/*.png"))
    rows = [f"{name},,yes" for name in names[:30]]
    (table := tmp_path / "old.csv").write_text("\n".join(["path,label,skipped", *rows]))
    with pytest.warns(UldaWarning, match="Only 10 of 20"):
        assert sorted(suggest(model, photos, 20, labels=table, method=method)) == names[30:]


def test_an_audits_draw_goes_with_its_table(model, photos, tmp_path):
    labels, table = true_labels(tmp_path / "l.csv", photos, 2), tmp_path / "audit.csv"
    asked = suggest(model, photos, 0, labels=labels, audit=12, seed=5, output=table)
    table.write_text("path,label,audit\n" + "".join(f"{x},{x[:6]},yes\n" for x in asked[::-1]))
    project = Project(photos, [labels, table], model=model)
    assert {key: project.report()["audit"][key] for key in ("size", "brought")} == {
        "size": 12,
        "brought": False,
    }
    assert set(asked).isdisjoint(project.suggest(10))


def test_only_the_sample_is_embedded_and_a_group_outside_it_is_covered(model, photos, monkeypatch):
    monkeypatch.setattr(features, "_NODES", 16)
    outside = features._shuffled(Project(photos, model=model).folder.entries)[-1].name
    rows = [(x.relative_to(photos), "main") for x in photos.glob("*/*.png")]
    sites = "".join(f"{x},{'small' if str(x) == outside else site}\n" for x, site in rows)
    (table := photos.with_name("sites.csv")).write_text("path,site\n" + sites)
    project = Project(photos, model=model, metadata=table, group="site")
    assert outside in (picks := project.suggest(4))
    assert len({path[:6] for path in picks}) == 4
    assert project.features.remaining == 24


def test_a_search_starts_from_an_image_a_class_or_a_file_elsewhere(model, photos, tmp_path):
    shutil.copy(photos / "kind09/3.png", photos / "copy.png")
    Image.fromarray(picture := stripes(9, 77)).save(outside := tmp_path / "0.png")
    project = Project(photos, model=model)
    project.label({"kind09/0.png": "rare"})
    for like in (
        "kind09/0.png",
        ["kind09/0.png"],
        photos / "kind09/0.png",
        "rare",
        outside,
        picture,
    ):
        found = project.suggest(9, like=like)
        assert sorted(x.replace("copy", "kind09/3") for x in found) == [
            f"kind09/{number}.png" for number in range(1, 10)
        ]
    found = project.suggest(8, like="kind04/0.png", exclude=["kind04/1.png"])
    assert sorted(found) == [f"kind04/{number}.png" for number in range(2, 10)]


def test_a_search_by_tag_or_by_position_in_an_array(model):
    pixels = np.array([stripes(kind, example) for kind in (0, 4, 9) for example in range(8)])
    project = Project(pixels, model=model, tags=["fine", "wide"])
    assert sorted(project.suggest(7, like=8)) == list(range(9, 16))
    project.label({16: {"fine": True}, 0: {"fine": False, "wide": False}})
    assert sorted(project.suggest(7, like="fine")) == list(range(17, 24))
    with pytest.raises(UldaError, match="No image has the tag wide"):
        project.suggest(like="wide")


def test_a_text_ranks_the_folder_if_the_model_reads_one(model, photos, monkeypatch):
    project = Project(photos, model=model)
    wanted = project.features.of([project.snapshot().images.by_name["kind14/2.png"]])[1]
    monkeypatch.setattr(searching, "reads_text", lambda _: True)
    monkeypatch.setattr(searching, "text_scores", lambda _, x, __: -cdist(x, wanted))
    found = project.suggest(10, like="thin stripes")
    assert (found[0], {path[:6] for path in found}) == ("kind14/2.png", {"kind14"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"like": "rre"}, "no image and no class. The classes are rare"),
        ({"like": "gone.png"}, "gone.png is not one of the images"),
        ({"like": []}, "needs an image"),
        ({"like": "rare", "method": "svgd"}, "takes no method"),
    ],
)
def test_a_search_for_nothing_known_is_refused_before_embedding(model, photos, options, cause):
    project = Project(photos, {"kind09/0.png": "rare"}, model=model)
    with pytest.raises(UldaError, match=cause):
        project.suggest(3, **options)
    assert project.features.remaining == 40


def test_an_audit_is_an_even_draw_that_the_picks_do_not_thin_out(model, photos):
    alone = [suggest(model, photos, 0, audit=10, seed=seed) for seed in range(40)]
    counts = np.unique(alone, return_counts=True)[1]
    assert len(counts) == 40
    assert stats.chisquare(counts).pvalue > 0.01
    both = suggest(model, photos, 4, method="auto", audit=10)
    assert both[4:] == alone[0]
    assert both[:4] == suggest(model, photos, 4)


@pytest.mark.parametrize(
    ("flags", "marks"), [([], ["yes"] * 3), (["--budget=2"], ["", "", "yes", "yes", "yes"])]
)
def test_the_table_marks_the_audit_which_comes_alone_unless_a_budget_is_given(
    photos, tmp_path, flags, marks
):
    where = [f"--model={SAMPLE_RUN}", f"--images={photos}", f"--output={tmp_path}/a.csv"]
    assert command.command([*where, "--audit=3", *flags]) == 0
    assert [row["audit"] for row in read_rows(tmp_path / "a.csv")] == marks


@pytest.mark.parametrize("method", ["auto", "typiclust", "uncertainty"])
def test_a_table_of_tags_gets_another_with_the_same_tags(model, photos, tmp_path, method):
    table, output = tmp_path / "tags.csv", tmp_path / "more.csv"
    table.write_text("path,wide,flat\nkind00/0.png,yes,\nkind04/0.png,no,yes\n")
    paths = suggest(model, photos, 2, labels=table, method=method, output=output, tags=["new"])
    assert read_rows(output) == [{"path": p, "wide": "", "flat": "", "new": ""} for p in paths]
    assert not {"kind00/0.png", "kind04/0.png"} & set(paths)
    if method != "uncertainty":
        assert {path[:6] for path in paths} == {"kind09", "kind14"}


def test_settings_that_do_not_go_together_are_refused(model, photos, tmp_path):
    classes = true_labels(tmp_path / "0.csv", photos, 1)
    with pytest.raises(UldaError, match="takes no tag"):
        suggest(model, photos, 2, labels=classes, tags=["wide"])
    with pytest.raises(UldaError, match="iwal_scale is for iwal"):
        suggest(model, photos, 2, iwal_scale=0.5)
    with pytest.raises(UldaError, match="any audit included"):
        suggest(model, photos, 2, audit=-1)
    suggest(
        model, photos, 2, labels=classes, method="iwal", iwal_scale=0.5, output=tmp_path / "1.csv"
    )
    assert json.loads((tmp_path / "1.iwal.json").read_text())["scale"] == 0.5
