"""Takes the place of `train` and `benchmark` in the tests of `reproduce`'s schedule.

It notes each call in `calls.jsonl`, and acts as `script.json` says for its part.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def main(command, *arguments):
    flags = dict(x.removeprefix("--").partition("=")[::2] for x in arguments)
    run = Path(flags.get("workdir", "check" if "check" in flags else "step"))
    act = json.loads(Path("script.json").read_text()).get(run.name)
    with Path("calls.jsonl").open("a") as file:
        file.write(json.dumps({"part": run.name, **flags}) + "\n")
    if command == "benchmark":
        print("noise\n| Check | Verdict |\n|---|---|\n| Loss | ok |\nWarning: No PyTorch.")
        if act == "outlast":
            Path("time_is_up").touch()
            time.sleep(300)
        sys.exit(act == "fail")
    if act == "fail":
        sys.exit("Error: Cannot find the data.")
    if act == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    run.mkdir(exist_ok=True)
    if act == "slow" and "epochs" not in flags:
        for step in range(1, 10_000):
            with (run / "metrics.jsonl").open("a") as file:
                file.write(json.dumps({"step": step}) + "\n")
            time.sleep(0.02)
    if act in ("hang", "outlast", "interrupt"):
        (run / "metrics.jsonl").write_text('{"step": 625, "val_accuracy": 31.5}\n{"st')
        signal.signal(signal.SIGTERM, lambda *_: ((run / "saved").touch(), sys.exit(143)))
        worker = "import time; time.sleep(300)"
        (run / "worker").write_text(str(subprocess.Popen([sys.executable, "-c", worker]).pid))
        if act == "interrupt":
            os.kill(os.getppid(), signal.SIGTERM)
        if act == "outlast":
            Path("time_is_up").touch()
        time.sleep(300)
    accuracy = 33.0 if flags.get("support_augment") == "ta" else 40.25
    results = [{"ways": 5, "shots": 1, "accuracy": accuracy, "ci95": 0.3}]
    summary = {"results": results, "split": "test", "images_seen": 4000, "training_seconds": 171.2}
    (run / "results.json").write_text(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
