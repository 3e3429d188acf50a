"""Run folders of earlier versions. They are brought up to date as they are read, not on disk."""

import re
from typing import Any


def record_v1_to_v2(content: dict[str, Any]) -> dict[str, Any]:
    """A version 1 run goes on by its own rules: it masks no repeated image, and shares no range."""
    config = content["config"]
    return content | {
        "format_version": 2,
        "preprocessing": {
            "size": config["image_size"],
            "channels": config["channels"],
            "invert": config["invert"],
        },
        "backbone_settings": {},
        "masks_twins": False,
        "validation_ways": min((5, *config["eval_ways"])),
    }


def record_v2_to_v3(content: dict[str, Any]) -> dict[str, Any]:
    """What the user's own parts computed was not recorded. The next resume records it."""
    return content | {"format_version": 3, "part_digests": {}, "traced_with": ""}


def leaf_name_v1_to_v2(name: str) -> str:
    """Where a checkpoint's array belongs. A later version's name comes back as it is."""
    if name == "neighbours":
        return "sampler"
    return re.sub("^state/batch_stats/", "state/collections/batch_stats/", name)


def current_record(content: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`, as the newest version has it."""
    for migrate in (record_v1_to_v2, record_v2_to_v3)[content["format_version"] - 1 :]:
        content = migrate(content)
    return content
