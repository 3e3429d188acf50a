"""`evaluate`: on a loaded model, with any head, and on the sets of BSCD-FSL."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from experiments import evaluate as command
from tests.helpers import SAMPLE_RUN, stripes, write_classes
from ulda_jax import UldaError, UldaWarning, data, evaluate, evaluation, heads, load_model
from ulda_jax.analysis import Evaluator

SMALL = {"ways": [3], "shots": [1], "queries": 3, "episodes": 20}
DIAGNOSES = ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
FINDINGS = ["Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule"]


def test_a_loaded_model_and_a_head_give_what_their_names_do(model, benchmark_folder):
    named = evaluate(SAMPLE_RUN, benchmark_folder, head="ridge(penalty=3)", **SMALL)
    assert evaluate(model, benchmark_folder, head=heads.ridge(3.0), **SMALL) == named
    how = model.preprocessing
    pixels, labels = data.load(benchmark_folder, "test", how.size, channels=1, invert=how.invert)
    by_hand = evaluation.few_shot(
        model.embed(pixels), labels, 3, queries=3, episodes=20, head=heads.ridge(3.0)
    )
    assert named == [by_hand]
    with pytest.raises(UldaError, match="Give backbone and image_size to load_model"):
        evaluate(model, benchmark_folder, image_size=32)


def test_a_loaded_run_keeps_its_own_head_and_episodes(model, benchmark_folder):
    tasks = {"queries": 3, "episodes": 20}
    assert evaluate(model, benchmark_folder, **tasks) == evaluate(
        SAMPLE_RUN, benchmark_folder, **tasks
    )


@pytest.mark.slow
def test_combined_models_are_scored_on_their_joined_features(model, benchmark_folder):
    both = Evaluator(load_model(SAMPLE_RUN, combine=f"{SAMPLE_RUN}@32"), benchmark_folder)
    assert both.features.shape == (48, model.feature_size + 256)
    assert both.few_shot("cosine", **SMALL)[0].accuracy > 60


@pytest.fixture
def with_copies(benchmark_folder, tmp_path):
    """The test classes, with each image also as it is and as a larger JPEG."""
    folder = shutil.copytree(benchmark_folder / "test", tmp_path / "photos")
    for file in list(folder.glob("*/*")):
        shutil.copy(file, file.with_name(f"copy of {file.name}"))
        larger = Image.open(file).resize((64, 64), Image.Resampling.LANCZOS)
        larger.save(file.with_name(f"mailed {file.stem}.jpg"), quality=80)
    return folder


def test_copies_count_once_so_that_no_shot_is_also_a_query(model, benchmark_folder, with_copies):
    evaluator = Evaluator(model, with_copies)
    with pytest.warns(UldaWarning, match="96 of the 144 images .* as copies"):
        results = evaluator.few_shot(**SMALL)
    assert results == evaluate(model, benchmark_folder, **SMALL)
    assert (len(evaluator.features), len(evaluator.labels)) == (48, 48)  # for the linear probe
    assert evaluator.caveats["copies"] == 96
    with pytest.raises(UldaError, match="need 9 images a class.* has 8. Copies count once"):
        evaluator.few_shot(shots=[6], queries=3)


@pytest.mark.filterwarnings("error::ulda_jax.UldaWarning")
def test_a_published_benchmark_is_scored_whole(model, with_copies):
    assert len(Evaluator(model, with_copies, protocol="bscd").labels) == 144
    # Some letters are the same in two typefaces.
    assert set(np.bincount(Evaluator(model, "glyphs", split="val").labels)) == {16}


def save(path, kind, example):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stripes(kind, example)).save(path)


def test_isic_is_read_from_its_table_of_diagnoses(model, tmp_path):
    rows = ["image," + ",".join(DIAGNOSES)]
    for i in range(14):
        save(tmp_path / f"ISIC2018_Task3_Training_Input/ISIC_{i:07d}.jpg", i % 7, i)
        rows.append(f"ISIC_{i:07d}," + ",".join(map(str, np.eye(7)[i % 7])))
    table = tmp_path / "ISIC2018_Task3_Training_GroundTruth/ISIC2018_Task3_Training_GroundTruth.csv"
    table.parent.mkdir()
    table.write_text("\r\n".join(rows) + "\r\n")
    assert np.sort(DIAGNOSES)[Evaluator(model, tmp_path).labels].tolist() == DIAGNOSES * 2
    (tmp_path / "ISIC2018_Task3_Training_Input/ISIC_0000003.jpg").unlink()
    with pytest.raises(UldaError, match="such as ISIC_0000003.jpg, that cannot be found"):
        evaluate(model, tmp_path)
    table.write_text("image,MEL,NV\nISIC_0000000,1.0,1.0\n")
    with pytest.raises(UldaError, match="not the table that the data set publishes"):
        evaluate(model, tmp_path)


@pytest.mark.parametrize("folder", ["images", "images_00{}/images"])
def test_chestx_keeps_the_images_with_one_of_the_seven_findings(model, tmp_path, folder):
    findings = [*FINDINGS, "Pneumothorax", "No Finding", "Pneumonia", "Hernia", "Mass|Nodule"]
    rows = ["Image Index,Finding Labels,Follow-up #,OriginalImage[Width,Height],"]
    for i, finding in enumerate(findings):
        save(tmp_path / folder.format(i % 2) / f"{i:08d}_000.png", i, 0)
        rows.append(f"{i:08d}_000.png,{finding},0,2682,2749,")
    (tmp_path / "Data_Entry_2017.csv").write_text("\n".join(rows))
    assert Evaluator(model, tmp_path, protocol="bscd").labels.tolist() == list(range(7))


@pytest.mark.parametrize("inner", ["2750", "dataset/train", ""])
@pytest.mark.filterwarnings("error::ulda_jax.UldaWarning")
def test_the_protocol_takes_eurosat_cropdisease_and_any_folder_of_classes(model, tmp_path, inner):
    write_classes(tmp_path / inner, range(5), 3)
    if "train" in inner:
        write_classes(tmp_path / "dataset/test", range(5), 1)
    assert np.bincount(Evaluator(model, tmp_path, protocol="bscd").labels).tolist() == [3] * 5
    with pytest.raises(UldaError, match="need 65 images a class"):
        evaluate(model, tmp_path, protocol="bscd")


@pytest.mark.slow
def test_the_command_runs_the_protocol_and_says_what_is_transductive(tmp_path, capsys):
    folder, output = write_classes(tmp_path / "other", range(0, 15, 3), 65), tmp_path / "a.json"
    flags = [f"--model={SAMPLE_RUN}", f"--data={folder}", "--protocol=bscd", f"--output={output}"]
    assert command.command([*flags, "--head=soft_kmeans", "--dirichlet=2", "--linear_probe"]) == 0
    written, shown = json.loads(output.read_text()), capsys.readouterr().out
    assert [
        (x["ways"], x["shots"], x["episodes"], x["transductive"], x["dirichlet"])
        for x in written["results"]
    ] == [(5, shots, 600, True, 2) for shots in (5, 20, 50)]
    assert written["linear_probe"]["accuracy"] > 90
    assert shown.count("transductive") == shown.count("Dirichlet(2)") == 3
