import shutil

import numpy as np
import pytest

from ulda_jax import UldaError
from ulda_jax.store import checkpoints, orbax_files

TREE = {"weights": np.arange(6.0)}


@pytest.mark.parametrize(
    "name", ["runs [2024]", "a*b?", "gs", "s3", "logs:", "back\\slash", "é #%20"]
)
def test_a_checkpoint_reads_back_under_any_folder(tmp_path, name):
    checkpoints.save(tmp_path / name / "checkpoints", 1, TREE)
    np.testing.assert_equal(checkpoints.restore(tmp_path / name / "checkpoints"), TREE)
    assert (tmp_path / name / "checkpoints/1/manifest.ocdbt").exists()


def test_one_that_orbax_left_unmerged_under_a_bracket_opens(tmp_path):
    content = {"tree": TREE, "checksum": orbax_files._checksum(TREE)}
    orbax_files._checkpointer().save(tmp_path / "a[1]/1", content)
    np.testing.assert_equal(checkpoints.restore(tmp_path / "a[1]"), TREE)


def test_one_that_does_not_read_back_is_refused_and_replaces_none(tmp_path, monkeypatch):
    for step in (1, 2):
        checkpoints.save(tmp_path, step, TREE)
    kind = type(orbax_files._checkpointer())
    save = kind.save

    def lose_the_arrays(self, path, *more, **options):
        save(self, path, *more, **options)
        shutil.rmtree(path / "ocdbt.process_0")
        shutil.rmtree(path / "d")

    monkeypatch.setattr(kind, "save", lose_the_arrays)
    for step in (2, 3):
        with pytest.raises(UldaError, match="did not read back"):
            checkpoints.save(tmp_path, step, {"weights": np.ones(6)})
    assert sorted(x.name for x in tmp_path.iterdir()) == ["1", "2"]
    np.testing.assert_equal(checkpoints.restore(tmp_path), TREE)
