"""COCO's JSON: `bbox` is x, y, width and height in pixels, from 0 at the top left."""

import json
from collections import defaultdict
from typing import Any

from ulda_jax._base.errors import warn
from ulda_jax.images.boxes import Files
from ulda_jax.regions.annotations import (
    Annotations,
    Answers,
    Mark,
    Marked,
    from_xywh,
    number,
    numbered,
)


def read(document: dict[str, Any], name: str) -> Annotations:
    """Take the boxes from a COCO file. Crowds, which are no single objects, are left out.

    Args:
        document: Its content.
        name: Its name.

    Returns:
        The boxes of each image.
    """
    classes = {int(one["id"]): str(one["name"]) for one in document.get("categories", ())}
    marks, crowds = defaultdict(list), 0
    for at, one in enumerate(document["annotations"]):
        if int(one.get("iscrowd") or 0):
            crowds += 1
        elif one.get("bbox"):  # camera traps' files also label whole images
            kind, score = one.get("category_id"), one.get("score")
            label = "" if kind is None else classes.get(int(kind), str(kind))
            mark = Mark(at, from_xywh(one["bbox"]), label, None if score is None else number(score))
            marks[str(one["image_id"])].append(mark)
    ids = [str(image["id"]) for image in document["images"]]
    if len(set(ids)) < len(ids):
        raise ValueError("two of its images have one id")
    if unlisted := marks.keys() - set(ids):
        raise ValueError(f"a box is in image {min(unlisted)}, which it does not list")
    if crowds:
        warn(f"{name} marks {crowds:,} of its boxes as crowds, and crowds are left out.")
    images = [
        Marked([str(image["file_name"])], marks[key], _size(image))
        for key, image in zip(ids, document["images"], strict=True)
    ]

    def rewrite(answers: Answers) -> Files:
        numbers = numbered(classes, answers, first=1)
        new = [{"id": at, "name": label} for label, at in numbers.items() if at not in classes]
        changed = {
            "categories": [*document.get("categories", ()), *new],
            "annotations": [
                one | {"category_id": numbers[answers[at].label]} if at in answers else one
                for at, one in enumerate(document["annotations"])
            ],
        }
        return {name: json.dumps(document | changed)}

    return Annotations("COCO", images, rewrite)


def _size(image: dict[str, Any]) -> tuple[float, float]:
    return number(image.get("width") or 0), number(image.get("height") or 0)
