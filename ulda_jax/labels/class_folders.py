"""Reading labels from a folder per class."""

import posixpath
from pathlib import Path

from ulda_jax._base.errors import warn
from ulda_jax._base.files import parse_versioned
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import class_folders, scan
from ulda_jax.images.reports import report_skipped
from ulda_jax.labels.tables import tidy_label

SORTED_RECORD = ".sorted.json"
"""Lies in a folder that we sorted predictions into. `docs/formats.md` lists its fields."""
SORTED_VERSION = 1
_SPLITS = {"train", "val", "valid", "validation", "test"}
_NO_CLASS = {"unlabelled", "unlabeled"}


def labelled_by_folder(root: Path) -> list[Entry]:
    """The images in `root` that are in a class's folder, with that class as their label."""
    folder = scan(root)
    entries = folder.entries
    report_skipped(str(root), len(entries), folder.skipped)
    if (root / SORTED_RECORD).is_file():
        return _moved(root, entries)
    folders = {entry.label for entry in entries if entry.label}
    classes = _classes(root, folders)
    if loose := [entry.name for entry in entries if entry.label not in classes]:
        warn(f"{len(loose):,} images in {root}, such as {loose[0]}, are in no class's folder.")
    return [e._replace(label=tidy_label(classes[e.label])) for e in entries if e.label in classes]


def _classes(root: Path, folders: set[str]) -> dict[str, str]:
    """The class of each folder that has one."""
    folders = {f for f in folders if _NO_CLASS.isdisjoint(f.casefold().split("/"))}
    # Archives often wrap everything in one more folder.
    wrapper = posixpath.commonpath([posixpath.dirname(f) for f in folders] or [""])
    paths = {f: f.removeprefix(wrapper).lstrip("/").split("/") for f in sorted(folders)}
    if all(parts[0].casefold() in _SPLITS for parts in paths.values()) and any(
        len(parts) > 1 for parts in paths.values()
    ):
        warn(f"{root} is divided into train/ and the like. The labels in all parts are used.")
        paths = {folder: parts[1:] for folder, parts in paths.items() if len(parts) > 1}
    class_of = class_folders(map("/".join, paths.values()))
    classes = {folder: class_of["/".join(parts)] for folder, parts in paths.items()}
    if nested := [folder for folder, parts in paths.items() if classes[folder] != "/".join(parts)]:
        warn(
            f"In {root}, subfolders belong to the class above them: {nested[0]} is "
            f"'{classes[nested[0]]}'."
        )
    if any("/" in name for name in classes.values()):
        warn(
            f"No top folder of {root} holds images itself, so the classes are their subfolders, "
            f"such as '{min(classes.values())}'. To make the top folders the classes, move an "
            "image up into one."
        )
    return classes


def _moved(root: Path, entries: list[Entry]) -> list[Entry]:
    """Where we put an image is a prediction, and no label."""
    path = root / SORTED_RECORD
    record = parse_versioned(path.read_bytes(), path, SORTED_VERSION)
    files, classes = record.get("files", {}), record.get("classes", {})
    mine = [e for e in entries if e.label and files.get(e.name, {}).get("given", True)]
    warn(
        f"{root} holds predictions: of its {len(entries):,} images, only the {len(mine):,} that "
        f"you moved, added or labelled count as labels. If you checked them all, delete {path}."
    )
    tops = (entry.name.partition("/")[0] for entry in mine)
    return [
        entry._replace(label=classes.get(top) or tidy_label(top))
        for entry, top in zip(mine, tops, strict=True)
    ]
