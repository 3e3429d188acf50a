"""MegaDetector's JSON: `bbox` is x, y, width and height, as shares of the upright image."""

import json
import re
from typing import Any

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

_THRESHOLD, _THRESHOLD_BEFORE_V5 = 0.2, 0.8


def read(document: dict[str, Any], name: str) -> Annotations:
    """Take the detections from a file of MegaDetector's results.

    Args:
        document: Its content.
        name: Its name.

    Returns:
        The boxes of each image. A box's class is its likeliest classification, or else its
        category. The threshold is the file's typical one, or else that of the detector's version.
    """
    kinds = {str(key): str(x) for key, x in document["detection_categories"].items()}
    species = {int(k): str(x) for k, x in (document.get("classification_categories") or {}).items()}

    def mark(key: tuple[int, int], one: dict[str, Any]) -> Mark:
        guesses = one.get("classifications")
        label = species[int(guesses[0][0])] if guesses else kinds[str(one["category"])]
        return Mark(key, from_xywh(one["bbox"]), label, number(one["conf"]))

    images = []
    for at, image in enumerate(document["images"]):
        # By the format's rules, a category that is not listed is no detection.
        found = enumerate(image.get("detections") or ())
        marks = [mark((at, n), one) for n, one in found if str(one["category"]) in kinds]
        failure = image.get("failure") and f"the detector failed on it: {image['failure']}"
        images.append(Marked([str(image["file"])], marks, failure=failure or ""))

    def rewrite(answers: Answers) -> Files:
        numbers = numbered(species, answers, first=0)
        changed = json.loads(json.dumps(document))
        for at, image in enumerate(changed["images"]):
            for n, one in enumerate(image.get("detections") or ()):
                if answer := answers.get((at, n)):
                    guess = str(numbers[answer.label]), round(float(answer.confidence), 4)
                    one["classifications"] = [guess]
        new = {str(at): label for label, at in numbers.items() if at not in species}
        changed["classification_categories"] = {str(k): x for k, x in species.items()} | new
        if descriptions := changed.get("classification_category_descriptions"):
            descriptions |= new  # which must have the same keys
        return {name: json.dumps(changed, indent=1)}

    threshold = _threshold(document.get("info") or {})
    return Annotations("MegaDetector", images, rewrite, fractions=True, threshold=threshold)


def _threshold(info: dict[str, Any]) -> float:
    about = info.get("detector_metadata") or {}
    if (typical := about.get("typical_detection_threshold")) is not None:
        return number(typical)
    version = str(about.get("megadetector_version") or info.get("detector"))
    return _THRESHOLD_BEFORE_V5 if re.search(r"v[234](?!\d)", version, re.I) else _THRESHOLD
