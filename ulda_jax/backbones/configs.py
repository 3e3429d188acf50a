"""What the JSON files beside published weights say, and whether we can compute that network."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError

CONFIG = "config.json"
PROCESSOR = "preprocessor_config.json"
USUAL_SIZE = 224
_RESNETS = ("resnet18", "resnet34", "resnet50")
_TRANSFORMERS = {
    "dinov2": "dinov2_small",
    "dinov2_with_registers": "dinov2_small",
    "vit": "vit_base",
    "siglip": "vit_base",
    "siglip_vision_model": "vit_base",
}
# SigLIP's files leave out whatever has its usual value.
_SIGLIP = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
_FIELDS = {
    "hidden_size": "width",
    "num_hidden_layers": "depth",
    "num_attention_heads": "heads",
    "intermediate_size": "hidden",
    "patch_size": "patch",
    "layer_norm_eps": "epsilon",
    "num_register_tokens": "registers",
    "vocab_size": "vocabulary",
    "max_position_embeddings": "length",
    "projection_size": "features",
}
_TANH_GELU = {"gelu": False, "gelu_pytorch_tanh": True}
_ONLY = {"use_swiglu_ffn": False, "qkv_bias": True, "num_channels": 3, "vision_use_head": True}
_LEAVE_FEATURES_ALONE = {"num_classes", "drop_rate", "drop_path_rate", "zero_init_last"}


class Architecture(NamedTuple):
    """A backbone's name, the values that its fields are to have, and its image size."""

    name: str
    settings: Mapping[str, Any] = {}
    size: int = USUAL_SIZE
    revision: str = ""  # of weights from Hugging Face


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UldaError(f"{path} is not a JSON object: {error}.") from error


def is_transformer(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") in _TRANSFORMERS


def architecture(
    config: Mapping[str, Any], processor: Mapping[str, Any], source: object
) -> Architecture | None:
    """None if `config` is neither timm's nor the `transformers` library's."""
    try:
        if is_transformer(config):
            return _transformer(config, processor, source)
        if "architecture" in config:
            return _resnet(config, source)
    except (KeyError, ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise UldaError(f"The settings of {source} make no sense: {error!r}.") from error
    if "model_type" in config:
        raise _refusal(source, f"is of the type {config['model_type']}")
    return None


def _refusal(source: object, reason: str) -> UldaError:
    return UldaError(
        f"{source} {reason}, which we cannot compute. We have timm's {', '.join(_RESNETS)}, and "
        "the ViT, DINOv2 and SigLIP of the transformers library."
    )


def _resnet(config: Mapping[str, Any], source: object) -> Architecture:
    name = config["architecture"]
    if name not in _RESNETS:
        raise _refusal(source, f"is a {name}")
    changes = {"global_pool": config.get("global_pool", "avg"), **config.get("model_args", {})}
    for key, value in changes.items():
        if key not in _LEAVE_FEATURES_ALONE and (key, value) != ("global_pool", "avg"):
            raise _refusal(source, f"has {key}={value}")
    pixels = config.get("pretrained_cfg", config)  # older files hold these at the top
    settings = {key: _triple(pixels[key]) for key in ("mean", "std") if key in pixels}
    return Architecture(name, settings, int(pixels.get("input_size", [USUAL_SIZE])[-1]))


def text_settings(config: Mapping[str, Any], source: object) -> dict[str, Any]:
    """The fields of the `TextTransformer` that SigLIP's `config` describes."""
    text = _SIGLIP | config.get("text_config", {})
    return {"features": text["hidden_size"]} | _block_settings(text, source)


def _block_settings(config: Mapping[str, Any], source: object) -> dict[str, Any]:
    for key, only in _ONLY.items():
        if config.get(key, only) != only:
            raise _refusal(source, f"has {key}={config[key]}")
    if (activation := config.get("hidden_act", "gelu")) not in _TANH_GELU:
        raise _refusal(source, f"has hidden_act={activation}")
    if config["hidden_size"] % config["num_attention_heads"]:
        raise ValueError("the heads do not divide hidden_size")
    settings = {field: config[key] for key, field in _FIELDS.items() if key in config}
    return settings | {"tanh_gelu": _TANH_GELU[activation]}


def _transformer(
    config: Mapping[str, Any], processor: Mapping[str, Any], source: object
) -> Architecture:
    kind = config["model_type"]
    settings: dict[str, Any] = {}
    if kind.startswith("siglip"):
        usual = _SIGLIP | {"image_size": USUAL_SIZE, "patch_size": 16}
        config, settings = usual | config.get("vision_config", config), {"pooled": True}
    elif kind == "dinov2_with_registers":
        settings = {"registers": 4, "antialias": True}
    settings |= _block_settings(config, source)
    settings["grid"] = config["image_size"] // config["patch_size"]
    if "mlp_ratio" in config:
        settings["hidden"] = int(config["hidden_size"] * config["mlp_ratio"])
    if not processor.get("do_normalize", True):
        processor = {**processor, "image_mean": 0, "image_std": 1}
    for key in ("mean", "std"):
        if f"image_{key}" in processor:
            settings[key] = _triple(processor[f"image_{key}"])
    # DINOv2's own image_size is that of its positions, 518, and it is used at less.
    own = min(config["image_size"], USUAL_SIZE) if "mlp_ratio" in config else config["image_size"]
    size = processor.get("crop_size" if processor.get("do_center_crop") else "size", own)
    if isinstance(size, Mapping):
        size = size.get("height") or size["shortest_edge"]
    return Architecture(_TRANSFORMERS[kind], settings, int(size))


def _triple(levels: Any) -> tuple[float, float, float]:
    red, green, blue = map(float, levels if isinstance(levels, list) else [levels] * 3)
    return red, green, blue
