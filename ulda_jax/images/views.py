"""Regions as people look at them: within their image, and the image at a glance."""

from dataclasses import replace

from PIL import Image, ImageDraw

from ulda_jax.images.boxes import Box, Region, Size, Whole
from ulda_jax.images.preprocessing import AUTO, Preprocessing
from ulda_jax.images.reading import Reader, render, whole_frame
from ulda_jax.images.tiles import grid

_SURROUNDINGS = 16  # times a region's longer side
_LEAST_SHOWN, _MOST_SHOWN = 1024, 6000  # pixels each way
_BLOCK = 2048


def open_within_image(
    region: Region, side: int, preprocessing: Preprocessing | None = None
) -> Image.Image:
    """Show a region outlined in its image, or in the part around it if the image is far larger.

    Args:
        region: A `UldaError` says why it cannot be shown.
        side: The most pixels that the picture may have each way.
        preprocessing: Gives the bands and the range to show.

    Returns:
        The picture, upright, in RGB.
    """
    box, preprocessing = region.box, preprocessing or Preprocessing(side, pixel_range=AUTO)
    longer, size = max(box.width, box.height), whole_frame(region.whole).upright
    reach = max(min(max(_SURROUNDINGS * longer, _LEAST_SHOWN), _MOST_SHOWN), longer)
    width, height = (min(reach, length) for length in size)
    left = max(0, min(box.x - (width - box.width) // 2, size[0] - width))
    top = max(0, min(box.y - (height - box.height) // 2, size[1] - height))
    around = replace(region, box=Box(left, top, width, height))
    with Reader(preprocessing) as reader, reader.opened(around) as picture:
        image = render(picture, preprocessing.pixel_range)[0]
    image.thumbnail((side, side))
    image, scale = image.convert("RGB"), image.width / width
    x0, y0, x1, y1 = (round(scale * x) for x in box._replace(x=box.x - left, y=box.y - top).corners)
    draw = ImageDraw.Draw(image)
    for colour, out, line in (("black", 4, 4), ("yellow", 3, 2)):  # which shows on any ground
        draw.rectangle((x0 - out, y0 - out, x1 + out - 1, y1 + out - 1), outline=colour, width=line)
    return image


def overview(
    whole: Whole, size: Size, side: int, preprocessing: Preprocessing | None = None
) -> Image.Image:
    """Reduce an image of any size, a block at a time.

    Args:
        whole: A `UldaError` says why it cannot be shown.
        size: Its own, upright.
        side: The most pixels that the picture may have each way.
        preprocessing: Gives the bands and the range to show.

    Returns:
        The picture, upright, in RGB.
    """
    preprocessing = preprocessing or Preprocessing(side, pixel_range=AUTO)
    scale = min(1, side / max(size))
    canvas = Image.new("RGB", (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))))
    with Reader(preprocessing) as reader:
        for box in grid(size, _BLOCK):
            left, top, right, bottom = (round(scale * x) for x in box.corners)
            with reader.opened(Region(whole, "", box)) as picture:
                block = render(picture, preprocessing.pixel_range)[0]
            reduced = max(1, right - left), max(1, bottom - top)
            canvas.paste(block.resize(reduced, Image.Resampling.BOX), (left, top))
    return canvas
