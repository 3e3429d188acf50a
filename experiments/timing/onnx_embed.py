"""`embed` in ONNX Runtime, as a program that needs only that and Pillow.

python -m experiments.timing.onnx_embed MODEL.onnx IMAGE_SIZE IMAGES OUTPUT.npz
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from experiments.timing.photos import cores, decode

BATCH = 8


def main(model: Path, size: int, images: Path, output: Path) -> None:
    paths, options = sorted(images.glob("*.jpg")), onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    with ThreadPoolExecutor(cores()) as threads:
        decoded = threads.map(partial(decode, size=size), paths)
        session, rows = onnxruntime.InferenceSession(model, options), []
        for start in range(0, len(paths), BATCH):
            pixels = np.stack([next(decoded) for _ in paths[start : start + BATCH]])
            rows.append(session.run(None, {"pixels": pixels})[0])
    np.savez(output, features=np.concatenate(rows), paths=[path.name for path in paths])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
