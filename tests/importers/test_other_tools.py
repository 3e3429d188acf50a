"""Tables as other tools export them label the images that they mean, or say what is unclear."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ulda_jax import UldaError, UldaWarning
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import find_images
from ulda_jax.importers.metadata import read_metadata
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sources import read_source
from ulda_jax.importers.tables import Table, write_table

CARDS = "1.jpg 2.jpg north/1.jpg north/2.jpg south/1.jpg south/2.jpg"
FLAT = "1.jpg 2.jpg 3.jpg"
BY_CARD = {"north/1.jpg": "fox", "south/2.jpg": "owl"}
BY_NAME = {"2.jpg": "fox", "3.jpg": "owl"}


def put(names, text):
    for name in names.split():
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_text(name)
    Path("t.csv").write_text(text.replace(" / ", "\n") + "\n")
    return ImageIndex(find_images("photos"))


def labels_of(table, images):
    rows = ((images.find(row.typed, table.source), row) for _, row in table.rows() if row.label)
    return {f"gone: {x.path}" if at is None else at.name: x.label for at, x in rows}


def read(names, text, **options):
    images = put(names, text)
    return labels_of(Table.read(Path("t.csv"), images, **options), images)


@pytest.mark.parametrize(
    "text",
    [
        "fileName,filePath,scientificName / 1.jpg,north/1.jpg,fox / 2.jpg,south/2.jpg,owl",
        "path,where,label / 1.jpg,north\\1.jpg,fox / 2.jpg,south\\2.jpg,owl",
        "filename,url,class / 1.jpg,s3://b/north/1.jpg,fox / 2.jpg,s3://b/south/2.jpg,owl",
        "file,source,class / 1.jpg,D:\\x\\north\\1.jpg,fox / 2.jpg,D:\\x\\south\\2.jpg,owl",
        "file,from,class / 1.jpg,2024/photos/north/1.jpg,fox / 2.jpg,2024/photos/south/2.jpg,owl",
        "RootFolder,File,RelativePath,DeleteFlag,Species / photos,1.jpg,north,false,fox / "
        "photos,2.jpg,south,false,owl",
        "Directory,FileName,Species / D:\\x\\north,1.jpg,fox / D:\\x\\south\\,2.jpg,owl",
        "path,filename,label / north,1.jpg,fox / south/,2.jpg,owl",
        "site,nr,Bild,Klasse / north,2,1.jpg,fox / south,1,2.jpg,owl",
        "station,id,species / north,1,fox / south,2,owl",
        "path,label,note,origin,filePath,RelativePath / north/1.jpg,fox,,,, / "
        "south/2.jpg,owl,,,photos/south/2.jpg,south",
        "path,label,RelativePath / north/1.jpg,fox,north / south/2.jpg,owl,south",
        "id,category / north/1,fox / south/2,owl",
        "mask,image,label / 1.jpg,north/1.jpg,fox / 1.jpg,south/2.jpg,owl",
        "id,filepath,ground_truth.label,predictions.label / a,photos/north/1.jpg,fox,owl / "
        "b,photos/south/2.jpg,owl,fox",
    ],
)
def test_namesakes_in_other_folders_are_not_labelled(text):
    assert read(CARDS, text) == BY_CARD


@pytest.mark.parametrize(
    "text",
    [
        '"","photo no","species" / "1","2.jpg","fox" / "2","3.jpg","owl" / "3","1.jpg",NA',
        '"file" "label" / "1" "2.jpg" "fox" / "2" "3.jpg" "owl"'.replace('" "', '"\t"'),
        ",image_id,dx / 0,2,fox / 1,3,owl",
        "id,count,label / 2,1,fox / 3,2,owl",
        "id,image_url,common_name / 2,https://x/9/medium.jpg,fox / 3,https://x/8/medium.jpg,owl",
        "path,mass,label / 2.jpg,NA,fox / 3.jpg,1.5,owl / 1.jpg,2,NA",
        "path,label / 2.jpg,fox / 3.jpg,owl / 1.jpg,#N/A",
        "path;label / 2.jpg;fox / 3.jpg;owl / 1.jpg;#WERT! / 1.jpg;Err:502 / 1.jpg;#NV",
        'path|label / 2.jpg|="fox" / 3.jpg|owl / 1.jpg|[]',
        "path,class,class_name,class_id / 2.jpg,0,fox,7 / 3.jpg,1,owl,8",
        "path,class,class_name,ulda_event / 2.jpg,1,fox,1 / 3.jpg,1,owl,2",
        "path,label / 2.jpg,fox / ３.jpg.,owl / Total,2",
        "path,category,species / 2.jpg,,fox / 3.jpg,,owl",
        'image,choice,label / 2.jpg,fox,"[{""x"": 1}]" / 3.jpg,owl,',
        "filename,width,class,xmin / 2_jpg.rf.0123456789abcdef0123456789abcdef.jpg,9,fox,1 / "
        "3_jpg.rf.0123456789abcdef0123456789abcdef.jpg,9,owl,1",
        "Species, by image / Scored: 1.jpg to 3.jpg /  / Datei,Species (Latin) / 2.jpg,fox / "
        "3.jpg,owl",
        "img_file_name,object_annotation_category,object_annotation_parent_category / "
        "[t],[t],[t] / 2.jpg,fox,x / 3.jpg,owl,y",
    ],
)
def test_exports_read_like_a_clean_table(text):
    with warnings.catch_warnings(action="error"):
        assert read(FLAT, text) == BY_NAME


def test_a_site_and_a_camera_name_the_folder_together():
    names = "a/c1/1.jpg a/c2/1.jpg b/c1/1.jpg b/c2/1.jpg"
    text = "site,camera,file,species / a,c2,1.jpg,fox / b,c1,1.jpg,owl"
    assert read(names, text) == {"a/c2/1.jpg": "fox", "b/c1/1.jpg": "owl"}


@pytest.mark.parametrize(
    "text",
    [
        "fileName,filePath,label / 1.jpg,north/1.jpg,fox / 2.jpg,west/2.jpg,owl",
        "File,RelativePath,label / 1.jpg,north,fox / 2.jpg,west,owl",
    ],
)
def test_a_namesake_does_not_stand_in_for_an_image_that_is_gone(text):
    assert read(CARDS, text) == {"north/1.jpg": "fox", "gone: west/2.jpg": "owl"}


@pytest.mark.parametrize("path", ["/data/north/3.jpg", "north/3.jpg"])
def test_nor_does_one_for_a_path_whose_folder_is_here(path):
    names = f"{CARDS} 3.jpg backup/north/3.jpg"
    assert read(names, f"path,label / {path},fox") == {f"gone: {path}": "fox"}


@pytest.mark.parametrize("above", ["", "D:/study/", "https://example.org/"])
def test_nor_for_one_from_a_folder_beside_the_images(above):
    text = f"path,label / {above}photos/north/1.jpg,fox / {above}others/south/2.jpg,owl"
    assert read(CARDS, text) == {"north/1.jpg": "fox", f"gone: {above}others/south/2.jpg": "owl"}


@pytest.mark.parametrize(
    "text",
    [
        "filePath,File,label / media/2.jpg,2.jpg,fox / media/3.jpg,3.jpg,owl",
        "Folder,File,label / media,2.jpg,fox / media,3.jpg,owl",
    ],
)
def test_names_serve_where_the_longer_paths_lead_nowhere_unless_names_repeat(text):
    with pytest.warns(UldaWarning, match="no path in .*media/3.jpg.*matched by File"):
        assert read(FLAT, text) == BY_NAME
    assert list(read(CARDS, text)) == ["gone: media/2.jpg", "gone: media/3.jpg"]


@pytest.mark.parametrize("path", ["a.jpg", "/data/upload/1/a.jpg"])
def test_row_numbers_do_not_stand_in_for_paths_that_lead_nowhere(path):
    assert read(FLAT, f"id,file,label / 1,{path},fox") == {f"gone: {path}": "fox"}


def test_the_class_gives_the_folder_where_names_repeat_and_may_then_be_corrected():
    images = put("fox/1.jpg owl/1.jpg", "class,file / fox,1.jpg / owl,1.jpg")
    table = Table.read(Path("t.csv"), images)
    table.body[0][0] = "cat"
    assert labels_of(table, images) == {"fox/1.jpg": "cat", "owl/1.jpg": "owl"}


def test_ecotaxas_own_predictions_are_no_labels():
    text = "img_file_name,object_annotation_status,object_annotation_category / [t],[t],[t] / "
    text += "1.jpg,predicted,owl / 2.jpg,validated,fox / 3.jpg,validated,owl"
    with pytest.warns(UldaWarning, match="1 row .*predicted"):
        assert read(FLAT, text) == BY_NAME


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,class,species / 1.jpg,Mammalia,fox", "class or species.*--label_column"),
        ("path,verdict,notes / 1.jpg,fox,", "Its columns are path, verdict, notes.*--label_column"),
        ("File,DeleteFlag,Animal / 1.jpg,false,fox", "Its columns are File, DeleteFlag, Animal"),
        ("filePath,Animal,exifData / 1.jpg,fox,", "--label_column"),
        ("left,right,label / 1.jpg,2.jpg,fox", "different images in left and in right"),
        ("mediaID,scientificName / a1f,fox", "no column that names the images"),
        ("path,label / 1.jpg,fox / 2.jpg,NA", 'row 3: is NA a class.*"NA"'),
        ("path,label / 1.jpg,fox / 2.jpg,nan", "row 3: is nan a class"),
        ('image,label / 1.jpg,"[{""x"": 1}]"', "row 2: label holds JSON"),
        ('image,choice / 1.jpg,"{""choices"": [""a"", ""b""]}"', "JSON.*several labels"),
        ("image,labels / 1.jpg,\"['a', 'b']\"", "holds JSON"),
        ('[{"image": "1.jpg", "label": "fox"}]', "JSON, XML or a web page"),
        ('<?xml version="1.0"?>', "JSON, XML or a web page"),
    ],
)
def test_what_is_unclear_is_asked(text, message):
    with pytest.raises(UldaError, match=f"t.csv.*{message}"):
        read(FLAT, text)


def test_label_column_chooses():
    text = "Plate 4, May / Bild,label,Art des Tiers / 2.jpg,x,fox / 3.jpg,y,owl"
    assert read(FLAT, text, label_column="art des tiers") == BY_NAME
    with pytest.raises(UldaError, match="no column named Tier. Its columns are Bild, label"):
        read(FLAT, text, label_column="Tier")


@pytest.mark.parametrize(
    "text",
    [
        'path,label / 1.jpg,"NA"',
        '"path","label" / "1.jpg","NA" / "2.jpg",NA',
        "path,label,ulda_event / 1.jpg,NA,3",
        '"path","label","ulda_event" / "1.jpg",NA,3 / "2.jpg",NA,NA',
        '"path","label","origin" / "1.jpg",NA,"you: NA"',
        "path,label,key / 1.jpg,NA,1",
        "path,label,origin / 1.jpg,NA,you: NA",
    ],
)
def test_na_is_a_class_where_the_file_shows_it(text):
    assert read(FLAT, text) == {"1.jpg": "NA"}


@pytest.mark.parametrize("label", ["NA", "#N/A", "'#REF!", '="7"', "[blurred]", "#1", "None"])
def test_any_class_that_we_write_comes_back(label):
    images = put(FLAT, "")
    write_table(Path("t.csv"), ["path", "label"], [("1.jpg", label)])
    assert labels_of(Table.read(Path("t.csv"), images), images) == {"1.jpg": label}


@pytest.mark.parametrize("name", ["2.jpg", "south/2.jpg", "a/b/2.jpg"])
def test_a_row_is_added_in_the_tables_own_columns_and_blanks_stay_blank(name):
    text = '"File","Folder","Species" / "1.jpg","north","fox" / "1.jpg","south",NA'
    images = put(f"{CARDS} a/b/2.jpg", text)
    table = Table.read(Path("t.csv"), images)
    table.set_path(cells := ["", "", "owl"], name)
    rows = ([*row, "1"] for row in [*table.body, cells])
    write_table(Path("t.csv"), [*table.header, "ulda_event"], rows)
    again = Table.read(Path("t.csv"), images)
    assert labels_of(again, images) == {"north/1.jpg": "fox", name: "owl"}
    assert again.is_ours
    assert [row.cells["ulda_event"] for _, row in again.rows()] == ["1"] * 3


@pytest.mark.parametrize(
    "text",
    [
        "path,crack,rare species,ulda_event / 1.jpg,yes,no,1",
        "path,crack,rare species,ulda_event,your_class,your_treated / 1.jpg,yes,no,1,fox,yes",
        "path,crack,rare species,crack_probability,origin,species / 1.jpg,yes,no,0.9,you: x,fox",
    ],
)
def test_a_tag_may_have_a_name_like_a_label_columns(text):
    ((_, row),) = Table.read(Path("t.csv"), put(FLAT, text)).rows()
    assert (row.label, row.tags) == ("", {"crack": True, "rare species": False})


def test_a_column_for_each_class_as_roboflow_writes_them_is_a_table_of_tags():
    ((_, row),) = Table.read(Path("t.csv"), put(FLAT, "filename, fox, owl / 1.jpg, 1, 0")).rows()
    assert row.tags == {"fox": True, "owl": False}


def test_cells_in_memory_name_images_in_memory():
    images = ImageIndex([Entry(str(n), "", np.zeros((2, 2), np.uint8)) for n in range(3)])
    body = [["1", "2", "=1+1"], ["0", "1", "NA"], ["1", "0", ""]]
    table = read_source(pd.DataFrame(body, columns=["count", "path", "species"]), images).table
    assert labels_of(table, images) == {"2": "=1+1", "1": "NA"}


def test_metadata_needs_no_labels_and_may_not_disagree():
    text = "site;Bild;depth / north;1.jpg;3,5 / south;1.jpg;#N/A / west;1.jpg;2"
    with pytest.warns(UldaWarning, match="1 row .*west/1.jpg"):
        assert read_metadata(Path("t.csv"), put(CARDS, text)) == {
            "north/1.jpg": {"site": "north", "depth": "3,5"},
            "south/1.jpg": {"site": "south", "depth": ""},
        }
    with pytest.raises(UldaError, match="row 3: 1.jpg has 'b' as its plate, but 'a' in row 2"):
        read_metadata(Path("t.csv"), put(CARDS, "file,plate / 1.jpg,a / 1.jpg,b"))
    with pytest.raises(UldaError, match="No row of t.csv, such as x.jpg, names"):
        read_metadata(Path("t.csv"), put(CARDS, "file,plate / x.jpg,a"))
