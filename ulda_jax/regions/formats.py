"""Telling the format of some boxes by what they hold."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike
from ulda_jax.images.archives import is_archive, unpack
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.file_types import suffix_of
from ulda_jax.regions import coco, megadetector, tables, voc, yolo
from ulda_jax.regions.annotations import Annotations, files_in, read_bytes, reading

Boxes = PathLike | Iterable[Mapping[str, Any]]
"""A JSON file, a folder or archive of VOC or YOLO files, or the rows of a table."""

_FORMATS = "COCO or MegaDetector JSON, a folder of Pascal VOC or YOLO files, or a table"


def read_boxes(boxes: Boxes, origin: str) -> Annotations:
    """Read boxes in any format.

    Args:
        boxes: The file, the folder or the rows. A pandas `DataFrame` serves as rows.
        origin: What to call them.

    Returns:
        The boxes of each image.
    """
    if not isinstance(boxes, str | os.PathLike):
        frame: Any = boxes
        return tables.read(frame.to_dict("records") if hasattr(frame, "columns") else boxes, origin)
    root = local_folder(boxes)
    if root.is_file() and suffix_of(root.name) == ".json":
        return _read_json(root)
    files = files_in(root)
    xml, txt, others = (
        {name: path for name, path in files.items() if suffix_of(name) == suffix}
        for suffix in (".xml", ".txt", ".json")
    )
    if (found := voc.read(xml)).images:
        return found
    found = yolo.read(txt, root if root.is_dir() else root.parent)
    if any(not image.fault for image in found.images) or (txt and not others):
        return found
    hint = f"Did you mean {next(iter(others.values()))}?" if others else f"Give {_FORMATS}."
    raise UldaError(f"{origin} holds no boxes that can be read. {hint}")


def local_folder(path: PathLike) -> Path:
    """Get at a file or folder, in an archive or a bucket too.

    Args:
        path: It must exist.

    Returns:
        A local path, at which an archive is unpacked.
    """
    if not (local := local_copy(path)).exists():
        raise UldaError(f"{os.fspath(path)} does not exist.")
    return unpack(local) if local.is_file() and is_archive(local.name) else local


def _read_json(path: Path) -> Annotations:
    with reading(path, "JSON"):
        document = json.loads(read_bytes(path))
    keys = document.keys() if isinstance(document, dict) else ()
    if "detection_categories" in keys:
        with reading(path, "as MegaDetector's results"):
            return megadetector.read(document, path.name)
    if "annotations" in keys:
        with reading(path, "COCO"):
            return coco.read(document, path.name)
    raise UldaError(
        f"{path} is neither COCO, which has images and annotations, nor MegaDetector's format, "
        "which has images and detection_categories."
    )
