"""The names of folders that are no classes: splits, and places for images with no label."""

import re

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
    **dict.fromkeys(("pred", "predict", "prediction"), "predict"),
}
_FILLERS = "images?|imgs?|data(?:set)?|sets?|splits?|files|folder|jpe?g|png|jpegimages"
_SPLIT = re.compile(rf"({'|'.join(_SPLITS)})(?:{_FILLERS})*")
_UNLABELLED = re.compile(
    r"(?:(?:un|not|non)(?:labell?ed|sorted|classified|annotated|categori[sz]ed|tagged|assigned)"
    r"|(?:no|without)(?:labels?|class|category)|to(?:label|sort)|tobe(?:labell?ed|sorted))"
    rf"(?:{_FILLERS}|photos|pictures|pool)*"
)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_in(name: str) -> tuple[str, str] | None:
    """Recognise a split in a folder's name, such as `Training`, `test1` or `seg_train`.

    Args:
        name: The folder's own name.

    Returns:
        Which split it names, and what else the name says: `("train", "station")` for
        `train_station`. None if it names none.
    """
    words = [word for word in _words(name) if not re.fullmatch(_FILLERS, word)]
    for at, word in enumerate(words):
        if found := _SPLIT.fullmatch(word):
            return _SPLITS[found[1]], " ".join(words[:at] + words[at + 1 :])
    return None


def is_unlabelled(name: str) -> bool:
    """Recognise a folder for images with no label, such as `_unlabeled` or `no_label`.

    Args:
        name: The folder's own name.

    Returns:
        True if its name says so.
    """
    return _UNLABELLED.fullmatch("".join(_words(name))) is not None


def is_container(name: str) -> bool:
    """Recognise a name such as `images`, which as a folder's only subfolder says nothing.

    Args:
        name: The folder's own name.

    Returns:
        True for such a name.
    """
    return re.fullmatch(f"(?:{_FILLERS}|photos|pictures|all)+", "".join(_words(name))) is not None
