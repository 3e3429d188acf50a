"""From held-out logits to real probabilities: of a prediction's being right, or a label's wrong.

Both weigh a grid of temperatures by how well each explains the held-out labels. The prior is wide,
and keeps a few right answers from being taken for certainty.
"""

import numpy as np

ENOUGH_TO_CALIBRATE = 5
ENOUGH_SAMPLED = 30

_LOGS = np.linspace(-3.2, 3.2, 33)  # of the factors on the usual scale
_PRIOR = -0.5 * np.square(_LOGS / 0.8)
_CLASS_DEVIATION = 0.4  # of a class's log scale from the common one
_SHIFT_DEVIATION = 0.7  # of the log odds by which a class is predicted too often
_SLIP_RATES = np.array([0.01, 0.03, 0.1])[:, None, None]


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    """Importing SciPy's would take longer than a whole prediction from cached features."""
    weights = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def class_scales(logits: np.ndarray, labels: np.ndarray, own_logits: np.ndarray) -> np.ndarray:
    """The factor on an image's logits, for each class that may come first among them.

    A rare class is wrong more often than a common one at the same margin, so each has its own.
    With too few held out, the labels' `own_logits` are all there is to set a scale by.
    """
    usual = _usual_scale(logits if len(labels) >= ENOUGH_TO_CALIBRATE else own_logits)
    by_class = np.log(_chances(usual * logits, labels)) @ np.eye(logits.shape[1])[logits.argmax(1)]
    common = softmax(_PRIOR + by_class.sum(axis=1)) @ _LOGS
    near = -0.5 * np.square((_LOGS[:, None] - common) / _CLASS_DEVIATION)
    # The first labels are typical images, which are easier than the rest.
    caution = 1 - 5 / max(len(own_logits), 30)
    return (caution * usual * np.exp(_LOGS @ softmax(near + by_class, axis=0))).astype(np.float32)


def class_shifts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What to add to each class's logit, so that a random sample's held-out `logits` fit best.

    A head treats the classes as about equally common, which gives a rare one too many images.
    """
    shifts = np.zeros(logits.shape[1])
    if len(labels) < ENOUGH_SAMPLED:
        return shifts.astype(np.float32)
    usual = _usual_scale(logits)
    scale = usual * np.exp(
        softmax(_PRIOR + np.log(_chances(usual * logits, labels)).sum(1)) @ _LOGS
    )
    counts, precision = np.bincount(labels, minlength=len(shifts)), _SHIFT_DEVIATION**-2
    for _ in range(30):  # Newton's method on each class alone, at half the step
        chances = softmax(scale * logits + shifts)
        slope = counts - chances.sum(axis=0) - precision * shifts
        shifts += (slope / ((chances * (1 - chances)).sum(axis=0) + precision) / 2).clip(-1, 1)
    return (shifts / scale).astype(np.float32)


def chances_of_slips(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each label, the probability that it is a slip, rather than that its image is hard.

    A slip is any other class, at a rate that is estimated too. So where the images are hard, a
    label that the model disagrees with is no cause for doubt.
    """
    if len(labels) < ENOUGH_TO_CALIBRATE:
        return np.zeros(len(labels))
    right = _chances(_usual_scale(logits) * logits, labels)
    slipped = _SLIP_RATES * (1 - right) / (logits.shape[1] - 1)
    either = slipped + (1 - _SLIP_RATES) * right
    weights = softmax((np.log(either).sum(axis=2) + _PRIOR).ravel())
    return weights @ (slipped / either).reshape(-1, len(labels))


def _usual_scale(logits: np.ndarray) -> float:
    """What puts the best class well ahead of the second, whatever the head's units."""
    second, best = np.sort(logits, axis=1)[:, -2:].T
    return (3 + np.log(logits.shape[1] - 1)) / max(float(np.mean(best - second)), 1e-7)


def _chances(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[scales, images]: the probability of each image's label."""
    at, logits = (np.arange(len(labels)), labels), logits.astype(np.float64)
    return np.array([softmax(factor * logits)[at] for factor in np.exp(_LOGS)]) + 1e-300
