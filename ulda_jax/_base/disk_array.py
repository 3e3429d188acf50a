"""An array on disk that is read a piece at a time."""

import os
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np


class DiskArray:
    """Rows of a raw file. Each read maps the file afresh, so resident memory does not build up.

    It holds the file open, and so outlives the file's removal from the cache.
    """

    def __init__(
        self, file: Path | IO[bytes], row_shape: tuple[int, ...], dtype: type[np.generic]
    ) -> None:
        self._file = file.open("rb") if isinstance(file, Path) else file
        self.dtype, self.nbytes = np.dtype(dtype), self._file.seek(0, os.SEEK_END)
        weakref.finalize(self, self._file.close)
        self.shape = (self.nbytes // (int(np.prod(row_shape)) * self.dtype.itemsize), *row_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def mapped(self) -> np.ndarray:
        """Map the whole file, without reading it.

        Returns:
            A read-only array.
        """
        if not len(self):
            return np.empty(self.shape, self.dtype)
        return np.memmap(self._file, self.dtype, "r", shape=self.shape)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.array(self.mapped()[rows])

    def fixed_sample(self, most: int) -> np.ndarray:
        """Draw random rows, the same on every call.

        Args:
            most: How many, if there are so many.

        Returns:
            Their indices, sorted.
        """
        return np.sort(np.random.default_rng(0).permutation(len(self))[:most])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Read many rows in pieces, which keeps most of the file out of memory.

        Args:
            rows: Their indices, sorted.

        Returns:
            Those rows.
        """
        return np.concatenate(
            [self[piece] for piece in np.array_split(rows, len(rows) // 1024 + 1)]
        )
