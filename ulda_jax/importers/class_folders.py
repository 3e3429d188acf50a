"""Reading labels from a folder per class."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folder_names import is_container, is_unlabelled, split_in
from ulda_jax.images.folders import class_folders, scan
from ulda_jax.images.reports import listed, report_skipped
from ulda_jax.importers.spellings import tidy_label

_LEVELS = {"outer": slice(1), "inner": slice(-1, None), "both": slice(None)}
_PLACE = "station|site|cam|camera|trap|plot|loc|location|deployment|transect|patient"
_OCCASION = "day|week|date|year|batch|plate|slide|run|session|visit|rep|replicate"
_CODE = r"([a-z]?\d*|[\d _-].*|(?-i:(?<=[a-z])[A-Z]).*)"  # StationA, cam01, site_north
_DATE = r"(19|20)\d\d([_-]?\d\d){0,2}"
_IS_PLACE = re.compile(rf"({_PLACE}){_CODE}", re.I).fullmatch
_IS_SOURCE = re.compile(rf"({_PLACE}|{_OCCASION}){_CODE}|{_DATE}", re.I).fullmatch

Tree = dict[str, list[str]]
"""For each folder that holds images, the parts of its path below some folder."""


def labelled_by_folder(root: Path, level: str = "") -> list[Entry]:
    """The images in a class's folder, with it as their label. A `level` says which that is."""
    folder = scan(root)
    entries = folder.entries
    report_skipped(str(root), len(entries), folder.skipped)
    classes = _classes(root, {entry.label for entry in entries if entry.label}, level)
    if loose := [entry.name for entry in entries if entry.label not in classes]:
        warn(f"{len(loose):,} images in {root}, such as {loose[0]}, are in no class's folder.")
    return [e._replace(label=tidy_label(classes[e.label])) for e in entries if e.label in classes]


def _classes(root: Path, folders: set[str], level: str) -> dict[str, str]:
    """The class of each folder that has one."""
    tree = {f: f.split("/") for f in sorted(folders) if not any(map(_is_no_class, f.split("/")))}
    pooled: set[str] = set()
    tree = {f: parts for f, parts in _class_paths(root, tree, pooled).items() if parts}
    splits = listed(sorted(pooled), 5)
    if pooled and not tree:
        raise UldaError(
            f"{root} is divided into {splits}, with no folder per class in "
            "them. Give a table of labels, or if those are the classes, rename them."
        )
    if pooled:
        warn(f"{root} is divided into {splits}. The labels in all parts are used.")
    chosen = _LEVELS.get(level)
    tree = {f: parts[chosen] for f, parts in tree.items()} if chosen else _by_class(root, tree)
    paths = {folder: "/".join(parts) for folder, parts in tree.items() if parts}
    class_of = class_folders(paths.values())
    classes = {folder: class_of[path] for folder, path in paths.items()}
    if nested := [folder for folder, path in paths.items() if classes[folder] != path]:
        warn(
            f"In {root}, subfolders belong to the class above them: {nested[0]} is "
            f"'{classes[nested[0]]}'."
        )
    if not chosen and any("/" in name for name in classes.values()):
        warn(
            f"No top folder of {root} holds images itself, so the classes are their subfolders, "
            f"such as '{min(classes.values())}'. To choose others, give --label_column=outer "
            "or inner."
        )
    return classes


def _by_class(root: Path, tree: Tree, is_place: Callable[[str], object] = _IS_PLACE) -> Tree:
    """The paths without the folders that say where or when, as in `station/species/day`."""
    deep = [parts for parts in tree.values() if len(parts) > 1]
    outer, inner = {parts[0] for parts in tree.values()}, {parts[1] for parts in deep}
    under = Counter(name for _, name in {(parts[0], parts[1]) for parts in deep})
    repeated = [name for name, count in sorted(under.items()) if count > 1]
    if deep and all(map(is_place, outer)) and (repeated or len(deep) == len(tree)):
        below = _by_class(
            root, {f: parts[1:] for f, parts in tree.items() if parts[1:]}, _IS_SOURCE
        )
        if not all(_IS_SOURCE(parts[0]) for parts in below.values()):
            warn(f"In {root}, folders such as {min(outer)} say where or when, and are no classes.")
            return below
    if not deep or (len(deep) < len(tree) and not all(map(_IS_SOURCE, outer))):
        return tree
    if all(map(_IS_SOURCE, inner)) and not all(map(_IS_SOURCE, outer)):
        return {folder: parts[:1] for folder, parts in tree.items()}
    # Omniglot numbers the characters of each alphabet.
    stems = {re.sub(r"\d+$", "", name) for name in inner}
    numbered = len(stems) == 1 and stems != {""} and stems != inner
    if (repeated and not numbered) or all(map(_IS_SOURCE, outer)):
        top, name = min(parts[:2] for parts in deep if parts[1] in (repeated or inner))
        raise UldaError(
            f"In {root}, the class of {top}/{name} could be {top}, {name} or both. Choose by "
            "--label_column=outer, inner or both."
        )
    return tree


def _is_no_class(name: str) -> bool:
    """Some file servers give their bin a name that an object could have, so it is not hidden."""
    return is_unlabelled(name) or name in ("Recycle Bin", "RecycleBin")


def _children(tree: Tree) -> dict[str, Tree]:
    children: dict[str, Tree] = defaultdict(dict)
    for folder, parts in tree.items():
        if parts:
            children[parts[0]][folder] = parts[1:]
    return children


def _class_paths(root: Path, tree: Tree, pooled: set[str], above: str = "") -> Tree:
    """The paths without splits and wrappers. `above` is "", "split" or "class"."""
    children = _children(tree)
    paths = {folder: parts for folder, parts in tree.items() if not parts}
    if len(children) == 1:
        ((name, inner),) = children.items()
        # Archives often wrap everything in one more folder, and loaders want a dummy class.
        wraps = not above and all(inner.values())
        if wraps or (above and is_container(name)) or _repeats_a_split(name, inner, above):
            return paths | _class_paths(root, inner, pooled, above)
    splits = _splits(root, children) if above != "class" or all(map(split_in, children)) else []
    for name in splits:
        pooled.add(f"{name}/")
        paths |= _class_paths(root, children[name], pooled, above or "split")
    # Beside splits lie masks, previews and the like, unless the splits' classes are there too.
    classes = {parts[0] for parts in paths.values() if parts}
    if not classes or not classes.isdisjoint(children.keys() - splits):
        for name in children.keys() - splits:
            inner = _class_paths(root, children[name], pooled, "class")
            paths |= {folder: [name, *parts] for folder, parts in inner.items()}
    return paths


def _repeats_a_split(name: str, inner: Tree, above: str) -> bool:
    """Whether an only subfolder is as in `cat/train`, `test/test` or `test/unknown`."""
    if above == "class":
        return (split := split_in(name)) is not None and not split[1]
    folder, below = next(iter(inner.items()))
    parents = folder.casefold().split("/")[: -len(below) - 1]
    return bool(above) and name.casefold() in ("unknown", *parents)


def _splits(root: Path, children: dict[str, Tree]) -> list[str]:
    """Which of some folders are splits. A class may be called `train`, `valid` or `test tube`."""
    named = {name: split for name in children if (split := split_in(name))}
    splits = [
        name
        for name, (kind, rest) in named.items()
        if not rest or any(rest == other and kind != its for its, other in named.values())
    ]
    within = {name: _children(children[name]).keys() for name in children}
    inside = {folder for name in splits for folder in within[name]}
    others = children.keys() - splits
    if len({named[name][0] for name in splits}) > 1 or (inside and not others):
        return splits
    if not inside.isdisjoint(others):
        return splits
    if len(inside) > 1 and all(all(children[name].values()) for name in splits):
        shares = [name for name in others if not inside.isdisjoint(within[name])]
        if not any(within[name] for name in others) or shares:
            raise UldaError(
                f"In {root}, {splits[0]}/ could be a split, or a class beside {min(others)}/. If "
                "it is a split, give that folder as the labels. If not, move an image up into it."
            )
    return []
