"""Pascal VOC's XML: pixels count from 1, and a box includes those at `xmax` and `ymax`."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Files
from ulda_jax.regions.annotations import (
    Annotations,
    Answers,
    Mark,
    Marked,
    number,
    read_bytes,
    reading,
)

_ENDS = "xmin", "ymin", "xmax", "ymax"


def read(files: Mapping[str, Path]) -> Annotations:
    """Take the boxes from a file for each image.

    Args:
        files: The `.xml` files, by their paths in their folder.

    Returns:
        The boxes of each image, which has its file's name or else the one that the file states.
    """
    images, contents = [], {}
    for name, path in files.items():
        own = name.rpartition(".")[0]
        try:
            with reading(path, "Pascal VOC"):
                root = ElementTree.fromstring(content := read_bytes(path))
                if root.tag != "annotation":  # such as a camera's or a map's own notes
                    continue
                stated = (root.findtext("filename") or "").strip()
                names = [own, posixpath.join(posixpath.dirname(name), stated)] if stated else [own]
                width, height = (root.findtext(f"size/{x}") or 0 for x in ("width", "height"))
                marks = [_mark((name, at), one) for at, one in enumerate(root.findall("object"))]
                images.append(Marked(names, marks, (number(width), number(height))))
                contents[name] = content
        except UldaError as error:
            images.append(Marked([own], fault=str(error)))

    def rewritten(name: str, answers: Answers) -> str:
        root = ElementTree.fromstring(contents[name])
        for at, one in enumerate(root.findall("object")):
            if answer := answers.get((name, at)):
                label = one.find("name")
                (
                    ElementTree.SubElement(one, "name") if label is None else label
                ).text = answer.label
        return ElementTree.tostring(root, "unicode") + "\n"

    def rewrite(answers: Answers) -> Files:
        return {name: rewritten(name, answers) for name in contents}

    return Annotations("VOC", images, rewrite)


def _mark(key: tuple[str, int], one: ElementTree.Element) -> Mark:
    ends = {end.tag: end.text for end in one.findall("bndbox/*")}  # and not its parts' boxes
    left, top, right, bottom = (number(ends[name]) for name in _ENDS)
    return Mark(key, (left - 1, top - 1, right, bottom), (one.findtext("name") or "").strip())
