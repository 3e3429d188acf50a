"""Following a run on an unlabelled folder by means of a few labels."""

from collections.abc import Callable

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.evaluation import leave_one_out
from ulda_jax.heads.nearest_mean import cosine
from ulda_jax.images.decoding import decode_all
from ulda_jax.images.folders import scan
from ulda_jax.images.reading import Preprocessing
from ulda_jax.record.answers import number_classes, refuse_unreadable
from ulda_jax.record.record import Record
from ulda_jax.store.model import Model


def label_monitor(
    labels: str, images: str, preprocessing: Preprocessing
) -> Callable[[Model], float]:
    """A function that gives a model's leave-one-out accuracy on the labels, in per cent."""
    (record := Record(scan(images), labels)).check_exists()
    entries = record.answers().entries
    _, indices = number_classes([entry.label for entry in entries])
    if np.bincount(indices).max() < 2:
        raise UldaError(f"To report progress, {labels} needs a class with 2 or more images.")
    windows = list(decode_all(entries, len(entries), preprocessing))
    for window in windows:
        refuse_unreadable(window.skipped)
    pixels = np.concatenate([window.pixels for window in windows])

    def accuracy(model: Model) -> float:
        rows, logits = leave_one_out(cosine(), model.embed(pixels), indices)
        return 100 * float(np.mean(logits.argmax(axis=1) == indices[rows]))

    return accuracy
