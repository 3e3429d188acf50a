"""The work of `adapt` with the default model and recipe, in PyTorch.

python -m experiments.timing.torch_tune MODEL_FOLDER IMAGES

It makes the same passes over as many images, in bfloat16 where the processor has it, with float32
low-rank factors under a fused Adam. The frozen passes use `torch_embed`'s fused kernels. It fits no
classifier of flips and turns, which is a few small solves, and keeps nothing.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from experiments.timing import torch_embed
from experiments.timing.photos import cores, decode
from experiments.timing.torch_embed import BATCH, DEVICE, Function, Weights

SIZE, VIEW_SIZE, VIEWS, STEPS, WAYS, SHARED, DEPTH, HEADS = 168, 98, 4, 80, 48, 8, 12, 6
RANK = 16
FOR_OPERATORS = FOR_SCALE = 128


def _view(image: Tensor, random: np.random.Generator) -> Tensor:
    area, aspect = random.uniform(0.35, 0.8), (4 / 3) ** random.uniform(-1, 1)
    height, width = (min(round(SIZE * (area * x) ** 0.5), SIZE) for x in (aspect, 1 / aspect))
    top, left = random.integers(SIZE - height + 1), random.integers(SIZE - width + 1)
    x = _resized(image[None, top : top + height, left : left + width])[0]
    x = (x.flip(1) if random.random() < 0.5 else x).rot90(int(random.integers(4)))
    x = (x * random.uniform(0.6, 1.4)).clamp(0, 255)
    return x.lerp(x.mean(), random.uniform(-0.4, 0.4)).clamp(0, 255)


def _resized(pixels: Tensor) -> Tensor:
    x = pixels.permute(0, 3, 1, 2).float()
    return functional.interpolate(x, VIEW_SIZE, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


@torch.no_grad()
def _batched(function: Function, x: Tensor) -> Tensor:
    return torch.cat([function(batch) for batch in x.split(BATCH)])


def _trainable_end(weights: Weights, x: Tensor) -> Tensor:
    def linear(name: str, x: Tensor) -> Tensor:
        y = functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])
        low = x @ weights[f"{name}.down"]
        return y.flatten(0, 1).addmm(low.flatten(0, 1), weights[f"{name}.up"]).view_as(y)

    def norm(name: str, x: Tensor) -> Tensor:
        scale = weights[f"{name}.weight"]
        return functional.layer_norm(x, scale.shape, scale, weights[f"{name}.bias"], 1e-6)

    for block in range(SHARED, DEPTH):
        name, kept = f"encoder.layer.{block}", 1 if block == DEPTH - 1 else None
        y = norm(f"{name}.norm1", x)
        query, key, value = (
            linear(f"{name}.attention.attention.{kind}", z)
            .unflatten(2, (HEADS, -1))
            .transpose(1, 2)
            for kind, z in (("query", y[:, :kept]), ("key", y), ("value", y))
        )
        mixed = (query * query.shape[3] ** -0.5 @ key.mT).softmax(3) @ value
        y = linear(f"{name}.attention.output.dense", mixed.transpose(1, 2).flatten(2))
        x = x[:, :kept].addcmul(y, weights[f"{name}.layer_scale1.lambda1"])
        y = functional.gelu(linear(f"{name}.mlp.fc1", norm(f"{name}.norm2", x)))
        x = x.addcmul(linear(f"{name}.mlp.fc2", y), weights[f"{name}.layer_scale2.lambda1"])
        if block == SHARED:
            patches = x[:, 1:]
    return torch_embed.readout(norm("layernorm", x[:, 0]), patches)


def _train(weights: Weights, tokens: Tensor, nearest: Tensor) -> Weights:
    layers, tuned = tuple(f"encoder.layer.{block}." for block in range(SHARED, DEPTH)), {}
    for key, kernel in weights.items():
        if key.startswith(layers) and kernel.ndim == 2:
            name, (outputs, inputs) = key.removesuffix(".weight"), kernel.shape
            tuned[f"{name}.down"] = torch.randn(inputs, RANK, device=DEVICE) / inputs**0.5
            tuned[f"{name}.up"] = torch.zeros(RANK, outputs, device=DEVICE)
    optimizer = torch.optim.Adam([x.requires_grad_() for x in tuned.values()], 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(2 - 2 * n / STEPS, 1))
    labels = torch.arange(WAYS, device=DEVICE)
    for _ in range(STEPS):
        own, first = torch.randperm(len(nearest))[:WAYS], torch.randint(VIEWS, (WAYS,))
        queried = nearest[own, torch.randint(3, (WAYS,))].where(torch.rand(WAYS) < 0.3, own)
        second = (first + torch.randint(1, VIEWS, (WAYS,))) % VIEWS
        rounded = weights | {name: x.to(tokens.dtype) for name, x in tuned.items()}
        sets = [_trainable_end(rounded, x) for x in (tokens[first, own], tokens[second, queried])]
        loss = torch.zeros((), device=DEVICE)
        for support, query in (sets, sets[::-1]):
            a, b = (functional.normalize(x - support.mean(0)) for x in (support, query))
            loss += functional.cross_entropy(b @ a.T / 0.1, labels) / 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return weights | {name: x.detach().to(tokens.dtype) for name, x in tuned.items()}


def main(model: Path, images: Path) -> None:
    with ThreadPoolExecutor(cores()) as threads:
        decoded = list(threads.map(partial(decode, size=SIZE), sorted(images.glob("*.jpg"))))
    pixels, random = torch.from_numpy(np.stack(decoded)).to(DEVICE), np.random.default_rng(0)
    config = json.loads((model / "config.json").read_bytes())
    weights = load_file(model / "model.safetensors", device=DEVICE)
    rounded = {name: x.to(torch_embed.lowest_precision()) for name, x in weights.items()}
    start, end = torch_embed.dinov2(rounded, config, patches=True)
    small = _resized(pixels[:FOR_OPERATORS])
    for changed in (small, small.flip(1), small.flip(2), small.rot90(1, (1, 2))):
        _batched(end, _batched(start, changed))
    views = (torch.stack([_view(image, random) for image in pixels]) for _ in range(VIEWS))
    tokens = torch.stack([_batched(start, view) for view in views])
    features = torch.stack([_batched(end, x) for x in tokens])
    within = (features - features.mean(0)).flatten(0, 1)
    variances, axes = torch.linalg.eigh(within.T @ within)
    typical = features.mean(0)
    damped = (typical - typical.mean(0)) @ axes / (1 + variances / variances.mean()).sqrt()
    damped = functional.normalize(damped)
    tuned = _train(rounded, tokens, (damped @ damped.T).topk(4).indices[:, 1:].cpu())
    shared = _batched(start, pixels[:FOR_SCALE])
    for function in (end, partial(_trainable_end, tuned)):
        assert _batched(function, shared).isfinite().all()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
