"""The self-contained page on which a person labels the suggested images.

Its labelling screen, in `static/`, is also the app's.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ulda_jax.images.boxes import Region
from ulda_jax.importers.sheets import FORMULA
from ulda_jax.labelling.previews import preview, preview_within, shown_as
from ulda_jax.labelling.snapshot import Snapshot

STATIC = Path(__file__).with_name("static")
# The page is sent by mail, so the more images it has, the smaller each is.
_PAGE_PIXELS = 60_000_000
_LEAST_SIDE, _MOST_SIDE = 384, 1600
_WITHIN_SIDE = 640  # of the image around a region


def labelling_page(
    snapshot: Snapshot, names: Sequence[str], table: str, audit: Collection[str]
) -> str:
    """The page's HTML. It downloads a `table` of that name, in which the `audit` is marked."""
    side = min(max(int((_PAGE_PIXELS / len(names)) ** 0.5), _LEAST_SIDE), _MOST_SIDE)
    how, entries = shown_as(snapshot.features.model), snapshot.images.by_name
    images = [(name, _data_url(*preview(entries[name].content, side, how))) for name in names]
    questions = {"images": images, "audit": sorted(audit), "tags": snapshot.standing.tags}
    within = [
        (name, _data_url(*preview_within(region, min(side, _WITHIN_SIDE), how)))
        for name in names
        if isinstance(region := entries[name].content, Region)
    ]
    data = questions | {
        "within": within,
        # Drafts go by this, so other images under the same names do not get them.
        "id": hashlib.sha256(json.dumps(questions).encode()).hexdigest(),
        "table": table,
        "formula": FORMULA.pattern.replace("\\Z", "$"),
        "classes": [{"name": name, "key": key} for name, key in snapshot.standing.keys.items()],
    }
    modules = {
        f"shared/{file.name}": _data_url(file.read_bytes(), "text/javascript;charset=utf-8")
        for file in sorted(STATIC.glob("*.js"))
    }
    parts = {
        "style": "".join(file.read_text("utf-8") for file in sorted(STATIC.glob("*.css"))),
        "modules": json.dumps({"imports": modules}),
        # With no "<" in it, no name can close the script element.
        "data": json.dumps(data).replace("<", "\\u003c"),
    }
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    return re.sub(r"{{(\w+)}}", lambda slot: parts[slot[1]], template)


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
