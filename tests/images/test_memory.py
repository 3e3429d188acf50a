"""The largest images, decoded in a process whose memory is capped."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile

from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")

SIDE = 10_000
CAP = 1.6e9  # which leaves JAX and a model room within 2 GB
CAPPED = """
import json, resource, sys, warnings
resource.setrlimit(resource.RLIMIT_DATA, (int(float(sys.argv[2])),) * 2)
from ulda_jax import data
with warnings.catch_warnings(record=True) as said:
    images = data.load(sys.argv[1], image_size=8).images
print(json.dumps([images[:, 4, [0, -1], 0].tolist(), " ".join(str(x.message) for x in said)]))
"""


def halves(white, samples, dtype):
    """A row that is black on the left and white on the right."""
    return np.repeat([0, white], SIDE * samples // 2).astype(dtype)


def png(path, bits, colour_type, samples):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    row = halves(4095, samples, ">u2") if bits == 16 else halves(255, samples, "u1")
    rows, packer = (b"\0" + row.tobytes()) * 100, zlib.compressobj(1, wbits=-15)
    # After a full flush, the same compressed block may be repeated.
    block, check = packer.compress(rows) + packer.flush(zlib.Z_FULL_FLUSH), 1
    for _ in range(SIDE // 100):
        check = zlib.adler32(rows, check)
    pixels = b"\x78\x01" + block * (SIDE // 100) + packer.flush() + check.to_bytes(4)
    header = struct.pack(">IIBBBBB", SIDE, SIDE, bits, colour_type, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def tiff(path, dtype):
    strip = zlib.compress(halves(4095, 1, dtype).tobytes() * 100, 1)
    options = {"shape": (SIDE, SIDE), "dtype": dtype, "compression": "zlib", "rowsperstrip": 100}
    tifffile.imwrite(path, iter([strip] * (SIDE // 100)), **options)


def load_capped(folder, cap=CAP):
    command = [sys.executable, "-c", CAPPED, folder, str(cap)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(autouse=True)
def no_memory_for_idle_threads(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "4")


@pytest.mark.slow
def test_images_of_100_megapixels_fit_together_and_larger_ones_are_refused(tmp_path):
    png(tmp_path / "grey16.png", 16, 0, 1)
    png(tmp_path / "rgb16.png", 16, 2, 3)
    png(tmp_path / "rgba8.png", 8, 6, 4)
    tiff(tmp_path / "float.tif", "f4")
    png(tmp_path / "rgba16.png", 16, 6, 4)
    tiff(tmp_path / "double.tif", "f8")
    ends, said = load_capped(tmp_path)
    assert ends == [[0, 255]] * 4
    for name in ("double.tif", "rgba16.png"):
        assert f"{name} (10000×10000 decodes to 800,000,000 bytes, more than" in said


def test_an_image_that_the_free_memory_cannot_hold_is_skipped(photos):
    png(photos / "large.png", 16, 2, 3)
    ends, said = load_capped(photos, 5e8)
    assert len(ends) == 40
    assert "large.png (too large for the free memory)" in said
