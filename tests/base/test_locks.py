"""A lock keeps others out, and a killed holder's is freed: with flock, without, and in a bucket."""

import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import ROOT
from ulda_jax import UldaError
from ulda_jax._base import locks
from ulda_jax.files import as_path, locked

KILLED = """
import fcntl, os, socket, sys
socket.gethostname = lambda: "another-node"
def refuse(*_): raise OSError(int(sys.argv[2]), "no flock here")
if int(sys.argv[2]): fcntl.flock = refuse
from ulda_jax._base import files, locks
locks.LEASE_SECONDS = 2.0
with locks.locked(files.as_path(sys.argv[1])):
    os._exit(9)
"""


@pytest.fixture(
    params=["flock", errno.ENOSYS, pytest.param(errno.ENOLCK, marks=pytest.mark.slow), "bucket"]
)
def lock(request, tmp_path, monkeypatch):
    """The lock's path, and the error that flock gives there."""

    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(locks, "LEASE_SECONDS", 2.0)
    if request.param == "bucket":
        request.getfixturevalue("bucket")
        return as_path("gs://bucket/run/.lock"), 0
    if request.param == "flock":
        return tmp_path / "run/.lock", 0
    monkeypatch.setattr(fcntl, "flock", refuse)
    return tmp_path / "run/.lock", request.param


def take(path):
    with locked(path, "Busy.") as check:
        check()
    return True


def test_a_holder_keeps_others_out_until_it_lets_go(lock):
    with locked(lock[0]) as check, ThreadPoolExecutor(1) as other:
        with pytest.raises(UldaError, match="Busy"):
            other.submit(take, lock[0]).result()
        check()
    assert take(lock[0])


def test_a_killed_holders_lock_is_freed(lock):
    killed = subprocess.run([sys.executable, "-c", KILLED, *map(str, lock)], cwd=ROOT)
    assert killed.returncode == 9
    assert list(lock[0].parent.glob(".lock*"))
    assert take(lock[0])
