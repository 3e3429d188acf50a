"""Folders laid out as timm and the transformers library publish them."""

import json

import numpy as np
from safetensors.numpy import save_file

from tests.helpers import SAMPLES
from ulda_jax.backbones.hub import fetch

RESNET = "timm/resnet18.a1_in1k"
SIGLIP = "google/siglip-base-patch16-224"
TINY_SIGLIP = SAMPLES / "tiny_siglip"
WIDTH = 16
TINY_DINO = {
    "model_type": "dinov2",
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "mlp_ratio": 2,
    "patch_size": 4,
    "image_size": 12,
}


def write_resnet(folder, **config):
    """ResNet18's real weights, described as `config` says."""
    folder.mkdir()
    (folder / "model.safetensors").symlink_to(fetch(RESNET, "model.safetensors"))
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18"} | config))
    return folder


def write_transformer(folder, **changes):
    """A DINOv2 of two narrow blocks with random weights, which sees 16 pixels."""
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 4, 4), "layernorm": (WIDTH,)}
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 10, WIDTH),
    }
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (WIDTH, WIDTH)
        layers[f"{block}.mlp.fc1"] = (2 * WIDTH, WIDTH)
        layers[f"{block}.mlp.fc2"] = (WIDTH, 2 * WIDTH)
        for number in (1, 2):
            layers[f"{block}.norm{number}"] = (WIDTH,)
            shapes[f"{block}.layer_scale{number}.lambda1"] = (WIDTH,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    tensors = {key: random.normal(0, 0.5, x).astype(np.float32) for key, x in shapes.items()}
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(TINY_DINO | changes))
    processor = {"size": 16, "image_mean": [0.4, 0.4, 0.4], "image_std": 0.3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder
