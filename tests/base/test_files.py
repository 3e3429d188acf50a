import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from tests.helpers import ROOT
from ulda_jax.files import atomic, cache_dir, write_text

KILLED = """
import os, sys
from ulda_jax._base.files import as_path, atomic
with atomic(as_path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


def test_the_next_write_removes_drafts_that_were_left_and_no_other_file(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a.csv"], cwd=ROOT)
    assert len(list(tmp_path.glob(".draft-*"))) == 1
    old, mine = tmp_path / ".draft-0123456789ab.csv", tmp_path / ".draft-notes.txt"
    elsewhere = tmp_path / ".draft-0123456789ab-ff-999999999.csv"  # another machine is writing it
    for file in (old, mine, elsewhere):
        file.touch()
    for file in (old, mine):
        os.utime(file, (0, 0))
    with atomic(tmp_path / "b.csv") as draft:
        draft.write_text("b")
        write_text(tmp_path / "c.csv", "c")
    assert {x.name for x in tmp_path.iterdir()} == {"b.csv", "c.csv", mine.name, elsewhere.name}


def test_the_cache_is_the_platforms_unless_another_is_chosen(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/scratch")
    assert cache_dir("features") == Path("/scratch/ulda_jax/features")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_dir("features").is_relative_to(platformdirs.user_cache_path())
