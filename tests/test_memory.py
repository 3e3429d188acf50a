"""Following a process's memory."""

import platform
import subprocess
import sys
import threading

import pytest

from experiments.support import runtime
from tests.helpers import ROOT
from ulda_jax import memory


def test_the_peak_of_another_process_outlasts_its_memory():
    script = "import time; x = b'1' * 300_000_000; time.sleep(0.5); del x; time.sleep(0.2)"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        watch = memory.MemoryWatch(process.pid)
    watch.close()
    assert 300e6 < watch.peak < 350e6


def test_a_command_that_does_not_train_watches_nothing(monkeypatch):
    monkeypatch.setattr(runtime.ctypes, "CDLL", lambda _: type("C", (), {"mallopt": max}))
    before = threading.active_count()
    runtime.keep_freed_memory()
    assert threading.active_count() == before


TRIMMED = """
import time, psutil
from ulda_jax import memory
memory._NEVER_TRIMMED = 100_000_000
resident = lambda: psutil.Process().memory_info().rss
freed = b"1" * 200_000_000
del freed
assert resident() > 200e6
memory.MemoryWatch(trim=True)
while resident() > 100e6:
    time.sleep(0.01)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_trimming_gives_back_what_glibc_was_told_to_keep():
    env = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": f"{2**40}", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", TRIMMED], env=env, check=True, timeout=60)
