"""Reproduce the paper on an accelerator, in a set time. The same command again resumes.

ulda reproduce --minutes=25 --workdir=runs/reproduce

It checks the device, trains and times the paper's recipes, tests its central claim, and trains our
three larger recipes. It rewrites table.md after each part. On a CPU every part is shortened.
Any training flag changes every recipe, as --precision=float32 does.

The paper's recipes are never shortened on an accelerator. Each part is a process, with its output
in logs/. If one fails, or prints nothing for six minutes, the table gives the cause and the next
starts. The exit status is then 1, and the next call tries that part last. A folder that was begun
on a CPU, or with other flags, is refused on an accelerator.
"""

from absl import flags

from experiments.reproduction import table
from experiments.reproduction.clock import Clock
from experiments.reproduction.parts import PARTS, Part, config_of
from experiments.reproduction.progress import open_progress
from experiments.reproduction.schedule import Schedule, find_device
from experiments.support import options
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import UldaError
from ulda_jax.files import as_path, in_bucket, locked, write_text

_NAMES = tuple(part.name for part in PARTS)


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "workdir", "runs/reproduce", "The folder for table.md and the runs.")
    options.define(values, "parts", _NAMES, "The parts to run. They keep this order.")
    text = "Shorten the last three recipes if they would not end in time. Otherwise they stop."
    options.define(values, "fit", True, text)
    options.define_config(values)
    del values.minutes
    options.define(values, "minutes", 25.0, "The longest that this call may take.")


def run(values: flags.FlagValues, given: Given) -> int:
    typed = options.typed_settings(values, given)
    typed.pop("minutes", None)
    if given.files:
        raise UldaError("The recipes are fixed, so there is no --flagfile. Give single flags.")
    if unknown := set(values.parts) - set(_NAMES):
        raise UldaError(f"There is no part '{min(unknown)}'. Choose from {', '.join(_NAMES)}.")
    if not values.minutes >= 1:
        raise UldaError("--minutes must be 1 or more.")
    if in_bucket(values.workdir):
        raise UldaError("--workdir must be a folder on this machine, not in a bucket.")
    parts = [part for part in PARTS if part.name in values.parts]
    for part in parts:
        config_of(part, typed)  # refuses a value that is out of range
    workdir, clock = as_path(values.workdir).absolute(), Clock(values.minutes)
    busy = f"Another reproduction is using {workdir}. Wait for it, or choose another workdir."
    with locked(workdir / ".lock", busy), clock.catching_signals():
        platform, device = find_device(workdir, clock)
        progress = open_progress(workdir, platform, typed)
        shortened = " There is no accelerator, so every part is shortened." * (platform == "cpu")
        print(f"Reproducing on {device}.{shortened}", flush=True)

        def save() -> None:
            progress.save(workdir)
            write_text(workdir / "table.md", table.markdown(workdir, progress))

        def report(part: Part) -> None:
            save()
            news = f"{table.state_of(part, progress)}. {progress.of(part.name).note}".strip()
            print(f"[{clock.left / 60:4.1f} minutes left] {part.name}: {news}", flush=True)

        Schedule(parts, workdir, typed, device, progress, clock, report, values.fit).run()
        save()
    print(f"\n{table.markdown(workdir, progress)}\nThis is in {workdir / 'table.md'}.")
    if clock.signal:
        return 128 + clock.signal
    return int(any(progress.of(part.name).state == "failed" for part in parts))


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
