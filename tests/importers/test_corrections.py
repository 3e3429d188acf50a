"""In a table of our predictions, only the user's word counts."""

import pytest

from tests.importers.reading import put, read_answers
from ulda_jax import UldaError, UldaWarning

CLASSES = """path,label,confidence,note,origin,runner_up
0.png,fox,0.9000,,you: fox,007
1.png,007,0.6000,,model: 007,fox
2.png,007,0.5500,,model: fox,007
3.png,007,0.8000,OK,model: 007,fox
4.png,unknown,,ok,model: unknown,fox
5.png,owl,,unlike every class; nearest is fox,model: unknown,fox
6.png,,0.7000,,model: fox,007
7.png,fox,,,,
"""
COUNTED = {"0.png": "fox", "2.png": "007", "3.png": "007", "5.png": "owl", "7.png": "fox"}
TAGS = """path,crack,rust,crack_probability,rust_probability,note,origin
0.png,yes,no,0.9000,0.1000,,you: crack=yes; model: rust=no
1.png,no,no,0.8000,0.2000,,model: crack=yes; model: rust=no
2.png,yes,,0.7000,0.6000,ok,model: crack=yes; model: rust=yes
3.png,no,no,0.0100,0.5000,,model: crack=no; model: rust=no
"""
MARKS = {"0.png": {"crack": True}, "1.png": {"crack": False}, "2.png": {"crack": True}}


@pytest.fixture
def read(tmp_path):
    images = put(tmp_path, [f"{number}.png" for number in range(30)])

    def answers(*texts):
        tables = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for table, text in zip(tables, texts, strict=True):
            table.write_text(text)
        return read_answers(tables, images)

    return answers


def without(text, *columns):
    rows = (enumerate(line.split(",")) for line in text.splitlines())
    return "\n".join(",".join(x for at, x in row if at not in columns) for row in rows)


def marks(answers):
    return {entry.name: answers.marks(entry.name) for entry in answers.entries}


def labels(answers):
    return {entry.name: entry.label for entry in answers.entries}


@pytest.mark.parametrize(
    "text",
    [
        CLASSES,
        CLASSES.replace(",007,", ",7,"),
        CLASSES.replace("; n", " n").replace(",", ";").replace("0.", "0,").replace(",png", ".png"),
        CLASSES.replace("origin,runner_up", "ORIGIN,Runner Up"),
        without(CLASSES, 2, 5),
    ],
)
def test_only_changed_confirmed_and_earlier_labels_count(read, text):
    with pytest.warns(UldaWarning, match="8 rows, only the 4 that you changed.*the 1 that you had"):
        assert labels(read(text)) == COUNTED


def test_a_label_that_we_only_repeated_gives_way_to_the_users_own_table(read):
    with pytest.warns(UldaWarning, match="holds predictions"):
        assert labels(read(CLASSES, "path,label\n0.png,owl\n")) == COUNTED | {"0.png": "owl"}


def test_classes_that_are_equal_as_numbers_are_still_told_apart(read):
    text = "path,label,origin\n0.png,1.10,model: 1.1\n1.png,1.10,model: 1.10\n"
    with pytest.warns(UldaWarning, match="only the 1 that"):
        assert labels(read(text)) == {"0.png": "1.10"}


def test_a_class_turned_into_a_date_is_not_taken_for_corrections(read):
    rows = "".join(f"{number}.png,02-Jan,model: 1-2\n" for number in range(25))
    with pytest.warns(UldaWarning, match="only the 0 that"):
        assert not read("path,label,origin\n" + rows).entries
    with pytest.raises(UldaError, match="every prediction of '1-2' now reads '46024'"):
        read("path,label,origin\n" + rows.replace("02-Jan", "46024"))


def test_a_confirmed_prediction_is_accepted_and_a_confirmed_label_is_confirmed(read):
    with pytest.warns(UldaWarning, match="holds predictions"):
        events = read(CLASSES.replace("0.9000,,you", "0.9000,ok,you")).events
    assert [events[f"{number}.png"].origin for number in (2, 3)] == ["typed", "accepted"]
    assert [name for name, event in events.items() if event.confirmed] == ["0.png"]


def test_without_origins_only_confirmed_and_added_rows_count(read):
    with pytest.warns(UldaWarning, match="no origin column"):
        assert labels(read(without(CLASSES, 4, 5))).items() >= {("3.png", "007"), ("7.png", "fox")}
    emptied = "path,label,confidence,note,origin\n0.png,fox,1.0000,,\n"
    for text in (emptied, without(emptied, 4), without(TAGS, 5, 6)):
        with pytest.raises(UldaError, match="no origin column.*Write ok"):
            read(text)


def test_a_users_own_confidence_and_origin_columns_are_no_predictions(read):
    text = "path,label,confidence,note,origin\n0.png,fox,1,,Norway\n1.png,owl,3,dark,Peru\n"
    assert labels(read(text)) == {"0.png": "fox", "1.png": "owl"}


@pytest.mark.parametrize(
    "text",
    [
        TAGS,
        TAGS.replace("crack_probability", "Crack Probability"),
        TAGS.replace(",yes,", ",TRUE,"),
        TAGS.replace(" ", "\u00a0"),
        without(TAGS, 3, 4),
        without(TAGS, 2),
    ],
)
def test_tags_count_cell_by_cell(read, text):
    with pytest.warns(UldaWarning, match="4 rows, only the 2 that"):
        assert marks(read(text)) == MARKS


def test_a_tags_heading_may_change_case_but_not_its_name(read):
    with pytest.warns(UldaWarning, match="4 rows, only the 2 that"):
        assert marks(read(TAGS.replace("crack,rust,", "crack,RUST,"))) == MARKS
    with pytest.raises(UldaError, match="'rust' seem to be called 'stain'"):
        read(TAGS.replace("crack,rust,", "crack,stain,"))
