"""What the folders, tables and archives inside a data set's folder mean."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.data import omniglot, pickles
from ulda_jax.data.cache import Listing, Source
from ulda_jax.images import file_types
from ulda_jax.images.archives import is_archive, unpack
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folder_names import is_unlabelled
from ulda_jax.images.folders import class_folders, files_of, scan, walk
from ulda_jax.images.reports import listed
from ulda_jax.importers.file_lookup import FileLookup
from ulda_jax.importers.tables import read_table

SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "validation", "valid"),
    "test": ("test", "testing"),
}

Splits = dict[str, Callable[[], Source]]


class Layout(NamedTuple):
    """The splits that a folder holds, and what its owner should be told of it."""

    splits: Splits
    published: bool = False  # in 8 bits, with no class in two splits
    unlabelled: Sequence[Path] = ()  # folders or archives beside the splits
    remarks: Sequence[str] = ()


def find_layout(folder: Path) -> Layout:
    """Recognise how a data set's folder is laid out.

    Args:
        folder: The folder, or an archive of it.

    Returns:
        The splits of any known layout, or none.
    """
    if folder.is_file() and is_archive(folder.name):
        folder = unpack(folder)
    if not folder.is_dir():
        return Layout({})
    if omniglot.is_in(folder):
        return Layout({split: partial(omniglot.source, folder, split) for split in SPLITS}, True)
    pickled: Splits = {
        split: partial(_given, source)
        for split, spellings in SPLITS.items()
        for spelling in spellings
        if (source := pickles.source(folder, spelling))
    }
    if pickled:
        return Layout(pickled, True)
    children = sorted(child for child in folder.iterdir() if not file_types.is_clutter(child.name))
    named = {split: _called(children, spellings) for split, spellings in SPLITS.items()}
    found = {split: part for split, parts in named.items() if (part := _first_with_classes(parts))}
    unlabelled = [
        part
        for part in sorted(children, key=lambda part: not part.is_dir())
        if is_unlabelled(part.name.partition(".")[0]) and (part.is_dir() or is_archive(part.name))
    ]
    if found and (flat := [part for part in named["train"] if part.is_dir()]):
        found.setdefault("train", flat[0])  # training needs no classes
    # One folder or table that happens to be named like a split does not make a benchmark.
    if len(found) + bool(unlabelled) > 1:
        splits: Splits = {s: partial(_split_source, found[s], s) for s in SPLITS if s in found}
        used = {*found.values(), *unlabelled}
        used |= {folder / "images" for part in found.values() if part.suffix == ".csv"}
        others = [child for child in children if child not in used]
        return Layout(splits, False, unlabelled, _left_out(folder, others))
    if len(children) == 1 and children[0].is_dir() and not children[0].is_symlink():
        return find_layout(children[0])
    like_splits = [f"{part.name}/" for parts in named.values() for part in parts if part.is_dir()]
    if len(like_splits) < 2:
        return Layout({})
    remark = (
        f"All of {folder} is one training pool, {' and '.join(like_splits)} included. A split is "
        "scored only if it has a folder per class."
    )
    return Layout({}, remarks=[remark])


def _given(source: Source) -> Source:
    return source


def _called(children: list[Path], spellings: Sequence[str]) -> list[Path]:
    """Tables first, then folders, then archives."""
    parts = [child for child in children if child.name.lower().partition(".")[0] in spellings]
    tables = [part for part in parts if part.stem.lower() in spellings and part.suffix == ".csv"]
    folders = [part for part in parts if part.name.lower() in spellings and part.is_dir()]
    return tables + folders + [part for part in parts if is_archive(part.name)]


def _first_with_classes(parts: list[Path]) -> Path | None:
    def has_classes(part: Path) -> bool:
        if part.is_dir():
            return any(c.is_dir() and not file_types.is_clutter(c.name) for c in part.iterdir())
        return is_archive(part.name) or (part.parent / "images").is_dir()

    return next(filter(has_classes, parts), None)


def _left_out(folder: Path, others: list[Path]) -> list[str]:
    def may_hold_images(child: Path) -> bool:
        if child.is_dir():
            found = walk(child, above=frozenset([folder.resolve()]), open_archives=False)
            return next(found, None) is not None
        return not file_types.is_note(child.name) and bool(child.suffix)

    names = [child.name + "/" * child.is_dir() for child in others if may_hold_images(child)]
    remark = (
        f"Left out of {folder}: {listed(names, 20)}. Only train/, unlabelled/, and val/ and test/ "
        "with a folder per class are read. Move images into unlabelled/ to train on them."
    )
    return [remark] if names else []


def _split_source(part: Path, split: str) -> Source:
    if part.is_dir():
        return folder_source(part, scored=split != "train")
    if is_archive(part.name):
        return Source([part], partial(_read_archive, part, split))
    return _table_source(part, split)


def _read_archive(archive: Path, split: str) -> Listing:
    folder = unpack(archive)
    inner = _first_with_classes(_called(sorted(folder.iterdir()), SPLITS[split]))
    source = _split_source(inner, split) if inner else folder_source(archive, split != "train")
    return source.read()


def folder_source(root: Path, scored: bool = False) -> Source:
    """Describe a split that is a folder per class.

    Args:
        root: Its folder or archive.
        scored: Whether to leave out images in no class's folder, which can only be trained on.

    Returns:
        The split.
    """
    folder = scan(root)
    folders = {entry.label for entry in folder.entries}
    classes = class_folders(f for f in folders if not any(map(is_unlabelled, f.split("/"))))
    entries = [entry._replace(label=classes.get(entry.label, "")) for entry in folder.entries]
    skipped, remarks = dict(folder.skipped), []
    if scored:
        skipped |= {entry.name: "in no class's folder" for entry in entries if not entry.label}
        entries = [entry for entry in entries if entry.label]
        if len({name.rpartition("/")[0] for name in classes.values() if name}) > 1:
            remarks.append(
                f"In {root}, each innermost folder, such as {max(classes.values())}, is a class. "
                "If the outer folders are the classes, move the images up into them."
            )
    listing = Listing(len(entries), entries, skipped, remarks)
    return Source(files_of(entries), lambda: listing, (skipped,))


def with_unlabelled(train: Callable[[], Source] | None, parts: Sequence[Path]) -> Source:
    """Add unlabelled images to a training split.

    Args:
        train: Makes that split, if there is one.
        parts: Folders or archives of the unlabelled images.

    Returns:
        All of them as one split.
    """
    sources = [train()] if train else []
    sources += [_unlabelled_source(part) for part in parts]

    def read() -> Listing:
        listings = [source.read() for source in sources]
        entries = [entry for listing in listings for entry in listing.entries]
        skipped = {name: why for listing in listings for name, why in listing.skipped.items()}
        return Listing(len(entries), entries, skipped)

    files = [file for source in sources for file in source.files]
    return Source(files, read, tuple(source.settings for source in sources))


def _unlabelled_source(part: Path) -> Source:
    if part.is_dir() and next(walk(part), None) is None:
        return Source.of([], list)
    folder = scan(part)
    entries = [Entry(f"{part.name}/{name}", "", content) for name, _, content in folder.entries]
    skipped = {f"{part.name}/{name}": why for name, why in folder.skipped.items()}
    return Source(files_of(entries), lambda: Listing(len(entries), entries, skipped), (skipped,))


def _table_source(table: Path, split: str) -> Source:
    folder, entries, find_file = table.parent / "images", [], FileLookup().find
    for row in read_table(table):
        if not (image := find_file(folder, row.typed) or find_file(folder, row.path)):
            raise UldaError(f"{table}, row {row.number}: {folder / row.path} does not exist.")
        if not row.label and split != "train":
            raise UldaError(f"{table}, row {row.number}: {row.path} has no label.")
        entries.append(Entry(row.path, row.label, image))
    return Source.of([table, *files_of(entries)], lambda: entries)
