import os
from pathlib import Path

import pytest

from experiments.support import runtime
from tests import helpers
from tests.bucket_emulator import bucket  # noqa: F401

# Most tests spend their time compiling. Those that compute a lot use `helpers.OPTIMISED`.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
# Spinning OpenMP threads crawl when test workers share the cores.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for the whole test run, shared by its workers and subprocesses."""
    base = tmp_path_factory.getbasetemp()
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")
    os.environ["NO_GCE_CHECK"] = "true"
    runtime.cache_compilations()


@pytest.fixture(scope="session")
def real_data():
    """Gives the path of some real data, or skips. With ULDA_REQUIRE_DATA, lacking it fails."""

    def find(name):
        path = Path(os.environ.get("ULDA_DATA_DIR", "no-data"), name)
        if not path.exists():
            stop = pytest.fail if os.environ.get("ULDA_REQUIRE_DATA") else pytest.skip
            stop(f"needs {name} in $ULDA_DATA_DIR")
        return path

    return find


@pytest.fixture(scope="session")
def benchmark_folder(tmp_path_factory):
    """Stripes in train/, val/ and test/, with 6 classes of 8 images in each."""
    root = tmp_path_factory.mktemp("benchmark")
    for number, split in enumerate(["train", "val", "test"]):
        helpers.write_classes(root / split, range(number, 18, 3), 8)
    return root


@pytest.fixture
def photos(tmp_path):
    """A scientist's folder: 4 classes of 10 images, in subfolders that tell the truth."""
    return helpers.write_classes(tmp_path / "photos", [0, 4, 9, 14], 10)


@pytest.fixture(scope="session")
def model():
    from ulda_jax import load_model

    return load_model(helpers.SAMPLE_RUN)
