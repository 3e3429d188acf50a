import pytest

from ulda_jax.importers.spellings import merged_spellings


@pytest.mark.parametrize(
    "names",
    [
        ["1", "1.0"],
        ["roe deer", "roe_deer", "RoeDeer", "ROE  DEER", "roe deer_"],
        ["Type A", "type_A", "TypeA"],
        ["stage 2", "Stage2", "stage_2.0"],
        ["Élan", "élan"],
        ["Cooper's hawk", "cooper’s hawk"],
    ],
)
def test_spellings_of_one_class_take_the_first(names):
    assert merged_spellings(names) == dict.fromkeys(names, names[0])


@pytest.mark.parametrize(
    "names",
    [
        ["Aa", "AA", "aa"],
        ["type A", "type a"],
        ["007", "7", "70", "7.5"],
        ["1.1", "1.10"],
        ["1_12", "11_2", "112"],
        ["CD4+", "CD4-"],
        ["SOX2", "Sox2"],
        ["BRCA1 low", "Brca1 low"],
        ["_", "__"],
    ],
)
def test_other_differences_keep_classes_apart(names):
    assert merged_spellings(names) == {name: name for name in names}


def test_a_third_spelling_does_not_join_two_classes():
    merged = merged_spellings(["type A", "typea", "typeA", "type a"])
    assert merged["type A"] != merged["type a"]


def test_classes_made_separately_stay_apart_and_are_preferred():
    merged = merged_spellings(["Owl", "cat_", "Cat", "cat"], kept_apart={"Cat", "cat", "owl"})
    assert merged == {"Owl": "owl", "cat_": "cat", "Cat": "Cat", "cat": "cat"}
