"""Reading a table of facts about images, such as the site, plate or patient of each."""

from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.boxes import split_name
from ulda_jax.images.reports import counted
from ulda_jax.importers.blanks import empty_nulls
from ulda_jax.importers.boxes import box_columns, name_regions
from ulda_jax.importers.grids import read_grid
from ulda_jax.importers.headings import EVENT, is_types_row, plain
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.path_columns import find_path_columns
from ulda_jax.importers.row_paths import joined_path
from ulda_jax.importers.sheets import cell_text, unguard
from ulda_jax.importers.spellings import tidy_label


def read_metadata(path: Path, images: ImageIndex) -> dict[str, dict[str, str]]:
    """For each image that has a row, the text under each heading but that of the paths."""
    if not path.is_file():
        raise UldaError(f"The table {path} does not exist, or is no file.")
    grid = read_grid(path)
    events = [at for at, heading in enumerate(grid.header) if plain(heading) == plain(EVENT)]
    columns = find_path_columns(path, grid.header, grid.body, images, events)
    if boxes := box_columns(grid.header, grid.body, columns[-1]) if images.regions else []:
        name_regions(path, grid.header, grid.body, columns, images)
    others = {
        unguard(heading.strip()): at
        for at, heading in enumerate(grid.header)
        if heading.strip() and at not in (columns[-1], *events, *boxes[:4])
    }
    for at in others.values():
        empty_nulls(grid, at)
    found: dict[str, dict[str, str]] = {}
    first_rows: dict[str, int] = {}
    absent = []
    for number, cells in enumerate(grid.body, grid.first_row):
        typed = joined_path(cells, columns)
        if not typed.strip() or cells == grid.header or is_types_row(cells):
            continue
        try:
            image = (images.find if split_name(typed)[1] else images.find_whole)(typed, path)
        except UldaError as error:
            raise UldaError(f"{path}, row {number}: {error}") from error
        if not image or ((name := image.name) not in images.by_name and name not in images.regions):
            absent.append(typed.strip())
            continue
        first, known = first_rows.setdefault(name, number), found.setdefault(name, {})
        for heading, at in others.items():
            text, before = tidy_label(cell_text(cells[at])), known.get(heading)
            if text and before and text != before:
                raise UldaError(
                    f"{path}, row {number}: {name} has '{text}' as its {heading}, but '{before}' "
                    f"in row {first}."
                )
            known[heading] = before or text
    if not found:
        example = f", such as {absent[0]}," if absent else ""
        raise UldaError(f"No row of {path}{example} names one of the images. Check --images.")
    if absent:
        warn(f"{path} has {counted(len(absent), 'row')} of other images, such as {absent[0]}.")
    for name, regions in images.regions.items():  # an image's row speaks for all its regions
        if shared := found.pop(name, None):
            for region in regions:
                own = found.get(region.name, {})
                found[region.name] = {h: own.get(h) or text for h, text in shared.items()}
    return found
