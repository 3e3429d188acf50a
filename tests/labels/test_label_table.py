from tests.helpers import read_rows
from ulda_jax.labels.label_table import LabelTable


def test_editing_keeps_the_title_the_separator_and_the_owners_columns(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Plate 4\nby;File name;Class\nme;kind00\\0.png;a\nyou;kind00/1.png;b\n")
    table = LabelTable.read(path)
    table.set("kind00/0.png", label="=c")
    table.set("kind04/0.png", label="b", audit=True)
    table.rename("b", "d")
    table.write(path)
    assert path.read_text().splitlines() == [
        "Plate 4",
        "by;File name;Class;audit",
        "me;kind00\\0.png;'=c;",
        "you;kind00/1.png;d;",
        ";kind04/0.png;d;yes",
    ]


def test_tags_are_added_renamed_and_removed_and_a_copy_stays_as_it_was(tmp_path):
    table = LabelTable.new(["crack", "rust"])
    table.set("a.png", tags={"crack": True, "rust": False, "dent": None}, skipped=True)
    before = table.copy()
    table.remove_tag("crack")
    table.rename("rust", "stain")
    table.set("a.png", tags={"dent": True}, skipped=False)
    table.write(tmp_path / "t.csv")
    assert read_rows(tmp_path / "t.csv") == [
        {"path": "a.png", "stain": "no", "dent": "yes", "skipped": ""}
    ]
    assert [(row.tags, row.skipped) for row in before.rows] == [
        ({"crack": True, "rust": False}, True)
    ]
