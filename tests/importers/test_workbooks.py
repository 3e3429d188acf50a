import shutil
import subprocess
import zipfile

import openpyxl
import pytest
import python_calamine

from ulda_jax import UldaError, UldaWarning
from ulda_jax.importers.tables import read_table, write_table

ROWS = [["Plate 4"], [], [None, "File", "Species"], [None, "a.png", "007"], [None, "b.png", 7]]
ROWS += [[None, "c.png", "NA"], [None, "d.png", "#N/A"], [None, "e.png", "é"], [None, "f.png"]]
EXPECTED = [(4, "a.png", "007"), (5, "b.png", "7"), (6, "c.png", "NA"), (7, "d.png", "")]
EXPECTED += [(8, "e.png", "é"), (9, "f.png", "é")]


def save(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
        if rows is ROWS:
            sheet.merge_cells("C8:C9")
    book.save(path)
    return path


def read(path):
    return [(row.number, row.path, row.label) for row in read_table(path)]


def test_the_sheet_that_names_images_is_read_as_it_is_shown(tmp_path):
    classes = [["id", "species"], [1, "fox"]]
    assert read(save(tmp_path / "t.xlsx", classes=classes, old=ROWS, labels=ROWS)) == EXPECTED


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("kind", ["ods", "xls"])
def test_so_is_libreoffices_copy(tmp_path, kind):
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    path = save(tmp_path / "t.xlsx", labels=ROWS)
    command = ["soffice", profile, "--headless", "--convert-to", kind, path]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert read(path.with_suffix(f".{kind}"))[:5] == EXPECTED[:5]


def test_two_sheets_of_labels_or_a_damaged_workbook_are_refused(tmp_path):
    path = save(tmp_path / "t.xlsx", north=ROWS, south=ROWS)
    with pytest.raises(UldaError, match="t.xlsx has tables on several sheets: north, south"):
        read(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(UldaError, match="t.xlsx is no workbook"):
        read(path)


def edited(path, member, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    assert old in members[member]
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text.replace(old, new) if name == member else text)
    return path


def open_document(path, rows):
    spaces = (
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table")
    )
    body = (
        f'<office:spreadsheet><table:table table:name="s">{rows}</table:table></office:spreadsheet>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml", f"<office:document {' '.join(spaces)}>{body}</office:document>"
        )
    return path


@pytest.mark.parametrize("place", ["AZ1048576", "XFD1048576", "D1048576", "XFD400"])
def test_a_stray_cell_is_named_before_room_is_made_for_it(tmp_path, monkeypatch, place):
    book = openpyxl.load_workbook(path := save(tmp_path / "t.xlsx", labels=ROWS))
    book["labels"][place] = "x"
    book.save(path)
    monkeypatch.delattr(python_calamine, "CalamineWorkbook")
    with pytest.raises(UldaError, match=f"t.xlsx.*stray cells.*labels!{place}"):
        read(path)


def test_so_is_one_in_an_open_document(tmp_path, monkeypatch):
    rows = (
        '<table:table-row table:number-rows-repeated="1048575"/><table:table-row>'
        '<table:table-cell table:number-columns-repeated="51"/>'
        '<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    )
    monkeypatch.delattr(python_calamine, "CalamineWorkbook")
    with pytest.raises(UldaError, match="stray cells.*s!AZ1048576"):
        read(open_document(tmp_path / "t.ods", rows))


def test_a_far_cell_that_only_has_a_style_is_no_stray(tmp_path):
    book = openpyxl.load_workbook(path := save(tmp_path / "t.xlsx", labels=ROWS))
    book["labels"]["AZ1048576"].number_format = "0.0"
    book.save(path)
    assert read(path) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([["path", "label"], ["a.png", "fox"], ["b.png", "=B2"]], "B3"),
        ([["path", "species"], ["a.png", '=LOWER("FOX")']], "B2"),
        ([["path", "label"], ['="a"&".png"', "fox"]], "A2"),
        ([["path", "crack", "rust"], ["a.png", "yes", "=B2"]], "C2"),
    ],
)
def test_a_formula_with_no_stored_value_is_refused(tmp_path, rows, place):
    with pytest.raises(UldaError, match=f"formula in labels!{place} has no stored value"):
        read(save(tmp_path / "t.xlsx", labels=rows))


def test_a_stored_value_is_read_unless_it_is_a_writers_stand_in(tmp_path):
    def stored(cell):
        path = save(tmp_path / "t.xlsx", labels=[["path", "label"], ["a.png", 5]])
        return edited(path, "xl/worksheets/sheet2.xml", 't="n"><v>5</v>', cell)

    def saved_by_excel(path):
        return edited(path, "xl/workbook.xml", 'fullCalcOnLoad="1"', "")

    assert read(stored('t="str"><f>C1</f><v>fox</v>')) == [(2, "a.png", "fox")]
    assert read(saved_by_excel(stored('t="str"><f>C1</f><v></v>'))) == [(2, "a.png", "")]
    assert read(saved_by_excel(stored("><f>C1</f><v>0</v>"))) == [(2, "a.png", "0")]
    with pytest.raises(UldaError, match="no stored value"):
        read(stored("><f>C1</f><v>0</v>"))


def test_such_a_formula_in_another_column_is_only_named(tmp_path):
    path = save(tmp_path / "t.xlsx", labels=[["path", "label", "n"], ["a.png", "fox", "=1+1"]])
    with pytest.warns(UldaWarning, match="labels!C2 has no stored value"):
        assert read(path) == [(2, "a.png", "fox")]


def test_a_workbook_needs_no_header(tmp_path):
    path = save(tmp_path / "t.xlsx", labels=[[], [None, "a.png", "fox"], [None, "b.png", 7]])
    assert read(path) == [(2, "a.png", "fox"), (3, "b.png", "7")]


def test_a_workbook_is_never_written_over(tmp_path):
    path = save(tmp_path / "t.xlsx", labels=ROWS)
    with pytest.raises(UldaError, match="Name it t.csv"):
        write_table(path, ["path", "label"], [])
    assert read(path) == EXPECTED
