"""Every setting of a training run. The defaults are the paper's miniImageNet recipe."""

import dataclasses
import math
import os
from dataclasses import dataclass
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.images.preprocessing import AUTO, FLAG_HELP, Preprocessing


def _setting(default: Any, text: str, **rules: Any) -> Any:
    """`rules` may give `least`, `most`, `choices`, and `free` if a resumed run may change it."""
    return dataclasses.field(default=default, metadata={"help": text, **rules})


@dataclass(frozen=True, kw_only=True)
class Config:
    """Every setting of a training run, for `train`. Each field is also a flag of that command.

    A part is named by one of ours, or as `module:factory` for one of your own. Either may be
    followed by settings whose values are literals: `svm(cost=1)`, `mine:sinkhorn(rate=5)`.
    """

    data: str = _setting(
        "", "glyphs, omniglot, mini_imagenet, tiered_imagenet, a path, or tfds:NAME.", free=True
    )
    data_dir: str = _setting("", "Where names are looked up. Default: $ULDA_DATA_DIR.", free=True)
    labels: str = _setting("", "A few labels for a folder, only to report progress.", free=True)
    image_size: int = _setting(84, "Images are stretched to this square.", least=8, most=1024)
    channels: int = _setting(3, "1 for grey, 3 for colour.", choices=(1, 3))
    invert: bool = _setting(False, "Negate images, so that dark ink on white is white on black.")
    pixel_range: str = _setting(AUTO, FLAG_HELP["pixel_range"])
    bands: tuple[int, ...] = _setting((), FLAG_HELP["bands"])
    pad: bool = _setting(False, FLAG_HELP["pad"])

    sampler: str = _setting(
        "pretext", "pretext, labelled (uses training labels), clustered, reclustered or unrelated."
    )
    ways: int = _setting(5, "Classes in a training episode.", least=2)
    shots: int = _setting(1, "Support views a class.", least=1)
    queries: int = _setting(4, "Query views a class.", least=1)
    neighbours: int = _setting(
        0, "From the second epoch, a view may be of one of this many nearest images.", least=0
    )
    cluster_model: str = _setting("", "The model whose features the clustered sampler groups.")
    clusters: int = _setting(500, "k of k-means, for samplers and cluster_matching.", least=2)
    partitions: int = _setting(10, "How many clusterings the sampler draws from.", least=1)

    support_augment: tuple[str, ...] = _setting(("aa", "tim_sub"), "Operators for the support.")
    query_augment: tuple[str, ...] = _setting(("ta", "r", "tim_add"), "Operators for the query.")
    view_size: int = _setting(
        0, "The side of training views. Default: image_size.", least=0, most=1024
    )
    final_view_size: int = _setting(
        0, "Smaller views grow to this side for the last quarter of the epochs.", least=0, most=1024
    )
    crop_padding: int = _setting(8, "Pixels of padding for crop and ta.", least=0)
    min_crop_area: float = _setting(
        0.3, "The least share of an image that resized_crop takes.", least=0.001, most=1
    )
    max_crop_area: float = _setting(1.0, "The greatest share.", least=0.001, most=1)
    tim_add_alpha: float = _setting(0.6, "α of tim_add's Beta distribution.", least=0.01)
    tim_sub_alpha: float = _setting(0.8, "α of tim_sub's Beta distribution.", least=0.01)

    backbone: str = _setting("", "The network. Default: that of init, or else conv4.")
    init: str = _setting("", "Start from this model: a run folder, a file or timm/NAME.")
    head: str = _setting("prototypes", "The classifier fitted to each episode's support.")
    objective: str = _setting(
        "episodic",
        "episodic, many_way, simclr, byol, unisiam, beclr, distil, maml, maml_plus, deepcluster or "
        "acai. Any part takes settings: byol(momentum=0.9).",
    )
    teacher: str = _setting("", "The model that distil learns from. Default: a moving average.")
    initial_scale: float = _setting(1.0, "Where the learned scale of the logits starts.", least=0)
    rotation_weight: float = _setting(1.0, "γ, used when the query has r.", least=0)
    rotation_classifier: str = _setting(
        "linear", "release is the authors' larger one, for Conv4.", choices=("linear", "release")
    )
    inner_steps: int = _setting(5, "Steps on the support in maml's training.", least=1)
    inner_rate: float = _setting(0.1, "Their learning rate, and finetune's.", least=0)

    seed: int = _setting(0, "Decides the first weights and every episode.", least=0, most=2**31 - 1)
    epochs: int = _setting(
        60, "0 scores the untrained network. A finished run may be given more.", least=0
    )
    episodes_per_epoch: int = _setting(10_000, "Rounded up to whole steps.", least=1)
    minutes: float = _setting(
        0.0, "Choose epochs and their length so that the run takes about this long.", least=0
    )
    episodes_per_step: int = _setting(16, "Sharded over all devices.", least=1)
    optimizer: str = _setting(
        "adam",
        "sgd has Nesterov momentum 0.9. muon orthogonalises each kernel's step.",
        choices=("adam", "sgd", "muon"),
    )
    learning_rate: float = _setting(1e-3, "The rate at its highest.", least=0)
    weight_decay: float = _setting(0.0, "The L2 penalty.", least=0)
    decoupled_decay: float = _setting(
        0.0, "Each step shrinks the kernels by this times the rate, as in AdamW.", least=0
    )
    schedule: str = _setting("stepped", "How the rate decays.", choices=("stepped", "cosine"))
    precision: str = _setting("float32", "What to compute in.", choices=("float32", "bfloat16"))
    conv4_variant: str = _setting(
        "auto",
        "How Conv4 is computed. On an accelerator, auto picks by a short trial.",
        choices=("auto", "stock", "pool_first", "patch_moments"),
        free=True,
    )
    clean_statistics: bool = _setting(
        False, "Give the model batch norm's statistics of whole training images, not of views."
    )

    val_episodes: int = _setting(1000, "Episodes that validate each epoch; 0 for none.", least=0)
    val_ways: int = _setting(
        20,
        "Their classes, at most. Fewer cannot tell late epochs apart. A resumed run keeps its own.",
        least=2,
        free=True,
    )
    eval_head: str = _setting("", "A head, or finetune, for validation and test. Default: head.")
    finetune_steps: int = _setting(10, "Steps on the support for finetune.", least=1)
    eval_split: str = _setting(
        "test", "What to score at the end.", choices=("val", "test"), free=True
    )
    eval_ways: tuple[int, ...] = _setting(
        (5,), "Each is scored with each of eval_shots.", free=True
    )
    eval_shots: tuple[int, ...] = _setting((1, 5), "Labelled images a class.", free=True)
    eval_queries: int = _setting(15, "Queries a class in validation and test.", least=1)
    eval_episodes: int = _setting(5000, "Episodes for each result; 0 for none.", least=0, free=True)
    eval_untrained: bool = _setting(False, "Also score the network before training.", free=True)

    steps_per_dispatch: int = _setting(0, "Default: 1 on a CPU, else 25.", least=0, free=True)
    stream_above_gb: float = _setting(4.0, "Larger pools stream from disk.", least=0, free=True)
    save_seconds: float = _setting(300.0, "The longest time between saves.", least=0, free=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules = getattr(self, field.name), field.metadata
            if isinstance(value, os.PathLike):
                object.__setattr__(self, field.name, os.fspath(value))
            if isinstance(field.default, tuple):
                if isinstance(value, str):
                    raise UldaError(f"{field.name} takes a list, not the text '{value}'.")
                object.__setattr__(self, field.name, tuple(value))
            if value not in rules.get("choices", [value]):
                choices = " or ".join(map(str, rules["choices"]))
                raise UldaError(f"{field.name} must be {choices}, not {value}.")
            if "least" in rules and not rules["least"] <= value <= rules.get("most", math.inf):
                limit = f"to {rules['most']}" if "most" in rules else "or more"
                raise UldaError(f"{field.name} must be {rules['least']} {limit}, not {value}.")
        if not isinstance(self.pixel_range, str):
            object.__setattr__(self, "pixel_range", ",".join(map(str, self.pixel_range)))
        _ = self.preprocessing  # refuses a range or bands that make no sense
        if self.min_crop_area > self.max_crop_area:
            raise UldaError(
                f"min_crop_area ({self.min_crop_area}) is above max_crop_area "
                f"({self.max_crop_area})."
            )

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(
            self.image_size, self.channels, self.invert, self.pixel_range, self.bands, self.pad
        )

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.episodes_per_epoch // self.episodes_per_step)

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def final_epochs(self) -> int:
        """How many epochs, at the end, have views of `grown_view_size`."""
        return (self.epochs + 2) // 4 if self.grown_view_size else 0

    @property
    def grown_view_size(self) -> int:
        """`final_view_size`, up to the image's. 0 if the views are that large already."""
        side = min(self.final_view_size, self.image_size)
        return side if side > (self.view_size or self.image_size) else 0

    @property
    def images_per_step(self) -> int:
        return self.episodes_per_step * self.ways * (self.shots + self.queries)

    def differences(self, other: "Config") -> list[str]:
        """Find what keeps a run from resuming with these settings.

        Args:
            other: Those that it was started with.

        Returns:
            The names of the settings that differ and may not.
        """
        fixed = [f.name for f in dataclasses.fields(self) if not f.metadata.get("free")]
        return [name for name in fixed if getattr(self, name) != getattr(other, name)]
