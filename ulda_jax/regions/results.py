"""What the classes of regions give: counts, the boxes again, and a map. Nothing is written here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Answer, Files, Layout
from ulda_jax.images.folders import Folder
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.views import overview

_TINT = 110  # of 255
_LEGEND_ROW, _LEGEND_WIDTH, _LEGEND_CHARACTERS = 22, 340, 30


def counts_by_image(regions: Folder, labels: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """Count each class in each image.

    Args:
        regions: From `find_regions`.
        labels: The class of each region, by its name.

    Returns:
        For each image that was searched, the count of every class, with zeros. Regions that have
        no class, if there are any, are counted under the empty name.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in regions.entries:
        if entry.region:
            counts[entry.region.image][labels.get(entry.name, "")] += 1
    classes = sorted({label for own in counts.values() for label in own})
    return {name: {x: counts[name][x] for x in classes} for name in _layout(regions).sizes}


def boxes_with_classes(
    regions: Folder, labels: Mapping[str, str], confidences: Mapping[str, float] | None = None
) -> Files:
    """Put classes into the format that the boxes came in. All else in the files stays as it was.

    Args:
        regions: From `find_regions`.
        labels: The class of each region, by its name. A box with none keeps the one that it had.
        confidences: By the same names, for MegaDetector's format. By default, 1.

    Returns:
        The text of each file, by its path within a folder. A table, masks and tiles give the one
        file `boxes.csv`, as a list of rows.
    """
    sure = confidences or {}
    return _layout(regions).rewrite(
        {name: Answer(label, sure.get(name, 1.0)) for name, label in labels.items() if label}
    )


def class_map(
    regions: Folder,
    image: str,
    labels: Mapping[str, str],
    *,
    side: int = 1600,
    preprocessing: Preprocessing | None = None,
) -> Image.Image:
    """Draw the classes of an image's tiles or boxes over it, with a legend.

    Args:
        regions: From `find_regions`.
        image: The name of an image that has regions.
        labels: The class of each region, by its name. Given those of all images, a class has the
            same colour in each.
        side: The most pixels that the image may have each way.
        preprocessing: Gives the bands and the range to show.

    Returns:
        The picture, with the image in grey.
    """
    own = [e.region for e in regions.entries if e.region and e.region.image == image]
    if not own:
        raise UldaError(f"{image} has no regions in {regions}.")
    size = _layout(regions).sizes[image]
    ground = overview(own[0].whole, size, side, preprocessing).convert("L").convert("RGB")
    classes = sorted(set(labels.values()) - {""})
    colours = dict(zip(classes, _colours(len(classes)), strict=True))
    draw, scale = ImageDraw.Draw(ground, "RGBA"), max(ground.size) / max(size)
    shown: Counter[str] = Counter()
    for region in own:
        if label := labels.get(region.name):
            left, top, right, bottom = (round(scale * end) for end in region.box.corners)
            corners = left, top, max(left, right - 1), max(top, bottom - 1)
            draw.rectangle(corners, (*colours[label], _TINT))
            shown[label] += 1
    return _with_legend(ground, [(x, shown[x], colours[x]) for x in classes if shown[x]])


def _layout(regions: Folder) -> Layout:
    if regions.layout is None:
        raise UldaError(f"{regions} holds whole images. Give boxes, masks or tile.")
    return regions.layout


def _colours(count: int) -> list[tuple[int, ...]]:
    from matplotlib import colormaps  # slow to import

    distinct = [x for x in colormaps["tab10"](range(10), bytes=True).tolist() if len(set(x)) > 2]
    many = colormaps["turbo"].resampled(max(count, 1))(range(count), bytes=True).tolist()
    return [tuple(x[:3]) for x in (distinct[:count] if count <= len(distinct) else many)]


def _with_legend(
    ground: Image.Image, rows: Sequence[tuple[str, int, tuple[int, ...]]]
) -> Image.Image:
    from matplotlib import font_manager

    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 13)
    height = max(ground.height, _LEGEND_ROW * (len(rows) + 1))
    page = Image.new("RGB", (ground.width + _LEGEND_WIDTH, height), "white")
    page.paste(ground)
    draw, left = ImageDraw.Draw(page), ground.width + 10
    for at, (label, count, colour) in enumerate(rows):
        top, name = 10 + at * _LEGEND_ROW, " ".join(label.split())
        name = name if len(name) <= _LEGEND_CHARACTERS else f"…{name[1 - _LEGEND_CHARACTERS :]}"
        draw.rectangle((left, top, left + 14, top + 14), colour)
        draw.text((left + 22, top), f"{name} ({count:,})", "black", font)
    return page
