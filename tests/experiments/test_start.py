"""The `ulda` script, and what starting or importing a command does to its process."""

import os
import signal
import subprocess
import sys

import pytest

import ulda_jax
from experiments import train
from experiments.support import start
from tests.helpers import ROOT, as_flags, tiny_settings

# As pip writes it, with the checkout where site-packages would be.
SCRIPT = f"""
import sys
sys.path.append({str(ROOT)!r})
from ulda_jax._launcher import main
if __name__ == "__main__":
    sys.exit(main())
"""
OWN = """
import multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
from experiments.support import start
from tests.helpers import Tiny

def net(**options):
    return Tiny(**options)

with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
    assert worker.submit(start.is_command, "experiments.embed").result()
subprocess.run([sys.executable, "-m", "experiments.support.start"], check=True)
"""


@pytest.fixture
def ulda(tmp_path):
    """Runs it in a project that has an `experiments` package, which is also on PYTHONPATH."""
    (tmp_path / "ulda").write_text(SCRIPT)
    (own := tmp_path / "project/experiments").mkdir(parents=True)
    for name in ("__init__.py", "train.py", "support.py"):
        (own / name).write_text("raise SystemExit('the wrong package')")

    def run(*arguments, on_path=own.parent):
        command = [sys.executable, tmp_path / "ulda", *arguments]
        environment = os.environ | {"PYTHONPATH": str(on_path)}
        return subprocess.run(
            command, cwd=own.parent, env=environment, capture_output=True, text=True
        )

    return run


def test_it_lists_the_commands_and_gives_the_version(ulda, capsys):
    listed = [line.split()[0] for line in ulda("--help").stdout.splitlines() if line[:2] == "  "]
    assert listed == list(start.commands())
    assert {"train", "predict", "label"} < set(listed)
    assert train.command(["--version"]) == 0
    assert (
        ulda("--version").stdout == capsys.readouterr().out == f"ulda_jax {ulda_jax.__version__}\n"
    )
    misspelt = ulda("trian")
    assert (misspelt.returncode, "Did you mean train?" in misspelt.stderr) == (1, True)


@pytest.mark.slow
def test_it_trains_beside_a_users_experiments_with_their_own_parts(
    ulda, benchmark_folder, tmp_path
):
    (tmp_path / "project/mine.py").write_text(OWN)
    (tmp_path / "project/experiments/heads.py").write_text("from ulda_jax.heads import cosine")
    own = {"backbone": "mine:net", "head": "experiments.heads:cosine", "epochs": 1}
    ended = ulda("train", *as_flags(**tiny_settings(benchmark_folder, **own)), on_path="")
    assert ended.returncode == 0, ended.stderr
    assert (tmp_path / "project/runs/default/results.json").exists()


def test_importing_a_command_changes_nothing(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text("print('once')")
    (tmp_path / "tool/__init__.py").write_text(
        "import gc, os, signal, sys\n"
        "look = lambda: (gc.get_threshold(), signal.getsignal(2), os.getenv('GLIBC_TUNABLES'))\n"
        "before = look()\n"
        "import experiments.train, ulda_jax._launcher.experiments\n"
        "assert look() == before\n"
    )
    environment = {k: x for k, x in os.environ.items() if k != "GLIBC_TUNABLES"}
    environment["PYTHONPATH"] = str(ROOT)
    command = [sys.executable, "-m", "tool", "experiments.train"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "once\n"


@pytest.mark.parametrize("name", ["train", "embed"])
def test_ctrl_c_during_the_imports_prints_nothing(name):
    process = subprocess.Popen(
        [sys.executable, "-X", "importtime", "-m", f"experiments.{name}", "--help"],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stderr if "numpy" in line)
    process.send_signal(signal.SIGINT)
    assert all(
        line.startswith("import time:") for line in process.communicate()[1].splitlines()[1:]
    )
    assert process.returncode == 130
