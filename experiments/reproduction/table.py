"""`table.md`: what each part gave, beside what was published."""

import json
from pathlib import Path
from typing import Any

from experiments.reproduction.parts import ON_A_CPU, ON_AN_ACCELERATOR, PARTS, Part, as_flags
from experiments.reproduction.progress import Progress, logged_steps
from experiments.support.display import table
from ulda_jax.images import counted

_UNDER = {
    "check": "The device's check",
    "step": "The step of mini.flags\n\nOur compiled step may have come from the cache.",
}


def state_of(part: Part, progress: Progress) -> str:
    outcome = progress.of(part.name)
    if outcome.epochs:
        return f"{outcome.state}, shortened to {counted(outcome.epochs, 'epoch')}"
    shortened = progress.platform == "cpu" and outcome.state == "done"
    return "done, shortened" if shortened else outcome.state


def _results(name: str, workdir: Path, progress: Progress) -> dict[str, Any]:
    path = workdir / name / "results.json"
    done = progress.of(name).state == "done" and path.exists()
    return json.loads(path.read_bytes()) if done else {}


def _row(part: Part, workdir: Path, progress: Progress) -> dict[str, str]:
    outcome, summary = progress.of(part.name), _results(part.name, workdir, progress)
    row = {"Part": part.name, "Recipe": part.recipe, "State": state_of(part, progress)}
    row["Minutes"] = f"{outcome.seconds / 60:.1f}" if outcome.seconds else ""
    row |= dict.fromkeys(["Views", "Training (s)", "Accuracy (%), as (ways,shots)"], "")
    accuracy = ""
    if summary:
        row["Views"] = f"{summary['images_seen']:,}"
        row["Training (s)"] = f"{summary['training_seconds']:.0f}"
        accuracy = f"{summary['split']}: " + ", ".join(
            f"({x['ways']},{x['shots']}) {x['accuracy']:.2f} ± {x['ci95']:.2f}"
            for x in summary["results"]
        )
    elif outcome.state in ("stopped", "failed") and (rows := logged_steps(workdir / part.name)):
        accuracy = f"Unfinished, at step {rows[-1]['step']:,}"
        if scored := [x for x in rows if "val_accuracy" in x]:
            best = max(scored, key=lambda x: x["val_accuracy"])
            task = f"({best['val_ways']},1) " if "val_ways" in best else ""
            accuracy += f". Best on validation so far: {task}{best['val_accuracy']:.2f}"
    published = "" if progress.platform == "cpu" else part.published
    return row | {"Accuracy (%), as (ways,shots)": accuracy, "Published": published}


def _claim(workdir: Path, progress: Progress) -> list[str]:
    same, different = (
        {
            (x["ways"], x["shots"]): x["accuracy"]
            for x in _results(name, workdir, progress).get("results", [])
        }.get((5, 1))
        for name in ("same_operators", "mini")
    )
    if same is None or different is None:
        return []
    text = (
        f"At (5,1), the same operators on both sides give {same:.2f}, and different ones "
        f"{different:.2f}: {different - same:+.2f} points. The paper has 32.58 and 39.64: +7.06."
    )
    if progress.platform == "cpu":
        text += " Runs this short do not test the claim."
    return ["## The paper's central claim", text]


def markdown(workdir: Path, progress: Progress) -> str:
    outcomes = {part.name: progress.of(part.name) for part in PARTS}
    devices = " and ".join(sorted({x.device for x in outcomes.values()} - {""}))
    blocks = [f"# The reproduction{' on ' * bool(devices)}{devices}"]
    if progress.platform == "cpu":
        blocks.append(
            "**There is no accelerator, so every part is shortened.** These figures show that the "
            "parts run, and cannot be compared with published ones."
        )
    ours = as_flags(ON_A_CPU if progress.platform == "cpu" else ON_AN_ACCELERATOR)
    flags = {flag.partition("=")[0]: flag for flag in (*ours, *progress.flags)}
    blocks.append(f"Every recipe is changed by `{' '.join(flags.values())}`.")
    blocks.append(table(_row(part, workdir, progress) for part in PARTS))
    if notes := [f"- `{name}`: {x.note}" for name, x in outcomes.items() if x.note]:
        blocks.append("\n".join(notes))
    if any(x.state != "done" for x in outcomes.values()):
        blocks.append("The same command again goes on with what is not done. Logs are in `logs/`.")
    blocks += _claim(workdir, progress)
    for name, heading in _UNDER.items():
        if lines := outcomes[name].report.splitlines():
            rows = "\n".join(x for x in lines if x.startswith("|"))
            blocks += [f"## {heading}", rows, *(x for x in lines if not x.startswith("|"))]
    return "\n\n".join(filter(None, blocks)) + "\n"
