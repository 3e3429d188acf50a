"""Sums by class."""

import numpy as np


def class_sums(points: np.ndarray, labels: np.ndarray, ways: int) -> np.ndarray:
    return np.eye(ways, dtype=points.dtype)[labels].T @ points
