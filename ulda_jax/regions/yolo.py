"""YOLO's text files: a class's number, then a box's centre and size as shares of the image."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Files
from ulda_jax.regions.annotations import (
    Annotations,
    Answers,
    Mark,
    Marked,
    number,
    numbered,
    read_bytes,
    reading,
)

_CLASSES = "classes.txt"
_NAME_FILES = _CLASSES, "*.names", "data.y*ml", "dataset.y*ml"
_MOST_CLASSES = 100_000


def read(files: Mapping[str, Path], root: Path) -> Annotations:
    """Take the boxes from a file for each image. An image with no file has no objects.

    A line may end in a score, or hold an outline or an oriented box, whose bounds are taken.

    Args:
        files: The `.txt` files, by their paths in their folder.
        root: That folder. The classes' names are looked for in it, and in the two above.

    Returns:
        The boxes of each image.
    """
    classes, keypoints = _classes(root, files)
    images, contents = [], {}
    for name, path in files.items():
        own = name.rpartition(".")[0]
        try:
            with reading(path, "YOLO"):
                text = read_bytes(path).decode("utf-8-sig")
                lines = [words for line in text.splitlines() if (words := line.split())]
                marks = [_mark((name, at), x, classes, keypoints) for at, x in enumerate(lines)]
            images.append(Marked([own], marks))
            contents[name] = lines
        except UldaError as error:
            images.append(Marked([own], fault=str(error)))
    used = {int(float(words[0])) for lines in contents.values() for words in lines}
    known = {at: classes.get(at, str(at)) for at in range(max({-1, *used, *classes}) + 1)}

    def rewrite(answers: Answers) -> Files:
        numbers = numbered(known, answers, first=0)

        def line(name: str, at: int, words: list[str]) -> str:
            answer = answers.get((name, at))
            return " ".join([str(numbers[answer.label]) if answer else words[0], *words[1:]]) + "\n"

        written: Files = {
            name: "".join(line(name, *x) for x in enumerate(lines))
            for name, lines in contents.items()
        }
        names = known | {at: label for label, at in numbers.items()}
        return written | {
            _CLASSES: "".join(" ".join(x.splitlines()) + "\n" for x in names.values())
        }

    return Annotations("YOLO", images, rewrite, fractions=True, omits_empty=True)


def _mark(key: tuple[str, int], words: list[str], classes: dict[int, str], keypoints: int) -> Mark:
    kind, *values = map(number, words)
    del values[4 : 4 + keypoints]
    if len(values) < 4 or kind % 1 or not 0 <= kind < _MOST_CLASSES:
        raise ValueError(f"line {key[1] + 1} is not a class's number and a box")
    score = values.pop() if len(values) % 2 else None
    if len(values) == 4:
        x, y, width, height = values
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    return Mark(key, corners, classes.get(int(kind), str(int(kind))), score)


def _classes(root: Path, files: Mapping[str, Path]) -> tuple[dict[int, str], int]:
    """The name of each class, and how many values for keypoints follow a box."""
    folders = [root, *root.absolute().parents[:2]]
    beside = (path for folder in folders for name in _NAME_FILES for path in folder.glob(name))
    below = (path for path in files.values() if path.name == _CLASSES)
    if (path := next(beside, None) or next(below, None)) is None:
        return {}, 0
    with reading(path, "as YOLO's list of classes"):
        text = read_bytes(path).decode("utf-8-sig")
        if path.suffix in (".txt", ".names"):
            return dict(enumerate(map(str.strip, text.rstrip().splitlines()))), 0
        try:
            settings = yaml.load(text, yaml.BaseLoader)  # all as text, so that `no` stays a class
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        names, (points, each) = settings["names"], settings.get("kpt_shape", (0, 0))
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        classes = {int(at): name.strip() for at, name in pairs if int(at) < _MOST_CLASSES}
        return classes, int(points) * int(each)
