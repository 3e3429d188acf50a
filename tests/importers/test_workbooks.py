import shutil
import subprocess

import openpyxl
import pytest

from ulda_jax import UldaError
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


def test_a_stray_cell_far_away_does_not_exhaust_the_memory(tmp_path):
    book = openpyxl.load_workbook(path := save(tmp_path / "t.xlsx", labels=ROWS))
    book["labels"]["Z1048576"] = "x"
    book.save(path)
    with pytest.raises(UldaError, match="t.xlsx.*stray cells"):
        read(path)


def test_a_workbook_is_never_written_over(tmp_path):
    path = save(tmp_path / "t.xlsx", labels=ROWS)
    with pytest.raises(UldaError, match="Name it t.csv"):
        write_table(path, ["path", "label"], [])
    assert read(path) == EXPECTED
