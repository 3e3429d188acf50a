"""The self-contained page on which a person labels the suggested images.

Its labelling screen, in `static/`, is also the app's.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ulda_jax.images.archives import is_archive
from ulda_jax.images.decoding import Entry
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.labelling.previews import preview
from ulda_jax.labels.sources import Labels, label_sources
from ulda_jax.labels.tables import read_table

STATIC = Path(__file__).with_name("static")
KEY_COLUMN = "key"  # of a label table: the number key of the row's class
# The page is sent by mail, so the more images it has, the smaller each is.
_PAGE_PIXELS = 60_000_000
_LEAST_SIDE, _MOST_SIDE = 384, 1600


def labelling_page(
    entries: Sequence[Entry],
    classes: Sequence[str],
    table_name: str,
    *,
    labels: Labels = (),
    audit: Collection[str] = (),
    tags: Sequence[str] = (),
    preprocessing: Preprocessing | None = None,
) -> str:
    """Make the page on which a person labels some images, with no server.

    Args:
        entries: The images. One that is both a pick and in the audit is given twice. It is asked
            once, and gets both rows.
        classes: Those of earlier rounds.
        table_name: What the downloaded table is called.
        labels: The earlier rounds' tables, from which those classes keep their keys.
        audit: The names of the entries that belong to an audit.
        tags: The tags to ask for, in place of a class.
        preprocessing: The range and bands with which to show deep images.

    Returns:
        The page's HTML.
    """
    side = min(max(int((_PAGE_PIXELS / len(entries)) ** 0.5), _LEAST_SIDE), _MOST_SIDE)
    contents = {entry.name: entry.content for entry in entries}
    images = [(name, _data_url(*preview(c, side, preprocessing))) for name, c in contents.items()]
    questions = {"images": images, "audit": sorted(audit), "tags": list(tags)}
    data = questions | {
        # Drafts go by this, so other images under the same names do not get them.
        "id": hashlib.sha256(json.dumps(questions).encode()).hexdigest(),
        "table": table_name,
        "rows": [entry.name for entry in entries],
        "earlier": [{"label": name} for name in classes] + _keys_used(labels),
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


def _keys_used(labels: Labels) -> list[dict[str, str]]:
    tables = [s for s in label_sources(labels) if s.is_file() and not is_archive(s.name)]
    rows = (row for table in tables for row in read_table(table))
    return [{"label": row.label, "key": row.cells.get(KEY_COLUMN, "")} for row in rows if row.label]
