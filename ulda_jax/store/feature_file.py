"""Writing the features of a folder to a `.npz` file, which then serves as a model."""

import json
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import ulda_jax
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path, atomic, check_writable
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import Images
from ulda_jax.regions.formats import Boxes
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.describing import describe_model
from ulda_jax.store.embedding import Embedding, embed_folder, list_regions, with_pixel_range
from ulda_jax.store.stored_features import FORMAT_VERSION, StoredFeatures

_FIRST_ARRAYS = {"features.npy", "paths.npy"}
_ARRAYS = _FIRST_ARRAYS | {"digests.npy", "made_by.npy", "format_version.npy"}


def save_features(
    model: AnyModel,
    images: Images,
    path: PathLike,
    *,
    boxes: Boxes | None = None,
    masks: PathLike | None = None,
    tile: int = 0,
    box_threshold: float | None = None,
    progress: Progress = silent,
) -> Embedding:
    """Embed images, and store their features in a file that `load_model` takes as a model.

    Beside the arrays `features` and `paths`, the file has a digest of each image, by which it is
    recognised under any name, and `made_by`, a JSON text of the model and the versions.

    Args:
        model: From `load_model`.
        images: A folder, an archive, a list of paths or of PIL images, or a uint8 array.
        path: The `.npz` file. Only one of features is written over.
        boxes: To embed objects in place of whole images: COCO or MegaDetector JSON, a folder of
            Pascal VOC or YOLO files, or a table.
        masks: Or a folder of label images.
        tile: Or the side of a grid's tiles, in pixels.
        box_threshold: The least score of a box that is kept. By default, the detector's own.
        progress: Told how far the work has come.

    Returns:
        The features and paths, as `embed` gives them.
    """
    path = as_path(path)
    _check_replaceable(path, model)
    folder = list_regions(images, boxes, masks, tile, box_threshold, progress)
    model = with_pixel_range(model, folder, progress=progress)
    embedded = embed_folder(model, folder, progress)
    features, names = embedded.rows.mapped(), [entry.name for entry in embedded.entries]
    digests = embedded.digests or survey.digests(embedded.entries)
    made_by = {
        "versions": {"ulda_jax": ulda_jax.__version__}
        | {package: version(package) for package in ("jax", "flax", "pillow")},
        "models": describe_model(model),
    }
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            features=features,
            paths=np.array(names),
            digests=np.array([digest.hex() for digest in digests], "S"),
            made_by=json.dumps(made_by),
            format_version=FORMAT_VERSION,
        )
    return Embedding(features, names)


def _check_replaceable(path: Path, model: AnyModel) -> None:
    check_writable(path)
    if not path.exists():
        return
    sources = (part.path for part in model.parts if isinstance(part, StoredFeatures))
    if any(source.resolve() == local_copy(path).resolve() for source in sources):
        raise UldaError(f"{path} is where the features come from. Choose another output.")
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            ours = set(archive.namelist()) in (_FIRST_ARRAYS, _ARRAYS)
    except zipfile.BadZipFile:
        ours = not path.read_bytes()
    if not ours:
        raise UldaError(f"{path} holds other data, so it is left alone. Choose another output.")
