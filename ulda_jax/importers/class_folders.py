"""Reading labels from a folder per class."""

from collections import defaultdict
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folder_names import is_container, is_unlabelled, split_in
from ulda_jax.images.folders import class_folders, scan
from ulda_jax.images.reports import listed, report_skipped
from ulda_jax.importers.spellings import tidy_label

Tree = dict[str, list[str]]
"""For each folder that holds images, the parts of its path below some folder."""


def labelled_by_folder(root: Path) -> list[Entry]:
    """The images that are in a class's folder, with that class as their label. Splits are pooled."""
    folder = scan(root)
    entries = folder.entries
    report_skipped(str(root), len(entries), folder.skipped)
    classes = _classes(root, {entry.label for entry in entries if entry.label})
    if loose := [entry.name for entry in entries if entry.label not in classes]:
        warn(f"{len(loose):,} images in {root}, such as {loose[0]}, are in no class's folder.")
    return [e._replace(label=tidy_label(classes[e.label])) for e in entries if e.label in classes]


def _classes(root: Path, folders: set[str]) -> dict[str, str]:
    """The class of each folder that has one."""
    tree = {f: f.split("/") for f in sorted(folders) if not any(map(_is_no_class, f.split("/")))}
    pooled: set[str] = set()
    paths = {f: "/".join(parts) for f, parts in _class_paths(root, tree, pooled).items() if parts}
    splits = listed(sorted(pooled), 5)
    if pooled and not paths:
        raise UldaError(
            f"{root} is divided into {splits}, with no folder per class in "
            "them. Give a table of labels, or if those are the classes, rename them."
        )
    if pooled:
        warn(f"{root} is divided into {splits}. The labels in all parts are used.")
    class_of = class_folders(paths.values())
    classes = {folder: class_of[path] for folder, path in paths.items()}
    if nested := [folder for folder, path in paths.items() if classes[folder] != path]:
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
    children, paths = (
        _children(tree),
        {folder: parts for folder, parts in tree.items() if not parts},
    )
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
