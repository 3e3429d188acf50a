import shutil

import numpy as np
import pytest

from tests.helpers import write_labels
from tests.importers.reading import read_answers
from ulda_jax import UldaError, UldaWarning
from ulda_jax.images.folders import find_images


def pairs(labels, photos):
    return sorted(
        (entry.content.resolve(), entry.label) for entry in read_answers(labels, photos).entries
    )


def test_paths_may_be_relative_to_the_images_or_the_table_or_absolute(photos, tmp_path):
    image = photos / "kind00/0.png"
    for path in ["kind00/0.png", ".\\kind00\\0.png", "photos/kind00/0.png", image]:
        table = write_labels(tmp_path / "t.csv", [(path, "a"), ("absent.png", ""), (image, "a")])
        assert pairs(table, photos) == [(image, "a")]


def test_a_folder_per_class_works_as_a_table_does(photos, tmp_path):
    table = write_labels(tmp_path / "t.csv", [(x.name, x.label) for x in find_images(photos)])
    assert pairs(photos, photos) == pairs(table, photos)
    wrapped = shutil.make_archive(tmp_path / "wrapped", "zip", tmp_path, "photos")
    assert [label for _, label in pairs(wrapped, photos)] == [
        label for _, label in pairs(table, photos)
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("gone.png", "b")], "1 of 1 labelled images, such as gone.png, are neither"),
        (
            [("kind00/0.png", "a"), ("photos/kind00/0.png", "b")],
            "row 3.*labelled 'b', but 'a' in.*row 2",
        ),
        ([("kind04/0.png", "a")], "row 2.*could be"),
    ],
)
def test_a_missing_doubly_labelled_or_ambiguous_image_names_its_row(
    photos, tmp_path, rows, message
):
    shutil.copytree(photos / "kind09", tmp_path / "kind04")
    with pytest.raises(UldaError, match=message):
        pairs(write_labels(tmp_path / "t.csv", rows), photos)


def test_labels_that_differ_only_in_case_are_one_class(photos, tmp_path):
    with pytest.warns(UldaWarning, match="'Cat' as 'cat'"):
        found = pairs(
            write_labels(tmp_path / "t.csv", [("kind00/0.png", "cat"), ("kind00/1.png", "Cat")]),
            photos,
        )
    assert [label for _, label in found] == ["cat", "cat"]


def test_a_column_that_is_no_tag_is_named(photos, tmp_path):
    (tmp_path / "t.csv").write_text("path,crack,rust,notes\nkind00/0.png,yes,ja,blurred\n")
    with pytest.warns(UldaWarning, match="so no tags: rust[.]"):
        assert read_answers(tmp_path / "t.csv", photos).tags == ["crack"]


def test_tables_of_tags_add_up_and_dispute_where_they_disagree(photos, tmp_path):
    first, second, images = tmp_path / "1.csv", tmp_path / "2.csv", photos
    first.write_text("path,crack,rust\nkind00/0.png,yes,\n")
    second.write_text("path,rust,dent\nkind00/0.png,no,\n")
    answers = read_answers([first, second], images)
    np.testing.assert_array_equal(answers.matrix(), [[1, 0, np.nan]])
    second.write_text("path,crack\nkind00/0.png,no\n")
    with pytest.warns(UldaWarning, match="2.csv disagrees with other answers about 1 image"):
        assert not read_answers([first, second], images).entries
