"""Telling stars and glints, which are small and bright, from what else an image shows."""

import numpy as np

LEAST_CONTRAST = 16  # a star is more than this many times as bright as the rest
_STAR_PIXELS = 80  # the most that are half as bright as its peak: 10 across
_SIGMAS_PER_DEVIATION = 1.4826  # of a normal distribution, per median absolute deviation


def high_without_stars(plane: np.ndarray, high: float, step: int) -> float | None:
    """Find how bright an image is apart from its stars.

    Args:
        plane: One channel, with NaN for fill.
        high: How bright it is with them.
        step: How many of the image's rows each of these stands for.

    Returns:
        The level of its broad objects, its background's own pattern and its fainter small objects.
        None if it has only noise and at most one small object.
    """
    sky, spread = float(np.nanmedian(plane)), _spread(plane)
    if high - sky <= LEAST_CONTRAST * spread:  # nothing outshines the rest
        return high if has_structure(plane) else None
    from scipy import ndimage  # slow to import

    solid = ndimage.minimum_filter(np.nan_to_num(plane, nan=sky), 3)  # without noise or hot pixels
    objects, count = ndimage.label(solid > sky + spread)
    peaks = np.full(count + 1, sky)
    np.maximum.at(peaks, objects[objects > 0], solid[objects > 0])
    cores = np.bincount(objects[solid > (sky + peaks[objects]) / 2], minlength=count + 1)
    is_small, is_plain = cores * step**2 <= _STAR_PIXELS, peaks > sky + 2 * spread
    levels = peaks[is_plain & ~is_small].tolist()
    near_stars = ndimage.maximum_filter((is_plain & is_small)[objects], 5)
    if has_structure(_evenly_lit(rest := np.where(near_stars, np.nan, plane))):
        levels.append(np.nanquantile(rest, 0.98))
    if len(small := peaks[is_plain & is_small]) > 1:
        faint = np.quantile(small, 0.25, method="lower")
        if not levels or faint - sky < LEAST_CONTRAST * (max(levels) - sky):
            levels.append(faint)
    return float(max(levels)) if levels else None


def has_structure(plane: np.ndarray) -> bool:
    """Tell a picture from noise, in which neighbours differ as much as any two pixels.

    Args:
        plane: One channel, with NaN for fill.

    Returns:
        True if it varies by far more than its neighbouring pixels do.
    """
    steps, values = np.abs(np.diff(plane)), plane[~np.isnan(plane)]
    if not (steps := steps[~np.isnan(steps)]).size:
        return False
    return bool(np.abs(values - np.median(values)).mean() > 1.5 * steps.mean())


def _evenly_lit(plane: np.ndarray) -> np.ndarray:
    """Without its quadratic trend, since vignetting is nothing to see."""
    known = ~np.isnan(plane)
    y, x = np.array(np.nonzero(known), np.float32) / max(plane.shape)
    terms, values = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1), plane[known]
    step = len(values) // 10_000 + 1
    level = np.full_like(plane, np.nan)
    level[known] = values - terms @ np.linalg.lstsq(terms[::step], values[::step])[0]
    return level


def _spread(plane: np.ndarray) -> float:
    return _SIGMAS_PER_DEVIATION * float(np.nanmedian(np.abs(plane - np.nanmedian(plane))))
