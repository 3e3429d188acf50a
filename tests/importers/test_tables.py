import pytest

from ulda_jax import UldaError
from ulda_jax.importers.tables import read_table, write_table

EXPECTED = [("a/é.png", "007"), ("b.png", "NA"), ("c.png", "1e3"), ("d.png", "")]
CLEAN = "path,label\na/é.png,007\nb.png,NA\nc.png,1e3\nd.png,\n"


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.path, row.label) for row in read_table(tmp_path / "t.csv")]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  ,  "),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("d.png,", "d.png"),
        CLEAN.replace(",NA", ', "NA" '),
        CLEAN.replace("b.png", "path,label\nb.png"),
        CLEAN.replace("path,label", "FileName,LABEL"),
        CLEAN.replace("path,label", '"image_name","class_name"'),
        "My labels; March, 2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "label;by, when;path\n007;x, y;a/é.png\nNA;;b.png\n1e3;;c.png\n;;d.png",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("a.png,cat,north\n", "no header row"),
        ("path,label,label\na.png,x,y\n", "2 columns named label"),
        ("path,label\na.png,cat\n\nb.png,cat, black\n", "row 4.*more cells"),
        ("path,label\n,cat\n", "row 2.*no path"),
        ('path,label\na.png,"cat\nb.png,dog\n', "row 2"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UldaError, match=f"t.csv.*{message}"):
        read(tmp_path, content)


def test_what_we_write_is_no_formula_and_comes_back_unchanged(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", "'=1", "''=1", "'a", "<b>", 'a,"b";c', 'a, "b" ,c', "猫"]
    write_table(tmp_path / "t.csv", ["path", "label"], [(name, name) for name in names])
    assert [(row.path, row.label) for row in read_table(tmp_path / "t.csv")] == list(
        zip(names, names, strict=True)
    )
    assert not any(line[0] in "=+-@" for line in (tmp_path / "t.csv").read_text().splitlines())


@pytest.mark.parametrize(
    "header",
    ["file_name,label", "File name,Label", "file_path,class_name", "image,class", "id,category"],
)
def test_the_usual_headings(tmp_path, header):
    assert read(tmp_path, CLEAN.replace("path,label", header)) == EXPECTED


@pytest.mark.parametrize(
    ("yes", "no", "nothing"),
    [("yes", "no", ""), ("TRUE", "FALSE", "NA"), ("1.0", "0.0", "nan"), ("x", "N", "?")],
)
def test_tags_as_spreadsheets_r_and_pandas_write_them(tmp_path, yes, no, nothing):
    rows = [("a.png", yes, nothing, "new"), ("b.png", no, nothing, ""), ("c.png", nothing, no, "")]
    write_table(tmp_path / "t.csv", ["path", "crack", "rust", "notes"], rows)
    tags = [row.tags for row in read_table(tmp_path / "t.csv")]
    assert tags == [{"crack": True}, {"crack": False}, {"rust": False}]


def test_a_stray_word_among_a_tags_answers_names_its_row(tmp_path):
    with pytest.raises(UldaError, match="row 4: the column crack takes yes, no or nothing"):
        read(tmp_path, "path,crack\na.png,yes\nb.png,no\nc.png,maybe\n")


@pytest.mark.parametrize(
    "text",
    [
        "a.png 0\nmy b.png roe deer\nc.png\n",
        '\ufeffa.png  0\r\n\r\n"my b.png" "roe deer"\r\nc.png \r\n',
        "path label\na.png 0\nmy b.png roe deer\nc.png",
        "a.png,0\nmy b.png,roe deer\nc.png,\n",
        "\na.png ; 0\nmy b.png ; roe deer\nc.png\n",
        "a.png\t0\nmy b.png\troe deer\nc.png\n",
        "0,a.png\nroe deer,my b.png\n,c.png\n",
    ],
)
def test_a_list_needs_no_header(tmp_path, text):
    assert read(tmp_path, text) == [("a.png", "0"), ("my b.png", "roe deer"), ("c.png", "")]


@pytest.mark.parametrize(
    "text", ["a.png 0 1 0\n", "a.png\nb.png\n", "a.png,b.png\n", "a.png 0,2\n", ""]
)
def test_unless_it_holds_more_or_less_than_a_class_for_each_image(tmp_path, text):
    with pytest.raises(UldaError, match="no header row"):
        read(tmp_path, text)


def test_a_wide_header_over_short_rows_is_refused_unless_its_headings_are_empty(tmp_path):
    rows = "\n" + "a.png,fox\n" * 40_000
    with pytest.raises(UldaError, match="past the limit.*16,384 columns"):
        read(tmp_path, "path,label," + ",".join(f"c{n}" for n in range(16_382)) + rows)
    assert read(tmp_path, "path,label" + "," * 16_382 + rows[:10_001]) == [("a.png", "fox")] * 1000
