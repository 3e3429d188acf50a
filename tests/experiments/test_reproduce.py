import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from experiments import reproduce
from experiments.reproduction import fitting, jobs, parts, schedule
from experiments.reproduction.clock import Clock
from experiments.support import options
from tests.helpers import SAMPLES, as_flags, finish, start, tiny_settings
from ulda_jax import Config

ORDER = ["check", "mini", "step", "omniglot", "same_operators", "long", "teacher", "distilled"]


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Runs the command on a pretended GPU, with stand-ins. Gives its status and what it started."""
    stand_in = [sys.executable, "-S", str(Path(__file__).with_name("stand_in.py"))]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "command_line", lambda *x: [*stand_in, *x])
    monkeypatch.setattr("experiments.reproduction.clock._POLL_SECONDS", 0.01)
    left = Clock.left.fget
    time_is_up = Path("time_is_up")
    monkeypatch.setattr(Clock, "left", property(lambda x: 0 if time_is_up.exists() else left(x)))

    def call(*flags, platform="gpu", **script):
        monkeypatch.setattr(reproduce, "find_device", lambda *_: (platform, "1 × Device"))
        Path("script.json").write_text(json.dumps(script))
        Path("calls.jsonl").write_text("")
        time_is_up.unlink(missing_ok=True)
        status = reproduce.command(["--workdir=out", *flags])
        return status, list(map(json.loads, Path("calls.jsonl").read_text().splitlines()))

    return call


def names(calls):
    return [x["part"] for x in calls]


def text():
    return Path("out/table.md").read_text("utf-8")


def row(part):
    return next(line for line in text().splitlines() if line.startswith(f"| {part} "))


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_an_accelerator_runs_every_recipe_in_full_and_in_order_once(call):
    status, calls = call()
    assert (status, names(calls)) == (0, ORDER)
    assert calls[1] == {
        "part": "mini",
        "flagfile": "mini.flags",
        "precision": "bfloat16",
        "workdir": str(Path.cwd() / "out/mini"),
    }
    assert calls[-1]["teacher"] == calls[-2]["workdir"]
    assert "data" not in calls[0]
    for shown in ("done", "4,000", "171", "test: (5,1) 40.25 ± 0.30", "40.63"):
        assert shown in row("mini")
    assert "33.00, and different ones 40.25: +7.25 points" in text()
    assert "|---|---|\n| Loss | ok |\n\nWarning: No PyTorch." in text()
    assert "shortened" not in text()
    assert "noise" not in text()
    assert call() == (0, [])


def test_it_goes_on_after_a_failure_and_later_tries_that_part_last(call):
    status, calls = call(check="fail", mini="fail", long="crash", teacher="fail")
    assert (status, names(calls)) == (1, ORDER[:-1])
    assert calls[2]["data"] == "glyphs"  # the step is timed without miniImageNet
    assert "- `mini`: Cannot find the data." in text()
    assert "- `long`: It was ended by SIGKILL." in text()
    assert "- `distilled`: It needs the part teacher" in text()
    assert text().count("| Loss | ok |") == 2  # a failed check still shows its rows
    assert "central claim" not in text()
    progress = json.loads(Path("out/progress.json").read_text())
    progress["parts"]["omniglot"]["state"] = "running"  # as after a kill
    Path("out/progress.json").write_text(json.dumps(progress))
    status, calls = call("--data_dir=found")
    assert (status, names(calls)) == (0, ["omniglot", "check", "mini", *ORDER[-3:]])
    assert "Cannot find" not in text()


@pytest.mark.parametrize(("act", "status"), [("outlast", 0), ("interrupt", 143)])
def test_the_end_of_the_time_or_a_signal_lets_the_run_save_and_the_next_call_resumes(
    act, status, call
):
    ended, calls = call(mini=act)
    assert (ended, names(calls)) == (status, ["check", "mini"])
    assert Path("out/mini/saved").exists()
    assert not is_alive(Path("out/mini/worker").read_text())
    assert "stopped" in row("mini")
    assert "at step 625. Best on validation so far: 31.50" in row("mini")
    assert "not run" in row("omniglot")
    assert names(call()[1]) == ORDER[1:]


def test_a_check_that_takes_a_whole_call_does_not_hold_up_the_next(call):
    assert names(call("--parts=check,mini", check="outlast")[1]) == ["check"]
    assert "needs more minutes" in text()
    assert names(call("--parts=check,mini")[1]) == ["mini", "check"]


def test_a_part_that_hangs_is_given_up(call, monkeypatch):
    hung = Path("out/mini/worker")
    silence = property(lambda job: 999 * (hung.exists() and job._log.stem == "mini"))
    monkeypatch.setattr(schedule.Job, "silent_seconds", silence)
    assert call("--parts=omniglot,mini", mini="hang")[0] == 1
    assert "- `mini`: It printed nothing for 6 minutes." in text()
    assert "done" in row("omniglot")


def test_a_recipe_that_would_not_end_starts_again_with_fewer_epochs(call, monkeypatch):
    monkeypatch.setattr(fitting, "WATCHED_SECONDS", 1.0)
    asked = []
    monkeypatch.setattr(fitting, "fewer_epochs", lambda *x: asked.append(x) or 7)
    status, calls = call("--parts=long,teacher", long="slow")
    assert (status, [x.get("epochs") for x in calls]) == (0, [None, "7", None])
    assert "done, shortened to 7 epochs" in row("long")
    assert not Path("out/long/metrics.jsonl").exists()
    [(*_, share, left)] = asked
    assert share / left == pytest.approx(2 / 7, abs=0.05)


def test_fewer_epochs_fill_the_share_with_the_larger_views_counted():
    config = Config(epochs=40, episodes_per_epoch=1600, view_size=32, final_view_size=64)
    # 30 epochs of 10 seconds and 10 of 40 take 700 seconds, and closing 25 more.
    assert fitting.fewer_epochs(config, 0, 0.1, share=730, left=730) == 0
    assert fitting.fewer_epochs(config, 0, 0.1, share=680, left=900) == 0  # a small overrun
    assert fitting.fewer_epochs(config, 0, 0.1, share=680, left=680) == 36
    assert fitting.fewer_epochs(config, 0, 0.1, share=401, left=900) == 20
    assert fitting.fewer_epochs(config, 0, 0.1, share=30, left=30) == 0  # nothing would fit


def test_by_default_no_part_starts_until_the_one_before_has_ended(call, monkeypatch):
    started, others_running = [], []

    def job(*arguments):
        others_running.extend(x for x in started if x.status is None)
        started.append(jobs.Job(*arguments))
        return started[-1]

    monkeypatch.setattr(schedule, "Job", job)
    assert names(call()[1]) == ORDER
    assert (len(started), others_running) == (len(ORDER), [])


def test_the_workers_of_a_part_that_has_crashed_are_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_SEARCH_SECONDS", 0)
    script = "import subprocess as s; print(s.Popen(['sleep', '300']).pid); s.time.sleep(300)"
    job = jobs.Job([sys.executable, "-S", "-c", script], tmp_path / "log")
    Clock(1).wait(lambda: job.output.endswith("\n"))
    assert job.status is None
    job._process.kill()
    job._process.wait()
    worker = job.output.strip()
    assert is_alive(worker)
    job.stop()
    Clock(1).wait(lambda: not is_alive(worker), most=10)
    assert not is_alive(worker)


@pytest.mark.parametrize("part", parts.PARTS, ids=ORDER)
def test_no_recipe_compiles_a_second_step_for_the_end_of_its_epochs(part):
    assert options.recipe(part.recipe).steps_per_epoch % 25 == 0


def test_a_cpu_is_shortened_and_never_passes_for_an_accelerator(call, capsys):
    _, [only] = call("--parts=mini", "--seed=3", platform="cpu")
    assert (only["epochs"], only["eval_split"], only["seed"]) == ("1", "val", "3")
    assert "every part is shortened" in capsys.readouterr().out
    assert "done, shortened" in row("mini")
    assert "40.63" not in text()
    before = text()
    for flags, platform in [(["--seed=3"], "gpu"), ([], "cpu")]:
        assert call(*flags, platform=platform) == (1, [])
        assert "was begun on a cpu with --seed=3" in capsys.readouterr().err
    assert text() == before


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--parts=mimi", "no part 'mimi'"),
        ("--minutes=0", "1 or more"),
        ("--flagfile=mini.flags", "no --flagfile"),
        ("--ways=1", "ways must be 2"),
        ("--workdir=gs://bucket/x", "not in a bucket"),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(flag, cause, call, capsys):
    assert call(flag) == (1, [])
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_progress_of_version_1_resumes_and_a_damaged_file_is_named(call, capsys):
    Path("out").mkdir()
    shutil.copy(SAMPLES / "reproduce_v1.json", "out/progress.json")
    _, calls = call("--parts=check,long")
    assert [(x["part"], x["epochs"]) for x in calls] == [("long", "12")]
    Path("out/progress.json").write_text("[]")
    assert call() == (1, [])
    assert "progress.json is damaged" in capsys.readouterr().err


def tiny(data):
    return tiny_settings(data, eval_ways=(5,), episodes_per_epoch=8)


@pytest.mark.slow
def test_every_part_runs_on_a_cpu(benchmark_folder, tmp_path):
    # A teacher's run must open by itself, so its backbone is one of ours.
    settings = tiny(benchmark_folder) | {
        "backbone": "plain16",
        "epochs": 1,
        "ways": 5,
        "queries": 2,
    }
    flags = as_flags(**settings, workdir=tmp_path / "out", minutes=60)
    process = start("reproduce", flags, {"JAX_PLATFORMS": "cpu"})
    output, _ = process.communicate(timeout=61 * 60)
    assert process.returncode == 0, output
    table = (tmp_path / "out/table.md").read_text("utf-8")
    assert table in output
    assert table.count("done, shortened") == len(ORDER)
    for shown in ("every part is shortened", "central claim", "| ulda_jax ", "| ok"):
        assert shown in table
    for part in set(ORDER) - {"check", "step"}:
        result = json.loads((tmp_path / "out" / part / "results.json").read_text())["results"][0]
        assert f"(5,1) {result['accuracy']:.2f}" in table
    assert finish(start("reproduce", flags)).count("running") == 0
