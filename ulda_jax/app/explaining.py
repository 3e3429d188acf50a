"""Why an image is predicted as it is: its nearest labelled images, and a heat map."""

import io

import numpy as np
from PIL import Image, ImageOps

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Region
from ulda_jax.images.decoding import Entry
from ulda_jax.images.reading import open_image
from ulda_jax.labelling import fitting
from ulda_jax.labelling.examples import capped
from ulda_jax.labelling.folder_map import nearest_images
from ulda_jax.labelling.heat_maps import has_heat_maps, heat_map
from ulda_jax.labelling.previews import shown_as
from ulda_jax.labelling.searching import reads_text
from ulda_jax.project import Project

_NEAREST, _HEAT_SIDE = 3, 512


def abilities(project: Project) -> dict[str, bool]:
    model, first = project.features.loaded_model, project.folder.entries[:1]
    return {
        "hasHeatMaps": has_heat_maps(model),
        "searchesText": reads_text(model),
        "hasRegions": any(isinstance(entry.content, Region) for entry in first),
    }


def heat_picture(project: Project, entry: Entry, label: str) -> bytes:
    """A JPEG of the image in grey, which glows where it speaks for the class or tag."""
    classifier = fitting.fit(project.snapshot()).classifier
    heat = heat_map(classifier, entry, label) if label in classifier.classes else None
    if heat is None:
        raise UldaError(f"There is no heat map for {label}.")
    image = open_image(entry.content, _HEAT_SIDE, shown_as(project.features.model)).convert("L")
    image = ImageOps.contain(image, (_HEAT_SIDE, _HEAT_SIDE))
    glow = Image.fromarray((255 * heat).astype(np.uint8))
    glow = glow.resize(image.size, Image.Resampling.BICUBIC)
    coloured = ImageOps.colorize(glow, "#000030", "#ffee40", mid="#d03050")
    Image.blend(image.convert("RGB"), coloured, 0.55).save(encoded := io.BytesIO(), "JPEG")
    return encoded.getvalue()


def nearest_labelled(project: Project, path: str) -> list[str]:
    snapshot = project.snapshot()
    images, own = snapshot.images.by_name, capped(snapshot, snapshot.standing.events)
    others = [images[name] for name in own if name in images and name != path]
    others, labelled, _ = project.features.of(others)
    features = project.features.of([images[path]])[1]
    if not others or not len(features):
        return []
    return [others[row].name for row in nearest_images(features, labelled, _NEAREST)[0][0]]
