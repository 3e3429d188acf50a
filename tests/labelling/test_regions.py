"""A project whose things to label are parts of images."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from experiments import export, predict, suggest
from tests.helpers import SAMPLE_RUN, read_rows, stripes
from ulda_jax import Project, UldaError, compare
from ulda_jax.images import scan
from ulda_jax.labelling import write_results

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
KINDS = (0, 4, 9)


@pytest.fixture
def trays(tmp_path, monkeypatch):
    """Twelve trays of six cells, and each cell's class by its name. `boxes.json` has the cells."""
    monkeypatch.chdir(tmp_path)
    Path("trays").mkdir()
    coco, truth = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "cell"}]}, {}
    for tray in range(12):
        kinds = np.random.default_rng(tray).choice(KINDS, 6)
        cells = [stripes(kind, 6 * tray + at, 32) for at, kind in enumerate(kinds)]
        Image.fromarray(np.hstack(cells)).save(f"trays/{tray}.png")
        coco["images"].append({"id": tray, "file_name": f"{tray}.png", "width": 192, "height": 32})
        for at, kind in enumerate(kinds):
            box = {"id": len(truth), "image_id": tray, "bbox": [32 * at, 0, 32, 32]}
            coco["annotations"].append(box | {"category_id": 1})
            truth[f"{tray}.png#xywh={32 * at},0,32,32"] = f"kind{kind}"
    Path("boxes.json").write_text(json.dumps(coco))
    return truth


def test_boxes_go_from_suggestions_to_counts_and_their_own_format(model, trays):
    project = Project("trays", "labels.csv", model=model, boxes="boxes.json")
    project.label({name: trays[name] for name in project.suggest(9)})
    project.label({name: trays[name] for name in project.audit(40)}, audit=True)
    predictions, report, _ = write_results(project, "p.csv")
    frame = pd.DataFrame(predictions).set_index("path")
    assert frame["label"].to_dict() == trays
    row = frame.loc["3.png#xywh=64,0,32,32", ["image", "x", "y", "width", "height", "box_class"]]
    assert list(row) == ["3.png", 64, 0, 32, 32, "cell"]
    assert "72 objects in 12 images" in report["methods"]
    counts = pd.read_csv("p_regions/counts.csv", index_col="image")
    assert counts.to_dict() == pd.crosstab(frame["image"], frame["label"]).to_dict()
    (written,) = (json.loads(x.read_text()) for x in Path("p_regions/boxes").iterdir())
    names = {category["id"]: category["name"] for category in written["categories"]}
    assert [names[box["category_id"]] for box in written["annotations"]] == list(trays.values())
    with pytest.raises(UldaError, match="no files of their own"):
        write_results(project, "p.csv", sort_into="sorted")


def test_the_commands_work_on_tiles_and_follow_a_renamed_image(trays, monkeypatch):
    monkeypatch.chdir("trays")
    common = [f"--model={SAMPLE_RUN}", "--images=.", "--tile=32"]
    assert suggest.command([*common, "--budget=9", "--output=../l.csv"]) == 0
    asked = pd.read_csv("../l.csv")
    asked.assign(label=asked["path"].map(trays)).to_csv("../l.csv", index=False)
    for _ in range(2):  # its own pictures are no images of the folder
        assert predict.command([*common, "--labels=../l.csv"]) == 0
        assert {x["path"]: x["label"] for x in read_rows(Path("predictions.csv"))} == trays
    assert len(list(Path("predictions_regions/maps").iterdir())) == len(scan(".").entries) == 12
    assert export.command([*common, "--labels=../l.csv", "--noonnx", "--output=../c.ulda"]) == 0
    project = Project(".", model="../c.ulda", tile=32)
    Path("0.png").rename("zero.png")
    assert project.predict()["label"][-6:] == list(trays.values())[:6]
    assert project.predict()["image"][-1] == "zero.png"


def test_the_objects_of_one_image_never_stand_on_both_sides_of_a_score(trays):
    """Each tray has a look and a label of its own, which say nothing of another tray."""
    random, tray = np.random.default_rng(0), np.arange(72) // 6
    features = random.normal(random.normal(size=(12, 60))[tray], 0.7)
    np.savez("f.npz", features=features, paths=list(trays))
    truth = dict(zip(trays, np.array(list("abcd"))[tray % 4], strict=True))
    project = Project("trays", model="f.npz", boxes="boxes.json")
    project.label({name: truth[name] for name in project.audit(50)}, audit=True)
    accuracy = project.report()["accuracy"]
    assert accuracy["table"]["value"] > 0.9 > 0.6 > accuracy["new_images"]["value"]
    found = compare({"m": project.features.model}, truth, "trays", boxes="boxes.json")
    assert found.standings[0].accuracy.value < 60
