"""Reading weights trained elsewhere. Each reader gives an architecture and its variables."""

import re
import zipfile
from pathlib import Path

import numpy as np
from flax.traverse_util import unflatten_dict
from safetensors import SafetensorError, safe_open

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.types import Tree
from ulda_jax.backbones import configs, hub
from ulda_jax.backbones.configs import CONFIG, PROCESSOR, Architecture

WEIGHTS = "model.safetensors"
Tensors = dict[str, np.ndarray]

_PREFIX = re.compile(r"^(vit|dinov2|dinov2_with_registers|vision_model|text_model)\.")
_NORM_VARIABLES = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}
_BLOCK_LAYERS = {
    "attention.attention.query": "query",
    "attention.attention.key": "key",
    "attention.attention.value": "value",
    "attention.output.dense": "output",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "fc1",
    "output.dense": "fc2",
    "mlp.fc1": "fc1",
    "mlp.fc2": "fc2",
    "layer_scale1": "scale1",
    "layer_scale2": "scale2",
    "self_attn.q_proj": "query",
    "self_attn.k_proj": "key",
    "self_attn.v_proj": "value",
    "self_attn.out_proj": "output",
    "layer_norm1": "norm1",
    "layer_norm2": "norm2",
}
_OTHER_LAYERS = {
    "embeddings.patch_embeddings.projection": "patches",
    "embeddings.patch_embedding": "patches",
    "layernorm": "norm",
    "post_layernorm": "norm",
    "final_layer_norm": "norm",
    "head": "head",
    "head.attention.out_proj": "pool_output",
    "head.layernorm": "pool_norm2",
    "head.mlp.fc1": "pool_fc1",
    "head.mlp.fc2": "pool_fc2",
}
_CLASS_TOKEN, _POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"
_REGISTERS = "embeddings.register_tokens"
_PROBE, _SIGLIP_POSITIONS = "head.probe", "embeddings.position_embedding.weight"
_POOLING = "head.attention.in_proj_weight", "head.attention.in_proj_bias"


def read_named(name: str) -> tuple[Architecture, Tree]:
    """Read a model of Hugging Face. One that we cannot compute is refused before its download."""
    described = hub.fetch(name, CONFIG)
    config, revision = configs.read_json(described), hub.revision_of(described)
    processor = {}
    if configs.is_transformer(config):
        processor = configs.read_json(hub.fetch(name, PROCESSOR, revision))
    architecture = configs.architecture(config, processor, name)
    architecture, variables = _read_weights(hub.fetch(name, WEIGHTS, revision), architecture)
    return architecture._replace(revision=revision), variables


def read_safetensors(path: Path, described_in: Path) -> tuple[Architecture, Tree]:
    """Read a local file of weights, as the JSON files in a folder describe them."""
    config, processor = (configs.read_json(described_in / file) for file in (CONFIG, PROCESSOR))
    return _read_weights(path, configs.architecture(config, processor, path))


def read_text_tower(path: Path) -> Tree:
    """The variables of a `TextTransformer`, from SigLIP's file of weights."""
    tensors = _read_tensors(path, text=True)
    words = tensors.get("embeddings.token_embedding.weight")
    if words is None or _SIGLIP_POSITIONS not in tensors:
        raise UldaError(f"{path} holds no text tower.")
    return {"params": _layers(tensors) | {"words": words, "positions": tensors[_SIGLIP_POSITIONS]}}


def _read_tensors(path: Path, text: bool = False) -> Tensors:
    """Those of the text tower, or else all the others, without the prefix of their network."""
    try:
        with safe_open(path, "numpy") as file:
            return {
                _PREFIX.sub("", key): file.get_tensor(key).astype(np.float32, copy=False)
                for key in file.keys()  # noqa: SIM118
                if key.startswith("text_model.") == text
            }
    except SafetensorError as error:
        raise UldaError(f"{path} is not a whole safetensors file: {error}.") from error


def _read_weights(path: Path, architecture: Architecture | None) -> tuple[Architecture, Tree]:
    tensors = _read_tensors(path)
    if architecture is None:
        architecture = Architecture(_guess(tensors))
        warn(
            f"No {CONFIG} describes {path}, so it is taken for a plain {architecture.name} with "
            "the usual pixel scaling."
        )
    if {_CLASS_TOKEN, _POSITIONS} <= tensors.keys():
        return architecture, _transformer(tensors)
    if {_PROBE, _SIGLIP_POSITIONS, *_POOLING} <= tensors.keys():
        return architecture, _siglip(tensors)
    return architecture, _resnet(tensors)


def _guess(tensors: Tensors) -> str:
    if _CLASS_TOKEN in tensors:
        return "dinov2_small" if "embeddings.mask_token" in tensors else "vit_base"
    depth = 50 if "layer1.0.conv3.weight" in tensors else 34
    return f"resnet{depth if 'layer1.2.conv1.weight' in tensors else 18}"


def _resnet(tensors: Tensors) -> Tree:
    """From the names of timm and torchvision, without the ImageNet classifier."""
    flat = {}
    for key, tensor in tensors.items():
        layer, _, kind = key.rpartition(".")
        layer = layer.replace(".", "_")
        if tensor.ndim == 4:
            flat["params", layer, "kernel"] = tensor.transpose(2, 3, 1, 0)
        elif layer != "fc" and kind in _NORM_VARIABLES:
            collection, variable = _NORM_VARIABLES[kind]
            flat[collection, layer, variable] = tensor
    return unflatten_dict(flat)


def _transformer(tensors: Tensors) -> Tree:
    """From the names of the `transformers` library, without any classifier or pooler."""
    first, positions = tensors[_CLASS_TOKEN], tensors[_POSITIONS][0]
    params = {"class_token": first + positions[0], "positions": _as_grid(positions[1:])}
    if _REGISTERS in tensors:
        params["register_tokens"] = tensors[_REGISTERS]
    return {"params": params | _layers(tensors)}


def _siglip(tensors: Tensors) -> Tree:
    params: Tree = {"probe": tensors[_PROBE], "positions": _as_grid(tensors[_SIGLIP_POSITIONS])}
    kernels, biases = (np.split(tensors[key], 3) for key in _POOLING)
    for kind, kernel, bias in zip(("query", "key", "value"), kernels, biases, strict=True):
        params[f"pool_{kind}"] = {"kernel": kernel.T, "bias": bias}
    return {"params": params | _layers(tensors)}


def _as_grid(positions: np.ndarray) -> np.ndarray:
    return positions.reshape(round(len(positions) ** 0.5), -1, positions.shape[1])


def _layers(tensors: Tensors) -> Tree:
    flat: dict[tuple[str, ...], np.ndarray] = {}
    for key, tensor in tensors.items():
        layer, _, kind = key.rpartition(".")
        if block := re.fullmatch(r"encoder\.layers?\.(\d+)\.(.+)", layer):
            layer = f"block{block[1]}_{_BLOCK_LAYERS.get(block[2], block[2])}"
        elif key == _PROBE or not (layer := _OTHER_LAYERS.get(layer, "")):
            continue
        if kind == "lambda1":
            flat[layer,] = tensor
        elif tensor.ndim == 1:
            flat[layer, "scale" if kind == "weight" else kind] = tensor
        else:  # a patch's pixels come row by row, with their channels last
            flat[layer, "kernel"] = np.moveaxis(tensor, 1, -1).reshape(len(tensor), -1).T
    return unflatten_dict(flat)


def read_conv4(path: Path) -> tuple[Architecture, Tree]:
    """Read the ULDA authors' Conv4 from `conv{i}_kernel` and `bn{i}_{scale,bias,mean,var}`."""
    flat = {}
    try:
        with np.load(path) as arrays:
            for block in range(4):
                flat["params", f"conv{block}", "kernel"] = arrays[f"conv{block}_kernel"]
                for collection, variable in _NORM_VARIABLES.values():
                    flat[collection, f"bn{block}", variable] = arrays[f"bn{block}_{variable}"]
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UldaError(f"{path} does not hold Conv4 weights: {error}.") from error
    return Architecture("conv4_leaky", size=84), unflatten_dict(flat)
