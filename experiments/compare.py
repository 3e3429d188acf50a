"""Compare models and heads on your labels, with intervals.

ulda compare --images=photos --labels=labels.csv
ulda compare --images=photos --labels=labels.csv --model=default --model=runs/mine
"""

from pathlib import Path
from typing import Any

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars, table
from experiments.support.flagfiles import Given
from ulda_jax import compare, load_model
from ulda_jax.images import FLAG_HELP
from ulda_jax.labelling import Comparison
from ulda_jax.store import DEFAULT_MODELS, AnyModel

DEFAULT = "default"
RESNET = "timm/resnet18.a1_in1k"
USUAL = (DEFAULT, RESNET, f"{DEFAULT}+{RESNET}")


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "images", None, "A folder, or a zip or tar archive.")
    options.define_labels(values)
    text = (
        f"Whatever predict takes as --model, or {DEFAULT}. A+B joins two, and MODEL@SIZE sets the "
        f"size. Default: {', '.join(USUAL)}."
    )
    options.define_repeated(values, "model", text)
    options.define(values, "head", ("auto", "cosine"), "The heads to try on each model.")
    options.define(values, "backbone", "", "module:factory, if a model has a backbone of your own.")
    options.define(values, "pixel_range", "", FLAG_HELP["pixel_range"])
    options.define(values, "bands", (), FLAG_HELP["bands"], int)
    options.define(values, "pad", False, FLAG_HELP["pad"])


def run(values: flags.FlagValues, _: Given) -> None:
    models = {name: _load(name, values) for name in values.model or USUAL}
    settings: dict[str, Any] = {"heads": values.head, "progress": Bars()}
    settings |= options.project_options(values)
    found = compare(models, values.labels, values.images, **settings)
    rows = (
        {
            "Model": model,
            "Head": head,
            "Held-out score (%)": f"{accuracy.value:.0f}",
            "95% interval": f"{accuracy.low:.0f} to {accuracy.high:.0f}",
            "Against the first": "worse" if worse else "cannot tell" if place else "",
        }
        for place, (model, head, accuracy, worse) in enumerate(found.standings)
    )
    print(f"\n{table(rows)}\n")
    print("\n".join(_verdict(found)))


def _sources(name: str) -> list[str]:
    return [name] if Path(name).expanduser().exists() else name.split("+")


def _load(name: str, values: flags.FlagValues) -> AnyModel:
    first, *rest = (x for s in _sources(name) for x in (DEFAULT_MODELS if s == DEFAULT else [s]))
    return load_model(
        first,
        backbone=values.backbone,
        combine=rest,
        pixel_range=values.pixel_range,
        bands=values.bands,
        pad=values.pad,
    )


def _verdict(found: Comparison) -> list[str]:
    first, *others = found.standings
    level = [standing for standing in others if not standing.worse]
    lines = [
        f"Each of {found.held_out:,} labels was predicted by a fit without it, its near-duplicates "
        "or its group.\nThe score is the mean of the classes' recalls. It ranks the candidates, "
        "but only an audit gives the accuracy on your folder."
    ]
    if found.untested:
        lines.append(f"Not measured, having one label or group each: {', '.join(found.untested)}.")
    if level:
        lines.append(
            f"The labels are too few to tell the first from {len(level)} of the {len(others)} "
            "others. Keep what you use now unless it is marked worse, or label more."
        )
    elif others:
        lines.append(f"{first.model} with the head {first.head} is better than all the others.")
    return lines


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
