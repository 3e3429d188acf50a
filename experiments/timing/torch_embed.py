"""`embed` in PyTorch at its best, as a program that needs only torch, Pillow and safetensors.

python -m experiments.timing.torch_embed MODEL_FOLDER IMAGE_SIZE IMAGES OUTPUT.npz [patches]

It spares itself the seconds that timm or transformers take to import. Like ours, it folds batch
norm, and leaves out all but the class token in a transformer's last block. On a CPU it calls the
fused oneDNN kernels, with packed weights, that `torch.compile` would choose, without the compiling.
"""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from experiments.timing.photos import decode

BATCH = 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Function = Callable[[Tensor], Tensor]
Weights = dict[str, Tensor]


def _convolution(weights: Weights, conv: str, stride: int, relu: bool) -> Function:
    norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
    statistics = (weights[f"{norm}.{x}"] for x in ("running_mean", "running_var"))
    kernel, bias = torch.nn.utils.fuse_conv_bn_weights(
        weights[f"{conv}.weight"],
        None,
        *statistics,
        1e-5,
        weights[f"{norm}.weight"],
        weights[f"{norm}.bias"],
    )
    kernel = kernel.detach().contiguous(memory_format=torch.channels_last)
    padding, strides = [kernel.shape[-1] // 2] * 2, [stride] * 2
    if DEVICE != "cpu":
        plain = partial(
            functional.conv2d, weight=kernel, bias=bias, stride=strides, padding=padding
        )
        return (lambda x: plain(x).relu_()) if relu else plain
    geometry, packed = (padding, strides, [1, 1], 1), {}

    def fused(x: Tensor) -> Tensor:
        if x.shape not in packed:
            packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(
                kernel, *geometry, x.shape
            )
        return torch.ops.mkldnn._convolution_pointwise(
            x, packed[x.shape], bias, *geometry, "relu" if relu else "none", [], ""
        )

    return fused


def resnet18(weights: Weights) -> Function:
    stem, blocks = _convolution(weights, "conv1", 2, relu=True), []
    for stage, block in np.ndindex(4, 2):
        name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        first = _convolution(weights, f"{name}.conv1", stride, relu=True)
        second = _convolution(weights, f"{name}.conv2", 1, relu=False)
        around = _convolution(weights, f"{name}.downsample.0", 2, False) if stride > 1 else None
        blocks.append((first, second, around))

    def features(x: Tensor) -> Tensor:
        x = functional.max_pool2d(stem(x), 3, 2, 1)
        for first, second, around in blocks:
            x = second(first(x)).add_(around(x) if around else x).relu_()
        return x.mean((2, 3))

    return features


def _linear(weights: Weights, name: str, gelu: bool = False) -> Function:
    kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    if DEVICE != "cpu":
        plain = partial(functional.linear, weight=kernel, bias=bias)
        return (lambda x: functional.gelu(plain(x))) if gelu else plain
    packed = torch.ops.mkldnn._reorder_linear_weight(kernel, 1024)
    after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *after)


def _layer_norm(weights: Weights, name: str) -> Function:
    scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return lambda x: functional.layer_norm(x, scale.shape, scale, bias, 1e-6)


def _block(weights: Weights, name: str, heads: int, last: bool) -> Function:
    query, key, value = (
        _linear(weights, f"{name}.attention.attention.{kind}") for kind in ("query", "key", "value")
    )
    output = _linear(weights, f"{name}.attention.output.dense")
    wide, narrow = _linear(weights, f"{name}.mlp.fc1", True), _linear(weights, f"{name}.mlp.fc2")
    norm1, norm2 = (_layer_norm(weights, f"{name}.norm{n}") for n in (1, 2))
    scale1, scale2 = (weights[f"{name}.layer_scale{n}.lambda1"] for n in (1, 2))

    def block(x: Tensor) -> Tensor:
        y, kept = norm1(x), 1 if last else x.shape[1]
        by_head = (
            z.unflatten(2, (heads, -1)).transpose(1, 2)
            for z in (query(y[:, :kept]), key(y), value(y))
        )
        mixed = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        x = x[:, :kept].addcmul(output(mixed), scale1)
        return x.addcmul_(narrow(wide(norm2(x))), scale2)

    return block


def readout(token: Tensor, patches: Tensor) -> Tensor:
    """The features of `:patches`."""
    patches = functional.layer_norm(patches.float(), patches.shape[2:], eps=1e-6)
    deviation = (patches - patches.mean(1, keepdim=True)).square().mean(1).sqrt()
    parts = token.float(), *(x - x.mean(1, keepdim=True) for x in (deviation, patches.amax(1)))
    return torch.cat([functional.normalize(x) for x in parts], 1) / 3**0.5


def dinov2(weights: Weights, config: dict[str, int], patches: bool) -> tuple[Function, Function]:
    """From pixels to the tokens after block 8, and from those to features."""
    depth, heads, patch = (
        config[x] for x in ("num_hidden_layers", "num_attention_heads", "patch_size")
    )
    blocks = [_block(weights, f"encoder.layer.{n}", heads, n == depth - 1) for n in range(depth)]
    learned, norm = weights["embeddings.position_embeddings"], _layer_norm(weights, "layernorm")
    first = weights["embeddings.cls_token"] + learned[:, :1]
    grid = learned[:, 1:].mT.unflatten(2, (config["image_size"] // patch, -1))
    kernel, bias = (
        weights[f"embeddings.patch_embeddings.projection.{x}"] for x in ("weight", "bias")
    )

    @cache
    def positions(side: int) -> Tensor:
        return functional.interpolate(grid, side, mode="bicubic").flatten(2).mT

    def start(pixels: Tensor) -> Tensor:
        x = functional.conv2d(_scaled(pixels).to(kernel.dtype), kernel, bias, patch)
        x = torch.cat([first.expand(len(x), -1, -1), x.flatten(2).mT + positions(x.shape[2])], 1)
        for block in blocks[:8]:
            x = block(x)
        return x

    def end(x: Tensor) -> Tensor:
        x = read = blocks[8](x)
        for block in blocks[9:]:
            x = block(x)
        return readout(norm(x[:, 0]), read[:, 1:]) if patches else norm(x[:, 0])

    return start, end


def _scaled(pixels: Tensor) -> Tensor:
    """The result is channels_last."""
    mean, std = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=DEVICE)
    return (pixels - mean).div_(std).permute(0, 3, 1, 2)


def lowest_precision() -> torch.dtype:
    """bfloat16, unless the processor would only emulate it."""
    native = DEVICE != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@torch.inference_mode()
def main(model: Path, size: int, images: Path, output: Path, patches: bool) -> None:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = (
        True,
        False,
    )  # float32, as ours
    paths = sorted(images.glob("*.jpg"))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        decoded = threads.map(partial(decode, size=size), paths)
        config = json.loads((model / "config.json").read_bytes())
        weights = load_file(model / "model.safetensors", device=DEVICE)
        if patches:  # which we round too
            weights = {name: x.to(lowest_precision()) for name, x in weights.items()}
        transformer = "patch_size" in config
        start, end = (
            dinov2(weights, config, patches) if transformer else (_scaled, resnet18(weights))
        )
        rows = []
        for first in range(0, len(paths), BATCH):
            pixels = np.stack([next(decoded) for _ in paths[first : first + BATCH]])
            rows.append(end(start(torch.from_numpy(pixels).to(DEVICE))))
    np.savez(output, features=torch.cat(rows).cpu().numpy(), paths=[path.name for path in paths])


if __name__ == "__main__":
    model, size, images, output, *rest = sys.argv[1:]
    main(Path(model), int(size), Path(images), Path(output), patches=bool(rest))
