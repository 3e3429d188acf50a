"""The parts of the reproduction, in order, and the settings that each runs with."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from experiments.support import options
from ulda_jax import Config

Settings = Mapping[str, Any]


class Part(NamedTuple):
    name: str
    recipe: str
    published: str = ""
    settings: Settings = MappingProxyType({})  # what sets it apart from its recipe
    benchmark: tuple[str, ...] = ()  # that command's flags, for a part that does not train
    teacher: str = ""  # the part that it learns from
    weight: int = 0  # its share of the time, if it may be shortened to fit


_TIMING = ("--torch_compile", "--nostart_up", "--rounds=3")
PARTS = (
    Part("check", "mini.flags", benchmark=("--check",)),
    Part("mini", "mini.flags", "40.63, 56.18, 64.31, 66.43"),
    Part("step", "mini.flags", benchmark=_TIMING),
    Part("omniglot", "omniglot.flags", "91.00, 98.14, 78.05, 94.08"),
    # The other side of the paper's claim is `mini`, whose support and query differ.
    Part(
        "same_operators",
        "mini.flags",
        "32.58, 44.40",
        {"support_augment": ("ta",), "query_augment": ("ta",), "eval_shots": (1, 5)},
    ),
    Part("long", "mini_long.flags", weight=2),
    Part("teacher", "mini_teacher.flags", weight=5),
    Part("distilled", "mini_distilled.flags", teacher="teacher", weight=2),
)

ON_AN_ACCELERATOR = {"precision": "bfloat16"}
ON_A_CPU = {
    "image_size": 28,
    "crop_padding": 3,
    "view_size": 0,
    "final_view_size": 0,
    "epochs": 1,
    "episodes_per_epoch": 100,
    "episodes_per_step": 2,
    "val_episodes": 0,
    "eval_split": "val",
    "eval_shots": (1, 5),
    "eval_episodes": 200,
}


def settings_of(part: Part, platform: str, typed: Settings, workdir: Path) -> dict[str, Any]:
    """What is laid over the part's recipe. `typed` is the user's, for every part."""
    settings = {**(ON_A_CPU if platform == "cpu" else ON_AN_ACCELERATOR), **typed, **part.settings}
    return settings | ({"teacher": str(workdir / part.teacher)} if part.teacher else {})


def config_of(part: Part, settings: Settings) -> Config:
    return replace(options.recipe(part.recipe), **settings)


def as_flags(settings: Settings) -> list[str]:
    return [
        f"--{name}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"
        for name, value in settings.items()
    ]
